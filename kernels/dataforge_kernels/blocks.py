"""Where cells lie in a grid of square blocks, and how far each part of a block is from a cell."""

import numpy as np
from numpy import uint64

from dataforge_kernels.compiling import cached

BLOCK = 32  # pixels a side
SQUARES_PER_SIDE = 8  # a side of a block
FAR = 255
_SQUARE = BLOCK // SQUARES_PER_SIDE


def boxes_in_blocks(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each cell and each block that it touches: the cell, the block's row and column, and the cell's box there.

    `cells` is N x H x W in whole blocks, with 0 for no cell. A box is left, top, right, bottom: inclusive, and from
    the block's corner. The result is ordered by cell, and then by row and column.
    """
    found = np.empty((4 * cells.size // BLOCK**2, 7), np.int64)
    find = _find_byte_boxes if cells.dtype == np.uint8 else _find_int_boxes
    while (count := find(cells, found, np.full(int(cells.max()) + 1, -1))) < 0:
        found = np.empty((4 * len(found), 7), np.int64)
    found = found[np.argsort(found[:count, 0], kind="stable")]
    return found[:, 0], found[:, 1], found[:, 2], np.ascontiguousarray(found[:, 3:])


def _find_boxes(cells: np.ndarray, found: np.ndarray, latest: np.ndarray) -> int:
    """Returns how many rows of `found` are filled, or -1 if it is too short. `latest` is each cell's last one."""
    images, height, width = cells.shape
    count = 0
    for image in range(images):
        for row in range(height // BLOCK):
            for column in range(width // BLOCK):
                first_of_block = count
                for y in range(BLOCK):
                    line = cells[image, row * BLOCK + y, column * BLOCK :]
                    changes = 0
                    for x in range(uint64(BLOCK)):
                        changes += line[x] != line[0]
                    run = 1 if changes else BLOCK  # most lines are one cell's, and are taken at once
                    for x in range(0, BLOCK, run):
                        cell = line[x]
                        if cell == 0:
                            continue
                        if latest[cell] < first_of_block:
                            if count == len(found):
                                return -1
                            found[count] = np.int64(cell), row, column, x, y, x, y
                            latest[cell] = count
                            count += 1
                        box = found[latest[cell], 3:]
                        box[0], box[2], box[3] = min(box[0], x), max(box[2], x + run - 1), y
    return count


_find_byte_boxes, _find_int_boxes = cached(_find_boxes, "uint8"), cached(_find_boxes, "int32")


@cached
def measure_distances(boxes: np.ndarray, around: np.ndarray, distances: np.ndarray) -> None:
    """Lowers `distances` (blocks x 8 x 8) to each square's distance from `boxes`, in pixels along the longer axis.

    `around[i]` is 3 x 3: the block of `boxes[i]` in the middle of its neighbours, as indices into `distances`.
    """
    for i in range(len(boxes)):
        left, top, right, bottom = boxes[i]
        for down in range(3):
            for across in range(3):
                squares = distances[around[i, down, across]]
                for row in range(SQUARES_PER_SIDE):
                    y = (down - 1) * BLOCK + row * _SQUARE
                    vertical = max(0, top - (y + _SQUARE - 1), y - bottom)
                    for column in range(SQUARES_PER_SIDE):
                        x = (across - 1) * BLOCK + column * _SQUARE
                        distance = max(vertical, left - (x + _SQUARE - 1), x - right)
                        squares[row, column] = min(squares[row, column], distance)
