"""Resampling planes of float32: by any taps along each axis, and as a sum of bilinear enlargements."""

import numpy as np
from numpy import float32, uint64

from dataforge_kernels.compiling import cached
from dataforge_kernels.filters import sum_taps
from dataforge_kernels.vectors import LANES, filled, load, permuted, store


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
def sum_enlargements(
    planes: np.ndarray,
    tops: np.ndarray,
    row_weights: np.ndarray,
    lefts: np.ndarray,
    column_weights: np.ndarray,
    result: np.ndarray,
) -> None:
    """Fills `result` with the sum of Z bilinear enlargements of `planes`. Both are P x H x W.

    Enlargement z mixes the rows tops[z, y] and the next by row_weights[z, :, y], and the columns lefts[z, x] and the
    next by column_weights[z, :, x]. Since `lefts` rises by 1 at most, a vector of results needs only one vector of
    left neighbours and one of right neighbours, in another order.
    """
    count, height, width = planes.shape
    zooms, padded_width = len(tops), (width + LANES - 1) // LANES * LANES
    lanes = np.zeros(zooms * padded_width, np.int32)
    for zoom in range(zooms):
        for x in range(width):
            lanes[zoom * padded_width + x] = lefts[zoom, x] - lefts[zoom, x - x % LANES]
    source, target, weights = planes.reshape(-1), result.reshape(-1), column_weights.reshape(-1)
    lines = np.zeros((zooms, padded_width + 2 * LANES), float32)  # each enlargement's row, before it is widened
    flat_lines = lines.reshape(-1)
    for y in range(height):
        for plane in range(count):
            for zoom in range(zooms):
                upper = (plane * height + tops[zoom, y]) * width
                lower = upper + width if tops[zoom, y] + 1 < height else upper
                upper_weight, lower_weight = filled(row_weights[zoom, 0, y]), filled(row_weights[zoom, 1, y])
                for x in range(lefts[zoom, 0], min(lefts[zoom, width - 1] + 2, width), LANES):
                    above, below = load(source, upper + x, width - x), load(source, lower + x, width - x)
                    store(flat_lines, zoom * lines.shape[1] + x, LANES, upper_weight * above + lower_weight * below)
            for x in range(0, width, LANES):
                total = filled(0)
                for zoom in range(zooms):
                    first, order = zoom * lines.shape[1] + lefts[zoom, x], zoom * padded_width + x
                    left = permuted(load(flat_lines, first, LANES), lanes, order)
                    right = permuted(load(flat_lines, first + 1, LANES), lanes, order)
                    total = total + load(weights, 2 * zoom * width + x, width - x) * left
                    total = total + load(weights, (2 * zoom + 1) * width + x, width - x) * right
                store(target, (plane * height + y) * width + x, width - x, total)
