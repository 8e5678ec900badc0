"""Linear filters on planes of float32. A tap is a weight, and the offset of the value that it multiplies."""

import numpy as np

from dataforge_kernels.compiling import cached
from dataforge_kernels.vectors import LANES, filled, load, store

_STRIDE = 4 * LANES  # four sums at once hide each addition's latency


@cached
def sum_taps(
    source: np.ndarray, start: int, offsets: np.ndarray, weights: np.ndarray, target: np.ndarray, at: int, length: int
) -> None:
    """On flat arrays: target[at + x] is the weighted sum of source[start + x + offsets], for each x below `length`."""
    whole = length - length % _STRIDE
    for x in range(0, whole, _STRIDE):
        first = second = third = fourth = filled(0)
        for tap in range(len(offsets)):
            where, weight = start + x + offsets[tap], filled(weights[tap])
            first = first + weight * load(source, where, LANES)
            second = second + weight * load(source, where + LANES, LANES)
            third = third + weight * load(source, where + 2 * LANES, LANES)
            fourth = fourth + weight * load(source, where + 3 * LANES, LANES)
        store(target, at + x, LANES, first)
        store(target, at + x + LANES, LANES, second)
        store(target, at + x + 2 * LANES, LANES, third)
        store(target, at + x + 3 * LANES, LANES, fourth)
    for x in range(whole, length, LANES):
        total = filled(0)
        for tap in range(len(offsets)):
            total = total + weights[tap] * load(source, start + x + offsets[tap], length - x)
        store(target, at + x, length - x, total)


@cached
def correlate(planes: np.ndarray, offsets: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    """Fills `result` (P x H x W) with the taps' sums over the larger `planes`, in which `offsets` count flat."""
    _, padded_height, padded_width = planes.shape
    count, height, width = result.shape
    source, target = planes.reshape(-1), result.reshape(-1)
    for plane in range(count):
        for y in range(height):
            start = (plane * padded_height + y) * padded_width
            sum_taps(source, start, offsets, weights, target, (plane * height + y) * width, width)


@cached
def correlate_separably(
    planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, down: np.ndarray, across: np.ndarray, result: np.ndarray
) -> None:
    """Fills `result` with `planes` (both P x H x W), filtered with the weights `down` and then `across`.

    `rows` and `columns` say which row or column stands at each place of a plane that is padded for those weights.
    """
    count, height, width = planes.shape
    source, target = planes.reshape(-1), result.reshape(-1)
    margin = len(across) // 2
    line, row_starts, steps = np.empty(len(columns), np.float32), rows * width, np.arange(len(across))
    for plane in range(count):
        for y in range(height):
            sum_taps(source, plane * height * width, row_starts[y : y + len(down)], down, line, margin, width)
            for x in range(margin):
                line[x] = line[margin + columns[x]]
                line[margin + width + x] = line[margin + columns[margin + width + x]]
            sum_taps(line, 0, steps, across, target, (plane * height + y) * width, width)
