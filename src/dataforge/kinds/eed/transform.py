"""Has batches diffused. Images of any sizes go to a GPU together."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from dataforge.core.errors import SampleError
from dataforge.core.sample import Sample
from dataforge.imaging.geometry import size_of
from dataforge.kinds.base import Context
from dataforge.kinds.checks import Check, small_picture
from dataforge.kinds.grouped import GroupedTransform, batch_size_for
from dataforge.kinds.streams import StreamPool
from dataforge.ops.eed.render import plan, render
from dataforge.ops.eed.schedule import schedule
from dataforge.ops.staging import Staged, channels_first, download

NOT_CONVERGING = "the diffusion does not converge. Use `solver='explicit'`, or a larger `kappa`"

_PIXELS_PER_BATCH = 16 << 20  # the more, the taller the strips that fill a GPU, and the less their ends cost
_CHECKED_STEPS = [(0.2, 0.0), (0.15, 0.0), (0.22, 0.3), (0.25, 0.5)]  # rate and momentum


class StagedGroup(NamedTuple):
    """A batch that is ready for the device."""

    samples: list[Sample]
    arrays: Staged  # the images and their plan


class EEDTransform(GroupedTransform[Sample, StagedGroup]):
    """Diffuses batches, with the kappa, kernel size and sigma in `parameters`."""

    def __init__(self, parameters: tuple[float, int, float], steps: int, solver: str, context: Context) -> None:
        self._parameters, self._steps = parameters, schedule(steps, solver)
        self._streams = StreamPool(context.device, context.threads)
        if self._streams.on_gpu:
            self.batch_size = batch_size_for(context.size, _PIXELS_PER_BATCH)

    def group_key(self, prepared: Sample) -> Hashable:
        return None

    def stage(self, group: list[Sample]) -> StagedGroup:
        return StagedGroup(group, self._staged([sample.image for sample in group], self._steps, self._streams.device))

    def apply_group(self, staged: StagedGroup, variants: Sequence[str]) -> Iterator[list[Sample]]:
        images, finite = self._streams.run(_diffused, staged.arrays)
        if not finite:
            raise SampleError(NOT_CONVERGING)
        yield [sample.replace(image=image) for sample, image in zip(staged.samples, images)]

    def check(self) -> Iterator[Check]:
        pictures, steps = [small_picture(0, 131, 47), small_picture(1, 9, 21)], _CHECKED_STEPS
        found, _ = self._streams.run(_diffused, self._staged(pictures, steps, self._streams.device))
        expected, _ = _diffused(self._staged(pictures, steps, torch.device("cpu")))
        yield Check.compare("diffusion", np.concatenate(found, None), np.concatenate(expected, None), least=50)

    def _staged(self, images: list[np.ndarray], steps: list[tuple[float, float]], device: torch.device) -> Staged:
        return Staged((images, plan(list(map(size_of, images)), device, steps, *self._parameters)), device)


def _diffused(staged: Staged) -> tuple[list[np.ndarray], bool]:
    images, plan = staged.upload()
    result = render(list(map(channels_first, images)), plan)
    return list(map(download, result.images)), bool(result.finite)
