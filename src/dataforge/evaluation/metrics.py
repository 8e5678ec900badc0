"""The scores, in percent but for CDSB."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from statistics import fmean

import numpy as np
import torch
from torch import Tensor


def count_pairs(label: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """long classes x (classes + 1): pixels by label and by prediction. The last column is "no prediction"."""
    pairs = label.int().clamp(max=classes) * (classes + 1) + predicted.int().clamp(max=classes)
    return torch.bincount(pairs.flatten(), minlength=(classes + 1) ** 2).view(classes + 1, -1)[:classes]


@dataclasses.dataclass(frozen=True)
class Confusion:
    counts: np.ndarray  # as `count_pairs` gives them, pooled over a set

    def iou(self) -> list[float | None]:
        """None for a class that is neither labelled nor predicted."""
        hits = self.counts.diagonal()
        unions = self.counts.sum(1) + self.counts.sum(0)[:-1] - hits
        return [100 * hit / union if union else None for hit, union in zip(hits.tolist(), unions.tolist())]

    def miou(self, without: Collection[int] = ()) -> float:
        scored = [iou for id, iou in enumerate(self.iou()) if iou is not None and id not in without]
        return fmean(scored) if scored else math.nan

    def pixel_accuracy(self) -> float:
        return percent(int(self.counts.trace()), int(self.counts.sum()))


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else math.nan


def cdsb(shape: float, texture: float, shape_norm: float, texture_norm: float) -> float:
    """The cue-decomposition shape bias, in 0..1, from the mIoU on EED and on shuffled data."""
    return percent(shape / shape_norm, shape / shape_norm + texture / texture_norm) / 100


def mean_over_types(mious: Mapping[str, Mapping[str, float]], without: Collection[str] = ()) -> float:
    """Each type of corruption counts alike, however many levels it has."""
    means = [fmean(levels.values()) for name, levels in mious.items() if name not in without]
    return fmean(means) if means else math.nan
