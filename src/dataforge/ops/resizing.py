"""Resizing feature maps, logits and images as tensors."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    """N x C x H x W `maps` at `size`, which is the height and the width. Bilinear, without antialiasing."""
    if tuple(maps.shape[-2:]) == tuple(size):
        return maps
    return functional.interpolate(maps, tuple(size), mode="bilinear")
