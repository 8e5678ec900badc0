"""Voronoi cells on a pixel grid."""

import numpy as np
from numpy import uint64

from dataforge_kernels.compiling import cached

_PATCH = 16


def cell_map(sites: np.ndarray, width: int, height: int, numbers: np.ndarray | None = None) -> np.ndarray:
    """H x W: the site (n x 2, as x, y) nearest to each pixel. Ties go to the lower index.

    A site is given by its entry in `numbers`, or else by its index, as int32.
    """
    numbers = np.arange(len(sites), dtype=np.int32) if numbers is None else numbers
    cells = np.empty((height, width), numbers.dtype)
    fill = _fill_byte_cells if numbers.dtype == np.uint8 else _fill_int_cells
    fill(*np.ascontiguousarray(sites.T, np.float64), numbers, cells)
    return cells


def _fill_cells(xs: np.ndarray, ys: np.ndarray, numbers: np.ndarray, cells: np.ndarray) -> None:
    """Patch by patch, with only the few sites that can win somewhere in it."""
    height, width = cells.shape
    half = _PATCH / 2
    distances = np.empty(len(xs))
    least, winners = np.empty(_PATCH**2), np.empty(_PATCH**2, cells.dtype)
    for top in range(0, height, _PATCH):
        for left in range(0, width, _PATCH):
            for i in range(len(xs)):
                distances[i] = (xs[i] - left - half) ** 2 + (ys[i] - top - half) ** 2
            central, shortest = 0, np.inf
            for i in range(len(xs)):
                if distances[i] < shortest:
                    central, shortest = i, distances[i]
            # A rival is a site that beats the central one somewhere in the patch. The difference of their squared
            # distances is linear, so it is least at a corner, and `distances` now holds that least value.
            x, y, rivals = xs[central], ys[central], 0
            for i in range(len(xs)):
                distances[i] -= shortest + _PATCH * (abs(xs[i] - x) + abs(ys[i] - y))
                rivals += distances[i] <= 0
            for pixel in range(_PATCH**2):
                least[pixel], winners[pixel] = np.inf, numbers[central]
            for i in range(len(xs)):
                if rivals > 1 and distances[i] <= 0:  # a lone site has won the whole patch already
                    x, y, number = xs[i] - left, ys[i] - top, numbers[i]
                    for pixel in range(_PATCH**2):
                        distance = (x - pixel % _PATCH) ** 2 + (y - pixel // _PATCH) ** 2
                        winners[pixel] = number if distance < least[pixel] else winners[pixel]
                        least[pixel] = min(distance, least[pixel])
            for row in range(min(_PATCH, height - top)):
                for column in range(min(_PATCH, width - left)):
                    cells[uint64(top + row), uint64(left + column)] = winners[uint64(row * _PATCH + column)]


_fill_byte_cells, _fill_int_cells = cached(_fill_cells, "uint8"), cached(_fill_cells, "int32")


@cached
def move_runs(source: np.ndarray, target: np.ndarray, ends: np.ndarray, offsets: np.ndarray) -> None:
    """On flat bytes: target[i] = source[i + offsets[r]], for each i from ends[r - 1] up to ends[r]."""
    start = 0
    for run in range(len(ends)):
        into, moved = target[start : ends[run]], source[start + offsets[run] :]
        for i in range(len(into)):
            into[i] = moved[i]
        start = ends[run]
