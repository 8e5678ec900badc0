"""What the values in saved masks mean: train ids, or the values of the dataset's own label files."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataforge.core.classes import IGNORE
from dataforge.core.errors import SampleError, UsageError
from dataforge.datasets.coding import Coding, as_they_are, in_order, label_coding
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.evaluation.metrics import Runs
from dataforge.evaluation.options import PredictionIds
from dataforge.imaging.decode import Mask
from dataforge.shards.manifest import Manifest

# A reading that gets this much more of the pixels right, in percent, puts the other in doubt.
_DOUBTFUL_LEAD = 20


class Reading(NamedTuple):
    """One way to turn a mask's values into train ids."""

    ids: PredictionIds
    coding: Coding

    def runs(self, labels: np.ndarray, values: np.ndarray, palette: np.ndarray | None) -> Runs:
        """The runs of N labels and masks, in train ids. Raises `SampleError` for a value that has no meaning."""
        runs = Runs.of(labels, values)
        return runs._replace(predicted=self.coding.to_train_ids(runs.predicted[None], palette)[0])


def stored_coding(manifest: Manifest) -> Coding | None:
    """The coding of the dataset's own label files, unless they hold train ids."""
    own = label_coding(manifest)
    if layout := LAYOUTS.get(manifest.layout):  # a set that was made from Cityscapes' train ids still has the other
        candidates = [own, layout.labels[layout.exported].coding, *(labels.coding for labels in layout.labels)]
    else:  # a binary model's masks are often black and white, whatever the labels were
        candidates = [own, in_order([0, 255], highest=0) if len(manifest.classes) == 2 else None]
    return next((coding for coding in candidates if coding and not _keeps_values(coding)), None)


def readings_of(manifest: Manifest, ids: PredictionIds | None) -> list[Reading]:
    """The ways in which masks for this set may be meant, train ids first. `ids` is the user's word on it."""
    colours = {label_class.colour: id for id, label_class in enumerate(manifest.classes)}
    train_ids = as_they_are(IGNORE if manifest.has_unnamed_classes else len(manifest.classes))
    readings = [Reading("train", dataclasses.replace(train_ids, colours=colours))]
    if stored := stored_coding(manifest):
        readings.append(Reading("stored", stored))
    return [reading for reading in readings if reading.ids == ids] or readings


def choose_reading(
    readings: Sequence[Reading], samples: Sequence[tuple[np.ndarray, Mask]], classes: int, folder: str
) -> Reading:
    """The one of `readings` that the masks of a few `samples`, each with its label, are in.

    A model predicts one of the set's `classes` for every pixel, so a reading that leaves pixels without one gives way
    to the other. Where both remain, it is train ids. Raises `UsageError` if the labels speak against the choice.
    """
    possible: list[tuple[Reading, bool, float]] = []  # with whether it is complete, and its accuracy
    for reading in readings:
        try:
            read = [reading.runs(label[None], mask.values[None], mask.palette) for label, mask in samples]
        except SampleError:
            continue
        possible.append((reading, all(runs.predicted.max() < classes for runs in read), _accuracy(read)))
    if not possible:
        return readings[0]  # the pass will name the file
    chosen, _, accuracy = max(possible, key=lambda row: row[1])
    accuracies = [row[2] for row in possible]
    if max(accuracies) < accuracy + _DOUBTFUL_LEAD:
        return chosen
    raise UsageError(
        f"The values in `predictions` {folder} can be read in two ways. As train ids, which count from 0, "
        f"{accuracies[0]:.0f}% of the first masks' pixels are right. As the values of the dataset's label files, "
        f"{accuracies[1]:.0f}% are. Say which they are, with `prediction_ids='stored'` or `prediction_ids='train'`."
    )


def _accuracy(masks: Sequence[Runs]) -> float:
    correct = labelled = 0
    for runs in masks:
        is_labelled = runs.label != IGNORE
        correct += runs.lengths[is_labelled & (runs.predicted == runs.label)].sum()
        labelled += runs.lengths[is_labelled].sum()
    return 100 * correct / max(labelled, 1)


def _keeps_values(coding: Coding) -> bool:
    """Whether it takes each value for the train id that it is."""
    same = all(stored == train_id for stored, train_id in coding.train_ids.items())
    return same and coding.threshold is None and coding.colours is None and coding.highest < len(coding.train_ids)
