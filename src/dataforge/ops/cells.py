"""Random Voronoi cells, shared by `adain` and `shuffle`."""

import numpy as np

from dataforge.core.size import Size


def draw_sites(random: np.random.Generator, size: Size, n: int) -> np.ndarray:
    """n x 2, as x and y, uniform over the image. `dataforge_kernels.cells.cell_map` gives each pixel's cell."""
    # Multiples of 1/64 survive every JSON reader and float32, so the cells can be rebuilt exactly.
    return random.integers(0, (64 * size.width, 64 * size.height), (n, 2)) / 64
