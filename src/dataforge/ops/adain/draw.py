"""What is random about one image's stylization."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dataforge.core.size import Size
from dataforge.ops.cells import draw_sites


class Draw(NamedTuple):
    """One image's cells, and the styles of those that are stylized."""

    sites: np.ndarray  # n x 2, as x and y
    styles: dict[int, np.ndarray]  # by cell, for those that are stylized: 2 x C, the features' means and deviations


def draw(random: np.random.Generator, size: Size, n: int, p: float, draw_style: Callable[[int], np.ndarray]) -> Draw:
    """Each of `n` cells is stylized with chance `p`. `draw_style` is given the number of each that is."""
    sites = draw_sites(random, size, n)
    return Draw(sites, {cell: draw_style(cell) for cell in np.flatnonzero(random.random(n) < p).tolist()})
