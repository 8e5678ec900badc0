"""Corruptions inside a training loop."""

import dataclasses
from typing import Unpack

from torch import Tensor

from dataforge.core.keywords import CorruptKeywords
from dataforge.core.seeding import generator
from dataforge.kinds.corrupt import settings
from dataforge.transforms.base import KindTransform
from dataforge.transforms.inputs import size_of

_IMAGENET_MEAN = (0.485, 0.456, 0.406)


class Corrupt(KindTransform[settings.Corrupt]):
    """Gives each image one corruption of a suite, drawn uniformly, at one of its levels. Masks stay as they are.

    `corruption`, and `level` or `severity`, narrow the choice. A transform sees no whole dataset, so the low-pass and
    high-pass filters take ImageNet's `mean` unless they are given another.

    Example:
        images = dataforge.transforms.Corrupt(suite="imagenet-c", corruption=["noise", "blur"])(images)
    """

    kind_class = settings.Corrupt

    def __init__(self, **options: Unpack[CorruptKeywords]) -> None:
        super().__init__(**options)
        self.kind = dataclasses.replace(self.kind, mean=self.kind.mean or _IMAGENET_MEAN)
        self._corruptor = self.kind.corruptor()
        self._levels: dict[str, list[float]] = {}
        for name, level in self.kind.pairs():
            self._levels.setdefault(name, []).append(level)

    def render(self, images: Tensor, seeds: list[int]) -> Tensor:
        names, draws = list(self._levels), []
        for random in map(generator, seeds):
            name = names[int(random.integers(len(names)))]
            level = self._levels[name][int(random.integers(len(self._levels[name])))]
            draws.append(self._corruptor.draw(random, size_of(images), name, level))
        return self._corruptor.render(images, draws)
