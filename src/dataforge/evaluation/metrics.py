"""Counting pixels by label and prediction, and the scores that follow from the counts, in percent."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dataforge.core.classes import IGNORE


class Runs(NamedTuple):
    """Stretches of pixels, row after row, along which neither the label nor the prediction changes.

    A mask has about a hundredth as many runs as pixels, so everything after this step is nearly free.
    """

    label: np.ndarray
    predicted: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray, predicted: np.ndarray) -> Self:
        """`label` is H x W. So is `predicted`, or else it is H x W x 3, for colours."""
        label, predicted = label.ravel(), predicted.reshape(label.size, *predicted.shape[2:])
        starts_here = np.empty(label.size, bool)
        starts_here[0] = True
        np.not_equal(label[1:], label[:-1], out=starts_here[1:])
        for channel in predicted.reshape(label.size, -1).T:
            starts_here[1:] |= channel[1:] != channel[:-1]
        starts = np.flatnonzero(starts_here)
        lengths = np.empty(len(starts))
        np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
        lengths[-1] = label.size - starts[-1]
        return cls(label[starts], predicted[starts], lengths)


@dataclasses.dataclass(frozen=True)
class Confusion:
    """Pixels by label and by prediction: classes x (classes + 1). The last column is "no prediction"."""

    counts: np.ndarray

    @classmethod
    def of(cls, runs: Runs, classes: int) -> Self:
        """Counts the labelled pixels. It has more than `classes` if more are predicted, as unnamed ones may be."""
        labelled = runs.label != IGNORE
        label, predicted = runs.label[labelled].astype(np.intp), runs.predicted[labelled]
        if predicted.max(initial=0) >= classes:
            classes = max(classes, int(predicted[predicted != IGNORE].max(initial=0)) + 1)
        cells = label * (classes + 1) + np.minimum(predicted, classes)
        counts = np.bincount(cells, runs.lengths[labelled], classes * (classes + 1))
        return cls(counts.astype(np.int64).reshape(classes, classes + 1))

    @classmethod
    def total(cls, parts: Sequence["Confusion"]) -> Self:
        """Adds up matrices, which may have different numbers of classes."""
        classes = max(len(part.counts) for part in parts)
        counts = np.zeros((classes, classes + 1), np.int64)
        for part in parts:
            own = len(part.counts)
            counts[:own, :own] += part.counts[:, :-1]
            counts[:own, -1] += part.counts[:, -1]
        return cls(counts)

    def intersections(self) -> np.ndarray:
        """For each class, the pixels that are both labelled and predicted as it."""
        return self.counts.diagonal()

    def unions(self) -> np.ndarray:
        """For each class, the pixels that are labelled or predicted as it."""
        return self.counts.sum(1) + self.counts.sum(0)[:-1] - self.intersections()

    def iou(self) -> np.ndarray:
        """Each class's IoU. It is NaN for a class that is neither labelled nor predicted."""
        return percent(self.intersections(), self.unions())

    def miou(self, without: Collection[int] = ()) -> float:
        """The mean IoU of the classes that have one, but for the ids in `without`."""
        return float(mean_iou(np.delete(self.iou(), list(without))))


def percent(part: Any, whole: Any) -> np.ndarray:
    """100 `part` / `whole`, elementwise, and NaN where `whole` is 0."""
    return 100.0 * part / np.where(whole == 0, np.nan, whole)


def mean_iou(ious: np.ndarray) -> np.ndarray:
    """The mean over the last axis of the IoUs that are not NaN. It is NaN where all are."""
    present = (~np.isnan(ious)).sum(-1)
    return np.nansum(ious, -1) / np.where(present == 0, np.nan, present)
