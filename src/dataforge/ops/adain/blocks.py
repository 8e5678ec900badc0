"""Plans the decoding: which parts of which layer each cell needs. All of this runs on the host.

The image is divided into blocks of 32 x 32 pixels. Each of the decoder's maps is divided into the same blocks at its
own resolution, so a block is 4 x 4 values in the first and 32 x 32 in the last. A cell has its own copy of the blocks
around it, since its style gives them other values:

    . . 2 2 2 . .      0  the cell touches this block, so every layer computes it
    . 2 1 1 1 2 .      1  the cell is near: the first layers compute it, for their neighbours to read
    2 1 0 0 0 1 .      2  the cell is further: only the very first layers do
    2 1 0 0 1 2 .      .  not stored
    . 2 1 1 2 . .

The blocks of many cells stand in one list, nearest to their cell first. So each layer computes the start of that list,
a little less than the layer before it, and one table of neighbours serves them all. Pixels of a block that are out of
a layer's reach hold finite junk.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from dataforge_kernels.blocks import BLOCK, FAR, SQUARES_PER_SIDE, boxes_in_blocks, measure_distances
from dataforge_kernels.cells import cell_map

from dataforge.core.size import Size
from dataforge.ops.adain import MIN_SIDE
from dataforge.ops.adain.draw import Draw
from dataforge.ops.staging import Array

# The decoder's maps are its input and then each layer's output. One value of a map stands for so many pixels a side:
STRIDES = (8, 8, 4, 4, 4, 4, 2, 2, 1, 1)
# Each later layer looks one of its own values further, so a map is needed up to so many pixels from the cell:
REACHES = tuple(sum(STRIDES[index + 1 :]) for index in range(len(STRIDES)))

BATCH_STEP = 128  # cuDNN prepares each new number of blocks at some cost, so a GPU computes multiples of this

# A block's code is region << 40 | row << 20 | column, so that its neighbours are fixed steps away.
_REGION, _ROW = 1 << 40, 1 << 20
_NEIGHBOUR_STEPS = np.add.outer([-_ROW, 0, _ROW], [-1, 0, 1])


class Edge(NamedTuple):
    """The blocks of a list that lie along one edge of the image."""

    blocks: Array  # ascending
    counts: tuple[int, ...]  # how many of them each map needs


class Blocks(NamedTuple):
    """A list of blocks that are decoded together. Its arrays are padded to a multiple of `BATCH_STEP`."""

    counts: tuple[int, ...]  # how long a start of the list each map needs. The last is the blocks that cells touch
    cells: Array  # each block's cell, numbered as in `BlockPlan.owners`
    images: Array
    places: Array  # in the grid of blocks, counted row by row through all the images
    rows: Array
    columns: Array
    neighbours: Array  # 3 x 3 x blocks: the index of the block above to the left, and so on. Its own if none is stored
    distances: Array  # uint8, blocks x 8 x 8: from each square of 4 x 4 pixels to the cell
    edges: list[Edge]  # top, bottom, left, right


class BlockPlan(NamedTuple):
    """For a batch of images of one size. Only stylized cells have numbers here: from 1, through the batch."""

    size: Size  # that the network sees: enlarged by `scale`, and at least `MIN_SIDE`
    scale: int
    blocks_per_pass: int  # that cells touch, not counting their neighbours. It bounds memory at any size of image
    styles: Array  # float32, cells x 2 x C
    owners: Array  # N x H x W, at `size` in whole blocks: each pixel's cell, or 0 where it stays as it is
    passes: list[Blocks]  # none if no pixel is stylized


def plan(draws: Sequence[Draw], size: Size, scale: int, blocks_per_pass: int) -> BlockPlan:
    """Plans a batch with these `draws`. Its images have `size`, and are stylized at `scale` times that."""
    seen = Size(*(max(MIN_SIDE, scale * side) for side in size))
    rows, columns = math.ceil(seen.height / BLOCK), math.ceil(seen.width / BLOCK)
    styles = [style for draw in draws for style in draw.styles.values()]
    owners = np.zeros((len(draws), rows * BLOCK, columns * BLOCK), np.uint8 if len(styles) < 256 else np.int32)
    image_of_cell = np.repeat(np.arange(len(draws)), [len(draw.styles) for draw in draws])
    for index, draw in enumerate(draws):
        numbers = np.zeros(len(draw.sites), owners.dtype)
        numbers[list(draw.styles)] = 1 + np.flatnonzero(image_of_cell == index)
        cells = cell_map(draw.sites, *size, numbers)
        enlarged = cells if scale == 1 else cells.repeat(scale, 0).repeat(scale, 1)
        owners[index, : scale * size.height, : scale * size.width] = enlarged
    passes = [_list_blocks(*one, image_of_cell, rows, columns) for one in _passes(owners, blocks_per_pass)]
    return BlockPlan(seen, scale, blocks_per_pass, np.array(styles, np.float32), owners, passes)


def _passes(owners: np.ndarray, blocks_per_pass: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Up to `blocks_per_pass` blocks at a time that cells touch: their codes, their cells, and the cell's box in each.

    A region is a cell, or an even part of one that is too large for a pass. No region is divided between passes, so
    that a cell's rounding does not depend on which others share its batch.
    """
    cells, rows, columns, boxes = boxes_in_blocks(owners)
    starts: list[int] = []  # of the regions, among the touched blocks
    for first, count in zip(*np.unique(cells, return_index=True, return_counts=True)[1:]):
        starts += range(first, first + count, chunk_size(count, blocks_per_pass))
    bounds = np.array([*starts, len(cells)])
    codes = np.repeat(np.arange(len(starts)), np.diff(bounds)) * _REGION + rows * _ROW + columns
    start = 0
    while start < len(cells):
        stop = bounds[np.searchsorted(bounds, start + blocks_per_pass, side="right") - 1]
        yield codes[start:stop], cells[start:stop], boxes[start:stop]
        start = stop


def _list_blocks(
    touched_codes: np.ndarray,
    cells: np.ndarray,
    boxes: np.ndarray,
    image_of_cell: np.ndarray,
    grid_rows: int,
    grid_columns: int,
) -> Blocks:
    """The touched blocks and those within reach of them, in a grid of `grid_rows` x `grid_columns` blocks."""
    # No map reaches as far as a block is wide, so the touched blocks' neighbours are all the candidates.
    codes, around = np.unique(touched_codes[:, None, None] + _NEIGHBOUR_STEPS, return_inverse=True)
    around = around.reshape(-1, 3, 3)  # touched x 3 x 3, into `codes`
    distances = np.full((len(codes), SQUARES_PER_SIDE, SQUARES_PER_SIDE), FAR, np.uint8)
    measure_distances(boxes, around, distances)
    cell_of = np.empty(len(codes), np.int64)
    cell_of[around] = cells[:, None, None]
    rows, columns = codes % _REGION // _ROW, codes % _ROW  # -1 wraps round, and so lies beyond the grid too
    nearest = np.where((rows < grid_rows) & (columns < grid_columns), distances.min((1, 2)), FAR)

    counts = tuple(int((nearest <= reach).sum()) for reach in REACHES)
    order = np.argsort(nearest, kind="stable")[: counts[0]]  # the list, as indices into `codes`
    index_in_list = np.full(len(codes), -1)
    index_in_list[order] = np.arange(len(order))
    order = np.pad(order, (0, -len(order) % BATCH_STEP), "edge")

    wanted = codes[order] + _NEIGHBOUR_STEPS[:, :, None]  # 3 x 3 x blocks
    found = np.searchsorted(codes, wanted).clip(max=len(codes) - 1)
    stored = (codes[found] == wanted) & (index_in_list[found] >= 0)
    neighbours = np.where(stored, index_in_list[found], index_in_list[order])

    rows, columns, cell_of = rows[order], columns[order], cell_of[order]
    on_edges = map(np.flatnonzero, (rows == 0, rows == grid_rows - 1, columns == 0, columns == grid_columns - 1))
    edges = [Edge(blocks, tuple(np.searchsorted(blocks, counts).tolist())) for blocks in on_edges]
    images = image_of_cell[cell_of - 1]
    places = (images * grid_rows + rows) * grid_columns + columns
    return Blocks(counts, cell_of, images, places, rows, columns, neighbours, distances[order], edges)


def chunk_size(total: int, most: int) -> int:
    """The size of the fewest equal parts of `total` that have at most `most` each."""
    return math.ceil(total / math.ceil(total / most))
