"""Endless, numbered streams of augmented samples. A sample depends on its number alone."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from dataforge.core.seeding import generator
from dataforge.shards.reader import ShardSet, locate_among
from dataforge.shards.variants import choose_variant
from dataforge.training.augmentation import Augmentation

SampleSource = Callable[[int], dict[str, Tensor]]


def shuffled_index(number: int, count: int, *seed: object) -> int:
    """Which of `count` samples comes at place `number` of the stream. Each epoch visits each of them once."""
    epoch, position = divmod(number, count)
    return int(_order(count, epoch, seed)[position])


@functools.lru_cache(maxsize=8)
def _order(count: int, epoch: int, seed: tuple[object, ...]) -> np.ndarray:
    return generator("order", epoch, *seed).permutation(count)


@dataclasses.dataclass(frozen=True)
class LabelledCrops:
    """Gives `image` (uint8, 3 x H x W) and `label` (uint8, H x W): an augmented crop of the sample whose turn it is."""

    sets: Sequence[ShardSet]
    augment: Augmentation
    seed: int
    weights: Sequence[float] = dataclasses.field(default=(), kw_only=True)  # if given, `sets` are variants of one set

    def __call__(self, number: int) -> dict[str, Tensor]:
        random = generator(self.seed, "source", number)
        index, accept = self.choose(number, random)
        if self.weights:
            shards, within = (
                self.sets[choose_variant(self.weights, generator(self.seed, "variant", number).random())],
                index,
            )
        else:
            shards, within = locate_among(self.sets, index)
        sample = shards.sample(within)
        assert sample.label is not None
        image, label = self.augment(sample.image, sample.label, random, accept)
        return {"image": image, "label": label}

    @property
    def distinct_sets(self) -> Sequence[ShardSet]:
        """The sets whose samples make up an epoch."""
        return self.sets[:1] if self.weights else self.sets

    def choose(self, number: int, random: np.random.Generator) -> tuple[int, Callable[[dict[int, int]], bool]]:
        """Which sample, and which crops of it will do."""
        return shuffled_index(number, sum(map(len, self.distinct_sets)), self.seed, "source"), lambda counts: True


class JoinedSamples(Dataset[dict[str, Tensor]]):
    """Sample n holds what each of `sources` gives for n."""

    def __init__(self, *sources: SampleSource) -> None:
        self._sources = sources

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        return {name: tensor for source in self._sources for name, tensor in source(number).items()}
