"""The AdaIN networks of Huang and Belongie (2017), as plain modules keyed like the published files."""

import torch
from torch import Tensor, nn

EPSILON = 1e-5


class Stylizer(nn.Module):
    """`encoder`: RGB in 0..1 to 8 `width` channels at an eighth of the size. `decoder`: the way back."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.width = w = width
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 3, 1),
            *_convolutions(3, w, w),
            nn.MaxPool2d(2, ceil_mode=True),
            *_convolutions(w, 2 * w, 2 * w),
            nn.MaxPool2d(2, ceil_mode=True),
            *_convolutions(2 * w, 4 * w, 4 * w, 4 * w, 4 * w),
            nn.MaxPool2d(2, ceil_mode=True),
            *_convolutions(4 * w, 8 * w),
        )
        self.decoder = nn.Sequential(
            *_convolutions(8 * w, 4 * w),
            nn.Upsample(scale_factor=2),
            *_convolutions(4 * w, 4 * w, 4 * w, 4 * w, 2 * w),
            nn.Upsample(scale_factor=2),
            *_convolutions(2 * w, 2 * w, w),
            nn.Upsample(scale_factor=2),
            *_convolutions(w, w, 3)[:-1],
        )


def _convolutions(*channels: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in zip(channels, channels[1:]):
        layers += nn.ReflectionPad2d(1), nn.Conv2d(before, after, 3), nn.ReLU()
    return layers


def statistics(features: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and deviation of N x C x H x W features, each N x C x 1 x 1."""
    variance, mean = torch.var_mean(features.float(), dim=(2, 3), keepdim=True)
    return mean, (variance + EPSILON).sqrt()


def adain(content: Tensor, style: Tensor) -> Tensor:
    """Gives each channel of the `content` features the mean and deviation that it has in `style`. Both are N x C x H x
    W.
    """
    (content_mean, content_deviation), (mean, deviation) = statistics(content), statistics(style)
    return deviation * (content - content_mean) / content_deviation + mean
