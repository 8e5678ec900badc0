"""Heads. Each maps a backbone's four feature maps to logits."""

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
        (count, channels, height, width), rate = maps.shape, self.dilation[0]
        down, across = (max(3, -(-side // rate)) for side in (height, width))
        if down * across * rate**2 > 4 * height * width:  # mostly padding
            return super().forward(maps)
        padded = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, 0, across * rate - width, 0, down * rate - height))
        grids = padded.reshape(count, down, rate, across, rate, channels).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
        grids = functional.conv2d(grids.permute(0, 3, 1, 2), self.weight, padding=1, groups=channels)
        joined = grids.permute(0, 2, 3, 1).unflatten(0, (count, rate, rate)).permute(0, 3, 1, 4, 2, 5)
        return joined.reshape(padded.shape)[:, :height, :width].contiguous().permute(0, 3, 1, 2)


def cbr(before: int, after: int, kernel: int = 1, rate: int = 1, groups: int = 1) -> nn.Sequential:
    """Convolution, BatchNorm, ReLU."""
    layer = _DilatedDepthwise if groups > 1 and rate > 1 else nn.Conv2d
    convolution = layer(before, after, kernel, 1, rate * (kernel // 2), rate, groups, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out")  # for depthwise ones too, as mmcv has it
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _separable(before: int, after: int, rate: int = 1) -> nn.Sequential:
    return nn.Sequential(cbr(before, before, 3, rate, groups=before), cbr(before, after))


def _scores(before: int, classes: int, kernel: int = 1, rate: int = 1) -> nn.Conv2d:
    convolution = nn.Conv2d(before, classes, kernel, padding=rate * (kernel // 2), dilation=rate)
    nn.init.normal_(convolution.weight, std=0.01)
    nn.init.zeros_(convolution.get_parameter("bias"))
    return convolution


def _classifier(before: int, classes: int) -> nn.Sequential:
    return nn.Sequential(nn.Dropout2d(0.1), _scores(before, classes))


class _Pyramid(nn.Module):
    """Atrous spatial pyramid: parallel branches, joined by a 3x3."""

    def __init__(self, before: int, width: int, rates: Sequence[int], pooled: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList([cbr(before, width), *(_separable(before, width, rate) for rate in rates)])
        self.pooled = cbr(before, width) if pooled else None
        self.join = cbr(width * (len(self.branches) + pooled), width, 3)

    def forward(self, features: Tensor) -> Tensor:
        maps = [branch(features) for branch in self.branches]
        if self.pooled:
            whole = self.pooled(features.mean((2, 3), keepdim=True)).expand_as(maps[0])
            maps.append(whole.contiguous(memory_format=torch.channels_last))
        return self.join(torch.cat(maps, 1))


class DeepLabV3Plus(nn.Module):
    def __init__(self, channels: Sequence[int], classes: int, stride: int) -> None:
        super().__init__()
        width = channels[3] // 4
        self.pyramid = _Pyramid(channels[3], width, [rate * 8 // stride for rate in (12, 24, 36)], pooled=True)
        self.detail = cbr(channels[0], 48)
        self.refine = nn.Sequential(_separable(width + 48, width), _separable(width, width))
        self.classifier = _classifier(width, classes)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        context = resized(self.pyramid(features[3]), features[0].shape[2:])
        return self.classifier(self.refine(torch.cat([context, self.detail(features[0])], 1)))


class Auxiliary(nn.Module):
    def __init__(self, channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(cbr(channels[2], channels[2] // 4, 3), _classifier(channels[2] // 4, classes))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return self.layers(features[2])


class DeepLabV2(nn.Module):
    def __init__(self, channels: Sequence[int], classes: int, stride: int, rates: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_scores(channels[3], classes, 3, rate * 8 // stride) for rate in rates)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return torch.stack([branch(features[3]) for branch in self.branches]).sum(0)


class Fusion(nn.Module):
    """SegFormer's and DAFormer's head: every stage to 256 channels at stride 4, then one fusion of them all."""

    def __init__(self, channels: Sequence[int], classes: int, *, linear: bool, pyramid: bool) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.Conv2d(count, 256, 1) if linear else cbr(count, 256) for count in channels)
        self.fuse = _Pyramid(1024, 256, (6, 12, 18), pooled=False) if pyramid else cbr(1024, 256)
        self.classifier = _classifier(256, classes)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        maps = [resized(stage(one), features[0].shape[2:]) for stage, one in zip(self.stages, features)]
        return self.classifier(self.fuse(torch.cat(maps, 1)))
