"""Passes over a set. Each process takes its share of the samples, and the counts are summed exactly."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from dataforge.core.classes import IGNORE
from dataforge.core.errors import DataforgeError, UsageError
from dataforge.core.sample import Sample
from dataforge.datasets.profiles.registry import profile_of
from dataforge.evaluation.attacks import ATTACKS, STRENGTHS, attacked
from dataforge.evaluation.metrics import Confusion, count_pairs
from dataforge.evaluation.predictors import Predictor
from dataforge.evaluation.saved import SavedPredictions
from dataforge.imaging.geometry import size_of
from dataforge.ops.resizing import resized
from dataforge.shards.reader import ShardSet
from dataforge.system.compute import Compute, summed
from dataforge.system.threads import map_ahead

T = TypeVar("T")
Tick = Callable[[int], None]  # is told of each few images that are done

_PIXELS_PER_BATCH = 1 << 19


def confusions(
    data: ShardSet,
    compute: Compute,
    count: int,
    read: Callable[[int], T],
    predict: Callable[[T], Iterable[tuple[Tensor, Tensor]]],
    tick: Tick,
) -> list[Confusion]:
    """`read` runs ahead on threads. From what it gives, `predict` yields `count` pairs of label and prediction."""
    # A set whose classes have no names may happen to lack the last ones, which a model can still predict.
    classes = IGNORE if data.manifest.has_unnamed_classes else len(data.manifest.classes)
    counts = torch.zeros(count, classes, classes + 1, dtype=torch.long, device=compute.device)
    with torch.no_grad():
        for item in map_ahead(read, range(compute.rank, len(data), compute.world_size), min(4, compute.cores - 1)):
            for total, (label, predicted) in zip(counts, predict(item), strict=True):
                total += count_pairs(label.to(compute.device), predicted.to(compute.device), classes)
            tick(count * compute.world_size)
    return [Confusion(matrix) for matrix in summed(counts).cpu().numpy()]


def predicted_labels(
    predictor: Predictor, images: Iterable[Tensor], data: ShardSet, compute: Compute
) -> Iterator[Tensor]:
    """For versions of one image, 3 x H x W. Small ones go through the network together."""
    remaining = iter(images)
    for first in remaining:
        batch = [first, *itertools.islice(remaining, max(0, _PIXELS_PER_BATCH // first[0].numel() - 1))]
        best, ids = checked_logits(predictor, torch.stack(batch).to(compute.device), data, compute).max(1)
        if best.isnan().any():
            raise DataforgeError(f"{predictor.name or 'The model'} gives NaN on {data.store}, so it has no score.")
        yield from ids


def checked_logits(predictor: Predictor, images: Tensor, data: ShardSet, compute: Compute) -> Tensor:
    with compute.autocast():
        logits = predictor.logits(images)
    found, wanted = logits.shape[1], len(data.manifest.classes)
    if found < wanted or (found > wanted and not data.manifest.has_unnamed_classes):
        raise UsageError(f"{predictor.name} predicts {found} classes, but {data.store} has {wanted}.")
    return logits


def as_tensors(sample: Sample) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(sample.image).permute(2, 0, 1), torch.from_numpy(np.asarray(sample.label))


def clean_confusion(
    predictor: Predictor, data: ShardSet, compute: Compute, tick: Tick = lambda done: None
) -> Confusion:
    def predict(sample: Sample) -> Iterator[tuple[Tensor, Tensor]]:
        image, label = as_tensors(sample)
        return zip([label], predicted_labels(predictor, [image], data, compute))

    return confusions(data, compute, 1, data.sample, predict, tick)[0]


def saved_confusion(saved: SavedPredictions, data: ShardSet, compute: Compute, tick: Tick) -> Confusion:
    def read(index: int) -> list[tuple[Tensor, Tensor]]:
        label = data.label(index)
        return [(torch.from_numpy(label), torch.from_numpy(saved.read(index, size_of(label))))]

    return confusions(data, compute, 1, read, iter, tick)[0]


def attacked_confusions(predictor: Predictor, data: ShardSet, compute: Compute, tick: Tick) -> list[Confusion]:
    """Without an attack, then under each attack at each strength. Full Cityscapes frames are halved first."""

    def predict(sample: Sample) -> Iterator[tuple[Tensor, Tensor]]:
        image, label = (tensor.to(compute.device) for tensor in as_tensors(sample))
        image = image.float()
        if size_of(sample.image) == profile_of(data.manifest.layout).halved_for_attacks:
            label = label[::2, ::2]
            image = resized(image[None], label.shape)[0]
        versions = attacked(lambda batch: checked_logits(predictor, batch, data, compute), image, label)
        return zip(
            itertools.repeat(label), predicted_labels(predictor, itertools.chain([image], versions), data, compute)
        )

    return confusions(data, compute, 1 + len(ATTACKS) * len(STRENGTHS), data.sample, predict, tick)
