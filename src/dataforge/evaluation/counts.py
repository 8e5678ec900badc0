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
        is_labelled = runs.label != IGNORE
        image, label, predicted, lengths = (values[is_labelled] for values in runs)
        if predicted.max(initial=0) >= classes:
            classes = max(classes, int(predicted[predicted != IGNORE].max(initial=0)) + 1)
        predicted = np.minimum(predicted, classes)  # the last column is "no prediction"

        def table(rows: np.ndarray, count: int, columns: np.ndarray, pixels: np.ndarray) -> np.ndarray:
            cells = rows.astype(np.intp) * (classes + 1) + columns
            return np.bincount(cells, pixels, count * (classes + 1)).astype(np.int64).reshape(count, classes + 1)

        as_labelled = table(image, len(indices), label, lengths)
        as_predicted = table(image, len(indices), predicted, lengths)
        as_both = table(image, len(indices), label, lengths * (label == predicted))
        return cls(
            indices=np.array(indices),
            intersections=as_both[:, None, :classes],
            unions=(as_labelled + as_predicted - as_both)[:, None, :classes],
            labelled=as_labelled.sum(1, keepdims=True),
            confusion=table(label, classes, predicted, lengths),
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
