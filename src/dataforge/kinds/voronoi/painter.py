"""AdaIN with a style per cell: the image is encoded once, and each cell decoded only where it lies."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dataforge.kinds.cells import merge_boxes, row_runs
from dataforge.kinds.lanes import upload
from dataforge.kinds.voronoi import MIN_SIDE
from dataforge.kinds.voronoi.blocks import (
    BLOCK,
    Grid,
    Map,
    Scratch,
    block_codes,
    block_places,
    convolve,
    needed_blocks,
)
from dataforge.kinds.voronoi.layers import CHANNELS, decoder_layers, encoder_layers
from dataforge.kinds.voronoi.network import EPSILON, Stylizer

_FEATURE_SIDE = BLOCK // 8


class NotFiniteError(ArithmeticError):
    """The network gave NaN or infinity."""


class Painter:
    def __init__(self, network: Stylizer, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self._encoder = [layer.to(device, dtype) for layer in encoder_layers(network)]
        self._decoder = [layer.to(device, dtype) for layer in decoder_layers(network)]
        self._scratch = Scratch()
        # Blocks that go through the network together. This bounds memory, whatever the image's size.
        self.budget = 3072 if device.type == "cuda" else 1024

    def measure(self, painting: np.ndarray) -> np.ndarray:
        """The style of a uint8 H x W x 3 picture: float32 2 x C, means and deviations."""
        style = _statistics(self._encode(self._as_map(upload(painting, self.device)))).cpu()
        if not style.isfinite().all():
            raise NotFiniteError
        return style.numpy()

    def paint(self, image: np.ndarray, planes: np.ndarray, styles: np.ndarray, alpha: float, scale: int) -> np.ndarray:
        """`image` (uint8 H x W x 3) with style `styles[i]` wherever `planes` (H x W) is i, and as it is at -1."""
        original = upload(image, self.device)
        enlarged, fine = original, planes
        if scale > 1:
            batch = original.permute(2, 0, 1)[None].float()
            enlarged = functional.interpolate(batch, scale_factor=scale, mode="bilinear")[0].permute(1, 2, 0)
            fine = planes.repeat(scale, 0).repeat(scale, 1)
        features = self._encode_whole(self._as_map(enlarged))
        del enlarged
        on_device = upload(fine, self.device)
        painted = self._decode(features, fine, on_device, upload(styles, self.device), alpha)
        del features
        finite = painted.sum().isfinite()
        painted = painted.clamp_(0, 255)
        if scale > 1:
            painted = functional.avg_pool2d(painted.permute(2, 0, 1), scale).permute(1, 2, 0)
        kept = on_device[::scale, ::scale, None] < 0
        result = torch.where(kept, original, painted.round_().to(torch.uint8)[..., :3]).contiguous().cpu()
        if not finite:
            raise NotFiniteError
        return result.numpy()

    def _as_map(self, image: Tensor) -> Map:
        """From H x W x 3 grey levels. A side under `MIN_SIDE` is lengthened with its last pixels."""
        for axis in (0, 1):
            if (length := image.shape[axis]) < MIN_SIDE:
                image = image.index_select(axis, torch.arange(MIN_SIDE, device=self.device).clamp(max=length - 1))
        height, width = image.shape[:2]
        padded = functional.pad(image, (0, CHANNELS - 3, 0, -width % BLOCK, 0, -height % BLOCK))
        rows, columns = len(padded) // BLOCK, padded.shape[1] // BLOCK
        values = padded.view(rows, BLOCK, columns, BLOCK, CHANNELS).transpose(1, 2).reshape(-1, BLOCK**2, CHANNELS)
        codes = block_codes(0, np.arange(rows)[:, None], np.arange(columns)).ravel()
        return Map(Grid(width, height, BLOCK), codes, values.to(self.dtype).sub_(128).div_(128))

    def _encode(self, image: Map) -> Iterator[Map]:
        """The features, tile by tile."""
        _, rows, columns = block_places(image.codes)
        tall, wide = int(rows[-1]) + 1, int(columns[-1]) + 1
        tile_width = _even_share(wide, max(math.isqrt(self.budget), self.budget // tall))
        tile_height = _even_share(tall, self.budget // tile_width)
        corners = np.column_stack([columns, rows]) * _FEATURE_SIDE
        last = (image.grid.width - 1) // 8, (image.grid.height - 1) // 8
        boxes = np.hstack([corners, np.minimum(corners + _FEATURE_SIDE - 1, last)])
        for tile_row, tile_column in itertools.product(range(0, tall, tile_height), range(0, wide, tile_width)):
            tile = boxes.reshape(tall, wide, 4)[tile_row:, tile_column:][:tile_height, :tile_width].reshape(-1, 4)
            features = image
            for layer, codes in zip(self._encoder, needed_blocks(self._encoder, image.grid, np.zeros(1), tile)):
                features = convolve(features, layer, codes, self._scratch)
            yield features

    def _encode_whole(self, image: Map) -> Map:
        values, overflow = None, image.overflow
        for tile in self._encode(image):
            if values is None:
                values = tile.values.new_empty(len(image.codes), *tile.values.shape[1:])
            values[upload(np.searchsorted(image.codes, tile.codes), self.device)] = tile.values
            overflow = overflow + tile.overflow
        assert values is not None
        return Map(tile.grid, image.codes, values, overflow)

    def _decode(self, features: Map, planes: np.ndarray, on_device: Tensor, styles: Tensor, alpha: float) -> Tensor:
        """float32 H x W x 4 grey levels; 0 where `planes` is -1."""
        pieces = zip(_split(features.codes, self.budget), features.values.split(self.budget))
        mean, deviation = _statistics(Map(features.grid, codes, values) for codes, values in pieces)
        gains = (alpha * styles[:, 1] / deviation + (1 - alpha))[:, None, None]
        means = (alpha * styles[:, 0] + (1 - alpha) * mean)[:, None, None]

        def restyle(patches: Tensor, plane: Tensor) -> Tensor:
            return torch.addcmul(means[plane], patches - mean, gains[plane]).to(self.dtype)

        height, width = planes.shape
        rows, columns = -(-height // BLOCK), -(-width // BLOCK)
        half = BLOCK // 2  # the last layer leaves 2 x 2 pixels together
        owners = functional.pad(on_device, (0, -width % BLOCK, 0, -height % BLOCK), value=-1)
        owners = owners.view(rows, half, 2, columns, half, 2).permute(0, 3, 1, 4, 2, 5).reshape(-1, BLOCK**2, 1)
        canvas = torch.zeros(rows * columns, BLOCK**2, CHANNELS, device=self.device)
        for wanted, boxes in self._decoding_passes(planes):
            first, *rest = needed_blocks(self._decoder, features.grid, block_places(wanted)[0], boxes)
            decoded = convolve(features, self._decoder[0], first, self._scratch, restyle)
            for layer, codes in zip(self._decoder[1:], rest):
                decoded = convolve(decoded, layer, codes, self._scratch)
            plane, row, column = block_places(decoded.codes)
            own, block = upload(np.stack([plane, row * columns + column]), self.device)
            canvas.index_add_(0, block, decoded.values.float().masked_fill_(owners[block] != own[:, None, None], 0))
            canvas[0, 0] += decoded.overflow
        pixels = canvas.view(rows, columns, half, half, 2, 2, CHANNELS).permute(0, 2, 4, 1, 3, 5, 6)
        return pixels.reshape(rows * BLOCK, columns * BLOCK, CHANNELS)[:height, :width]

    def _decoding_passes(self, planes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The codes of the blocks that each plane touches, and its box in each, a few at a time."""
        run_planes, boxes = row_runs(planes, split_every=BLOCK)
        run_planes, boxes = run_planes[run_planes >= 0], boxes[run_planes >= 0]
        codes, boxes = merge_boxes(block_codes(run_planes, boxes[:, 1] // BLOCK, boxes[:, 0] // BLOCK), boxes)
        share = _even_share(len(codes), self.budget)
        return zip(_split(codes, share), _split(boxes, share))


def _statistics(tiles: Iterator[Map]) -> Tensor:
    """float32 2 x C: mean and deviation over the pixels that lie inside the image."""
    sums: Tensor | int = 0
    for tile in tiles:
        grid, (_, rows, columns) = tile.grid, block_places(tile.codes)
        down, across = (place[:, None] * grid.side + np.arange(grid.side) for place in (rows, columns))
        inside = np.flatnonzero((down < grid.height)[:, :, None] & (across < grid.width)[:, None, :])
        pixels = tile.values.flatten(0, 1).index_select(0, upload(inside, tile.values.device)).double()
        sums = sums + torch.stack([pixels.sum(0), pixels.square_().sum(0)]) + tile.overflow
    assert isinstance(sums, Tensor)
    count = grid.width * grid.height
    variance = (sums[1] - sums[0] ** 2 / count).clamp(min=0) / (count - 1)
    return torch.stack([sums[0] / count, (variance + EPSILON).sqrt()]).float()


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts of `total` that have at most `most` each."""
    return math.ceil(total / math.ceil(total / most))


def _split(array: np.ndarray, size: int) -> list[np.ndarray]:
    return [array[start : start + size] for start in range(0, len(array), size)]
