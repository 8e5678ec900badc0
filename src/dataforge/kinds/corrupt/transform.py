"""Draws for each of a sample's variants, and renders them one after the other."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dataforge.core.sample import Sample
from dataforge.core.seeding import generator
from dataforge.imaging.geometry import size_of
from dataforge.kinds.base import Context
from dataforge.kinds.checks import Check, small_picture
from dataforge.kinds.grouped import GroupedTransform, batch_size_for
from dataforge.kinds.streams import StreamPool
from dataforge.ops.corruptions.batch import Draws
from dataforge.ops.corruptions.corruptor import Corruptor, Draw
from dataforge.ops.corruptions.suite import Pair
from dataforge.ops.staging import Staged, channels_first, download, stacked
from dataforge.system.memory import return_freed_memory

_PIXELS_PER_BATCH = 1 << 20  # all the variants of a batch are held at once
# Freed planes fragment the heap by gigabytes, so memory is handed back: from so many pixels on before each image, and
# from so many before each variant.
_LARGE_IMAGE, _HUGE_IMAGE = 1_000_000, 10_000_000
_NEVER_READ = np.random.default_rng(0)  # seeding one takes a tenth of the time of a small image's JPEG


class Drawn(NamedTuple):
    """A sample, with its draw for each variant."""

    sample: Sample
    draws: dict[str, Draw]


class StagedGroup(NamedTuple):
    """Samples of one size, packed for the device."""

    members: list[Drawn]
    arrays: Staged  # the images, and the states of their noise as variants x N x 3 x 2


class CorruptTransform(GroupedTransform[Drawn, StagedGroup]):
    """The kind `corrupt` at work. `pairs` has each variant's corruption and level, by the variant's name."""

    def __init__(self, corruptor: Corruptor, pairs: Sequence[Pair], context: Context) -> None:
        self.seed = context.seed
        self.pairs = {corruptor.suite.variant_name(*pair): pair for pair in pairs}
        self._corruptor = corruptor
        self._streams = StreamPool(context.device, context.threads)
        if self._streams.on_gpu:
            self.batch_size = batch_size_for(context.size, _PIXELS_PER_BATCH)

    def prepare(self, sample: Sample) -> Drawn:
        size, draws = size_of(sample.image), {}
        for variant, (corruption, level) in self.pairs.items():
            is_random = self._corruptor.suite[corruption].random
            its_generator = generator(self.seed, sample.key, "corrupt", variant) if is_random else _NEVER_READ
            draws[variant] = self._corruptor.draw(its_generator, size, corruption, level)
        return Drawn(sample, draws)

    def group_key(self, prepared: Drawn) -> Hashable:
        return prepared.sample.image.shape

    def stage(self, group: list[Drawn], device: torch.device | None = None) -> StagedGroup:
        images = stacked([drawn.sample.image for drawn in group])
        states = np.array([[drawn.draws[variant].state for drawn in group] for variant in self.pairs])
        return StagedGroup(group, Staged((images, states), device or self._streams.device))

    def render(self, staged: StagedGroup, variants: Sequence[str]) -> Iterator[Tensor]:
        """For each of `variants`, the group's images on the device: uint8, N x 3 x H x W."""
        images, states = staged.arrays.upload()
        batch, states_of = self._corruptor.batch(channels_first(images)), dict(zip(self.pairs, states))
        pixels_on_cpu = images[0, ..., 0].numel() if images.is_cpu else 0
        for index, variant in enumerate(variants):
            if pixels_on_cpu >= (_HUGE_IMAGE if index else _LARGE_IMAGE) and len(variants) > 1:
                return_freed_memory()
            draws = Draws(states_of[variant], [drawn.draws[variant].choices for drawn in staged.members])
            yield self._corruptor.render_variant(batch, *self.pairs[variant], draws)

    def apply_group(self, staged: StagedGroup, variants: Sequence[str]) -> Iterator[list[Sample]]:
        rendered = self.render(staged, variants)
        for variant in variants:
            # Each download waits for its stream, so either thread may go on with what the other has left.
            images = self._streams.run(lambda: download(next(rendered)))
            yield [
                sample.replace(image=image, drawn=sample.drawn | draws[variant].choices)
                for (sample, draws), image in zip(staged.members, images)
            ]

    def check(self) -> Iterator[Check]:
        last_of_each = list({corruption: variant for variant, (corruption, _) in self.pairs.items()}.values())
        side = self._corruptor.suite.shortest_side
        group = [self.prepare(Sample("", small_picture(width=max(101, side), height=max(67, side))))]
        on_cpu = self.render(self.stage(group, torch.device("cpu")), last_of_each)
        on_device = self.apply_group(self.stage(group), last_of_each)
        for variant, (found,), expected in zip(last_of_each, on_device, on_cpu):
            yield Check.compare(variant, found.image, download(expected[0]), least=45)
