"""The stylizer's layers, rewritten so that each is one convolution without padding. The results are equal."""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn import functional

from dataforge.kinds.voronoi.network import Stylizer

CHANNELS = 4  # of images: RGB and one unused, which keeps pixels aligned in memory


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: Tensor
    bias: Tensor
    upsamples: bool = False  # 2x2, and its output pixel i holds the pixels 2i - 1 and 2i of each axis
    last: bool = False  # 4x4 with stride 2 and no ReLU, and its output pixel i holds the pixels 2i and 2i + 1
    pools: bool = False

    def to(self, device: torch.device, dtype: torch.dtype) -> "Layer":
        weight = self.weight.to(device, dtype).contiguous(memory_format=torch.channels_last)
        return dataclasses.replace(self, weight=weight, bias=self.bias.to(device, dtype))


def encoder_layers(network: Stylizer) -> list[Layer]:
    """They take (grey level - 128) / 128, which half precision holds exactly."""
    colour, first, *rest = _plain_layers(network.encoder)
    # A 1x1 convolution commutes with reflection, so it folds into the 3x3 that follows it.
    mix = colour.weight[:, :, 0, 0] * 128 / 255
    weight = torch.einsum("omyx,mi->oiyx", first.weight, mix)
    bias = first.bias + first.weight.sum((2, 3)) @ (colour.bias + mix.sum(1))
    return [Layer(functional.pad(weight, (0, 0, 0, 0, 0, CHANNELS - 3)), bias), *rest]


def decoder_layers(network: Stylizer) -> list[Layer]:
    """They give grey levels, unclipped."""
    *layers, last = [_after_upsampling(layer) if layer.upsamples else layer for layer in _plain_layers(network.decoder)]
    # Three outputs leave most of a vector unit idle, so four pixels are computed at once.
    weight = functional.pad(last.weight * 255, (0, 0, 0, 0, 0, 0, 0, CHANNELS - 3))
    weight = torch.cat([functional.pad(weight, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)])
    return [*layers, Layer(weight, functional.pad(last.bias * 255, (0, CHANNELS - 3)).repeat(4), last=True)]


def _after_upsampling(layer: Layer) -> Layer:
    """After nearest upsampling, a 3x3 window covers only 2x2 distinct pixels: 4/9 of the work."""
    taps = torch.tensor([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], dtype=torch.float64)
    weight = torch.einsum("ayv,bxu,oivu->aboiyx", taps, taps, layer.weight).flatten(0, 2)
    return Layer(weight, layer.bias.repeat(4), upsamples=True)


def _plain_layers(modules: nn.Sequential) -> list[Layer]:
    layers: list[Layer] = []
    upsamples = False
    for module in modules:
        if isinstance(module, nn.Conv2d):
            assert module.bias is not None
            layers.append(Layer(module.weight.double(), module.bias.double(), upsamples))
            upsamples = False
        elif isinstance(module, nn.MaxPool2d):
            layers[-1] = dataclasses.replace(layers[-1], pools=True)
        elif isinstance(module, nn.Upsample):
            upsamples = True
    return layers
