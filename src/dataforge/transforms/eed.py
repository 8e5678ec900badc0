"""Edge-enhancing diffusion inside a training loop."""

import functools
from typing import Unpack

import torch
from torch import Tensor

from dataforge.core.errors import SampleError
from dataforge.core.keywords import EEDKeywords
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context
from dataforge.kinds.eed import settings
from dataforge.kinds.eed.transform import NOT_CONVERGING
from dataforge.ops.eed.render import plan, render
from dataforge.ops.eed.schedule import schedule
from dataforge.ops.staging import Staged
from dataforge.transforms.base import KindTransform
from dataforge.transforms.inputs import size_of

_schedule = functools.lru_cache(maxsize=8)(schedule)


class EED(KindTransform[settings.EED]):
    """Smooths texture away, and keeps edges. It draws nothing, and masks stay as they are.

    At the paper's `steps` it suits a GPU, or small crops.

    Example:
        images = dataforge.transforms.EED(steps=512)(images)
    """

    kind_class = settings.EED

    def __init__(self, **options: Unpack[EEDKeywords]) -> None:
        super().__init__(**options)

    def render(self, images: Tensor, seeds: list[int]) -> Tensor:
        device = images.device
        if images.is_cuda and device not in self.loaded:  # loading checks the GPU against the CPU
            context = Context(seed=0, device=str(device), threads=torch.get_num_threads(), classes=())
            self.loaded[device] = lifecycle.load(self.kind, context)
        steps = _schedule(self.kind.steps, self.kind.solver)
        planned = plan([size_of(images)] * len(images), device, steps, *self.kind.parameters)
        result = render(list(images), Staged(planned, device).upload())
        if not result.finite:
            raise SampleError(f"For this batch, {NOT_CONVERGING}.")
        return torch.stack(result.images)
