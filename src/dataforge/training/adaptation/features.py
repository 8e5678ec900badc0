"""Losses on the backbone's features: DAFormer's distance to ImageNet, and SePiCo's contrast."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dataforge.core.classes import IGNORE
from dataforge.models.backbones import MixTransformer, ResNet
from dataforge.models.heads import conv_bn_relu
from dataforge.ops.resizing import resized
from dataforge.system.compute import summed

_DOMINANT = 0.75  # r in DAFormer
_DISTANCE_WEIGHT = 0.005  # its lambda_FD
_TEMPERATURE = 100  # as SePiCo's code has it for DistCL
# ImageNet knows things, not these. Of Cityscapes' classes that leaves the paper's ten.
_STUFF = {"road", "sidewalk", "building", "wall", "fence", "pole", "vegetation", "terrain", "sky", "pavement", "tree"}
_STUFF |= {"background", "grass", "ground", "earth", "path", "water", "mountain", "floor", "ceiling", "track"}


def shrunk(label: Tensor, size: Sequence[int], classes: int) -> Tensor:
    """long N x h x w: the class that fills three quarters of a cell, else IGNORE."""
    ids = torch.arange(classes, device=label.device).view(-1, 1, 1)
    share, winner = functional.adaptive_avg_pool2d((label[:, None] == ids).float(), tuple(size)).max(1)  # type: ignore[arg-type]
    return winner.masked_fill_(share < _DOMINANT, IGNORE)


class FeatureDistance(nn.Module):
    """Keeps the last stage near its ImageNet weights' output, on cells that show things."""

    is_thing: Tensor

    def __init__(self, backbone: nn.Module, classes: Sequence[str]) -> None:
        super().__init__()
        self.imagenet = copy.deepcopy(backbone).requires_grad_(False)
        self._classes = len(classes)
        things = [name not in _STUFF for name in classes]
        self.register_buffer("is_thing", torch.tensor(things + [False] * (256 - len(things))), persistent=False)

    def train(self, mode: bool = True) -> "FeatureDistance":
        """Stays in eval mode, since the ImageNet copy is frozen."""
        return super().train(False)

    def forward(self, backbone_input: Tensor, features: Tensor, label: Tensor) -> Tensor:
        distance = (features.float() - self.imagenet(backbone_input)[-1].float()).norm(dim=1)
        chosen = self.is_thing[shrunk(label, features.shape[2:], self._classes)]
        return _DISTANCE_WEIGHT * (distance * chosen).sum() / chosen.sum().clamp(min=1)


class Projection(nn.Module):
    """From a backbone's features to vectors of unit length, N x 512 x h x w."""

    width = 512

    def __init__(self, backbone: ResNet | MixTransformer) -> None:
        super().__init__()
        self._first = 3 if isinstance(backbone, ResNet) else 0  # the first stage that is used
        channels = sum(backbone.channels[self._first :])
        hidden = channels if self._first else 256
        self.layers = nn.Sequential(conv_bn_relu(channels, hidden), conv_bn_relu(hidden, self.width))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        used = features[self._first :]
        return functional.normalize(
            self.layers(torch.cat([resized(one, used[0].shape[2:]) for one in used], 1)).float()
        )


class ClassDistributions(nn.Module):
    """Each class's mean and variance of projected features, and SePiCo's DistCL loss against them."""

    count: Tensor
    total: Tensor
    squares: Tensor

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        # Sums in float64 equal the paper's running updates, and add up across processes.
        self.register_buffer("count", torch.zeros(classes, 1, dtype=torch.float64))
        self.register_buffer("total", torch.zeros(classes, width, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(classes, width, dtype=torch.float64))

    @torch.no_grad()
    def update(self, projected: Tensor, label: Tensor) -> None:
        """Adds the N x width x h x w vectors of a source batch to their classes' sums."""
        with torch.autocast(projected.device.type, enabled=False):
            vectors, members = self._cells(projected, label)
            self.count += summed(members.sum(0)[:, None])
            self.total += summed(members.T @ vectors)
            self.squares += summed(members.T @ vectors.square())

    def moments(self) -> tuple[Tensor, Tensor]:
        """Each class's mean and variance, both classes x width."""
        mean = self.total / self.count.clamp(min=1)
        return mean.float(), (self.squares / self.count.clamp(min=1) - mean.square()).float()

    def forward(self, projected: Tensor, label: Tensor) -> Tensor:
        """The contrast of the labelled cells, plus the regulariser."""
        with torch.autocast(projected.device.type, enabled=False):
            vectors, members = self._cells(projected, label)
            mean, variance = self.moments()
            spread = vectors.square() @ variance.T / (2 * _TEMPERATURE**2)
            scores = vectors @ mean.T / _TEMPERATURE + spread
            contrast = (members * (spread - scores.log_softmax(1))).sum() / members.sum().clamp(min=1)
            classes = len(mean)
            labelled = members.sum(1)  # 1, or 0 for a cell without a class
            centre = labelled @ vectors / labelled.sum().clamp(min=1)
            diversity = (centre @ mean.T / _TEMPERATURE).log_softmax(0).sum()
            return contrast + diversity / (classes * math.log(max(2, classes)))

    def _cells(self, projected: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """cells x width, and one-hot cells x classes, whose row is all 0 for a cell without a class."""
        ids = shrunk(label, projected.shape[2:], len(self.count)).view(-1, 1)
        members = ids == torch.arange(len(self.count), device=ids.device)
        return projected.permute(0, 2, 3, 1).flatten(0, 2), members.float()
