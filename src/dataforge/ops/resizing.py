"""Resizing feature maps, logits and images as tensors."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(maps.shape[-2:]) == tuple(size):
        return maps
    return functional.interpolate(maps, tuple(size), mode="bilinear")
