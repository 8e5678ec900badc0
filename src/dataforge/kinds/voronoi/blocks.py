"""Runs convolutions only where their results are wanted.

An image is divided into blocks of 32 x 32 pixels, and each feature map into the same blocks at its own
resolution. A map is stored as a list of the blocks that are needed, for any number of planes (Voronoi cells).
A layer gathers each block with a rim from its neighbours, and convolves the batch. So nothing is computed
twice, the gather does the reflection padding, and the convolutions' shapes do not depend on the image's.

A stored block may hold junk where nothing wanted depends on it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dataforge.kinds.lanes import upload
from dataforge.kinds.voronoi.layers import Layer

BLOCK = 32

# A block's code is plane << 32 | row << 16 | column, so that neighbours are fixed steps away.
_PLANE, _ROW = 1 << 32, 1 << 16
_NEIGHBOURS = np.add.outer([-_ROW, 0, _ROW], [-1, 0, 1]).ravel()

_CPU_CHUNK = 1 << 20  # values gathered per convolution call, so that they stay in the cache


class Grid(NamedTuple):
    """How one feature map lies in its blocks."""

    width: int
    height: int
    side: int  # of a block, in this map's pixels
    in_fours: bool = False  # stored as `Layer.upsamples` leaves it: shifted by one, 2 x 2 pixels together

    def after(self, layer: Layer) -> "Grid":
        if layer.upsamples:
            return Grid(self.width * 2, self.height * 2, self.side * 2, in_fours=True)
        if layer.pools:
            return Grid(-(-self.width // 2), -(-self.height // 2), self.side // 2)
        return self._replace(in_fours=False)


@dataclasses.dataclass(frozen=True)
class Map:
    grid: Grid
    codes: np.ndarray  # of the stored blocks, ascending
    values: Tensor  # blocks x side² x channels
    overflow: Tensor | float = 0  # 0, or NaN if this or an earlier layer has overflowed


class Scratch:
    """Two lasting buffers that layers fill in turn. Fresh pages would cost a CPU a third of its time."""

    def __init__(self) -> None:
        self._buffers = [np.empty(0, np.uint8), np.empty(0, np.uint8)]

    def take(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """Valid until the call after next."""
        self._buffers.reverse()
        size = math.prod(shape) * dtype.itemsize
        if len(self._buffers[0]) < size + 64:
            self._buffers[0] = np.empty(size * 5 // 4 + 64, np.uint8)
        aligned = -self._buffers[0].ctypes.data % 64
        return torch.from_numpy(self._buffers[0][aligned : aligned + size]).view(dtype).view(shape)


def block_codes(planes: np.ndarray | int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.asarray(planes, np.int64) * _PLANE + rows * _ROW + columns


def block_places(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Plane, row and column."""
    return codes // _PLANE, codes % _PLANE // _ROW, codes % _ROW


def needed_blocks(layers: Sequence[Layer], source: Grid, planes: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    """The codes that each layer must compute, for the last to be right in `boxes`.

    A box is left, top, right, bottom, inclusive, and lies within one block.
    """
    grids = [source]
    for layer in layers:
        grids.append(grids[-1].after(layer))
    low, high = boxes[:, :2], boxes[:, 2:]
    needed = []
    for layer, before, after in reversed(list(zip(layers, grids, grids[1:]))):
        first, last = (low + after.in_fours) // after.side, (high + after.in_fours) // after.side
        steps = np.stack([first, (first + last) // 2, last])  # no layer reaches further than one block
        codes = np.sort(block_codes(planes, steps[:, None, :, 1], steps[None, :, :, 0]), axis=None)
        needed.append(codes[np.diff(codes, prepend=-1) > 0])
        if layer.pools:
            low, high = 2 * low, 2 * high + 1
        low, high = ((low - 1) // 2, (high + 1) // 2) if layer.upsamples else (low - 1, high + 1)
        low, high = np.maximum(low, 0), np.minimum(high, (before.width - 1, before.height - 1))
    return needed[::-1]


def convolve(
    source: Map,
    layer: Layer,
    codes: np.ndarray,
    scratch: Scratch,
    restyle: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Map:
    """The blocks `codes` of the layer's output. On a CPU they lie in `scratch`.

    With `restyle`, every plane reads the source's plane 0, through `restyle(patches, their planes)`.
    """
    grid, device = source.grid, source.values.device
    count, channels = len(codes), source.values.shape[-1]
    # Libraries prepare each new batch size at some cost, so only a few sizes are used.
    step = 128 if _has_cudnn(device) else 4
    padded = np.pad(codes, (0, -count % step), mode="edge")
    neighbours = np.searchsorted(source.codes, (padded % _PLANE if restyle else padded)[:, None] + _NEIGHBOURS)
    table = np.column_stack([*block_places(padded), np.minimum(neighbours, len(source.codes) - 1)])
    places = upload(table, device)
    down = _axis(grid.height, grid.side, grid.in_fours, layer.upsamples, True, device)
    across = _axis(grid.width, grid.side, grid.in_fours, layer.upsamples, False, device)

    def patches(part: Tensor) -> Tensor:
        y, x = down[part[:, 1]], across[part[:, 2]]
        starts = (part[:, 3:] * grid.side**2).view(-1, 3, 3).gather(1, y[:, 0, :, None].expand(-1, -1, 3))
        starts += y[:, 1, :, None]
        index = starts.gather(2, x[:, 0, None, :].expand(-1, y.shape[2], -1)).add_(x[:, 1, None, :])
        gathered = source.values.view(-1, channels).index_select(0, index.view(-1)).view(*index.shape, channels)
        return (restyle(gathered, part[:, 0]) if restyle else gathered).permute(0, 3, 1, 2)

    def compute(part: Tensor) -> Tensor:
        """blocks x height x width x channels, before the ReLU on a CPU."""
        if _has_cudnn(device) and not layer.last:
            result = torch.cudnn_convolution_relu(patches(part), layer.weight, layer.bias, (1, 1), (0, 0), (1, 1), 1)
        else:
            result = functional.conv2d(patches(part), layer.weight, layer.bias, stride=2 if layer.last else 1)
        if layer.pools:
            if grid.width % 2 or grid.height % 2:  # the last window sticks out; 0 never wins after a ReLU
                outside = down[part[:, 1], 2, 1:-1, None] | across[part[:, 2], 2, None, 1:-1]
                result.masked_fill_(outside[:, None].bool(), 0)
            result = functional.max_pool2d(result, 2)
        return result.permute(0, 2, 3, 1)

    after = grid.after(layer)
    if _has_cudnn(device):
        values = compute(places)[:count].reshape(count, after.side**2, -1)
        # cuDNN's ReLU turns NaN into 0, so an overflow must be noticed while it is still an infinity.
        return Map(after, codes, values, source.overflow + 0 * values.amax())
    width = len(layer.weight) // (4 if layer.upsamples or layer.last else 1)
    values = scratch.take((len(padded), after.side**2, width), source.values.dtype)
    chunk = max(1, _CPU_CHUNK // (grid.side**2 * max(channels, len(layer.weight))) // step) * step
    for part, target in zip(places.split(chunk), values.split(chunk)):
        result = compute(part)
        torch.clamp_min(result, -torch.inf if layer.last else 0, out=target.view(result.shape))
    return Map(after, codes, values[:count])


def _has_cudnn(device: torch.device) -> bool:
    return device.type == "cuda"


@functools.lru_cache(maxsize=4096)
def _axis(length: int, side: int, in_fours: bool, upsamples: bool, down: bool, device: torch.device) -> Tensor:
    """blocks x 3 x window: for each pixel that a block reads along one axis, which of the three neighbouring
    blocks stores it, its offset there, and whether it lies beyond the image.
    """
    blocks = np.arange(length // side + 1)[:, None]
    wanted = blocks * side + np.arange(-1, side + (not upsamples))
    # Reflecting an upsampled map repeats the edge of the smaller one.
    reflected = wanted if upsamples else length - 1 - abs(length - 1 - abs(wanted))
    block, within = np.divmod(reflected.clip(0, length - 1) + in_fours, side)
    if in_fours:
        offset = within // 2 * (2 * side if down else 4) + within % 2 * (2 if down else 1)
    else:
        offset = within * (side if down else 1)
    table = np.stack([(block - blocks + 1).clip(0, 2), offset, wanted >= length], axis=1)
    return torch.from_numpy(table).to(device)  # waits for the copy, since other streams will read it
