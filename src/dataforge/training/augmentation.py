"""Random resizing, cropping, flipping and colour changes of one sample."""

import dataclasses
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image

from dataforge.core.classes import IGNORE
from dataforge.core.size import Size, fitted
from dataforge.imaging.geometry import resize_label, size_of
from dataforge.imaging.labels import pixels_per_id
from dataforge.models.segmenter import MEAN
from dataforge.training import colour

# Both as in mmsegmentation's RandomCrop.
TRIES = 10
_LARGEST_SHARE = 0.75


def is_balanced(counts: dict[int, int]) -> bool:
    """Whether no class has three quarters of the labelled pixels."""
    labelled = [count for id, count in counts.items() if id != IGNORE]
    return len(labelled) > 1 and max(labelled) < _LARGEST_SHARE * sum(labelled)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How a training crop is made: scaled by a factor within `zoom`, cut, flipped and perhaps recoloured."""

    crop: Size
    box: Size | None = None  # images are scaled to fit in this; None is each image's own size
    zoom: tuple[float, float] = (1, 1)
    balanced: bool = True
    photometric: bool = False

    def __call__(
        self,
        image: np.ndarray,
        label: np.ndarray,
        random: np.random.Generator,
        accept: Callable[[dict[int, int]], bool] = lambda counts: True,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """uint8 3 x H x W and H x W, of the crop's size. Padding has the mean colour, and is ignored.

        The crop is redrawn up to ten times, until `accept` takes its pixel count of each class.
        """
        original = size_of(image)
        size = fitted(original, self.box or original, random.uniform(*self.zoom))
        label = resize_label(label, size)
        for _ in range(1 + TRIES):
            left, top, cut, counts = self._balanced_crop(label, random)
            if accept(counts):
                break
        width, height = size_of(cut)

        # Only the crop is resampled, and without antialiasing, as in the papers' code.
        extent = np.array([left, top, left + width, top + height]) * np.tile(np.divide(original, size), 2)
        picture = Image.fromarray(image).transform(
            (width, height), Image.Transform.EXTENT, tuple(extent), Image.Resampling.BILINEAR
        )
        pixels, ids = torch.from_numpy(np.array(picture)).permute(2, 0, 1), torch.from_numpy(cut.copy())
        if random.random() < 0.5:
            pixels, ids = pixels.flip(-1), ids.flip(-1)
        padded = torch.tensor(MEAN).round().byte().view(3, 1, 1).repeat(1, self.crop.height, self.crop.width)
        padded[:, :height, :width] = (
            _distorted(pixels.contiguous().float(), random).round() if self.photometric else pixels
        )
        rim = 0, self.crop.width - width, 0, self.crop.height - height
        return padded, torch.nn.functional.pad(ids, rim, value=IGNORE)

    def _balanced_crop(
        self, label: np.ndarray, random: np.random.Generator
    ) -> tuple[int, int, np.ndarray, dict[int, int]]:
        """Its left, its top, its part of `label`, and that part's pixels of each class."""
        size = size_of(label)
        width, height = min(size.width, self.crop.width), min(size.height, self.crop.height)
        for _ in range(1 + TRIES):
            left, top = random.integers((size.width - width + 1, size.height - height + 1)).tolist()
            cut = label[top : top + height, left : left + width]
            counts = pixels_per_id(cut)
            if not self.balanced or is_balanced(counts):
                break
        return left, top, cut, counts


def _distorted(image: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
    """mmsegmentation's PhotoMetricDistortion, with its default ranges. The contrast changes second or last."""
    changes = [
        (colour.brighten, random.uniform(-32, 32)),
        (colour.scale_saturation, random.uniform(0.5, 1.5)),
        (colour.turn_hue, int(random.integers(-18, 18)) / 180),
    ]
    changes.insert(1 if random.random() < 0.5 else 3, (colour.scale_contrast, random.uniform(0.5, 1.5)))
    for change, amount in changes:
        if random.random() < 0.5:
            image = change(image, amount)
    return image
