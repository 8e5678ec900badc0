"""Random Voronoi cells, shared by `voronoi` and `shuffle`."""

import numpy as np
from dataforge_kernels.cells import cell_map

from dataforge.imaging.labels import runs


def draw_cells(random: np.random.Generator, n: int, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The sites (n x 2, as x, y), uniform over the image, and each pixel's cell (int32, H x W)."""
    # Multiples of 1/64 survive every JSON reader and float32, so the cells can be rebuilt exactly.
    sites = random.integers(0, (64 * width, 64 * height), (n, 2)) / 64
    return sites, cell_map(sites, width, height)


def row_runs(cells: np.ndarray, split_every: int) -> tuple[np.ndarray, np.ndarray]:
    """Each run of one cell within a row: its cell, and its box (left, top, right, bottom; inclusive).

    Runs are also split at every multiple of `split_every` columns.
    """
    height, width = cells.shape
    _, lengths = runs(cells)
    splits = np.arange(height)[:, None] * width + np.arange(0, width, split_every)
    starts = np.sort(np.concatenate([np.cumsum(lengths) - lengths, splits.ravel()]), kind="stable")
    lengths = np.diff(starts, append=cells.size)
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    y, x = np.divmod(starts, width)
    return cells.ravel()[starts], np.stack([x, y, x + lengths - 1, y], axis=1)


def merge_boxes(groups: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `groups`, in order, and the box around each one's `boxes`."""
    order = np.argsort(groups, kind="stable")
    distinct, counts = runs(groups[order])
    first, boxes = np.cumsum(counts) - counts, boxes[order]
    return distinct, np.hstack([np.minimum.reduceat(boxes[:, :2], first), np.maximum.reduceat(boxes[:, 2:], first)])
