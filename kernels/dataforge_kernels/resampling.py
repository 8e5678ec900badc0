"""Resampling planes of float32: by any taps along each axis, and as a sum of bilinear enlargements."""

import numpy as np
from numpy import float32, uint64

from dataforge_kernels.compiling import cached
from dataforge_kernels.filters import sum_taps
from dataforge_kernels.vectors import LANES, filled, load, permuted, store

_STRIP = 256  # columns that are done together, so that what they read stays in the cache


@cached
def resample_across(rows: np.ndarray, indices: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    """result[y, x] is the sum of rows[y, indices[x]] times weights[x]. Those two are W x taps."""
    for y in range(len(rows)):
        for x in range(len(indices)):
            total = float32(0)
            for tap in range(indices.shape[1]):
                total += weights[x, tap] * rows[y, uint64(indices[x, tap])]
            result[y, x] = total


@cached
def resample_down(planes: np.ndarray, indices: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    """result[p, y] is the sum of the rows planes[p, indices[y]] times weights[y]. Those two are H x taps."""
    count, height, width = result.shape
    source, target, row_starts = planes.reshape(-1), result.reshape(-1), indices * width
    for plane in range(count):
        for y in range(height):
            start = plane * planes.shape[1] * width
            sum_taps(source, start, row_starts[y], weights[y], target, (plane * height + y) * width, width)


@cached
def add_enlargements(
    planes: np.ndarray,
    tops: np.ndarray,
    row_weights: np.ndarray,
    lefts: np.ndarray,
    column_weights: np.ndarray,
    result: np.ndarray,
) -> None:
    """Adds Z bilinear enlargements of `planes` to `result`. Both are P x H x W.

    Enlargement z mixes the rows tops[z, y] and the next by row_weights[z, :, y], and the columns lefts[z, x] and the
    next by column_weights[z, :, x]. Since `lefts` rises by 1 at most, a vector of results needs only one vector of
    left neighbours and one of right neighbours, in another order.
    """
    count, height, width = planes.shape
    zooms, size = len(tops), planes.size
    lanes = np.zeros(zooms * width + LANES, np.int32)
    for zoom in range(zooms):
        for x in range(width):
            lanes[zoom * width + x] = lefts[zoom, x] - lefts[zoom, x - x % LANES]
    source, target, weights = planes.reshape(-1), result.reshape(-1), column_weights.reshape(-1)
    for strip in range(0, width, _STRIP):
        for row in range(count * height):
            y = row % height
            for zoom in range(zooms):
                upper = (row - y + tops[zoom, y]) * width
                lower = upper + width if tops[zoom, y] + 1 < height else upper
                upper_weight, lower_weight = filled(row_weights[zoom, 0, y]), filled(row_weights[zoom, 1, y])
                for x in range(strip, min(strip + _STRIP, width), LANES):
                    # A load may run on into the next row, whose values get no weight, but not past the last.
                    above, below = upper + lefts[zoom, uint64(x)], lower + lefts[zoom, uint64(x)]
                    room = size - below
                    left = upper_weight * load(source, above, room) + lower_weight * load(source, below, room)
                    right = upper_weight * load(source, above + 1, room - 1)
                    right = right + lower_weight * load(source, below + 1, room - 1)
                    at, order, remaining = row * width + x, zoom * width + x, width - x
                    total = load(target, at, remaining)
                    total = total + load(weights, 2 * zoom * width + x, remaining) * permuted(left, lanes, order)
                    total = total + load(weights, (2 * zoom + 1) * width + x, remaining) * permuted(right, lanes, order)
                    store(target, at, remaining, total)
