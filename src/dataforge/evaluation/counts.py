"""Each image's pixel counts, from which every score and its interval can be computed."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from dataforge.evaluation.metrics import Confusion


@dataclasses.dataclass(frozen=True)
class Counts:
    """The counts of N images of a set, each in V variants, for C classes."""

    indices: np.ndarray  # N: the images' places in the set
    intersections: np.ndarray  # N x V x C
    unions: np.ndarray  # N x V x C
    labelled: np.ndarray  # N x V
    confusion: np.ndarray  # of the first variant, pooled over the images

    @classmethod
    def joined(cls, parts: Sequence["Counts"]) -> Self:
        """The counts of different images as one, in the order of the set."""
        confusion = Confusion.total([Confusion(part.confusion) for part in parts]).counts
        indices = np.sort(np.concatenate([part.indices for part in parts]))
        shape = len(indices), parts[0].labelled.shape[1], len(confusion)
        whole = cls(indices, *_zeros(shape), confusion)
        for part in parts:
            rows, classes = np.searchsorted(indices, part.indices), len(part.confusion)
            whole.intersections[rows, :, :classes] = part.intersections
            whole.unions[rows, :, :classes] = part.unions
            whole.labelled[rows] = part.labelled
        return whole


class CountsBuilder:
    """Collects the counts of a few images, one variant after the other."""

    def __init__(self, indices: Sequence[int], variants: int, classes: int) -> None:
        self._indices = np.array(indices)
        self._intersections, self._unions, self._labelled = _zeros((len(indices), variants, classes))
        self._confusions: list[Confusion] = []

    def add(self, row: int, variant: int, confusion: Confusion) -> None:
        """Enters the image `indices[row]` in one variant."""
        classes = len(confusion.counts)
        if (more := classes - self._unions.shape[2]) > 0:
            rim = (0, 0), (0, 0), (0, more)
            self._intersections, self._unions = np.pad(self._intersections, rim), np.pad(self._unions, rim)
        self._intersections[row, variant, :classes] = confusion.intersections()
        self._unions[row, variant, :classes] = confusion.unions()
        self._labelled[row, variant] = confusion.counts.sum()
        if variant == 0:
            self._confusions.append(confusion)

    def build(self) -> Counts:
        """All that has been entered."""
        classes = self._unions.shape[2]
        empty = Confusion(np.zeros((classes, classes + 1), np.int64))
        confusion = Confusion.total([empty, *self._confusions]).counts
        return Counts(self._indices, self._intersections, self._unions, self._labelled, confusion)


def _zeros(shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Empty intersections, unions and labelled pixels. No image has 2**31 pixels."""
    return np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros(shape[:2], np.int32)
