"""Voronoi cells on a pixel grid."""

import numpy as np
from numba import njit

_SQUARE = 16


def cell_map(sites: np.ndarray, width: int, height: int) -> np.ndarray:
    """int32 H x W: the index of the site (n x 2, as x, y) nearest to each pixel. Ties go to the lower index."""
    cells = np.empty((height, width), np.int32)
    _fill_cells(np.ascontiguousarray(sites, np.float64), cells)
    return cells


@njit(cache=True, nogil=True)
def _fill_cells(sites: np.ndarray, cells: np.ndarray) -> None:
    height, width = cells.shape
    distances = np.empty(len(sites))
    near = np.empty(len(sites), np.int32)
    for top in range(0, height, _SQUARE):
        for left in range(0, width, _SQUARE):
            # No pixel is further than 0.71 sides from the square's centre, which rules out most sites.
            least = np.inf
            for i in range(len(sites)):
                dx, dy = sites[i, 0] - left - _SQUARE / 2, sites[i, 1] - top - _SQUARE / 2
                distances[i] = dx * dx + dy * dy
                least = min(least, distances[i])
            limit = (np.sqrt(least) + 1.42 * _SQUARE) ** 2
            count = 0
            for i in range(len(sites)):
                if distances[i] <= limit:
                    near[count] = i
                    count += 1
            for y in range(top, min(top + _SQUARE, height)):
                row = cells[y, left : left + _SQUARE]
                for x in range(len(row)):
                    row[x] = near[0]
                for x in range(len(row) if count > 1 else 0):
                    least = np.inf
                    for k in range(count):
                        dx, dy = sites[near[k], 0] - (left + x), sites[near[k], 1] - y
                        if dx * dx + dy * dy < least:
                            least = dx * dx + dy * dy
                            row[x] = near[k]


@njit(cache=True, nogil=True)
def move_runs(source: np.ndarray, target: np.ndarray, ends: np.ndarray, offsets: np.ndarray) -> None:
    """On flat bytes: target[i] = source[i + offsets[r]], for each i from ends[r - 1] up to ends[r]."""
    start = 0
    for run in range(len(ends)):
        into, moved = target[start : ends[run]], source[start + offsets[run] :]
        for i in range(len(into)):
            into[i] = moved[i]
        start = ends[run]
