"""Confidence intervals, from the percentile bootstrap over images."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Self, TypeAlias

import numpy as np

from dataforge.core.seeding import generator

RESAMPLES = 1000
_PERCENTILES = (2.5, 97.5)
_WEIGHTS_AT_ONCE = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """A score on a set, followed by the same score on each resample of that set's images.

    Every model gets the same resamples of a set. So a formula that is applied to `values` carries the interval
    along, and the difference between two models is paired.
    """

    values: np.ndarray  # 1 + RESAMPLES

    @classmethod
    def mean(cls, estimates: Iterable["Estimate"]) -> Self:
        """The mean of several scores, with the interval of that mean."""
        return cls(np.mean([estimate.values for estimate in estimates], axis=0))

    def __float__(self) -> float:
        return float(self.values[0])

    @property
    def interval(self) -> tuple[float, float] | None:
        """The range of the middle 95% of the resamples, or None if they have no score."""
        resampled = np.sort(self.values[1:][~np.isnan(self.values[1:])])
        if not resampled.size:
            return None
        low, high = (resampled[round(share / 100 * (resampled.size - 1))] for share in _PERCENTILES)
        return float(low), float(high)


Score: TypeAlias = Estimate | float | None  # None or NaN where there is none


def resampling_weights(images: int, seed: str) -> Iterator[np.ndarray]:
    """How often each image is in each resample, in blocks of rows x `images`. The first row is the set itself."""
    yield np.ones((1, images))
    random = generator("bootstrap", seed)
    rows_at_once = max(1, _WEIGHTS_AT_ONCE // images)
    for start in range(0, RESAMPLES, rows_at_once):
        weights = np.empty((min(rows_at_once, RESAMPLES - start), images))
        for row in weights:
            row[:] = np.bincount(random.integers(images, size=images), minlength=images)
        yield weights
