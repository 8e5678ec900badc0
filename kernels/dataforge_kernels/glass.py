"""The walk of ImageNet-C's glass blur, in which each step may read what an earlier one wrote."""

import numpy as np
from numpy import uint64

from dataforge_kernels.compiling import cached


@cached
def scramble(pixels: np.ndarray, width: int, reach: int, bits: np.ndarray, steps: np.ndarray) -> None:
    """Overwrites pixels with their neighbours, in place, from the bottom right to the top left.

    Args:
        pixels: uint8, an image's H x W x 3 values, flat.
        width: W.
        reach: The walk covers the rows and columns from `reach` + 1 on.
        bits: uint16, passes x (H - 2 reach) x (W - 2 reach). Each chooses one of `steps`.
        steps: The distance in pixels, counted flat, to each neighbour.
    """
    passes, rows, columns = bits.shape
    for walk in range(passes):
        for row in range(rows - 1, -1, -1):
            chosen, first = bits[walk, row], (reach + 1 + row) * width + reach + 1
            for column in range(columns - 1, -1, -1):
                step = steps[uint64((chosen[uint64(column)] * len(steps)) >> 16)]
                target, source = 3 * (first + column), 3 * (first + column + step)
                red, green, blue = pixels[uint64(source)], pixels[uint64(source + 1)], pixels[uint64(source + 2)]
                pixels[uint64(target)], pixels[uint64(target + 1)], pixels[uint64(target + 2)] = red, green, blue
