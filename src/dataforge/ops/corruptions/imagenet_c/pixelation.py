"""Pixelation, as Pillow resizes: down with `BOX`, and back up with `NEAREST`."""

import functools

import numpy as np
import torch
from dataforge_kernels import pixelating
from torch import Tensor

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.pixels import as_stored
from dataforge.ops.staging import Staged, channels_first


def pixelate(batch: Batch, draws: Draws, scale: float) -> Tensor:
    """Shrinks each side by `scale`, and enlarges it again."""
    count, _, height, width = batch.images.shape
    row_boxes, nearest_rows = _boxes_and_nearest(height, int(height * scale))
    column_boxes, nearest_columns = _boxes_and_nearest(width, int(width * scale))
    geometry = row_boxes, column_boxes, nearest_rows, nearest_columns
    if not batch.images.is_cpu:
        return _pixelated_on_tensors(batch.images, *Staged(geometry, batch.images.device).upload())
    pixels = as_stored(batch.images).numpy().reshape(count, height, 3 * width)
    result = np.empty_like(pixels)
    for index in range(count):
        pixelating.pixelate(pixels[index], *geometry, result[index])
    return channels_first(torch.from_numpy(result.reshape(count, height, width, 3)))


def _pixelated_on_tensors(
    images: Tensor, row_boxes: Tensor, column_boxes: Tensor, nearest_rows: Tensor, nearest_columns: Tensor
) -> Tensor:
    small = _box_means(_box_means(images, column_boxes).mT, row_boxes).mT
    return small[..., nearest_rows[:, None], nearest_columns]


def _box_means(values: Tensor, boxes: Tensor) -> Tensor:
    """uint8: the rounded mean of each box along the last axis."""
    firsts, counts = boxes.unbind(1)
    running = values.cumsum(-1, dtype=torch.int32)
    sums = running[..., firsts + counts - 1] - running[..., firsts] + values[..., firsts]
    return (sums / counts).add_(0.5).to(torch.uint8)


@functools.lru_cache(maxsize=256)
def _boxes_and_nearest(length: int, reduced: int) -> tuple[np.ndarray, np.ndarray]:
    """For one axis, as int64: each box's first pixel and count (reduced x 2), and the box that each pixel shows.

    The arithmetic is in Pillow's order, since its rounding errors decide ties.
    """
    scale = length / reduced
    centres = (np.arange(reduced)[:, None] + 0.5) * scale
    starts, ends = (centres - scale / 2 + 0.5).astype(np.int64), (centres + scale / 2 + 0.5).astype(np.int64)
    candidates = starts + np.arange((ends - starts).max())
    distances = (candidates - centres + 0.5) * (1 / scale)
    covered = (candidates < np.minimum(ends, length)) & (distances > -0.5) & (distances <= 0.5)
    boxes = np.stack([starts[:, 0] + covered.argmax(1), covered.sum(1)], 1)
    steps = np.full(length, reduced / length)
    steps[0] /= 2
    return boxes, steps.cumsum().astype(np.int64)
