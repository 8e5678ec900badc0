"""Canny's edges and the distance to them, as OpenCV computes both."""

import numpy as np
import torch
from dataforge_kernels import edges as kernels
from torch import Tensor
from torch.nn import functional

from dataforge.ops.corruptions.imagenet_c.filters import correlated

UNIT = 10_000  # distances are whole numbers, in which this is one pixel

_SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
_TAN_22_5 = 13573 / 32768  # as OpenCV rounds it
# Rows down, columns to the right, and length, of the moves of OpenCV's 5 x 5 mask for `DIST_L2` that go down.
_STRAIGHT, _DIAGONAL, _KNIGHTS = (round(length * UNIT) for length in (1, 1.4, 2.1969))
_MOVES = [
    (1, 0, _STRAIGHT),
    *((1, right, _DIAGONAL) for right in (-1, 1)),
    *((down, right, _KNIGHTS) for down, right in ((1, -2), (1, 2), (2, -1), (2, 1))),
]
_GROWTHS_PER_LOOK = 8  # at whether edges still grow, for which the host must wait


def canny_edges(planes: Tensor, low: int, high: int) -> Tensor:
    """Whole grey levels, N x 1 x H x W, to a bool mask of that shape. The thresholds are on |dx| + |dy|."""
    strength, is_horizontal, is_vertical, is_falling = _gradient(planes)
    around = functional.pad(strength, [1] * 4)
    height, width = planes.shape[2:]

    def beside(rows: int, columns: int) -> Tensor:
        return around[..., 1 + rows : 1 + rows + height, 1 + columns : 1 + columns + width]

    # A peak must pass both neighbours along the gradient, but may equal the right one or the lower one.
    rivals = torch.where(is_falling, beside(-1, -1).maximum(beside(1, 1)), beside(-1, 1).maximum(beside(1, -1)))
    rivals = torch.where(is_horizontal, beside(0, -1).maximum(beside(0, 1) - 1), rivals)
    rivals = torch.where(is_vertical, beside(-1, 0).maximum(beside(1, 0) - 1), rivals)
    weak = strength > rivals.clamp_(min=low)
    return _followed(weak, weak & (strength > high))


def _gradient(planes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Its strength as int16, and whether it is nearly horizontal, nearly vertical, and falls towards the right."""
    padded = functional.pad(planes, [1] * 4, mode="replicate")
    across, down = correlated(padded, _SOBEL), correlated(padded, _SOBEL.T)
    is_falling = across * down >= 0
    across, down = across.abs_(), down.abs_()
    is_horizontal, is_vertical = down < across * _TAN_22_5, down > across * (2 + _TAN_22_5)
    return across.add_(down).to(torch.int16), is_horizontal, is_vertical, is_falling


def _followed(weak: Tensor, edges: Tensor) -> Tensor:
    """`edges` with all the `weak` pixels that are joined to them."""
    if weak.is_cpu:
        for its_weak, its_edges in zip(weak[:, 0].numpy(), edges[:, 0].numpy()):
            kernels.follow_edges(its_weak, its_edges)
        return edges
    allowed, grown = weak.half(), edges.half()
    while True:
        before = grown
        for _ in range(_GROWTHS_PER_LOOK):
            grown = functional.max_pool2d(grown, 3, stride=1, padding=1).mul_(allowed)
        if torch.equal(grown, before):
            return grown.bool()


def distance_to(edges: Tensor, farthest: int) -> Tensor:
    """A bool mask, N x 1 x H x W, to each pixel's distance from it as int32 `UNIT`s, up to `farthest` pixels."""
    distances = (~edges).int().mul_(farthest * UNIT)
    if edges.is_cpu:
        for plane in distances[:, 0].numpy():
            kernels.spread_distances(plane, np.array(_MOVES, np.int32))
        return distances
    # A path's moves can be taken in any order, and each of them 1, 2, 4, ... times at once.
    height, width = edges.shape[2:]
    for down, right, length in [(0, 1, _STRAIGHT), *_MOVES]:
        while length < farthest * UNIT:
            upper = distances[..., : height - down, max(-right, 0) : width - max(right, 0)]
            lower = distances[..., down:, max(right, 0) : width - max(-right, 0)]
            lower.clamp_(max=upper + length)
            upper.clamp_(max=lower + length)
            down, right, length = 2 * down, 2 * right, 2 * length
    return distances
