"""Snow, frost and fog."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dataforge.core.errors import SampleError
from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.filters import correlated, streak_kernel
from dataforge.ops.corruptions.imagenet_c.pixels import batch_planes, to_planes, truncated
from dataforge.ops.corruptions.imagenet_c.resampling import Taps, Zoom, cubic_taps, resampled_across, resampled_down
from dataforge.ops.corruptions.noise import STEPS

_FLAKE_DEVIATION = 0.3
_LUMA = (0.299, 0.587, 0.114)  # of red, green and blue (ITU-R BT.601)
_FROST_SPARE = 1.1  # a picture is made so much larger than it must be, so that there is a window to choose
_FIRST_ROUGHNESS = 100.0**2
_LARGEST_CLOUD = 16384  # pixels a side. That takes 3 GB, and the next size four times as much


def snow(
    batch: Batch, draws: Draws, mean: float, zoom: float, threshold: float, radius: int, sigma: float, kept: float
) -> Tensor:
    """Whitens the image but for a share that is `kept`, and adds streaked flakes twice, once turned by 180 degrees."""
    planes, whitened = batch.shared(_planes_and_whitened)
    count, _, height, width = planes.shape
    rows, columns = Zoom.of(height, zoom), Zoom.of(width, zoom)
    # The package draws a whole plane, but zooms into this much of it.
    coarse = draws.normal(1, rows.length, columns.length).mul_(_FLAKE_DEVIATION).add_(mean)
    flakes = resampled_down(resampled_across(coarse, columns.taps()), rows.taps())
    flakes = torch.threshold_(flakes, threshold, 0).clamp_(max=1)
    padded = functional.pad(flakes, [2 * radius] * 4, mode="replicate")
    streaks = planes.new_empty((count, 1, height, width))
    for index, choices in enumerate(draws.choices):
        kernel = streak_kernel(radius, sigma, choices["angle"], flakes.shape, 2 * radius)
        correlated(padded[index], 255 * kernel, streaks[index])
    streaks.round_()
    return truncated(torch.lerp(whitened, planes, kept).add_(streaks.flip(2, 3).add_(streaks)))


def _planes_and_whitened(batch: Batch) -> tuple[Tensor, Tensor]:
    planes = to_planes(batch.images)
    light = torch.full_like(planes[:, 0], 127.5)
    for channel, weight in zip(planes.unbind(1), _LUMA):
        light.add_(channel, alpha=1.5 * weight)
    return planes, torch.maximum(planes, light[:, None])


def frost(batch: Batch, draws: Draws, image_weight: float, frost_weight: float) -> Tensor:
    """Adds to each image a drawn window of a drawn picture of frost."""
    result = batch.shared(batch_planes) * image_weight
    for image, choices in zip(result, draws.choices):
        picture = batch.frost[int(choices["picture"] * len(batch.frost))]
        image.add_(_frost_window(picture, image.shape, choices["top"], choices["left"]), alpha=frost_weight)
    return truncated(result)


def _frost_window(picture: Tensor, shape: torch.Size, top: float, left: float) -> Tensor:
    """Planes of `shape`, cut from the enlarged uint8 `picture`. `top` and `left` run from 0 to 1."""
    (height, width), (picture_height, picture_width) = shape[1:], picture.shape[1:]
    factor = max(1, height / picture_height, width / picture_width) * _FROST_SPARE
    rows, down = _window_along(picture_height, math.ceil(picture_height * factor), height, top)
    columns, across = _window_along(picture_width, math.ceil(picture_width * factor), width, left)
    return resampled_down(resampled_across(picture[:, rows, columns].float(), across), down).clamp_(0, 255).round_()


def _window_along(length: int, enlarged: int, window: int, place: float) -> tuple[slice, Taps]:
    """For one axis: the part of a picture that the window shows, and the taps that enlarge just that part."""
    start = int(place * (enlarged - window))  # never the last that would fit, as in the package
    indices, weights = (part[start : start + window] for part in cubic_taps(length, enlarged))
    first, last = int(indices[0, 0]), int(indices[-1, -1])
    return slice(first, last + 1), Taps(indices - first, weights)


def fog(batch: Batch, draws: Draws, thickness: float, decay: float) -> Tensor:
    """Adds a fractal cloud, and scales the sum so that it cannot pass the image's brightest value."""
    planes, brightest = batch.shared(_planes_and_brightest)
    height, width = planes.shape[2:]
    side = 1 << (max(height, width) - 1).bit_length()
    if side > _LARGEST_CLOUD:
        raise SampleError(f"fog takes images of at most {_LARGEST_CLOUD} pixels a side. Use `resize` or `crop`")
    field = _diamond_square(draws.bits(side * side), side, decay)[:, None]  # N x 1 x side x side
    # The whole square is stretched to 0..1, and only then cut to the image.
    lowest, highest = field.amin((2, 3), keepdim=True), field.amax((2, 3), keepdim=True)
    scale = brightest / (brightest + 255 * thickness)
    cloud = (field[..., :height, :width] - lowest).mul_(255 * thickness * scale / (highest - lowest))
    return truncated(torch.addcmul(cloud, planes, scale))


def _planes_and_brightest(batch: Batch) -> tuple[Tensor, Tensor]:
    planes = to_planes(batch.images)
    return planes, planes.amax((1, 2, 3), keepdim=True)


def _diamond_square(bits: Tensor, side: int, decay: float) -> Tensor:
    """N x side² int16 `bits` to a field of N x side x side, which wraps round (Fournier et al., 1982).

    Each round doubles the grid. A new point is the mean of its four neighbours, plus uniform noise.
    """
    count, size, roughness = len(bits), 1, _FIRST_ROUGHNESS
    corners = bits.new_zeros((count, 1, 1), dtype=torch.float32)
    while size < side:
        noise = bits[:, size * size : 4 * size * size].view(count, 3, size, size).float().mul_(roughness / STEPS)
        centres, tops, lefts = noise.unbind(1)  # of each square, and of its upper and left sides
        beside, below = corners.roll(-1, 2).add_(corners), corners.roll(-1, 1).add_(corners)
        centres.add_(below.roll(-1, 2).add_(below), alpha=0.25)
        tops.add_(beside.add_(centres).add_(centres.roll(1, 1)), alpha=0.25)
        lefts.add_(below.add_(centres).add_(centres.roll(1, 2)), alpha=0.25)
        finer = corners.new_empty((count, 2 * size, 2 * size))
        finer[:, ::2, ::2], finer[:, ::2, 1::2] = corners, tops
        finer[:, 1::2, ::2], finer[:, 1::2, 1::2] = lefts, centres
        corners, size = finer, 2 * size
        roughness /= decay**2  # the package divides a number by `decay`, and then uses its square
    return corners
