"""The glass blur: a Gaussian, a walk that scrambles neighbouring pixels, and the Gaussian again."""

import functools

import numpy as np
import torch
from dataforge_kernels.glass import scramble
from torch import Tensor

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.gaussian import radius_of
from dataforge.ops.corruptions.imagenet_c.filters import gaussian_weights, smoothed
from dataforge.ops.corruptions.imagenet_c.pixels import MARGIN, as_stored, to_planes, truncated
from dataforge.ops.staging import Staged, channels_first

# Each jump doubles how far a chain of copies is followed. A chain goes on with a chance under 0.43, so one in 10^23
# has more than 64 links.
_JUMPS = 6


def glass_blur(batch: Batch, draws: Draws, sigma: float, reach: int, passes: int) -> Tensor:
    """Each pass overwrites every pixel with one that is from `reach` before it to `reach` - 1 after it, on each axis.

    The package means to swap the two, but copies, which also moves the picture to the right and down.
    """
    height, width = batch.images.shape[2:]
    blurred = truncated(smoothed(to_planes(batch.images, _darkening(sigma)), sigma))
    bits = draws.bits(passes, height - 2 * reach, width - 2 * reach)
    offsets = np.arange(-reach, reach)
    steps = (offsets[:, None] * width + offsets).ravel()  # to each neighbour, counted flat
    if blurred.is_cpu:
        pixels = as_stored(blurred)
        for image, its_bits in zip(pixels, bits):
            scramble(image.view(-1).numpy(), width, reach, its_bits.numpy().view(np.uint16), steps)
        scrambled = channels_first(pixels)
    else:
        scrambled = _scrambled_at_once(blurred, reach, bits, Staged(steps, blurred.device).upload())
    return truncated(smoothed(to_planes(scrambled), sigma))


def _scrambled_at_once(images: Tensor, reach: int, bits: Tensor, steps: Tensor) -> Tensor:
    """What the kernel `scramble` gives, without walking.

    The walk runs backwards. So a pixel that copies from a later place gets what that place has copied, and any other
    gets what was there before the pass. Those chains are followed for all pixels at once, by pointer jumping.
    """
    count, _, height, width = images.shape
    places = torch.arange(height * width, device=images.device)
    values = images.flatten(2)  # N x 3 x HW
    for pass_bits in bits.unbind(1):
        moves = places.new_zeros((count, height, width))
        walked = moves[:, reach + 1 : height - reach + 1, reach + 1 : width - reach + 1]
        walked.copy_(steps[((pass_bits.int() & 0xFFFF) * len(steps)) >> 16])
        sources = moves.flatten(1) + places  # N x HW
        chain_ends = torch.maximum(sources, places)
        for _ in range(_JUMPS):
            chain_ends = chain_ends.gather(1, chain_ends)
        values = values.gather(2, sources.gather(1, chain_ends)[:, None].expand(-1, 3, -1))
    return values.view(images.shape)


@functools.cache
def _darkening(sigma: float) -> np.ndarray:
    """float32: how much to lower each grey level, so that a flat area is truncated as in the package.

    Its float64 blur leaves some levels a hair too low, and they lose a whole level. Left to the second blur alone,
    that stays within one level, but both together would not.
    """
    radius = radius_of(sigma, 4)
    weights, levels = gaussian_weights(sigma, radius), np.arange(256)
    flat = levels / 255
    for _ in ("down", "across"):
        flat = sum((2 * flat * weight for weight in weights[:radius]), flat * weights[radius])  # in SciPy's order
    return np.where(flat * 255 < levels, 2 * MARGIN, 0).astype(np.float32)
