"""Heads. Each maps a backbone's four feature maps to logits, at the size of one of those maps.

Their sizes are mmsegmentation's. The names of their modules are part of the checkpoint format.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dataforge.ops.resizing import resized


class _DilatedDepthwise(nn.Conv2d):
    """A CPU has no fast kernel for this. It equals a plain 3x3 on each of the rate² interleaved subgrids."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cuda:
            return super().forward(maps)
        count, channels, height, width = maps.shape
        rate = self.dilation[0]
        down, across = (max(3, math.ceil(side / rate)) for side in (height, width))  # the size of a subgrid
        if down * across * rate**2 > 4 * height * width:  # mostly padding
            return super().forward(maps)
        pixels = maps.movedim(1, -1)  # N x H x W x C
        padded = functional.pad(pixels, (0, 0, 0, across * rate - width, 0, down * rate - height))
        # Row y * rate + i, column x * rate + j is the pixel (y, x) of the subgrid (i, j).
        grids = torch.einsum("nyixjc->nijyxc", padded.reshape(count, down, rate, across, rate, channels))
        grids = grids.flatten(0, 2).movedim(-1, 1)  # N rate² x C x down x across
        convolved = functional.conv2d(grids, self.weight, padding=1, groups=channels)
        convolved = convolved.movedim(1, -1).unflatten(0, (count, rate, rate))
        joined = torch.einsum("nijyxc->nyixjc", convolved).reshape(padded.shape)
        return joined[:, :height, :width].contiguous().movedim(-1, 1)


def conv_bn_relu(before: int, after: int, kernel: int = 1, rate: int = 1, groups: int = 1) -> nn.Sequential:
    """Convolution, BatchNorm, ReLU."""
    layer = _DilatedDepthwise if groups > 1 and rate > 1 else nn.Conv2d
    convolution = layer(before, after, kernel, padding=rate * (kernel // 2), dilation=rate, groups=groups, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out")  # for depthwise ones too, as mmcv has it
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _separable(before: int, after: int, rate: int = 1) -> nn.Sequential:
    return nn.Sequential(conv_bn_relu(before, before, 3, rate, groups=before), conv_bn_relu(before, after))


def _scores(before: int, classes: int, kernel: int = 1, rate: int = 1) -> nn.Conv2d:
    convolution = nn.Conv2d(before, classes, kernel, padding=rate * (kernel // 2), dilation=rate)
    nn.init.normal_(convolution.weight, std=0.01)
    nn.init.zeros_(convolution.get_parameter("bias"))
    return convolution


def _classifier(before: int, classes: int) -> nn.Sequential:
    return nn.Sequential(nn.Dropout2d(0.1), _scores(before, classes))


class _ASPP(nn.Module):
    """Atrous spatial pyramid pooling: parallel branches, joined by a 3x3."""

    def __init__(self, before: int, width: int, rates: Sequence[int], pooled: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            [conv_bn_relu(before, width), *(_separable(before, width, rate) for rate in rates)]
        )
        self.pooled = conv_bn_relu(before, width) if pooled else None
        self.join = conv_bn_relu(width * (len(self.branches) + pooled), width, 3)

    def forward(self, features: Tensor) -> Tensor:
        maps = [branch(features) for branch in self.branches]
        if self.pooled:
            whole = self.pooled(features.mean((2, 3), keepdim=True)).expand_as(maps[0])
            maps.append(whole.contiguous(memory_format=torch.channels_last))
        return self.join(torch.cat(maps, 1))


class DeepLabV3Plus(nn.Module):
    """DeepLabV3+ (Chen et al., 2018): an ASPP on the last stage, refined with the first stage's detail."""

    def __init__(self, channels: Sequence[int], classes: int, stride: int) -> None:
        super().__init__()
        width = channels[3] // 4
        self.pyramid = _ASPP(channels[3], width, [rate * 8 // stride for rate in (12, 24, 36)], pooled=True)
        self.detail = conv_bn_relu(channels[0], 48)
        self.refine = nn.Sequential(_separable(width + 48, width), _separable(width, width))
        self.classifier = _classifier(width, classes)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        context = resized(self.pyramid(features[3]), features[0].shape[2:])
        return self.classifier(self.refine(torch.cat([context, self.detail(features[0])], 1)))


class Auxiliary(nn.Module):
    """A small head on the third stage, whose loss helps DeepLabV3+ to train."""

    def __init__(self, channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_bn_relu(channels[2], channels[2] // 4, 3), _classifier(channels[2] // 4, classes)
        )

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return self.layers(features[2])


class DeepLabV2(nn.Module):
    """DeepLabV2 (Chen et al., 2017): the sum of dilated 3x3 classifiers on the last stage."""

    def __init__(self, channels: Sequence[int], classes: int, stride: int, rates: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_scores(channels[3], classes, 3, rate * 8 // stride) for rate in rates)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return torch.stack([branch(features[3]) for branch in self.branches]).sum(0)


class Fusion(nn.Module):
    """SegFormer's and DAFormer's head: every stage to 256 channels at stride 4, then one fusion of them all."""

    def __init__(self, channels: Sequence[int], classes: int, *, linear: bool, pyramid: bool) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Conv2d(count, 256, 1) if linear else conv_bn_relu(count, 256) for count in channels
        )
        self.fuse = _ASPP(1024, 256, (6, 12, 18), pooled=False) if pyramid else conv_bn_relu(1024, 256)
        self.classifier = _classifier(256, classes)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        maps = [resized(stage(one), features[0].shape[2:]) for stage, one in zip(self.stages, features)]
        return self.classifier(self.fuse(torch.cat(maps, 1)))
