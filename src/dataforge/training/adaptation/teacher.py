"""The teacher: a running mean of the student, which labels the target."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from dataforge.core.size import Size
from dataforge.imaging.labels import pixels_per_id
from dataforge.ops.resizing import resized
from dataforge.training.augmentation import TRIES, is_balanced

CONFIDENT = 0.968  # the threshold of DACS, which every later method keeps


class Teacher(nn.Module):
    """An exponential moving average (EMA) of the student."""

    def __init__(self, student: nn.ModuleDict, ema_decay: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(student).requires_grad_(False)
        self._ema_decay = ema_decay

    def train(self, mode: bool = True) -> "Teacher":
        """Stays without dropout, and with each batch's own statistics in BatchNorm."""
        for module in self.modules():
            module.training = isinstance(module, nn.BatchNorm2d)
        return self

    @torch.no_grad()
    def follow(self, student: nn.ModuleDict, step: int) -> None:
        """Moves the weights towards the student's. In the first steps they are the plain mean of all so far."""
        kept = min(1 - 1 / (step + 1), self._ema_decay)
        torch._foreach_lerp_(list(self.network.parameters()), list(student.parameters()), 1 - kept)

    @torch.no_grad()
    def pseudo_labels(self, image: Tensor, trusted: Tensor) -> tuple[Tensor, Tensor]:
        """Labels N x 3 x H x W grey levels: see the function of this name."""
        return pseudo_labels(resized(self.network["segmenter"](image).float(), image.shape[2:]), trusted)


def pseudo_labels(logits: Tensor, trusted: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest class, and each pixel's weight: the batch's share of confident pixels, where `trusted`."""
    probability, label = logits.softmax(1).max(1)
    return label.byte(), (probability >= CONFIDENT).float().mean() * trusted


def most_varied_crop(label: np.ndarray, crop: Size, random: np.random.Generator) -> tuple[slice, slice]:
    """Of ten random crops, the one with the highest sum of ln(pixels) over its classes. Unbalanced ones score 0."""

    def score(window: tuple[slice, slice]) -> float:
        counts = pixels_per_id(label[window])
        return float(np.log(list(counts.values())).sum()) if is_balanced(counts) else 0

    corners = random.integers((label.shape[0] - crop.height + 1, label.shape[1] - crop.width + 1), size=(TRIES, 2))
    return max(((slice(y, y + crop.height), slice(x, x + crop.width)) for y, x in corners.tolist()), key=score)
