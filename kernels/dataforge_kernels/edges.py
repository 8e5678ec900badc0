"""The steps of edge detection that pass from pixel to pixel: following edges, and the distance to them."""

import numpy as np
from numpy import uint64

from dataforge_kernels.compiling import cached


@cached
def follow_edges(weak: np.ndarray, edges: np.ndarray) -> None:
    """Canny's hysteresis: marks in `edges` each `weak` pixel that is joined to one. Both are bool, H x W."""
    height, width = edges.shape
    waiting = list(np.flatnonzero(edges))
    while waiting:
        row, column = divmod(waiting.pop(), width)
        for y in range(max(row - 1, 0), min(row + 2, height)):
            for x in range(max(column - 1, 0), min(column + 2, width)):
                if weak[y, x] and not edges[y, x]:
                    edges[y, x] = True
                    waiting.append(y * width + x)


@cached
def spread_distances(distances: np.ndarray, moves: np.ndarray) -> None:
    """A chamfer distance transform, in place, in one sweep down and one up (Borgefors, 1986).

    Args:
        distances: int32, H x W: 0 on edges, and the largest distance that matters elsewhere.
        moves: int32, M x 3: the rows down, the columns to the right and the length of each move that goes down. The
            first goes straight down. Its length is also that of a move along a row.
    """
    height, width = distances.shape
    for direction in (1, -1):
        for y in range(height) if direction == 1 else range(height - 1, -1, -1):
            for move in range(len(moves)):
                earlier_row, right, length = y - direction * moves[move, 0], moves[move, 1], moves[move, 2]
                if 0 <= earlier_row < height:
                    line, earlier = distances[y, max(right, 0) :], distances[earlier_row, max(-right, 0) :]
                    for x in range(width - abs(right)):
                        line[x] = min(line[x], np.int32(earlier[x] + length))
            line = distances[y]
            nearest = line[0] if direction == 1 else line[-1]
            for x in range(width) if direction == 1 else range(width - 1, -1, -1):
                nearest = min(line[uint64(x)], nearest + moves[0, 2])
                line[uint64(x)] = nearest
