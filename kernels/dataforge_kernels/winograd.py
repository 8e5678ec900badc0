"""A 3x3 convolution with reflected edges on a CPU, by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

A tile is 4x4 output pixels, which depend on 6x6 input pixels. Transformed, those need 36 products for each
pair of channels, where the plain sum needs 144. A few tiles at a time go through three steps, within the cache:

    6x6 pixels --transform--> 36 x channels --36 matrix products--> 36 x outputs --transform--> 4x4 pixels

A position is one of those 36. A panel is the few output channels that one call of a `multiplier` computes.

Upsampling before the convolution, and bias, ReLU and pooling after it, are part of the two transforms.
The polynomials are evaluated at 0, ±1/√2, ±√2 and infinity. In bfloat16 that is 4 dB more exact than ±1 and ±2.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from dataforge_kernels.compiling import cached
from dataforge_kernels.prefetching import prefetch
from dataforge_kernels.products import multiplier
from dataforge_kernels.vectors import LANES, REGISTERS, filled, load, maximum, store

TILE = 4
_WINDOW = 6
_POSITIONS = _WINDOW**2
_SQRT_HALF, _SQRT_2 = math.sqrt(0.5), math.sqrt(2)

# How many rows and vectors of a product are summed in registers: for many output channels, and for a few.
_WIDE_ROWS, _WIDE_VECTORS = 6, REGISTERS // 8
_NARROW_ROWS = 12
_multiply_wide = multiplier(_WIDE_ROWS, _WIDE_VECTORS)
_multiply_narrow = multiplier(_NARROW_ROWS, 1)

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_WITHOUT_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # compiles sooner
_step = njit(forceinline=True, **_OPTIONS, **_WITHOUT_WRAPPERS)


class Filters(NamedTuple):
    """A layer, as `transform_filters` prepares it."""

    weights: np.ndarray  # flat: positions x panels x inputs x columns of a panel
    bias: np.ndarray
    inputs: int  # input channels, rounded up to an even number
    outputs: int  # output channels, rounded up to whole vectors
    wide: bool  # whether a panel has `_WIDE_VECTORS` vectors, or one
    floor: float  # 0 for a ReLU, or minus infinity
    upsamples: bool  # doubles the input first, by repeating pixels
    pools: bool  # halves the output afterwards, by the maximum


class Layout(NamedTuple):
    """Where the blocks lie that a map is stored in. A whole image can be one block."""

    rows: np.ndarray  # of each block, in the grid of blocks
    columns: np.ndarray
    neighbours: np.ndarray  # 3 x 3 x blocks: the index of the block above to the left, above, and so on
    height: int  # of the map that is convolved: after upsampling, and before pooling
    width: int


class _Buffers(NamedTuple):
    """One thread's working space, for a group of tiles."""

    transformed: np.ndarray  # flat: positions x tiles x channels
    transformed_strides: tuple[int, int]  # between positions, and between tiles
    products: np.ndarray  # flat: positions x tiles x outputs
    product_strides: tuple[int, int]
    between: np.ndarray  # one tile, between its transform down and its transform across
    windows: np.ndarray  # tiles x 6 x 6: the offset in the source of each pixel that a tile reads


def transform_filters(
    weight: np.ndarray, bias: np.ndarray, *, relu: bool, upsamples: bool, pools: bool, bfloat16: bool
) -> Filters:
    """`weight` is outputs x channels x 3 x 3."""
    points = np.array([0, _SQRT_HALF, -_SQRT_HALF, _SQRT_2, -_SQRT_2])
    scales = (points[:, None] - points + np.eye(5)).prod(1)
    along_axis = np.vstack([points[:, None] ** np.arange(3) / scales[:, None], [0, 0, 1]])  # 6 x 3
    outputs, channels = weight.shape[:2]
    depth, width = channels + channels % 2, outputs + -outputs % LANES
    wide = width % (_WIDE_VECTORS * LANES) == 0
    panel, together = LANES * (_WIDE_VECTORS if wide else 1), 2 if bfloat16 else 1

    taps = np.zeros((width, depth, 9), np.float32)
    taps[:outputs, :channels] = weight.reshape(outputs, channels, 9)
    taps = taps.reshape(width // panel, panel, depth // together, together, 9)
    taps = taps.transpose(4, 0, 2, 1, 3).reshape(9, -1)  # the order in which `multiplier` reads them
    values = (np.kron(along_axis, along_axis).astype(np.float32) @ taps).ravel()
    if bfloat16:
        values = ((values.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
    weights = aligned_empty(len(values), values.dtype)
    weights[:] = values
    bias = np.pad(bias.astype(np.float32), (0, width - outputs))
    return Filters(weights, bias, depth, width, wide, 0.0 if relu else -math.inf, upsamples, pools)


def convolve(
    source: np.ndarray, filters: Filters, layout: Layout, needed: np.ndarray, target: np.ndarray, part: int, parts: int
) -> None:
    """Fills one of `parts` equal parts of `target`. Threads may do the others at the same time.

    `source` and `target` are contiguous float32, blocks x height x width x channels. `needed` is bool, blocks x tiles
    down x tiles across. Other tiles become 0, so that whatever reads them stays finite.
    """
    group = _NARROW_ROWS * (4 if filters.inputs * filters.outputs > 128**2 else 2)  # large weights serve more tiles
    buffers = _Buffers(
        *_by_position(group, filters.inputs + -filters.inputs % LANES, filters.weights.dtype),
        *_by_position(group, filters.outputs, np.float32),
        between=aligned_empty(_POSITIONS * LANES, np.float32),
        windows=np.empty((group, _WINDOW, _WINDOW), np.int64),
    )
    tiles, others = (np.array_split(np.flatnonzero(chosen), parts)[part] for chosen in (needed, ~needed))
    _compiled(filters.weights.dtype.name)(source, filters, layout, tiles, others, target, buffers)


def aligned_empty(size: int, dtype: Any) -> np.ndarray:
    """A flat array that starts a cache line, or every vector in it would straddle two."""
    length = size * np.dtype(dtype).itemsize
    memory = np.empty(length + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:length].view(dtype)


def _by_position(tiles: int, channels: int, dtype: Any) -> tuple[np.ndarray, tuple[int, int]]:
    """A buffer and its strides. A gap after each position keeps them out of the same set of the cache."""
    stride = tiles * channels + 64 // np.dtype(dtype).itemsize
    values = aligned_empty(_POSITIONS * stride, dtype)
    values[:] = 0  # the last group's spare rows are multiplied too, and denormal numbers would be slow
    return values, (stride, channels)


@functools.cache
def _compiled(dtype: str) -> Callable[..., None]:
    return cached(_convolve, dtype, **_OPTIONS)


def _convolve(
    source: np.ndarray,
    filters: Filters,
    layout: Layout,
    tiles: np.ndarray,
    others: np.ndarray,
    target: np.ndarray,
    buffers: _Buffers,
) -> None:
    """Computes `tiles` and clears `others`. Both are numbered through all blocks, row by row."""
    for tile in others:
        _clear_tile(target, filters, tile)
    group = len(buffers.windows)
    for first in range(-group, len(tiles), group):
        # The next group's pixels are found early, so that they arrive from memory while this one is multiplied.
        current, following = tiles[max(first, 0) : first + group], tiles[first + group : first + 2 * group]
        for index in range(len(current)):
            _transform_input(source, buffers, index)
            if filters.outputs <= 32:  # wider layers hide the wait behind their products
                _prefetch_tile(target, filters, current[index])
        for index in range(len(following)):
            block, top, left = _place_of(following[index], target, filters)
            _find_window(source, layout, filters.upsamples, block, top, left, buffers.windows[index])
        for position in range(_POSITIONS):
            _multiply(filters, buffers, position, len(current), source, len(following))
        for index in range(len(current)):
            _transform_output(buffers, index, filters, layout, target, current[index])


@_step
def _place_of(tile: int, target: np.ndarray, filters: Filters) -> tuple[int, int, int]:
    """Its block, and its top and left pixel there, before pooling."""
    down, across = (target.shape[1] << filters.pools) // TILE, (target.shape[2] << filters.pools) // TILE
    row, column = divmod(tile, across)
    return row // down, TILE * (row % down), TILE * column


@_step
def _locate(pixel: int, start: int, side: int, length: int, upsamples: bool) -> tuple[int, int]:
    """Along one axis: which of the three neighbouring blocks holds `pixel` of the block at `start`, and where."""
    in_map = (start << upsamples) + pixel
    reflected = max(0, length - 1 - abs(length - 1 - abs(in_map)))
    within = (reflected >> upsamples) - start
    neighbour = 0 if within < 0 else 1 if within < side else 2
    return neighbour, max(0, within + side - neighbour * side)


@_step
def _find_window(
    source: np.ndarray, layout: Layout, upsamples: bool, block: int, top: int, left: int, window: np.ndarray
) -> None:
    """Writes where in `source` each of a tile's 6x6 pixels lies."""
    blocks, height, width, channels = source.shape
    block_top, block_left = layout.rows[block] * height, layout.columns[block] * width
    inside = top > 0 and left > 0 and top + TILE < height << upsamples and left + TILE < width << upsamples
    inside &= (block_top << upsamples) + top + TILE < layout.height
    inside &= (block_left << upsamples) + left + TILE < layout.width
    for i in range(_WINDOW):
        if inside:  # most tiles meet neither another block nor the edge
            start = (block * height + ((top + i - 1) >> upsamples)) * width
            for j in range(_WINDOW):
                window[i, j] = (start + ((left + j - 1) >> upsamples)) * channels
            continue
        row_neighbour, row = _locate(top + i - 1, block_top, height, layout.height, upsamples)
        for j in range(_WINDOW):
            column_neighbour, column = _locate(left + j - 1, block_left, width, layout.width, upsamples)
            holder = layout.neighbours[row_neighbour, column_neighbour, block]
            holder = holder if holder < blocks else block  # nothing that is wanted depends on a missing block
            window[i, j] = ((holder * height + row) * width + column) * channels


@_step
def _input_line(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any, out: np.ndarray, at: int, step: int) -> None:
    """Six vectors of pixels to their six positions, which are stored `step` apart."""
    small_even, small_odd = d4 - 2 * d2, d3 - 2 * d1
    large_even, large_odd = d4 - 0.5 * d2, d3 - 0.5 * d1
    store(out, at, LANES, d0 + d4 - 2.5 * d2)
    store(out, at + step, LANES, small_even + _SQRT_HALF * small_odd)
    store(out, at + 2 * step, LANES, small_even - _SQRT_HALF * small_odd)
    store(out, at + 3 * step, LANES, large_even + _SQRT_2 * large_odd)
    store(out, at + 4 * step, LANES, large_even - _SQRT_2 * large_odd)
    store(out, at + 5 * step, LANES, d1 + d5 - 2.5 * d3)


@_step
def _six(values: np.ndarray, at: int, step: int) -> tuple[Any, Any, Any, Any, Any, Any]:
    return (
        load(values, at, LANES),
        load(values, at + step, LANES),
        load(values, at + 2 * step, LANES),
        load(values, at + 3 * step, LANES),
        load(values, at + 4 * step, LANES),
        load(values, at + 5 * step, LANES),
    )


@_step
def _transform_input(source: np.ndarray, buffers: _Buffers, index: int) -> None:
    window, channels = buffers.windows[index], source.shape[3]
    position_stride, tile_stride = buffers.transformed_strides
    for channel in range(0, channels, LANES):
        rest = channels - channel
        for j in range(_WINDOW):
            d0, d1 = load(source, window[0, j] + channel, rest), load(source, window[1, j] + channel, rest)
            d2, d3 = load(source, window[2, j] + channel, rest), load(source, window[3, j] + channel, rest)
            d4, d5 = load(source, window[4, j] + channel, rest), load(source, window[5, j] + channel, rest)
            _input_line(d0, d1, d2, d3, d4, d5, buffers.between, j * LANES, _WINDOW * LANES)
        for i in range(_WINDOW):
            d0, d1, d2, d3, d4, d5 = _six(buffers.between, i * _WINDOW * LANES, LANES)
            at = i * _WINDOW * position_stride + index * tile_stride + channel
            _input_line(d0, d1, d2, d3, d4, d5, buffers.transformed, at, position_stride)


@_step
def _multiply(
    filters: Filters, buffers: _Buffers, position: int, count: int, source: np.ndarray, following: int
) -> None:
    """`count` tiles x channels times channels x outputs, one panel of outputs after the other.

    Meanwhile the next panel is fetched, and the pixel at `position` of the `following` tiles.
    """
    weights, depth, width = filters.weights, filters.inputs, filters.outputs
    left, out = buffers.transformed, buffers.products
    (left_position, left_row), (out_position, out_row) = buffers.transformed_strides, buffers.product_strides
    rows, columns = (_WIDE_ROWS, _WIDE_VECTORS * LANES) if filters.wide else (_NARROW_ROWS, LANES)
    i, j = divmod(position, _WINDOW)
    for column in range(0, width, columns):
        panel = (position * width + column) * depth
        ahead = panel + columns * depth
        for tile in range(0, count, rows):
            if column == 0 and j >= _WINDOW - TILE:  # its left neighbour reads the first columns too
                for later in range(tile, min(tile + rows, following)):
                    prefetch(source, buffers.windows[later, i, j], source.shape[3])
            left_at, out_at = position * left_position + tile * left_row, position * out_position + tile * out_row
            if filters.wide:
                _multiply_wide(left, left_at, weights, panel, out, out_at + column, left_row, out_row, depth, ahead)
            else:
                _multiply_narrow(left, left_at, weights, panel, out, out_at + column, left_row, out_row, depth, ahead)
            # Each group of rows has prefetched another slice of the next panel.
            ahead = min(ahead + LANES * depth, panel + (2 * columns - LANES) * depth)


@_step
def _output_line(positions: tuple[Any, Any, Any, Any, Any, Any]) -> tuple[Any, Any, Any, Any]:
    """Six positions to four vectors of pixels."""
    zero, small, minus_small, large, minus_large, infinity = positions
    small_even, small_odd = small + minus_small, small - minus_small
    large_even, large_odd = large + minus_large, large - minus_large
    return (
        zero + small_even + large_even,
        _SQRT_HALF * small_odd + _SQRT_2 * large_odd,
        0.5 * small_even + 2 * large_even,
        infinity + _SQRT_HALF**3 * small_odd + _SQRT_2**3 * large_odd,
    )


@_step
def _transform_output(
    buffers: _Buffers, index: int, filters: Filters, layout: Layout, target: np.ndarray, tile: int
) -> None:
    _, height, width, channels = target.shape
    block, top, left = _place_of(tile, target, filters)
    corner = _offset(target, filters, block, top, left)
    position_stride, tile_stride = buffers.product_strides
    between, line, floor = buffers.between, _WINDOW * LANES, filled(filters.floor)
    # For pooling: how much of the tile lies inside the map. An odd side leaves half a window.
    rows = layout.height - 2 * layout.rows[block] * height - top
    columns = layout.width - 2 * layout.columns[block] * width - left
    for channel in range(0, channels, LANES):
        bias, rest = load(filters.bias, channel, LANES), channels - channel
        for j in range(_WINDOW):
            at = j * position_stride + index * tile_stride + channel
            pixels = _output_line(_six(buffers.products, at, _WINDOW * position_stride))
            for i in range(TILE):
                store(between, i * line + j * LANES, LANES, pixels[i])
        for i in range(TILE >> filters.pools):
            start = corner + i * width * channels + channel
            if filters.pools:
                p0, p1, p2, p3 = _output_line(_six(between, 2 * i * line, LANES))
                if 2 * i + 1 < rows:
                    q0, q1, q2, q3 = _output_line(_six(between, (2 * i + 1) * line, LANES))
                    p0, p1, p2, p3 = maximum(p0, q0), maximum(p1, q1), maximum(p2, q2), maximum(p3, q3)
                store(target, start, rest, maximum((maximum(p0, p1) if columns > 1 else p0) + bias, floor))
                store(target, start + channels, rest, maximum((maximum(p2, p3) if columns > 3 else p2) + bias, floor))
            else:
                pixels = _output_line(_six(between, i * line, LANES))
                for j in range(TILE):
                    store(target, start + j * channels, rest, maximum(pixels[j] + bias, floor))


@_step
def _offset(target: np.ndarray, filters: Filters, block: int, top: int, left: int) -> int:
    """Where in `target` the pixel lies that was at `top` and `left` before pooling."""
    _, height, width, channels = target.shape
    return ((block * height + (top >> filters.pools)) * width + (left >> filters.pools)) * channels


@_step
def _prefetch_tile(target: np.ndarray, filters: Filters, tile: int) -> None:
    """A line must be in the cache before it can be written."""
    block, top, left = _place_of(tile, target, filters)
    for row in range(top, top + TILE):
        prefetch(target, _offset(target, filters, block, row, left), (TILE >> filters.pools) * target.shape[3])


@_step
def _clear_tile(target: np.ndarray, filters: Filters, tile: int) -> None:
    block, top, left = _place_of(tile, target, filters)
    length = (TILE >> filters.pools) * target.shape[3]
    for row in range(top, top + TILE):
        start = _offset(target, filters, block, row, left)
        for offset in range(0, length, LANES):
            store(target, start + offset, length - offset, filled(0))
