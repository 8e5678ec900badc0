"""Finding out, on a few small images, what a network of someone else's needs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dataforge.core.size import Size
from dataforge.evaluation.networks.foreign import ModelError
from dataforge.evaluation.networks.placement import placed
from dataforge.system.compute import Compute

_MULTIPLES = (1, 2, 4, 8, 14, 16, 32, 64, 128)  # 14 is the patch of DINOv2
_PROBE = Size(157, 131)  # large enough for the pooling of any common network


class Needs(NamedTuple):
    """How a network must be fed."""

    multiple: int = 1  # its input's sides must be divisible by this
    channels_last: bool = True  # whether it works in this faster layout
    outputs: int | None = None  # its channels, if they are known


def probe(network: nn.Module, compute: Compute, multiple: int | None = None) -> Needs:
    """The least padding with which `network` works, unless `multiple` is given.

    A network that takes any size is never padded, since padding changes its predictions near two borders.
    """
    for channels_last in (True, False):
        with placed(network, compute.device, channels_last=channels_last), torch.no_grad(), compute.autocast():
            trimming: Needs | None = None
            for candidate in [multiple] if multiple else _MULTIPLES:
                size = Size(*(_odd_multiple(candidate, side) for side in _PROBE))
                try:
                    logits = network(noise_image(size).to(compute.device))
                except ModelError:
                    continue
                needs = Needs(candidate, channels_last, logits.shape[1])
                if not _is_trimmed(logits, size):
                    return needs
                trimming = trimming or needs
            if trimming:
                return trimming
    return Needs(multiple or 1, channels_last=False)  # it may take one size only. If not, its error will show


def noise_image(size: Size) -> Tensor:
    """1 x 3 x H x W grey levels, always the same, and drawn without touching PyTorch's own generator."""
    return 255 * torch.rand(1, 3, size.height, size.width, generator=torch.Generator().manual_seed(0))


def _odd_multiple(factor: int, least: int) -> int:
    """An odd multiple of `factor`, so that a network that needs twice the factor fails on it."""
    return factor * (math.ceil(least / factor) | 1)


def _is_trimmed(logits: Tensor, size: Size) -> bool:
    """Whether the output is nearly the input's size, but not quite, as when pooling drops rows that are left over."""
    width = logits.shape[3]
    return width != size.width and width > 0.75 * size.width
