"""Supervised training of a segmenter."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dataforge.core.classes import IGNORE
from dataforge.evaluation.passes import clean_confusion
from dataforge.evaluation.predictors import run_predictor
from dataforge.models import checkpoint
from dataforge.models.segmenter import Segmenter, Term
from dataforge.ops.resizing import resized
from dataforge.shards.reader import ShardSet
from dataforge.system.compute import Compute
from dataforge.training.fresh_twins import FreshTwins
from dataforge.training.hyperparameters import Hyperparameters
from dataforge.training.loop import Batch, Losses, Objective
from dataforge.training.samples import JoinedSamples, LabelledCrops


def cross_entropy(terms: Sequence[Term], label: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted sum of `terms` against N x H x W labels, with `weights` for each pixel if they are given.

    Each term is a mean over all pixels, ignored ones too, as in the papers' code.
    """
    total = []
    for term in terms:
        wanted = label[:, *term.window].long()
        logits = resized(term.logits.float().contiguous(), wanted.shape[1:])
        each = functional.cross_entropy(logits, wanted, ignore_index=IGNORE, reduction="none")
        total.append(term.weight * (each if weights is None else each * weights[:, *term.window]).mean())
    return torch.stack(total).sum()


@dataclasses.dataclass(frozen=True)
class Setup:
    """All that a segmenter's training is given."""

    hyperparameters: Hyperparameters
    sets: Sequence[ShardSet]
    val: ShardSet | None
    classes: list[str]
    seed: int
    compute: Compute
    weights: Sequence[float] = ()  # of the `sets`, if they are variants of one
    twins: FreshTwins | None = None
    freeze_batch_norm: bool = False


class Supervised(Objective):
    """Cross-entropy on labelled crops."""

    def __init__(self, segmenter: Segmenter, setup: Setup) -> None:
        super().__init__()
        self.segmenter, self.setup = segmenter, setup
        self.student = nn.ModuleDict({"segmenter": segmenter})  # all that the optimiser changes
        self.hyperparameters, self.steps, self.batch_size = (
            setup.hyperparameters,
            setup.hyperparameters.steps,
            setup.hyperparameters.batch_size,
        )
        self.source = LabelledCrops(setup.sets, self.hyperparameters.augmentation, setup.seed, weights=setup.weights)
        self.samples = JoinedSamples(self.source)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.segmenter.modules():
            if self.setup.freeze_batch_norm and isinstance(module, nn.BatchNorm2d):
                module.eval()  # its scale and shift are still learnt
        return self

    def make_optimizer(self) -> torch.optim.Optimizer:
        return self.hyperparameters.make_optimizer(self.student)

    def rate_factor(self, step: int) -> float:
        return self.hyperparameters.rate_factor(step)

    def losses(self, batch: Batch, step: int, random: np.random.Generator) -> Iterator[Losses]:
        image, label = self.source_batch(batch, random)
        terms, _ = self.segmenter.training_terms(image, random)
        yield {"source": cross_entropy(terms, label)}

    def source_batch(self, batch: Batch, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The labelled crops as the network gets them: float N x 3 x H x W grey levels, and uint8 N x H x W."""
        image, label = batch["image"], batch["label"]
        if self.setup.twins:
            image, label = self.setup.twins(image, label, random)
        return image.float(), label

    def export(self, step: int) -> bytes:
        return checkpoint.model_file(self.segmenter, self._card(step))

    def validate(self) -> dict[str, float]:
        if not self.setup.val:
            return {}
        predictor = run_predictor("", self.segmenter.eval(), self._card(0))
        # Whole images have other shapes than crops, and are too few to repay compiling.
        with torch.compiler.set_stance("force_eager"):
            confusion = clean_confusion(predictor, self.setup.val, self.setup.compute)
        self.train()
        return {"mIoU": confusion.miou(predictor.unscored)}

    def _card(self, step: int) -> checkpoint.ModelCard:
        trained_on = [shards.manifest.identity for shards in self.setup.sets]
        architecture, inference = self.segmenter.architecture, self.hyperparameters.inference
        return checkpoint.ModelCard(architecture, inference, self.setup.classes, trained_on, step, self.steps)
