"""The stylizer's layers as PyTorch's convolutions, arranged to move few bytes. Maps are N x H x W x C.

The encoder needs every pixel, so it works on whole images. The decoder works on a list of blocks (see `blocks`).
Before a layer, each block is copied into the middle of a window, whose rim comes from its eight neighbours:

    a | b b b b | c
    --+---------+--
    d |         | e
    d |  block  | e      --- 3x3 convolution, without padding --->   the next block
    d |         | e
    --+---------+--
    f | g g g g | h

No step has an index per pixel: a GPU would start a group of threads for each.
"""

import functools
import itertools
import math

import torch
from dataforge_kernels.blocks import BLOCK
from torch import Tensor
from torch.nn import functional

from dataforge.core.size import Size
from dataforge.ops.adain.blocks import BATCH_STEP, STRIDES, Blocks
from dataforge.ops.adain.layers import Layer

_MARGIN = 8  # around the encoder's images. It is one value wide after the last pooling
_LARGEST_GAIN = 64  # with more, a bound would pass float16's range while the values are far from it

# Along one axis, for the neighbour before, the block itself, and the neighbour after:
_IN_WINDOW = slice(0, 1), slice(1, -1), slice(-1, None)
_IN_BLOCK = slice(-1, None), slice(None), slice(0, 1)


class TorchConvolutions:
    """The layers for a GPU. They also run on a CPU, which pays where that has matrix units for bfloat16."""

    def __init__(self, encoder: list[Layer], decoder: list[Layer], device: torch.device, dtype: torch.dtype) -> None:
        def placed(layer: Layer) -> Layer:
            weight = layer.weight.to(dtype).contiguous(memory_format=torch.channels_last).to(device)
            return Layer(weight, layer.bias.to(dtype).to(device), layer.upsamples, layer.relu, layer.pools)

        decoder = [_upsampling_folded_in(layer) if layer.upsamples else layer for layer in decoder]
        decoder[-1] = _four_pixels_at_once(decoder[-1])
        self.dtype = dtype
        self._encoder, self._decoder = list(map(placed, encoder)), list(map(placed, decoder))
        pairs = zip(encoder + decoder, self._encoder + self._decoder)
        self._growth = {id(placed): growth for layer, placed in pairs if (growth := _growth(layer))}
        self._fused = fused_relu_works(device, dtype)
        # The first layer's input lies within ±1, so its output is bounded without looking at it.
        bounds = [encoder[0].weight.abs().sum((1, 2, 3)) + encoder[0].bias.abs()]
        bounds += [part.abs() for layer in encoder + decoder for part in (layer.weight, layer.bias)]
        self._bound = torch.stack([bound.max() for bound in bounds]).max().to(dtype).to(device)

    def encode(self, images: Tensor, probes: list[Tensor]) -> Tensor:
        _, height, width, _ = images.shape
        # Sizes in whole blocks, so that images of many sizes share a few of cuDNN's plans.
        below, right = (_MARGIN + -side % BLOCK for side in (height, width))
        canvas, margin = functional.pad(images, (0, 0, _MARGIN, right, _MARGIN, below)), _MARGIN
        probes.append(self._bound)
        for layer in self._encoder:
            for lines, length in ((canvas, height), (canvas.transpose(1, 2), width)):
                lines[:, margin - 1] = lines[:, margin + 1]
                lines[:, margin + length] = lines[:, margin + length - 2]
            canvas = self._convolve(canvas, layer, padding=1)
            if layer.pools:
                for lines, length in ((canvas, height), (canvas.transpose(1, 2), width)):
                    if length % 2:  # the last window sticks out
                        lines[:, margin + length] = lines[:, margin + length - 1]
                canvas = _in_pairs(canvas).amax((2, 4))  # max_pool2d would also write an int64 for each value
                height, width, margin = math.ceil(height / 2), math.ceil(width / 2), margin // 2
            if layer is not self._encoder[0]:
                self._watch(layer, canvas, probes)
        return canvas[:, margin : margin + height, margin : margin + width]

    def decode(self, features: Tensor, blocks: Blocks, size: Size, probes: list[Tensor]) -> Tensor:
        probes.append(features.sum(dtype=torch.float32))
        values, has_rim = features, False
        for index, layer in enumerate(self._decoder, 1):
            count, stride = blocks.counts[index] + -blocks.counts[index] % BATCH_STEP, STRIDES[index - 1]
            # `values` is blocks x side x side x C. But after an upsampling layer it has its rim already, and holds
            # 2 x 2 pixels in its channels: blocks x (side / 2 + 1) x (side / 2 + 1) x 4C.
            # Windows are blocks x (side + 2) x (side + 2) x C. `pairs` must be a view of them, in 2 x 2 pixels, since
            # `_reflect_edges` writes through it.
            if not has_rim:
                windows = _with_rims(values, blocks.neighbours[:, :, :count])
                pairs = _in_pairs(windows)
            elif layer is self._decoder[-1]:  # it takes four pixels as one, just as the layer before gives them
                windows = values[:count]
                pairs = _unfolded(windows)
            else:
                windows = _unfolded(values[:count]).flatten(3, 4).flatten(1, 2)
                pairs = _in_pairs(windows)
            _reflect_edges(pairs, blocks, index, size.height // stride, size.width // stride, layer.upsamples)
            values, has_rim = self._convolve(windows, layer, padding=0), layer.upsamples
            if index < len(self._decoder) - 1:  # the last layer has no ReLU, and so hands an overflow on
                self._watch(layer, values, probes)
        return _unfolded(values[: blocks.counts[-1]]).flatten(3, 4).flatten(1, 2)

    def _convolve(self, values: Tensor, layer: Layer, padding: int) -> Tensor:
        values = values.permute(0, 3, 1, 2)
        if layer.relu and self._fused:
            result = _fused_convolution(values, layer.weight, layer.bias, padding)
        else:
            result = functional.conv2d(values, layer.weight, layer.bias, padding=padding)
            result = result.relu_() if layer.relu else result
        return result.permute(0, 2, 3, 1)

    def _watch(self, layer: Layer, output: Tensor, probes: list[Tensor]) -> None:
        """cuDNN's ReLU may turn NaN into 0, so an overflow must be noticed while it is still an infinity."""
        if self._fused and id(layer) in self._growth:
            gain, bias = self._growth[id(layer)]
            probes.append(probes[-1] * gain + bias)  # the last probe always bounds this layer's input
        elif self._fused:
            probes.append(output.amax())


def _growth(layer: Layer) -> tuple[float, float] | None:
    """Gain and bias that bound a layer's output, if that is larger than its input and so costly to search."""
    outputs, channels = layer.weight.shape[:2]
    gain = float(layer.weight.clamp(min=0).sum((1, 2, 3)).max())  # after a ReLU, only positive weights add anything
    return (gain, float(layer.bias.max())) if outputs > channels and gain <= _LARGEST_GAIN else None


def _with_rims(values: Tensor, neighbours: Tensor) -> Tensor:
    """blocks x side x side x C to the windows of the first few, which `neighbours` (3 x 3 x few) describes."""
    stored, side, _, channels = values.shape
    count = neighbours.shape[2]
    neighbours = neighbours.clamp(max=stored - 1)  # nothing that is wanted depends on a missing block
    windows = values.new_empty(count, side + 2, side + 2, channels)
    for down, across in itertools.product(range(3), repeat=2):
        source, target = values[:, _IN_BLOCK[down], _IN_BLOCK[across]], windows[:, _IN_WINDOW[down], _IN_WINDOW[across]]
        if down == across == 1:
            target.copy_(source[:count])
        else:
            torch.index_select(source, 0, neighbours[down, across], out=target)
    return windows


def _reflect_edges(pairs: Tensor, blocks: Blocks, index: int, height: int, width: int, upsamples: bool) -> None:
    """In the windows along the edges of a map of `height` x `width`, fills the line that lies just outside it."""
    side = 2 * pairs.shape[1] - 2
    inwards = 1 if upsamples else 2  # reflecting an upsampled map repeats the edge of the smaller one
    top, bottom, left, right = (edge.blocks[: edge.counts[index]] for edge in blocks.edges)
    across = pairs.permute(0, 3, 4, 1, 2, 5)
    for lines, length, first, last in ((pairs, height, top, bottom), (across, width, left, right)):
        beyond = (length - 1) % side + 2  # the map may end in the middle of its last block
        for chosen, outside, inside in ((first, 0, inwards), (last, beyond, beyond - inwards)):
            if len(chosen):
                mirrored = lines[:, inside // 2, inside % 2].index_select(0, chosen)
                lines[:, outside // 2, outside % 2].index_copy_(0, chosen, mirrored)


def _in_pairs(values: Tensor) -> Tensor:
    """N x H x W x C as N x H/2 x 2 x W/2 x 2 x C."""
    return values.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))


def _unfolded(values: Tensor) -> Tensor:
    """N x H x W x 4C, with 2 x 2 pixels in the channels, as N x H x 2 x W x 2 x C."""
    return values.unflatten(3, (2, 2, -1)).transpose(2, 3)


def _upsampling_folded_in(layer: Layer) -> Layer:
    """After upsampling, a 3x3 window covers only 2x2 distinct pixels, which is 4/9 of the work.

    So this is a 2x2 convolution of the small map. Its output i holds the pixels 2i - 1 and 2i of each axis, in its
    channels. From a block's window that gives the whole of the next window, rim included.
    """
    # Which of the three taps fall on the first and on the second small pixel, for an odd and for an even output.
    taps = torch.tensor([[[1.0, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]])
    weight = torch.einsum("ayv,bxu,oivu->aboiyx", taps, taps, layer.weight)  # 2 x 2 x outputs x channels x 2 x 2
    return Layer(weight.flatten(0, 2), layer.bias.repeat(4), upsamples=True)


def _four_pixels_at_once(layer: Layer) -> Layer:
    """The layer as a 2x2 convolution from and to 2 x 2 pixels in the channels. Three outputs leave a GPU idle."""
    shifted = [functional.pad(layer.weight, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
    weight = torch.cat(shifted)  # 4 outputs x channels x 4 x 4
    weight = _in_pairs(weight.permute(0, 2, 3, 1))  # 4 outputs x tap down x 2 x tap across x 2 x channels
    return Layer(weight.permute(0, 2, 4, 5, 1, 3).flatten(1, 3), layer.bias.repeat(4), relu=False)


def _fused_convolution(values: Tensor, weight: Tensor, bias: Tensor, padding: int) -> Tensor:
    return torch.cudnn_convolution_relu(values, weight, bias, (1, 1), (padding, padding), (1, 1), 1)


@functools.cache
def fused_relu_works(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether cuDNN's convolution with bias and ReLU in one pass gives what the three steps give.

    PyTorch does not document it, and has it add its uninitialised output times zero. So it is tried on memory that
    has just held NaN.
    """
    if device.type != "cuda" or torch.version.hip:
        return False
    random = torch.Generator().manual_seed(0)
    values, weight = (torch.randn(shape, generator=random) for shape in ((2, 34, 34, 64), (64, 3, 3, 64)))
    values, weight = (one.to(dtype).to(device).permute(0, 3, 1, 2) for one in (values, weight / 24))
    bias = weight[:, 0, 0, 0].contiguous()
    expected = functional.conv2d(values, weight, bias).relu_()
    poison = [torch.full_like(expected, torch.nan) for _ in range(16)]
    del poison
    try:
        return bool((_fused_convolution(values, weight, bias, 0) - expected).abs().max() < 0.1)
    except RuntimeError:  # this cuDNN has no such kernel for this GPU
        return False
