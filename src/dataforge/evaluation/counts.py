"""Each image's pixel counts, from which every score and its interval can be computed."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from dataforge.core.classes import IGNORE
from dataforge.evaluation.metrics import Confusion, Runs


@dataclasses.dataclass(frozen=True)
class Counts:
    """The counts of N images of a set, each in V variants, for C classes."""

    indices: np.ndarray  # N: the images' places in the set
    intersections: np.ndarray  # N x V x C: the pixels that are both labelled and predicted as the class
    unions: np.ndarray  # N x V x C: those that are either
    labelled: np.ndarray  # N x V
    confusion: np.ndarray  # of the first variant, pooled over the images

    @classmethod
    def of(cls, indices: Sequence[int], runs: Runs, classes: int) -> Self:
        """Counts the labelled pixels of one variant.

        There are more than `classes` if more are predicted, as they may be where the classes have no names.
        """
        if runs.predicted.max() >= classes:
            counted = (runs.label != IGNORE) & (runs.predicted != IGNORE)
            classes = max(classes, int(runs.predicted[counted].max(initial=0)) + 1)
        side = classes + 1  # the last row is for ignored pixels, and the last column for "no prediction"
        cells = (runs.image * side + np.minimum(runs.label, classes)) * side + np.minimum(runs.predicted, classes)
        pixels = np.bincount(cells, runs.lengths, len(indices) * side * side)
        confusions = pixels.reshape(len(indices), side, side)[:, :classes]  # N x C x (C + 1)

        intersections = confusions.diagonal(axis1=1, axis2=2)
        as_labelled, as_predicted = confusions.sum(2), confusions.sum(1)[:, :classes]
        return cls(
            indices=np.array(indices),
            intersections=intersections[:, None].astype(np.int32),
            unions=(as_labelled + as_predicted - intersections)[:, None].astype(np.int32),
            labelled=as_labelled.sum(1, keepdims=True).astype(np.int32),
            confusion=confusions.sum(0).astype(np.int64),
        )

    @classmethod
    def of_variants(cls, parts: Sequence[Self]) -> Self:
        """The counts of the same images in one variant each, as one."""
        if len(parts) == 1:
            return parts[0]
        whole = cls._zeros(parts[0].indices, len(parts), max(len(part.confusion) for part in parts))
        for variant, part in enumerate(parts):
            whole._enter(part, slice(None), slice(variant, variant + 1))
        return dataclasses.replace(whole, confusion=_total([whole, parts[0]]))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The counts of different images as one, in the order of the set."""
        indices, confusion = np.sort(np.concatenate([part.indices for part in parts])), _total(parts)
        whole = cls._zeros(indices, parts[0].labelled.shape[1], len(confusion))
        for part in parts:
            whole._enter(part, np.searchsorted(indices, part.indices), slice(None))
        return dataclasses.replace(whole, confusion=confusion)

    @classmethod
    def _zeros(cls, indices: np.ndarray, variants: int, classes: int) -> Self:
        """No image has 2**31 pixels, but a set may."""
        intersections, unions = np.zeros((2, len(indices), variants, classes), np.int32)
        labelled = np.zeros((len(indices), variants), np.int32)
        return cls(indices, intersections, unions, labelled, np.zeros((classes, classes + 1), np.int64))

    def _enter(self, part: "Counts", images: np.ndarray | slice, variants: slice) -> None:
        classes = len(part.confusion)
        self.intersections[images, variants, :classes] = part.intersections
        self.unions[images, variants, :classes] = part.unions
        self.labelled[images, variants] = part.labelled


def _total(parts: Sequence[Counts]) -> np.ndarray:
    return Confusion.total([Confusion(part.confusion) for part in parts]).counts
