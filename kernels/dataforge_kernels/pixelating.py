"""Pixelation in Pillow's fixed-point arithmetic: a box filter down, and the nearest pixel back up."""

import numpy as np
from numpy import int32, uint64

from dataforge_kernels.compiling import cached

_BITS = 22  # after the point
_HALF = 1 << (_BITS - 1)


@cached
def pixelate(
    image: np.ndarray,
    row_boxes: np.ndarray,
    column_boxes: np.ndarray,
    nearest_rows: np.ndarray,
    nearest_columns: np.ndarray,
    result: np.ndarray,
) -> None:
    """Fills `result` from `image`. Both are uint8, H x 3W.

    Args:
        row_boxes, column_boxes: For each row or column of the small image, the first that it covers, and how many.
        nearest_rows, nearest_columns: For each row or column of the result, the small image's that it shows.
    """
    column_weights = np.array([int32((1 << _BITS) / count + 0.5) for count in column_boxes[:, 1]])
    sums, small = np.empty(3 * len(column_boxes), int32), np.empty(3 * len(column_boxes), np.uint8)
    for y in range(len(result)):
        target = result[y]
        if y and nearest_rows[y] == nearest_rows[y - 1]:
            above = result[y - 1]
            for i in range(len(target)):
                target[i] = above[i]
            continue
        top, rows = row_boxes[nearest_rows[y]]
        sums[:] = 0
        for row in range(top, top + rows):
            source = image[row]
            for box in range(len(column_boxes)):
                at, red, green, blue = 3 * column_boxes[box, 0], 0, 0, 0
                while at < 3 * (column_boxes[box, 0] + column_boxes[box, 1]):
                    red += source[uint64(at)]
                    green += source[uint64(at + 1)]
                    blue += source[uint64(at + 2)]
                    at += 3
                weight = column_weights[box]
                sums[uint64(3 * box)] += (red * weight + _HALF) >> _BITS
                sums[uint64(3 * box + 1)] += (green * weight + _HALF) >> _BITS
                sums[uint64(3 * box + 2)] += (blue * weight + _HALF) >> _BITS
        row_weight = int32((1 << _BITS) / rows + 0.5)
        for i in range(len(sums)):
            small[i] = (sums[i] * row_weight + _HALF) >> _BITS
        for x in range(len(nearest_columns)):
            for channel in range(3):
                target[uint64(3 * x + channel)] = small[uint64(3 * nearest_columns[x] + channel)]
