"""Each Voronoi cell shows another part of the image: out[x, y] = in[x + dx, y + dy], with one shift per cell.

Rendering also takes NumPy arrays, so that a job on CPUs need not spend a second on importing PyTorch.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dataforge_kernels.cells import cell_map, move_runs

from dataforge.core.size import Size
from dataforge.imaging.labels import runs
from dataforge.ops.cells import draw_sites

if TYPE_CHECKING:
    from torch import Tensor


class Plan(NamedTuple):
    """The pixels of a batch, row after row, as runs that move together."""

    lengths: Any  # int64
    offsets: Any  # int64: how many pixels further each run's source lies


class Draw(NamedTuple):
    """One image's cells, and where each takes its pixels from."""

    sites: np.ndarray  # n x 2, as x and y
    shifts: np.ndarray  # n x 2. Each keeps its cell's box inside the image
    runs: Plan  # of this image alone. They come with the draw, since the shifts depend on the cells' boxes


def draw(random: np.random.Generator, size: Size, n: int) -> Draw:
    """Draws `n` cells, and for each a shift that is uniform among those that keep it inside the image."""
    sites = draw_sites(random, size, n)
    cells, boxes = _row_runs(cell_map(sites, *size))
    order = np.argsort(cells, kind="stable")
    present, counts = runs(cells[order])
    firsts = np.cumsum(counts) - counts
    low, high = np.minimum.reduceat(boxes[order, :2], firsts), np.maximum.reduceat(boxes[order, 2:], firsts)
    shifts = np.zeros((n, 2), np.int64)  # a cell that holds no pixel stays
    shifts[present] = random.integers(-low, np.array(size) - high)
    left, _, right, _ = boxes.T
    return Draw(sites, shifts, Plan(right - left + 1, (shifts @ (1, size.width))[cells]))


def _row_runs(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run of one cell within a row: its cell, and its box (left, top, right, bottom; inclusive)."""
    height, width = cells.shape
    _, lengths = runs(cells)
    starts = np.sort(np.concatenate([np.cumsum(lengths) - lengths, np.arange(height) * width]), kind="stable")
    lengths = np.diff(starts, append=cells.size)
    starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    y, x = np.divmod(starts, width)
    return cells.ravel()[starts], np.stack([x, y, x + lengths - 1, y], axis=1)


def plan(draws: Sequence[Draw]) -> Plan:
    """Joins the draws of a batch of images of one size."""
    return Plan(*(np.concatenate(parts) for parts in zip(*(one.runs for one in draws))))


def render(pixels: "Tensor", plan: Plan) -> "Tensor":
    """N x C x H x W of any type, such as images or masks, to the same."""
    import torch

    stored = pixels.permute(0, 2, 3, 1).contiguous()
    if pixels.device.type == "cpu":
        array = render_arrays(
            stored.flatten().view(torch.uint8).numpy(), Plan(plan.lengths.numpy(), plan.offsets.numpy())
        )
        return torch.from_numpy(array).view(pixels.dtype).view(stored.shape).permute(0, 3, 1, 2)
    count, channels = stored.shape[:3].numel(), stored.shape[3]
    sources = plan.offsets.repeat_interleave(plan.lengths, output_size=count).add_(
        torch.arange(count, device=pixels.device)
    )
    moved = stored.view(count, channels).gather(0, sources[:, None].expand(-1, channels))
    return moved.view(stored.shape).permute(0, 3, 1, 2)


def render_arrays(pixels: np.ndarray, plan: Plan) -> np.ndarray:
    """As `render`, for uint8 in the order in which images are stored: [N x] H x W [x C]."""
    ends = np.cumsum(plan.lengths)
    bytes_per_pixel = pixels.size // ends[-1]
    moved = np.empty(pixels.shape, np.uint8)
    move_runs(pixels.ravel(), moved.ravel(), ends * bytes_per_pixel, plan.offsets * bytes_per_pixel)
    return moved
