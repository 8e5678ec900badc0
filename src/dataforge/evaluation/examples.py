"""The images on which a model does worst, as small pictures for the report."""

import base64
from collections.abc import Collection

import numpy as np

from dataforge.core.classes import IGNORE, Colour, paint_label
from dataforge.core.size import Size, fitted
from dataforge.evaluation.metrics import mean_iou, percent
from dataforge.evaluation.passes import Counted, Prediction, Predictor
from dataforge.evaluation.results import Example, Measurement, ScoredSet
from dataforge.evaluation.variants import StoredVariants, Variants
from dataforge.imaging.encode import ImageFormat, encode_image
from dataforge.imaging.geometry import resize_image, resize_label, size_of

EXAMPLES = 3  # of each model and task
WRONG: Colour = (255, 0, 170)  # far from the colours of the first classes
_THUMBNAIL = Size(320, 320)


class WorstImages:
    """Finds the images with the lowest mIoU, without the ids in `unscored`.

    During a pass of one variant it keeps the worst masks so far, since predicting them again would be a large part
    of the work on a small set.
    """

    def __init__(self, unscored: Collection[int]) -> None:
        self._unscored = list(unscored)
        self._kept: list[tuple[float, int, np.ndarray]] = []  # mIoU, index and mask

    def add(self, counted: Counted) -> None:
        """Looks at one more group."""
        counts = counted.counts
        if not counted.masks or counts.labelled.shape[1] > 1:
            return
        ious = percent(counts.intersections[:, 0], counts.unions[:, 0])
        mious = mean_iou(np.delete(ious, self._unscored, axis=1)).tolist()
        self._kept += [row for row in zip(mious, counts.indices.tolist(), counted.masks) if not np.isnan(row[0])]
        self._kept = sorted(self._kept, key=lambda row: row[:2])[:EXAMPLES]

    def examples(
        self, predictor: Predictor, variants: Variants, measurement: Measurement, data: ScoredSet
    ) -> list[Example]:
        """Pictures of the worst few, the very worst first."""
        kept = {index: mask for _, index, mask in self._kept}
        colours = [data.class_of(id).colour for id in range(IGNORE)]
        examples = []
        for variant, index in _lowest(measurement.image_mious):
            name = measurement.variants[variant]
            if index in kept and isinstance(variants, StoredVariants):
                prediction = Prediction(variants.image(name, index), variants.data.label(index), kept[index])
            else:
                prediction = predictor.predict(variants, name, index)
            miou = float(measurement.image_mious[variant, index])
            examples.append(Example(index, name, miou, *_pictures(prediction, colours)))
        return examples


def _lowest(mious: np.ndarray) -> list[tuple[int, int]]:
    """The variants and images of the lowest of V x N scores. No image comes twice, nor a variant if there are more."""
    remaining = np.nan_to_num(mious, nan=np.inf)
    chosen: list[tuple[int, int]] = []
    while len(chosen) < EXAMPLES and np.isfinite(remaining.min()):
        variant, index = divmod(int(remaining.argmin()), remaining.shape[1])
        chosen.append((variant, index))
        remaining[:, index] = np.inf
        if len(remaining) >= EXAMPLES:
            remaining[variant] = np.inf
    return chosen


def _pictures(prediction: Prediction, colours: list[Colour]) -> tuple[dict[str, str], list[int]]:
    """The image, label, mask and error map by caption, and the ids that they show, the largest first."""
    size = min(size_of(prediction.image), fitted(size_of(prediction.image), _THUMBNAIL))
    step = max(1, prediction.image.shape[1] // size.width // 2)  # two pixels a side are enough to average
    image = resize_image(np.ascontiguousarray(prediction.image[::step, ::step]), size)
    label, mask = resize_label(prediction.label, size), resize_label(prediction.mask, size)

    errors = (160 + image[..., 1:2] // 3).repeat(3, axis=2)  # the scene in light grey
    errors[mask != label] = WRONG
    errors[label == IGNORE] = 0
    areas = np.bincount(np.concatenate([label.ravel(), mask.ravel()]))[:IGNORE]
    shown = [int(id) for id in np.argsort(-areas, kind="stable") if areas[id]]
    pictures = {
        "image": _encoded(image, "jpg"),
        "label": _encoded(paint_label(label, colours), "png"),
        "prediction": _encoded(paint_label(mask, colours), "png"),
        "errors": _encoded(errors, "jpg"),
    }
    return pictures, shown


def _encoded(pixels: np.ndarray, format: ImageFormat) -> str:
    return base64.b64encode(encode_image(pixels, format)).decode()
