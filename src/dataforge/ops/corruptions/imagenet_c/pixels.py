"""From images to planes of floats and back, and looking values up in a table."""

import numpy as np
import torch
from dataforge_kernels import pixels as kernels
from torch import Tensor

from dataforge.ops.corruptions.batch import Batch
from dataforge.ops.staging import Staged, channels_first

# Above float32's error in any of the corruptions. A whole number that comes out a hair too low then stays itself.
MARGIN = 2.5e-4

_NOT_LOWERED = np.zeros(256, np.float32)


def as_stored(images: Tensor) -> Tensor:
    """N x 3 x H x W to a contiguous N x H x W x 3. Images that were decoded are not copied."""
    pixels = images.movedim(-3, -1)
    # On a CPU, `stack` interleaves planes several times as fast as `contiguous`.
    return pixels if pixels.is_contiguous() else torch.stack(pixels.unbind(-1), -1)


def batch_planes(batch: Batch) -> Tensor:
    """The batch's images as planes, for `Batch.shared`."""
    return to_planes(batch.images)


def to_planes(images: Tensor, lowered: np.ndarray = _NOT_LOWERED) -> Tensor:
    """uint8 N x 3 x H x W to contiguous float32. A value v becomes v - lowered[v]."""
    if not images.is_cpu:
        planes = images.to(torch.float32, memory_format=torch.contiguous_format)
        return planes.sub_(Staged(lowered, images.device).upload()[planes.int()]) if lowered.any() else planes
    planes = images.new_empty(images.shape, dtype=torch.float32)
    kernels.split_planes(as_stored(images).flatten(1).numpy(), lowered, planes.flatten(2).numpy())
    return planes


def truncated(planes: Tensor) -> Tensor:
    """float32 N x 3 x H x W to uint8. The package clips and then truncates, where one would expect it to round."""
    if not planes.is_cpu:
        return (planes + MARGIN).clamp_(0, 255).to(torch.uint8)
    count, _, height, width = planes.shape
    pixels = planes.new_empty((count, height, width, 3), dtype=torch.uint8)
    kernels.join_planes(planes.contiguous().flatten(2).numpy(), np.float32(MARGIN), pixels.flatten(1).numpy())
    return channels_first(pixels)


def looked_up(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, for a flat table. Indices are int32 from 0 up, or any int16 if it has 65,536 entries."""
    if not indices.is_cpu:
        return table[indices.int()]  # which counts a negative one from the end, as if it had no sign
    unsigned = indices.contiguous().flatten().numpy().view(np.uint16 if indices.dtype == torch.int16 else np.uint32)
    return torch.from_numpy(kernels.look_up(table.numpy(), unsigned)).view(indices.shape)
