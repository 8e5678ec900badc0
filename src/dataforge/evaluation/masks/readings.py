"""What the values in saved masks mean: train ids, or the values of the dataset's own label files."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from dataforge.core.classes import IGNORE
from dataforge.core.errors import SampleError, UsageError
from dataforge.datasets.coding import Coding, as_they_are, in_order
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.evaluation.metrics import Runs
from dataforge.evaluation.options import PredictionIds
from dataforge.shards.manifest import Manifest

# A reading that gets this much more of the pixels right, in percent, puts the other in doubt.
_DOUBTFUL_LEAD = 20


@dataclasses.dataclass(frozen=True, eq=False)
class Reading:
    """One way to turn a mask's values into train ids."""

    ids: PredictionIds
    coding: Coding

    def train_ids(self, values: np.ndarray) -> np.ndarray:
        """uint8 train ids for N values, or N x 3 colours. Raises `SampleError` if one of them has no meaning."""
        return self.coding.to_train_ids(values[None])[0]

    def can_read(self, masks: Sequence[Runs]) -> bool:
        """Whether each value that `masks` predict has a meaning."""
        try:
            for runs in masks:
                self.train_ids(runs.predicted)
        except SampleError:
            return False
        return True


def readings_of(manifest: Manifest) -> list[Reading]:
    """The ways in which masks for this set may be meant, train ids first."""
    classes = len(manifest.classes)
    train_ids = as_they_are(IGNORE if manifest.has_unnamed_classes else classes)
    if layout := LAYOUTS.get(manifest.layout):
        stored = [layout.labels[layout.exported].coding, *(labels.coding for labels in layout.labels)]
        stored = [coding for coding in stored if coding != train_ids]
    else:
        stored = [in_order([0, 255], highest=0)] if classes == 2 else []
    colours = {label_class.colour: id for id, label_class in enumerate(manifest.classes)}
    train_ids = dataclasses.replace(train_ids, colours=colours)
    return [Reading("train", train_ids), Reading("stored", stored[0] if stored else train_ids)]


def choose_reading(readings: Sequence[Reading], masks: Sequence[Runs], folder: str) -> Reading:
    """The one of `readings` that a few `masks` are in.

    A model predicts a class for every pixel, so a reading that leaves pixels without one gives way to one that does
    not. Where both remain, it is train ids. Raises `UsageError` if the labels speak for the other reading.
    """
    possible = [reading for reading in readings if reading.can_read(masks)]
    if len(possible) < 2:
        return (possible or readings)[0]

    def is_complete(reading: Reading) -> bool:
        return all(IGNORE not in reading.train_ids(runs.predicted) for runs in masks)

    def accuracy(reading: Reading) -> float:
        correct = labelled = 0.0
        for runs in masks:
            counted = runs.label != IGNORE
            correct += runs.lengths[counted & (reading.train_ids(runs.predicted) == runs.label)].sum()
            labelled += runs.lengths[counted].sum()
        return 100 * correct / max(labelled, 1)

    chosen = next(filter(is_complete, possible), possible[0])
    if accuracy(max(possible, key=accuracy)) < accuracy(chosen) + _DOUBTFUL_LEAD:
        return chosen
    as_train, as_stored = (accuracy(reading) for reading in possible[:2])
    raise UsageError(
        f"The values in `predictions` {folder} can be read in two ways. As train ids, which count from 0, "
        f"{as_train:.0f}% of the first masks' pixels are right. As the values of the dataset's label files, "
        f"{as_stored:.0f}% are. Say which they are, with `prediction_ids='stored'` or `prediction_ids='train'`."
    )
