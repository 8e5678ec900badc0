"""Counting pixels by label and prediction, and the scores that follow from the counts, in percent."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np


class Runs(NamedTuple):
    """Stretches of pixels, row after row, along which neither the label nor the prediction changes.

    A mask has about a hundredth as many runs as pixels, so everything after this step is nearly free.
    """

    image: np.ndarray  # which of the images each run lies in
    label: np.ndarray
    predicted: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, masks: np.ndarray) -> Self:
        """`labels` is N x H x W. So is `masks`, or else it is N x H x W x 3, for colours."""
        pixels_per_image = labels[0].size
        label, predicted = labels.ravel(), masks.reshape(labels.size, *masks.shape[3:])
        starts_here = np.empty(label.size, bool)
        np.not_equal(label[1:], label[:-1], out=starts_here[1:])
        for channel in predicted.reshape(label.size, -1).T:
            starts_here[1:] |= channel[1:] != channel[:-1]
        starts_here[::pixels_per_image] = True
        starts = np.flatnonzero(starts_here)
        return cls(starts // pixels_per_image, label[starts], predicted[starts], np.diff(starts, append=label.size))


@dataclasses.dataclass(frozen=True)
class Confusion:
    """Pixels by label and by prediction: classes x (classes + 1). The last column is "no prediction"."""

    counts: np.ndarray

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

    def iou(self) -> np.ndarray:
        """Each class's IoU. It is NaN for a class that is neither labelled nor predicted."""
        intersections = self.counts.diagonal()
        return percent(intersections, self.counts.sum(1) + self.counts.sum(0)[:-1] - intersections)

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
