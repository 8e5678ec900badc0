"""`predictions`: masks that another program has saved."""

import contextlib
import os
from collections.abc import Collection, Generator, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dataforge.core.errors import SampleError, UsageError
from dataforge.core.hashing import digest
from dataforge.core.size import Size
from dataforge.evaluation.counts import Counts
from dataforge.evaluation.masks.matching import match_masks
from dataforge.evaluation.masks.readings import Reading, choose_reading, readings_of
from dataforge.evaluation.metrics import Runs
from dataforge.evaluation.options import PredictionIds
from dataforge.evaluation.passes import Counted, Group, Prediction, Predictor
from dataforge.evaluation.variants import CLEAN, StoredVariants, Variants, stacked
from dataforge.imaging.decode import Mask, decode_mask, read_picture
from dataforge.imaging.geometry import size_of, upright
from dataforge.shards.reader import ShardSet
from dataforge.system.listing import list_files
from dataforge.system.machine import usable_cores
from dataforge.system.reading import with_file
from dataforge.system.threads import map_ahead

_LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif")
_JPEG = (".jpg", ".jpeg")  # which only a threshold can read
_MASKS_TO_PROBE = 8
_PIXELS_PER_GROUP = 1 << 21  # counting costs a small mask as much as decoding does, unless it shares that with others


class SavedPredictions(Predictor):
    """The masks in the folder `name`.

    Those of a twin lie in a subfolder that is named after its variant, such as `shape` or `fog-s3`. The clean ones lie
    in `clean`, or else anywhere outside those. `variants` names every variant that will be scored.
    """

    def __init__(self, name: str, variants: Collection[str], ids: PredictionIds | None) -> None:
        self.name, self._ids = name, ids
        self._root = Path(name).expanduser()
        if not self._root.is_dir():
            raise UsageError(f"`predictions` {name} is not a folder.")
        self._twins = set(variants) - {CLEAN}
        self._paths: dict[tuple[ShardSet, str], list[str]] = {}  # by set and variant, for each image
        self._readings: dict[ShardSet, Reading] = {}

    def check(self, variants: Variants) -> None:
        data = variants.data
        readings = readings_of(data.manifest, self._ids)
        accepts_jpeg = any(reading.coding.threshold is not None for reading in readings)
        sources = [data.locate(index)[1].source for index in range(len(data))]
        for variant in variants.names:
            folder, files = self._files_of(variant, (*_LOSSLESS, *_JPEG) if accepts_jpeg else _LOSSLESS)
            self._paths[data, variant] = [f"{folder}/{file}" for file in match_masks(sources, files, folder)]
        if variants.names != [CLEAN]:
            return  # a twin's masks are read as the clean ones are, which say more

        def sample(index: int) -> tuple[np.ndarray, Mask]:
            label = data.label(index)
            return label, _read_mask(self._paths[data, CLEAN][index], size_of(label), accepts_jpeg)

        if len(readings) > 1:
            samples = list(map_ahead(sample, range(min(len(data), _MASKS_TO_PROBE)), usable_cores()))
            readings = [choose_reading(readings, samples, len(data.manifest.classes), self.name)]
        self._readings[data] = readings[0]

    def settings(self, data: ShardSet) -> dict[str, Any]:
        sizes = [os.stat(path).st_size for path in self._paths[data, CLEAN]]  # noqa: PTH116 - a Path costs more
        return {"prediction_ids": self._readings[data].ids, "predictions": digest(sizes)[:16]}

    def identity(self, variants: Variants) -> Any:
        paths = [path for variant in variants.names for path in self._paths[variants.data, variant]]
        stamps = [(status.st_size, status.st_ctime_ns, status.st_ino) for status in map(os.stat, paths)]
        return [self._reading_of(variants.data).ids, digest(stamps)]

    def group_size(self, size: Size) -> int:
        return _PIXELS_PER_GROUP // (size.width * size.height)

    def count(self, variants: Variants, groups: Sequence[Group]) -> Generator[Counted, None, None]:
        assert isinstance(variants, StoredVariants)
        data = variants.data

        def count_group(group: Group) -> Counted:
            labels = variants.labels(group)
            runs = (self._runs(data, variant, group, labels) for variant in variants.names)
            return Counted(Counts.of_variants([Counts.of(group, one, len(data.manifest.classes)) for one in runs]))

        return map_ahead(count_group, groups, usable_cores())

    def predict(self, variants: Variants, variant: str, index: int) -> Prediction:
        assert isinstance(variants, StoredVariants)
        labels = variants.labels([index])
        runs = self._runs(variants.data, variant, [index], labels)
        mask = runs.predicted.repeat(runs.lengths).reshape(labels[0].shape)
        return Prediction(variants.image(variant, index), labels[0], mask)

    def _runs(self, data: ShardSet, variant: str, group: Group, labels: np.ndarray) -> Runs:
        """The runs of a group's labels and masks, in train ids."""
        reading, paths = self._reading_of(data), [self._paths[data, variant][index] for index in group]
        masks = [_read_mask(path, size_of(labels[0]), reading.coding.threshold is not None) for path in paths]
        if len({_form_of(mask) for mask in masks}) == 1:
            with contextlib.suppress(SampleError):  # which file it is in is found below
                return reading.runs(labels, stacked([mask.values for mask in masks]), masks[0].palette)
        return Runs.of(labels, stacked([_train_ids(reading, mask, path) for mask, path in zip(masks, paths)]))

    def _files_of(self, variant: str, extensions: Collection[str]) -> tuple[str, list[str]]:
        """The folder of a variant's masks, and the files in it that may be those: its PNGs, if it has any."""
        folder = self._root / variant
        if folder.is_dir():
            files = list_files(folder, extensions)
        elif variant == CLEAN:
            folder = self._root
            files = [file for file in list_files(folder, extensions) if file.partition("/")[0] not in self._twins]
        else:
            raise UsageError(f"`predictions` {self.name} needs a subfolder {variant}, with the masks for that set.")
        return str(folder), [file for file in files if file.lower().endswith(".png")] or files

    def _reading_of(self, data: ShardSet) -> Reading:
        """The reading of a set, or of the one whose twin it is."""
        if data in self._readings:
            return self._readings[data]
        same_labels = data.manifest.layout, data.manifest.classes
        return next(
            reading
            for clean, reading in self._readings.items()
            if (clean.manifest.layout, clean.manifest.classes) == same_labels
        )


def _read_mask(path: str, size: Size, accept_jpeg: bool) -> Mask:
    """What a file stores, the right way up. It must be of `size`."""
    try:
        mask = decode_mask(with_file(path, read_picture), accept_jpeg=accept_jpeg)
    except SampleError as error:
        raise UsageError(f"Cannot read the mask {path}: {error}.") from None
    values = upright(mask.values, mask.orientation)
    if size_of(values) != size:
        raise UsageError(f"{path} is {size_of(values)}, but its image is {size}. Save it at the image's size.")
    return Mask(values, palette=mask.palette)


def _form_of(mask: Mask) -> Hashable:
    """What masks must share to be read as one array."""
    return mask.values.shape, mask.values.dtype, None if mask.palette is None else mask.palette.tobytes()


def _train_ids(reading: Reading, mask: Mask, path: str) -> np.ndarray:
    """One file's mask as train ids, or an error that names the file."""
    try:
        return reading.coding.to_train_ids(mask.values, mask.palette)
    except SampleError as error:
        meant, other = ("train ids", "stored") if reading.ids == "train" else ("the label files' values", "train")
        reason = str(error).partition(". ")[0]  # the rest is a remedy for labels
        raise UsageError(
            f"{path} is no mask of {meant}: {reason}. Save the masks as the labels are, or as train ids from 0. If "
            f"they are, give `prediction_ids='{other}'`."
        ) from None
