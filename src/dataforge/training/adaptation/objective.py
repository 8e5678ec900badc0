"""One step of adaptation, with whichever parts the method has."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dataforge.core.classes import IGNORE
from dataforge.models.segmenter import Segmenter
from dataforge.shards.reader import ShardSet
from dataforge.training.adaptation.features import ClassDistributions, FeatureDistance, Projection
from dataforge.training.adaptation.methods import Method
from dataforge.training.adaptation.mixing import class_mix_mask, masked, strongly_augmented
from dataforge.training.adaptation.sampling import RareClassCrops, TargetCrops
from dataforge.training.adaptation.teacher import Teacher, most_varied_crop
from dataforge.training.augmentation import Augmentation
from dataforge.training.loop import Batch, Losses
from dataforge.training.samples import JoinedSamples
from dataforge.training.supervised import Setup, Supervised, cross_entropy

_RARE_PIXELS_IN_CROP = {False: 1500, True: 6000}  # at the method's own crop, in DAFormer and at HRDA's two resolutions
_CONTRAST_START = 3000  # SePiCo's warm-up of its 40,000 steps. A shorter run keeps that share


class Adaptation(Supervised):
    """Supervised training on the source, and self-training on the target with a teacher's pseudo-labels.

    With an `imagenet_backbone`, the student's features are also kept near that one's.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        setup: Setup,
        method: Method,
        targets: Sequence[ShardSet],
        target_augmentation: Augmentation,
        imagenet_backbone: nn.Module | None,
    ) -> None:
        super().__init__(segmenter, setup)
        hyperparameters, classes, seed = setup.hyperparameters, setup.classes, setup.seed
        self.method = method
        source = self.source
        if method.rare_classes:
            crop = hyperparameters.augmentation.crop
            wanted = _RARE_PIXELS_IN_CROP[method.two_resolutions] * crop.width * crop.height / method.crop**2
            source = RareClassCrops.of(source, wanted)
        self.samples = JoinedSamples(source, TargetCrops(targets, target_augmentation, seed, method))
        self.distance = FeatureDistance(imagenet_backbone, classes) if imagenet_backbone else None
        self.distributions = ClassDistributions(len(classes), Projection.width) if method.contrast else None
        if method.contrast:
            self.student["projection"] = Projection(segmenter.backbone)
        self.teacher = Teacher(self.student, method.ema_decay)

    def losses(self, batch: Batch, step: int, random: np.random.Generator) -> Iterator[Losses]:
        image, label = self.source_batch(batch, random)
        target, trusted = batch["target"].float(), batch["trusted"]
        self.teacher.follow(self.student, step)
        contrasting = self.method.contrast and step >= min(_CONTRAST_START, self.steps * 3 // 40)

        yield self._source_losses(image, label, contrasting, random)

        if self.method.contrast:
            target, trusted = self._varied_crops(target, trusted, random)
        pseudo, weights = self.teacher.pseudo_labels(target, trusted)
        if contrasting:
            features = self.segmenter.backbone(self.segmenter.backbone_input(strongly_augmented(target, random)))
            yield {"target contrast": self._contrast(features, pseudo.masked_fill(~trusted, IGNORE))}

        pasted = class_mix_mask(label, random)
        mixed = strongly_augmented(torch.where(pasted[:, None], image, target), random)
        terms = self.segmenter.training_terms(mixed, random)[0]
        yield {"mix": cross_entropy(terms, torch.where(pasted, label, pseudo), torch.where(pasted, 1, weights))}

        if self.method.masking:
            terms = self.segmenter.training_terms(masked(strongly_augmented(target, random), random), random)[0]
            yield {"masked": cross_entropy(terms, pseudo, weights)}

    def _source_losses(self, image: Tensor, label: Tensor, contrasting: bool, random: np.random.Generator) -> Losses:
        if self.distributions:
            teacher = self.teacher.network
            features = teacher.get_submodule("segmenter.backbone")(self.segmenter.backbone_input(image))
            self.distributions.update(teacher["projection"](features), label)
            image = strongly_augmented(image, random)
        terms, features = self.segmenter.training_terms(image, random)
        losses = {"source": cross_entropy(terms, label)}
        if self.distance:
            losses["feature distance"] = self.distance(self.segmenter.backbone_input(image), features[-1], label)
        if contrasting:
            losses["source contrast"] = self._contrast(features, label)
        return losses

    def _contrast(self, features: list[Tensor], label: Tensor) -> Tensor:
        assert self.distributions
        return self.distributions(self.student["projection"](features), label)

    def _varied_crops(self, target: Tensor, trusted: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        labels = self.teacher.pseudo_labels(target, trusted)[0].cpu().numpy()
        windows = [most_varied_crop(label, self.hyperparameters.augmentation.crop, random) for label in labels]
        images, marks = (torch.stack([one[..., *w] for one, w in zip(batch, windows)]) for batch in (target, trusted))
        return images, marks
