"""From pixels to pixels: encode, give each cell's features its style, decode, and piece the cells together."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import torch
from dataforge_kernels import vectors
from dataforge_kernels.blocks import BLOCK
from torch import Tensor
from torch.nn import functional

from dataforge.core.size import Size
from dataforge.ops.adain import MIN_SIDE
from dataforge.ops.adain.blocks import STRIDES, BlockPlan, Blocks, chunk_size
from dataforge.ops.adain.layers import CHANNELS, decoder_layers, encoder_layers
from dataforge.ops.adain.network import EPSILON, Stylizer
from dataforge.ops.adain.torch_convolutions import TorchConvolutions
from dataforge.ops.adain.winograd_convolutions import WinogradConvolutions

_STRIDE = STRIDES[0]  # of the features, in pixels
_BLOCKS_PER_PASS = {"cuda": 3072, "cpu": 1100}  # a Cityscapes frame in one pass, or in two
_HALO = 32  # a feature depends on pixels up to 30 beyond its own


class Convolutions(Protocol):
    """The layers on one device. They add scalars to `probes`, which are finite unless a layer has overflowed."""

    dtype: torch.dtype  # of the maps

    def encode(self, images: Tensor, probes: list[Tensor]) -> Tensor:
        """N x H x W x 4 within ±1, to N x H/8 x W/8 x C, rounded up. Valid until the next call."""

    def decode(self, features: Tensor, blocks: Blocks, size: Size, probes: list[Tensor]) -> Tensor:
        """blocks x 4 x 4 x C, to grey levels of the blocks that cells touch, touched x 32 x 32 x 4.

        `size` is that of the whole decoded image. The result is valid until the next call.
        """


class Result(NamedTuple):
    """What the network gave, and whether it can be trusted."""

    values: Tensor
    finite: Tensor  # a bool on the device. If it is false, the network overflowed and `values` mean nothing


def mixed_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that this device is fast at, or else float32."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if vectors.HAS_BFLOAT16 else torch.float32


class AdaIN:
    """A stylizer on one device, which multiplies in `dtype`."""

    def __init__(self, network: Stylizer, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.blocks_per_pass = _BLOCKS_PER_PASS[device.type]
        layers = encoder_layers(network), decoder_layers(network)
        use_winograd = dtype == torch.float32 or (dtype == torch.bfloat16 and not vectors.HAS_MATRIX_UNITS)
        self._convolutions: Convolutions
        if device.type == "cpu" and use_winograd:
            self._convolutions = WinogradConvolutions(*layers, bfloat16=dtype == torch.bfloat16)
        else:
            self._convolutions = TorchConvolutions(*layers, device, dtype)

    def measure(self, paintings: Tensor, blocks_per_pass: int) -> Result:
        """The styles of uint8 N x 3 x H x W pictures: float32 N x 2 x C, the features' means and deviations."""
        probes: list[Tensor] = []
        _, means, deviations = self._encode(_as_rgbx(paintings), blocks_per_pass, probes)
        return Result(torch.stack([means, deviations], 1), _all_finite(probes))

    def render(self, images: Tensor, plan: BlockPlan, alpha: float) -> Result:
        """uint8 N x 3 x H x W to the same, with each cell of `plan` in its style, at strength `alpha`."""
        if not plan.passes:
            return Result(images, images.new_ones((), dtype=torch.bool))
        probes: list[Tensor] = []
        original, scale = _as_rgbx(images), plan.scale  # N x H x W x 4
        _, height, width, _ = original.shape
        features, means, deviations = self._encode(_enlarged(original, scale), plan.blocks_per_pass, probes)
        features = _in_blocks(features, BLOCK // _STRIDE)
        painted = self._decode(features, means, deviations, plan, alpha, probes)[:, : scale * height, : scale * width]
        del features
        if scale > 1:
            small = functional.avg_pool2d(painted.permute(0, 3, 1, 2).float(), scale).permute(0, 2, 3, 1)
            painted = small.round_().to(torch.uint8).contiguous()
        stylized = plan.owners[:, : scale * height : scale, : scale * width : scale, None].bool()
        pixels = torch.where(stylized, painted.view(torch.int32), original.view(torch.int32)).view(torch.uint8)
        return Result(pixels[..., :3].permute(0, 3, 1, 2), _all_finite(probes))

    def _encode(self, images: Tensor, blocks_per_pass: int, probes: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """From N x H x W x 4 grey levels: the features less their means, and their means and deviations (N x C).

        The features are N x H/8 x W/8 x C, padded with zeros to whole blocks.
        """
        images = _lengthened(images)
        count, height, width, _ = images.shape
        features = None
        for (rows, own_rows, down), (columns, own_columns, across) in _encoder_crops(
            height, width, blocks_per_pass // count
        ):
            crop = images[:, rows, columns].to(self._convolutions.dtype, copy=True).sub_(128).div_(128)
            encoded = self._convolutions.encode(crop, probes)[:, own_rows, own_columns]
            if features is None:
                sides = (math.ceil(side / BLOCK) * BLOCK // _STRIDE for side in (height, width))
                features = encoded.new_zeros(count, *sides, encoded.shape[3])
            features[:, down : down + encoded.shape[1], across : across + encoded.shape[2]] = encoded
        assert features is not None

        inside = features[:, : math.ceil(height / _STRIDE), : math.ceil(width / _STRIDE)]
        means = inside.mean((1, 2), dtype=torch.float32)
        inside.sub_(means[:, None, None])
        # Row by row, which needs no copy of the features and keeps the sums short.
        squares = torch.linalg.vector_norm(inside, dim=2, dtype=torch.float32).square_().sum(1)
        deviations = (squares / (inside.shape[1] * inside.shape[2] - 1) + EPSILON).sqrt()
        probes.append(deviations.sum())
        return features, means, deviations

    def _decode(
        self, features: Tensor, means: Tensor, deviations: Tensor, plan: BlockPlan, alpha: float, probes: list[Tensor]
    ) -> Tensor:
        """From features in blocks: uint8 N x H x W x 4 in whole blocks, with 0 where no cell is stylized."""
        owner_blocks = _in_blocks(plan.owners[..., None], BLOCK)
        decoded_size = Size(*(math.ceil(side / _STRIDE) * _STRIDE for side in plan.size))
        # A pixel's four bytes are handled as one int32. Only its own cell adds anything to it.
        canvas = torch.zeros_like(owner_blocks, dtype=torch.int32)
        for blocks in plan.passes:
            styles = plan.styles[blocks.cells - 1]  # blocks x 2 x C
            gains = alpha * styles[:, 1] / deviations[blocks.images] + (1 - alpha)
            offsets = alpha * styles[:, 0] + (1 - alpha) * means[blocks.images]
            restyled = features.index_select(0, blocks.places)  # blocks x 4 x 4 x C
            torch.addcmul(offsets[:, None, None], restyled, gains[:, None, None], out=restyled)

            grey_levels = self._convolutions.decode(restyled, blocks, decoded_size, probes)  # touched x 32 x 32 x 4
            probes.append(grey_levels.sum(dtype=torch.float32))
            pixels = grey_levels.clamp_(0, 255).round_().to(torch.uint8).view(torch.int32)  # touched x 32 x 32 x 1
            cells, places = blocks.cells[: len(pixels)].to(plan.owners.dtype), blocks.places[: len(pixels)]
            owned = owner_blocks.index_select(0, places) == cells[:, None, None, None]
            canvas.index_add_(0, places, pixels.mul_(owned))
        count, height, width = plan.owners.shape
        pieced = canvas.view(count, height // BLOCK, width // BLOCK, BLOCK, BLOCK).transpose(2, 3)
        return pieced.reshape(count, height, width, 1).view(torch.uint8)


def _as_rgbx(images: Tensor) -> Tensor:
    """N x 3 x H x W to contiguous N x H x W x 4."""
    pixels = images.new_zeros(len(images), *images.shape[2:], CHANNELS)
    for channel in range(3):  # long strided lines are copied faster than many short ones
        pixels[..., channel] = images[:, channel]
    return pixels


def _enlarged(images: Tensor, scale: int) -> Tensor:
    """N x H x W x 4, bilinearly."""
    if scale == 1:
        return images
    return functional.interpolate(images.permute(0, 3, 1, 2).float(), None, scale, "bilinear").permute(0, 2, 3, 1)


def _lengthened(images: Tensor) -> Tensor:
    """N x H x W x 4, with the last pixels of a side under `MIN_SIDE` repeated."""
    for axis in (1, 2):
        if (length := images.shape[axis]) < MIN_SIDE:
            images = torch.cat([images, *[images.narrow(axis, length - 1, 1)] * (MIN_SIDE - length)], axis)
    return images


def _encoder_crops(height: int, width: int, blocks_per_pass: int) -> Iterator[tuple[tuple[slice, slice, int], ...]]:
    """Overlapping parts of an image, of about `blocks_per_pass` blocks each, to be encoded one after the other.

    For each axis: the pixels to encode, which of the resulting features are right, and where those belong.
    """
    rows, columns, blocks_per_pass = math.ceil(height / BLOCK), math.ceil(width / BLOCK), max(1, blocks_per_pass)
    wide = chunk_size(columns, max(math.isqrt(blocks_per_pass), blocks_per_pass // rows))
    tall = chunk_size(rows, blocks_per_pass // wide)

    def along(length: int, step: int) -> Iterator[tuple[slice, slice, int]]:
        for start in range(0, length, step):
            halo = min(start, _HALO)
            own = slice(halo // _STRIDE, (halo + step) // _STRIDE)
            yield slice(start - halo, start + step + _HALO), own, start // _STRIDE

    return itertools.product(along(height, tall * BLOCK), along(width, wide * BLOCK))


def _in_blocks(maps: Tensor, side: int) -> Tensor:
    """N x H x W x C to blocks x side x side x C, row by row through all the images."""
    return maps.unflatten(2, (-1, side)).unflatten(1, (-1, side)).transpose(2, 3).flatten(0, 2).contiguous()


def _all_finite(probes: list[Tensor]) -> Tensor:
    return torch.stack(probes).isfinite().all()
