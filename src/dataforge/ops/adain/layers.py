"""The stylizer as a list of 3x3 convolutions, each with what comes directly before and after it."""

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn import functional

from dataforge.ops.adain.network import Stylizer

CHANNELS = 4  # of images: RGB and one unused, which keeps pixels aligned in memory


@dataclasses.dataclass(frozen=True)
class Layer:
    """Upsample, reflect the edges, convolve, ReLU, pool."""

    weight: Tensor  # outputs x channels x 3 x 3
    bias: Tensor
    upsamples: bool = False
    relu: bool = True
    pools: bool = False


def encoder_layers(network: Stylizer) -> list[Layer]:
    """The encoder's layers. They take (grey level - 128) / 128, which 16 bits hold exactly."""
    colour, first, *rest = _layers_of(network.encoder)
    # A 1x1 convolution commutes with reflection, so it folds into the 3x3 that follows it.
    mix = colour.weight[:, :, 0, 0].double() * 128 / 255
    weight = torch.einsum("omyx,mi->oiyx", first.weight.double(), mix)
    bias = first.bias + first.weight.double().sum((2, 3)) @ (colour.bias + mix.sum(1))
    return [Layer(functional.pad(weight, (0, 0, 0, 0, 0, CHANNELS - 3)).float(), bias.float()), *rest]


def decoder_layers(network: Stylizer) -> list[Layer]:
    """The decoder's layers. They give grey levels, unclipped."""
    *layers, last = _layers_of(network.decoder)
    weight = functional.pad(last.weight * 255, (0, 0, 0, 0, 0, 0, 0, CHANNELS - 3))
    return [*layers, Layer(weight, functional.pad(last.bias * 255, (0, CHANNELS - 3)), relu=False)]


def _layers_of(modules: nn.Sequential) -> list[Layer]:
    layers: list[Layer] = []
    upsamples = False
    for module in modules:
        if isinstance(module, nn.Conv2d):
            assert module.bias is not None
            layers.append(Layer(module.weight.detach().cpu(), module.bias.detach().cpu(), upsamples))
            upsamples = False
        elif isinstance(module, nn.MaxPool2d):
            layers[-1] = dataclasses.replace(layers[-1], pools=True)
        elif isinstance(module, nn.Upsample):
            upsamples = True
    return layers
