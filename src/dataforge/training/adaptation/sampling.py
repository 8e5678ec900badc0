"""Which crops are drawn: rare classes from the source, and unlabelled ones from the target."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from torch import Tensor

from dataforge.core.classes import IGNORE
from dataforge.core.errors import UsageError
from dataforge.core.seeding import generator
from dataforge.datasets.profiles.registry import profile_of
from dataforge.shards.reader import ShardSet, locate_among
from dataforge.training.adaptation.methods import Method
from dataforge.training.augmentation import Augmentation
from dataforge.training.samples import LabelledCrops, shuffled_index

# DAFormer's rare-class sampling:
_TEMPERATURE = 0.01
_PIXELS_IN_IMAGE = 3000  # of a class, for an image to count as showing it
_PAPERS_SMALLEST_IMAGE = 1280 * 760


@dataclasses.dataclass(frozen=True)
class RareClassCrops(LabelledCrops):
    """Draws a class with P(c) = softmax((1 - its share of the pixels) / 0.01), then an image and a crop of it."""

    holders: dict[int, list[int]]  # the samples that show enough of each class
    chances: np.ndarray  # of each class in `holders`
    pixels_in_crop: float

    @classmethod
    def of(cls, source: LabelledCrops, pixels_in_crop: float) -> Self:
        """Crops of the same sets as `source`, chosen by the counts that every shard records."""
        pixels = np.zeros(IGNORE)
        holders: dict[int, list[int]] = {}
        for index, entry in enumerate(entry for shards in source.distinct_sets for _, entry in shards.all_entries()):
            enough = _PIXELS_IN_IMAGE * min(1, entry.size[0] * entry.size[1] / _PAPERS_SMALLEST_IMAGE)
            for id, count in entry.pixels:
                if id != IGNORE:
                    pixels[id] += count
                    if count > enough:
                        holders.setdefault(id, []).append(index)
        if not holders:
            raise UsageError("`data` has too few labelled pixels to sample rare classes from.")
        holders = dict(sorted(holders.items()))
        chances = np.exp(-pixels[list(holders)] / pixels.sum() / _TEMPERATURE)
        return cls(
            source.sets,
            source.augment,
            source.seed,
            holders,
            chances / chances.sum(),
            pixels_in_crop,
            weights=source.weights,
        )

    def choose(self, number: int, random: np.random.Generator) -> tuple[int, Callable[[dict[int, int]], bool]]:
        id = int(random.choice(list(self.holders), p=self.chances))
        index = self.holders[id][random.integers(len(self.holders[id]))]
        return index, lambda counts: counts.get(id, 0) > self.pixels_in_crop


@dataclasses.dataclass(frozen=True)
class TargetCrops:
    """Gives `target`, and `trusted`: where pseudo-labels count, which is neither padding nor margin."""

    sets: Sequence[ShardSet]
    augment: Augmentation
    seed: int
    method: Method

    def __call__(self, number: int) -> dict[str, Tensor]:
        index = shuffled_index(number, sum(map(len, self.sets)), self.seed, "target")
        shards, within = locate_among(self.sets, index)
        image = shards.sample(within, with_label=False).image
        height, width = image.shape[:2]
        top = bottom = side = 0
        if self.method.margins and (margins := profile_of(shards.manifest.layout).margins):
            # The authors' rows are of the frame at their own scale, which is 640 high for SePiCo.
            top, bottom = (
                height * rows // (640 if self.method.contrast else 512) for rows in (margins.top, margins.bottom)
            )
            side = int(width * margins.side) if self.method.two_resolutions else 0
        marks = np.full((height, width), IGNORE, np.uint8)
        marks[top : height - bottom, side : width - side] = 0
        target, cut = self.augment(image, marks, generator(self.seed, "target", number))
        return {"target": target, "trusted": cut == 0}
