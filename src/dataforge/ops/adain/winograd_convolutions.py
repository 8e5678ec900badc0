"""The stylizer's layers on a CPU, through the Winograd kernel. It reads blocks and their neighbours where they lie."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from dataforge_kernels import winograd
from dataforge_kernels.blocks import BLOCK
from dataforge_kernels.winograd import TILE, Filters, Layout
from torch import Tensor

from dataforge.core.size import Size
from dataforge.ops.adain.blocks import REACHES, STRIDES, Blocks
from dataforge.ops.adain.layers import Layer

_WORK_PER_THREAD = 1 << 18  # tiles x channels x outputs. With less, waking a thread costs more than it saves


class WinogradConvolutions:
    """Maps and sums are float32. With `bfloat16`, the factors are rounded to that.

    It takes one call at a time, since results lie in shared buffers.
    """

    dtype = torch.float32

    def __init__(self, encoder: list[Layer], decoder: list[Layer], *, bfloat16: bool) -> None:
        def prepared(layer: Layer) -> tuple[Filters, int]:
            steps = {"relu": layer.relu, "upsamples": layer.upsamples, "pools": layer.pools}
            weight, bias = layer.weight.numpy(), layer.bias.numpy()
            return winograd.transform_filters(weight, bias, bfloat16=bfloat16, **steps), len(bias)

        self._encoder, self._decoder = list(map(prepared, encoder)), list(map(prepared, decoder))
        # Layers write to these in turn. Fresh pages would cost a third of the time.
        self._buffers = [np.empty(0, np.float32), np.empty(0, np.float32)]

    def encode(self, images: Tensor, probes: list[Tensor]) -> Tensor:
        count, height, width, _ = images.shape
        values = images.contiguous().numpy()
        # Each image is one large block, with no neighbours.
        origin, itself = np.zeros(count, np.int64), np.tile(np.arange(count), (3, 3, 1))
        for filters, outputs in self._encoder:
            needed = np.ones((count, math.ceil(height / TILE), math.ceil(width / TILE)), bool)
            values = self._convolve(values, filters, outputs, Layout(origin, origin, itself, height, width), needed)
            if filters.pools:
                height, width = math.ceil(height / 2), math.ceil(width / 2)
        return torch.from_numpy(values[:, :height, :width])

    def decode(self, features: Tensor, blocks: Blocks, size: Size, probes: list[Tensor]) -> Tensor:
        values = features[: blocks.counts[0]].numpy()
        places = blocks.rows.numpy(), blocks.columns.numpy(), np.ascontiguousarray(blocks.neighbours.numpy())
        # A tile of the last map is one square of `distances`, and a tile of each coarser map is four of the next's.
        distances = {1: blocks.distances.numpy()}
        for stride in (2, 4, 8):
            rows = np.minimum(distances[stride // 2][:, ::2], distances[stride // 2][:, 1::2])
            distances[stride] = np.minimum(rows[:, :, ::2], rows[:, :, 1::2])
        for index, (filters, outputs) in enumerate(self._decoder, 1):
            stride = STRIDES[index]
            needed = distances[stride][: blocks.counts[index]] <= REACHES[index]
            layout = Layout(*places, size.height // stride, size.width // stride)
            values = self._convolve(values, filters, outputs, layout, needed)
        assert values.shape[1] == BLOCK
        return torch.from_numpy(values)

    def _convolve(
        self, source: np.ndarray, filters: Filters, outputs: int, layout: Layout, needed: np.ndarray
    ) -> np.ndarray:
        """The result is valid until the call after next."""
        side = TILE // 2 if filters.pools else TILE
        count, down, across = needed.shape
        shape = count, side * down, side * across, outputs
        self._buffers.reverse()
        if len(self._buffers[0]) < math.prod(shape):
            self._buffers[0] = winograd.aligned_empty(math.prod(shape) * 5 // 4, np.float32)
        target = self._buffers[0][: math.prod(shape)].reshape(shape)

        work = needed.size * filters.inputs * filters.outputs
        parts = max(1, min(torch.get_num_threads(), work // _WORK_PER_THREAD))
        arguments = source, filters, layout, needed, target
        with ThreadPoolExecutor(parts) as pool:
            others = [pool.submit(winograd.convolve, *arguments, part, parts) for part in range(1, parts)]
            winograd.convolve(*arguments, 0, parts)
        for other in others:
            other.result()
        return target
