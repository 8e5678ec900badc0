"""Edge-enhancing diffusion on a CPU. `docs/kinds.md` has the formulas.

A step streams down the image. Each stage keeps only its last few rows, so all but the image itself stays in
the cache, and each stage is a plain loop along a row that LLVM vectorises. For that, indices are unsigned
(no check for negative ones) and the taps are a tuple (their loop is unrolled). The image's next rows
are prefetched, or the stage that reads them first would wait for memory while no other runs.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import njit
from numpy import float32, uint64

from dataforge_kernels.compiling import cached
from dataforge_kernels.prefetching import prefetch

_PIXELS_PER_THREAD = 1 << 16  # with fewer, waking a thread costs more than it saves
_ALPHA = float32(0.49)  # of the stencil of Weickert, Welk and Wickert (2013), as the EED authors' program sets it

Taps = tuple[float32, ...]

# Reference counts are off in these functions: threads would contend for them in every row.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
_row_loop = njit(**_OPTIONS)


def diffuse(
    image: np.ndarray, schedule: Iterable[tuple[float, float]], taps: np.ndarray, kappa: float, threads: int
) -> np.ndarray:
    """`image` (float32, 3 x H x W) after u += rate F(u) + momentum (u - the u before), for each of `schedule`."""
    _, height, width = image.shape
    rim = len(taps) // 2 + 1
    current = np.pad(image, ((0, 0), (rim, rim), (rim, rim)), mode="symmetric")
    other = current.copy()
    # Each thread takes a band of rows, and has its own few `rows` for what lies between the stages.
    count = max(1, min(threads, height * width // _PIXELS_PER_THREAD, height // (8 * rim)))
    edges = [height * band // count for band in range(count + 1)]
    rows = [_aligned_zeros(_RING + 3 * len(taps), width + 2 * rim + 16) for _ in range(count)]
    step = _compiled_step(len(taps))
    constants = tuple(taps.astype(float32)), float32(1 / kappa)
    with ThreadPoolExecutor(count - 1) if count > 1 else contextlib.nullcontext() as pool:
        for rate, momentum in schedule:
            shared = current, other, *constants, float32(rate), float32(momentum)
            bands = [pool.submit(step, *shared, edges[i], edges[i + 1], rows[i]) for i in range(1, count) if pool]
            step(*shared, 0, edges[1], rows[0])
            for band in bands:
                band.result()
            _mirror_rows(other, rim)
            current, other = other, current
    return current[:, rim:-rim, rim:-rim]


def _aligned_zeros(height: int, width: int) -> np.ndarray:
    """Each row starts a cache line, or every vector that is stored would straddle two."""
    width += -width % 16
    flat = np.zeros(height * width + 16, float32)
    start = (-flat.ctypes.data % 64) // flat.itemsize
    return flat[start : start + height * width].reshape(height, width)


@functools.cache
def _compiled_step(taps: int) -> Callable[..., None]:
    return cached(_step, taps, **_OPTIONS)


# Where each stage keeps its rows: 2 x 3 of blurred colours, 2 x 4 of neighbour weights, 3 of tensor entries,
# and for each entry a ring of as many rows as there are taps.
_BLURRED, _WEIGHTS, _TENSOR, _RING = 0, 6, 14, 17


@_row_loop
def _mirror(index: int, length: int) -> int:
    """The index within `length` that `index` reflects to, with the edge repeated."""
    index %= 2 * length
    return index if index < length else 2 * length - 1 - index


@_row_loop
def _mirror_ends(row: np.ndarray, rim: int, length: int) -> None:
    """Fills the `rim` values before and after a row's own `length`."""
    for i in range(rim):
        row[i] = row[rim + _mirror(i - rim, length)]
        row[rim + length + i] = row[rim + _mirror(length + i, length)]


@cached
def _mirror_rows(u: np.ndarray, rim: int) -> None:
    """Fills the rows of the rim above and below each channel."""
    height = u.shape[1] - 2 * rim
    for channel in range(3):
        for i in range(2 * rim):
            y = i - rim if i < rim else height + i - rim
            target, source = u[channel, rim + y], u[channel, rim + _mirror(y, height)]
            for x in range(len(target)):
                target[x] = source[x]


@_row_loop
def _blur_across(source: np.ndarray, target: np.ndarray, taps: Taps, count: int) -> None:
    for x in range(uint64(count)):
        total = float32(0)
        for t in range(len(taps)):
            total += taps[t] * source[x + uint64(t)]
        target[x] = total


@_row_loop
def _blur_down(source: np.ndarray, first: int, target: np.ndarray, taps: Taps, count: int) -> None:
    """One row of a vertical blur, of the rows of `source` from `first` on."""
    for x in range(uint64(count)):
        total = float32(0)
        for t in range(len(taps)):
            total += taps[t] * source[uint64(first + t), x]
        target[x] = total


@_row_loop
def _blur_ring(ring: np.ndarray, first: int, target: np.ndarray, taps: Taps, count: int) -> None:
    """The same, for rows that are kept in a ring, each at its number modulo the taps."""
    start = uint64(first % len(taps))
    for x in range(uint64(count)):
        total = float32(0)
        for t in range(len(taps)):
            total += taps[t] * ring[(start + uint64(t)) % uint64(len(taps)), x]
        target[x] = total


@_row_loop
def _structure(above: np.ndarray, below: np.ndarray, tensor: np.ndarray, rim: int, count: int) -> None:
    """A, B and C at a row of corners."""
    a, b, c = tensor[0, rim:], tensor[1, rim:], tensor[2, rim:]
    for x in range(uint64(count)):
        xx = xy = yy = twist = float32(0)
        for channel in range(3):
            p, q = above[channel, x], above[channel, x + uint64(1)]
            r, s = below[channel, x], below[channel, x + uint64(1)]
            # In sums and differences: A = (x1 + x2)² / 4 + (1 - 2 alpha)(x1 - x2)² / 4, and x1 - x2 = y1 - y2.
            across, down, skew = (s - p) + (q - r), (s - p) - (q - r), (q - p) - (s - r)
            xx += across * across
            xy += across * down
            yy += down * down
            twist += skew * skew
        twist *= float32(1) - float32(2) * _ALPHA
        a[x], b[x], c[x] = float32(0.25) * (xx + twist), float32(0.25) * xy, float32(0.25) * (yy + twist)


@_row_loop
def _neighbour_weights(tensor: np.ndarray, weights: np.ndarray, inverse_kappa: float32, count: int) -> None:
    """From the blurred tensor: the weights of the falling and rising diagonals, and of rows and columns."""
    half, one = float32(0.5), float32(1)
    for x in range(uint64(count)):
        trace, skew, mixed = tensor[0, x] + tensor[2, x], tensor[0, x] - tensor[2, x], tensor[1, x]
        gap = np.sqrt(float32(4) * mixed * mixed + skew * skew)
        small, large = (trace - gap) * half * inverse_kappa, (trace + gap) * half * inverse_kappa
        low, high = one / np.sqrt(one + small * small), one / np.sqrt(one + large * large)
        isotropic = gap < float32(1e-6)
        mean = one if isotropic else half * (high + low)
        slope = float32(0) if isotropic else (high - low) / max(gap, float32(1e-6))
        diagonal, side = float32(2) * _ALPHA * mean, (one - float32(2) * _ALPHA) * mean
        weights[0, x], weights[1, x] = diagonal + slope * mixed, diagonal - slope * mixed
        weights[2, x], weights[3, x] = side + half * slope * skew, side - half * slope * skew


@_row_loop
def _update(
    up: np.ndarray,
    middle: np.ndarray,
    down: np.ndarray,
    target: np.ndarray,
    top: np.ndarray,
    bottom: np.ndarray,
    rate: float32,
    momentum: float32,
    count: int,
) -> None:
    """The three rows start one pixel to the left of `target`, which holds the state before this one."""
    for left in range(uint64(count)):
        x, right = left + uint64(1), left + uint64(2)
        u = middle[x]
        flow = top[0, left] * (up[left] - u) + bottom[0, x] * (down[right] - u)
        flow += top[1, x] * (up[right] - u) + bottom[1, left] * (down[left] - u)
        flow += (top[2, left] + bottom[2, left]) * (middle[left] - u) + (top[2, x] + bottom[2, x]) * (middle[right] - u)
        flow += (top[3, left] + top[3, x]) * (up[x] - u) + (bottom[3, left] + bottom[3, x]) * (down[x] - u)
        target[left] = u + (rate * flow + momentum * (u - target[left]))


def _step(
    u: np.ndarray,
    target: np.ndarray,
    taps: Taps,
    inverse_kappa: float32,
    rate: float32,
    momentum: float32,
    first: int,
    stop: int,
    rows: np.ndarray,
) -> None:
    """Rows `first` to `stop` of the next state. Both states have a mirrored rim."""
    size = len(taps)
    radius = size // 2
    rim = radius + 1
    height, width = u.shape[1] - 2 * rim, u.shape[2] - 2 * rim
    tensor = rows[_TENSOR:_RING]
    last = -2
    for position in range(first - radius, stop + radius + 1):
        corner = _mirror(position, height + 1)
        # First the blurred colours, their structure tensor, and that blurred along the row.
        # Corner row i lies between the pixel rows i - 1 and i. Near a border, mirroring walks them backwards.
        has_row_above = corner == last + 1
        for y in range(corner if has_row_above else corner - 1, corner + 1):
            for channel in range(3):
                _blur_down(u[channel], y + 1, tensor[0], taps, width + 2 * rim)
                _blur_across(tensor[0], rows[_BLURRED + y % 2 * 3 + channel], taps, width + 2)
        last = corner
        _structure(
            rows[_BLURRED + (corner - 1) % 2 * 3 :], rows[_BLURRED + corner % 2 * 3 :], tensor, radius, width + 1
        )
        for entry in range(3):
            prefetch(u[entry, min(corner + size + 1, u.shape[1] - 1)], 0, u.shape[2])
            _mirror_ends(tensor[entry], radius, width + 1)
            _blur_across(tensor[entry], rows[_RING + entry * size + position % size], taps, width + 1)

        # Then, `radius` rows behind: the tensor blurred downwards, its weights, and the new pixels.
        centre = position - radius
        if centre < first:
            continue
        for entry in range(3):
            _blur_ring(rows[_RING + entry * size :], centre - radius, tensor[entry], taps, width + 1)
        top, bottom = rows[_WEIGHTS + (centre - 1) % 2 * 4 :], rows[_WEIGHTS + centre % 2 * 4 :]
        _neighbour_weights(tensor, bottom, inverse_kappa, width + 1)
        y = rim + centre - 1
        if centre == first:  # a row of pixels needs the corners below it too
            continue
        for channel in range(3):
            up, middle, down = u[channel, y - 1, radius:], u[channel, y, radius:], u[channel, y + 1, radius:]
            prefetch(target[channel, y + 1], 0, u.shape[2])
            _update(up, middle, down, target[channel, y, rim:], top, bottom, rate, momentum, width)
            _mirror_ends(target[channel, y], rim, width)
