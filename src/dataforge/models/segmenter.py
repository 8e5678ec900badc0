"""A backbone and a head, at one resolution or at HRDA's two."""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dataforge.core.size import Size
from dataforge.models import heads
from dataforge.models.backbones import ResNet, make_backbone
from dataforge.models.inference import sliding
from dataforge.ops.resizing import resized

# ImageNet's, in grey levels.
MEAN = (123.675, 116.28, 103.53)
DEVIATION = (58.395, 57.12, 57.375)

_AUXILIARY_WEIGHT = 0.4  # as in mmsegmentation's DeepLabV3+
_DETAIL_WEIGHT = 0.1  # lambda_d in HRDA

Window = tuple[slice, slice]
WHOLE: Window = slice(None), slice(None)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that is needed to build a segmenter. `name` is one of `MODEL_NAMES`."""

    name: str
    classes: int
    two_resolutions: bool = False
    rates: tuple[int, ...] = (6, 12)  # of a DeepLabV2 head


class Term(NamedTuple):
    """One cross-entropy: `logits`, at any resolution, against the label's `window`."""

    weight: float
    logits: Tensor
    window: Window = WHOLE


class Normalise(nn.Module):
    """Takes N x 3 x H x W grey levels to the range that a backbone expects."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: tuple[float, ...] = MEAN, deviation: tuple[float, ...] = DEVIATION) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation).view(3, 1, 1), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        return ((image - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)


class Segmenter(nn.Module):
    """A segmentation network. It takes N x 3 x H x W grey levels, 0..255, as floats."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.normalise = Normalise()
        self.backbone = make_backbone(architecture.name.split("-")[1], pretrained)
        self.head = self._head()
        auxiliary = isinstance(self.head, heads.DeepLabV3Plus) and not architecture.two_resolutions
        self.auxiliary = heads.Auxiliary(self.backbone.channels, architecture.classes) if auxiliary else None

    def forward(self, image: Tensor) -> Tensor:
        """Logits, at a fraction of the image's size."""
        return self.head(self.backbone(self.normalise(image)))

    def backbone_input(self, image: Tensor) -> Tensor:
        """What the features that `training_terms` returns are computed from."""
        return self.normalise(image)

    def training_terms(self, image: Tensor, random: np.random.Generator) -> tuple[list[Term], list[Tensor]]:
        """The cross-entropies to train on, and the backbone's features for any further loss."""
        features = self.backbone(self.backbone_input(image))
        terms = [Term(1, self.head(features))]
        if self.auxiliary:
            terms.append(Term(_AUXILIARY_WEIGHT, self.auxiliary(features)))
        return terms, features

    def _head(self, light: bool = False) -> nn.Module:
        channels, classes = self.backbone.channels, self.architecture.classes
        head = self.architecture.name.split("-")[0]
        if not isinstance(self.backbone, ResNet):
            return heads.Fusion(channels, classes, linear=head == "daformer", pyramid=head == "daformer" and not light)
        if head == "deeplabv2":
            return heads.DeepLabV2(channels, classes, self.backbone.stride, self.architecture.rates)
        return heads.DeepLabV3Plus(channels, classes, self.backbone.stride)


class TwoResolutions(Segmenter):
    """HRDA: the halved image gives context, half-sized windows give detail, and a learnt attention weighs them."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__(architecture, pretrained)
        self.attention = self._head(light=True)

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        features = self.backbone(self.backbone_input(image))
        context = self.head(features)
        detail = self._detail(image, 2 * context.shape[2], 2 * context.shape[3])
        return fuse(context, self.attention(features).sigmoid(), detail, WHOLE, (height, width))

    def _detail(self, image: Tensor, down: int, across: int) -> Tensor:
        """The logits of overlapping windows of half the image's size, averaged in a map of `down` x `across`."""
        height, width = image.shape[2:]
        window, stride = Size(width // 2, height // 2), Size(-(-width // 4), -(-height // 4))
        # Where BatchNorm takes each batch's own statistics, as a teacher's does, the windows must be one batch.
        together = any(module.training for module in self.modules() if isinstance(module, nn.BatchNorm2d))
        return sliding(super().forward, image, window, stride, Size(across, down), together=together)

    def backbone_input(self, image: Tensor) -> Tensor:
        return self.normalise(resized(image, (image.shape[2] // 2, image.shape[3] // 2)))

    def training_terms(self, image: Tensor, random: np.random.Generator) -> tuple[list[Term], list[Tensor]]:
        height, width = image.shape[2:]
        # A corner at a multiple of 8, so that the window is aligned with the cells of the context.
        top, left = (8 * int(random.integers(length // 16 + 1)) for length in (height, width))
        window = slice(top, top + height // 2), slice(left, left + width // 2)
        features = self.backbone(self.backbone_input(image))
        detail = super().forward(image[:, :, *window])
        fused = fuse(self.head(features), self.attention(features).sigmoid(), detail, window, (height, width))
        return [Term(1 - _DETAIL_WEIGHT, fused), Term(_DETAIL_WEIGHT, detail, window)], features


def fuse(context: Tensor, attention: Tensor, detail: Tensor, window: Window, size: tuple[int, int]) -> Tensor:
    """up((1 - A) context) + up(A) pad(detail), with A = 0 outside `window` of an image of `size`."""

    def rim(height: int, width: int) -> tuple[int, int, int, int]:
        """What lies left of, right of, above and below the window, in a map of that size."""
        (top, bottom, _), (left, right, _) = (span.indices(length) for span, length in zip(window, size))
        top, bottom = (edge * height // size[0] for edge in (top, bottom))
        left, right = (edge * width // size[1] for edge in (left, right))
        return left, width - right, top, height - bottom

    def placed(maps: Tensor, height: int, width: int) -> Tensor:
        left, right, top, bottom = around = rim(height, width)
        return functional.pad(resized(maps, (height - top - bottom, width - left - right)), around)

    height, width = context.shape[2:]
    attention = attention * placed(attention.new_ones(1, 1, 1, 1), height, width)
    fine = 2 * height, 2 * width
    return resized((1 - attention) * context, fine) + resized(attention, fine) * placed(detail, *fine)


def make_segmenter(architecture: Architecture, pretrained: bool = False) -> Segmenter:
    """Builds the network. With `pretrained`, its backbone has ImageNet weights."""
    return (TwoResolutions if architecture.two_resolutions else Segmenter)(architecture, pretrained)
