"""Draws each sample's noise, and renders its corruptions one after the other."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dataforge.core.sample import Sample
from dataforge.core.seeding import generator
from dataforge.kinds.base import Context
from dataforge.kinds.checks import Check, small_picture
from dataforge.kinds.grouped import GroupedTransform, batch_size_for
from dataforge.kinds.lanes import Lanes
from dataforge.ops.corruptions import geirhos, noise
from dataforge.ops.staging import Staged, channels_first, download, stacked

_PIXELS_PER_BATCH = 1 << 20  # all the variants of a batch are held at once


class Drawn(NamedTuple):
    sample: Sample
    noise: np.ndarray  # a `noise.draw` for each variant


class StagedGroup(NamedTuple):
    samples: list[Sample]
    arrays: Staged  # the images, the mean, and the draws as variants x N


class CorruptTransform(GroupedTransform[Drawn, StagedGroup]):
    def __init__(self, pairs: dict[str, tuple[str, float]], mean: tuple[float, ...], context: Context) -> None:
        self._mean, self.seed = 255 * np.array(mean or (0, 0, 0), np.float32), context.seed
        self._pairs = pairs  # each variant's corruption and level
        self._lanes = Lanes(context.device, context.threads)
        if self._lanes.on_gpu:
            self.batch_size = batch_size_for(context.size, _PIXELS_PER_BATCH)

    def prepare(self, sample: Sample) -> Drawn:
        draws = [noise.draw(generator(self.seed, sample.key, "corrupt", variant)) for variant in self._pairs]
        return Drawn(sample, np.stack(draws))

    def group_key(self, prepared: Drawn) -> Hashable:
        return prepared.sample.image.shape

    def stage(self, group: list[Drawn], device: torch.device | None = None) -> StagedGroup:
        samples = [drawn.sample for drawn in group]
        images, draws = stacked([sample.image for sample in samples]), np.stack([drawn.noise for drawn in group], 1)
        return StagedGroup(samples, Staged((images, self._mean, draws), device or self._lanes.device))

    def render(self, staged: StagedGroup, variants: Sequence[str]) -> Iterator[Tensor]:
        """For each of `variants`, the group's images on the device: uint8, N x 3 x H x W."""
        images, mean, draws = staged.arrays.upload()
        batch, draws_of = geirhos.Batch(channels_first(images), mean), dict(zip(self._pairs, draws))
        for variant in variants:
            yield geirhos.render(batch, *self._pairs[variant], draws_of[variant])

    def apply_group(self, staged: StagedGroup, variants: Sequence[str]) -> Iterator[list[Sample]]:
        rendered = self.render(staged, variants)
        for _ in variants:
            # Each download waits for its stream, so either lane may go on with what the other has left.
            images = self._lanes.run(lambda: download(next(rendered)))
            yield [sample.replace(image=image) for sample, image in zip(staged.samples, images)]

    def check(self) -> Iterator[Check]:
        strongest = list({name: variant for variant, (name, _) in self._pairs.items()}.values())
        group = [self.prepare(Sample("", small_picture()))]
        on_cpu = self.render(self.stage(group, torch.device("cpu")), strongest)
        for variant, (found,), expected in zip(strongest, self.apply_group(self.stage(group), strongest), on_cpu):
            yield Check.compare(variant, found.image, download(expected[0]), least=45)
