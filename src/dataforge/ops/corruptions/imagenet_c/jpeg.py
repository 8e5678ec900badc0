"""A round trip through JPEG, with 4:2:0 chroma and the accurate DCT, which are Pillow's defaults.

A CPU runs libjpeg-turbo. A GPU does that library's integer arithmetic on tensors, which gives the same pixels with no
copy to the host. Entropy coding loses nothing, so it is left out there.
"""

import imagecodecs
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dataforge.core.errors import SampleError
from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.pixels import as_stored
from dataforge.ops.staging import Staged, channels_first, stacked

_LONGEST_SIDE = 65500

# The quantisation tables of ITU-T T.81, Annex K.
_LUMA_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
_CHROMA_STEPS = np.full((8, 8), 99)
_CHROMA_STEPS[:4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]

# One pass of libjpeg's DCT, multiplied out: about 2^13 √8 times the orthonormal matrix, with the library's roundings.
_DCT = np.array(
    [
        [8192, 8192, 8192, 8192, 8192, 8192, 8192, 8192],
        [11363, 9633, 6437, 2260, -2260, -6437, -9633, -11363],
        [10703, 4433, -4433, -10703, -10703, -4433, 4433, 10703],
        [9633, -2259, -11362, -6436, 6436, 11362, 2259, -9633],
        [8192, -8192, -8192, 8192, 8192, -8192, -8192, 8192],
        [6437, -11362, 2261, 9633, -9633, -2261, 11362, -6437],
        [4433, -10704, 10704, -4433, -4433, 10704, -10704, 4433],
        [2260, -6436, 9633, -11363, 11363, -9633, 6436, -2260],
    ],
    np.float64,
)


def jpeg_compression(batch: Batch, draws: Draws, quality: int) -> Tensor:
    """Compresses at a `quality` under 50, and decompresses."""
    images = batch.images
    if max(images.shape[2:]) > _LONGEST_SIDE:
        raise SampleError(f"JPEG holds at most {_LONGEST_SIDE} pixels a side. Use `resize` or `crop`")
    if not images.is_cpu:
        return round_trip_on_tensors(images, quality)
    # simplejpeg would encode with the fast DCT, whatever it is asked for.
    pixels = as_stored(images).numpy()
    files = [imagecodecs.jpeg8_encode(image, quality, subsampling="420", optimize=False) for image in pixels]
    return channels_first(torch.from_numpy(stacked([imagecodecs.jpeg8_decode(file) for file in files])))


def round_trip_on_tensors(images: Tensor, quality: int) -> Tensor:
    """uint8 N x 3 x H x W to the same. Colours are converted as JFIF defines, with factors that are times 2^16."""
    height, width = images.shape[2:]
    tables = _DCT, _steps_at(quality, _LUMA_STEPS), _steps_at(quality, _CHROMA_STEPS)
    dct, luma_steps, chroma_steps = Staged(tables, images.device).upload()

    padded = functional.pad(images.float(), [0, -width % 16, 0, height % 2], mode="replicate")
    red, green, blue = padded.int().split(1, 1)
    luma = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16
    blueness = -11059 * red - 21709 * green + 32768 * blue
    redness = 32768 * red - 27439 * green - 5329 * blue
    chroma = (torch.cat([blueness, redness], 1) + 32767) >> 16  # around 0

    luma = _quantised(luma - 128, dct, luma_steps)[..., :height, :width] + 128
    chroma = _quantised(_halved(chroma), dct, chroma_steps)[..., : (height + 1) // 2, : (width + 1) // 2]
    blueness, redness = _doubled(chroma)[..., :height, :width].split(1, 1)

    differences = torch.cat([91881 * redness, -22554 * blueness - 46802 * redness, 116130 * blueness], 1)
    return (((differences + 32768) >> 16) + luma).clamp_(0, 255).to(torch.uint8)


def _steps_at(quality: int, steps: np.ndarray) -> np.ndarray:
    """A quantisation table as libjpeg scales it for a quality under 50, as float64."""
    percent = 5000 // quality
    return ((steps * percent + 50) // 100).clip(1, 255).astype(np.float64)


def _halved(chroma: Tensor) -> Tensor:
    """The mean of each 2 x 2 pixels. Halves are rounded down and up in turn."""
    sums = chroma[..., ::2, :] + chroma[..., 1::2, :]
    sums = sums[..., ::2] + sums[..., 1::2]
    sums[..., 1::2].add_(1)
    return (sums + 1) >> 2


def _quantised(planes: Tensor, dct: Tensor, steps: Tensor) -> Tensor:
    """int32 planes from -128 to 127, after each block has lost what its quantised DCT drops. Their width is 8 k."""
    padded = functional.pad(planes.double(), [0, 0, 0, -planes.shape[2] % 8], mode="replicate")
    blocks = padded.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)  # N x C x H/8 x W/8 x 8 x 8
    spectrum = _descaled(_descaled(blocks @ dct.T, 11).mT @ dct.T, 15).mT  # 8 times the true one
    multiples = (spectrum.abs() + 4 * steps).div_(8 * steps).floor_().copysign_(spectrum)
    blocks = _descaled(_descaled((multiples * steps).mT @ dct, 11).mT @ dct, 18)
    return blocks.clamp_(-128, 127).int().transpose(3, 4).reshape(padded.shape)


def _descaled(values: Tensor, bits: int) -> Tensor:
    """Divides by 2^`bits` in place, and rounds halves up."""
    return values.mul_(2.0**-bits).add_(0.5).floor_()


def _doubled(chroma: Tensor) -> Tensor:
    """libjpeg's "fancy" upsampling: along each axis, 3/4 of the nearer value and 1/4 of the next."""
    around = functional.pad(chroma.float(), [1] * 4, mode="replicate").int()
    nearer = 3 * around[..., 1:-1, :]
    taller = torch.stack([nearer + around[..., :-2, :], nearer + around[..., 2:, :]], 3).flatten(2, 3)
    nearer = 3 * taller[..., 1:-1]
    return torch.stack([nearer + taller[..., :-2] + 8, nearer + taller[..., 2:] + 7], 4).flatten(3) >> 4
