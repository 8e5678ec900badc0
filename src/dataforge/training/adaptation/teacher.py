"""The teacher: a running mean of the student, which labels the target."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from dataforge.core.size import Size
from dataforge.imaging.labels import pixels_per_id
from dataforge.ops.resizing import resized
from dataforge.training.augmentation import TRIES, is_balanced

CONFIDENT = 0.968


class Teacher(nn.Module):
    def __init__(self, student: nn.ModuleDict, memory: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(student).requires_grad_(False)
        self._memory = memory

    def train(self, mode: bool = True) -> "Teacher":
        """Always without dropout, and always with each batch's own statistics."""
        for module in self.modules():
            module.training = isinstance(module, nn.BatchNorm2d)
        return self

    @torch.no_grad()
    def follow(self, student: nn.ModuleDict, step: int) -> None:
        kept = min(1 - 1 / (step + 1), self._memory)
        torch._foreach_lerp_(list(self.network.parameters()), list(student.parameters()), 1 - kept)

    @torch.no_grad()
    def pseudo_labels(self, image: Tensor, trusted: Tensor) -> tuple[Tensor, Tensor]:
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
