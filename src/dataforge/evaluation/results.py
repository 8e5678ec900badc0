"""What has been measured, before any benchmark's formula is applied to it. Reports are made and joined from this."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dataforge.core.classes import LabelClass, distinct_colour
from dataforge.core.hashing import digest
from dataforge.evaluation.bootstrap import Estimate, resampling_weights
from dataforge.evaluation.counts import Counts
from dataforge.evaluation.metrics import mean_iou, percent
from dataforge.shards.reader import ShardSet

# The settings that must be equal for two runs to be averaged, or for one to replace the other.
PROTOCOL = ("window", "stride", "box", "resize", "precision")


@dataclasses.dataclass(frozen=True)
class ScoredSet:
    """What a report keeps of a set."""

    name: str  # as the user gave it
    layout: str
    classes: Sequence[LabelClass]
    sources: list[str]  # of its images, in order
    record: dict[str, Any]  # what it is, for `settings`

    @classmethod
    def of(cls, name: str, data: ShardSet) -> Self:
        """Describes the shards `data`."""
        manifest = data.manifest
        record = {
            "dataset": manifest.dataset,
            "split": manifest.split,
            "kinds": manifest.kinds,
            "hash": manifest.hash,
            "content": manifest.content,
        }
        sources = [data.locate(index)[1].source for index in range(len(data))]
        return cls(name, manifest.layout, manifest.classes, sources, record)

    def class_of(self, id: int) -> LabelClass:
        """A class by its id. Where they have no names, a model may predict more than the set holds."""
        return self.classes[id] if id < len(self.classes) else LabelClass(f"class {id}", distinct_colour(id))

    @property
    def content(self) -> str:
        """A hash of its shards, which is the same wherever they lie."""
        return str(self.record["content"])


class Example(NamedTuple):
    """An image on which a model does badly, as small pictures."""

    index_in_set: int
    variant: str
    miou: float
    pictures: dict[str, str]  # JPEG or PNG in base64, by caption
    classes: list[int]  # the ids that they show, the largest first


@dataclasses.dataclass(frozen=True)
class Measurement:
    """A model's scores on V variants of a set's N images, in percent."""

    variants: list[str]
    settings: dict[str, Any]  # how the variants were made
    class_groups: list[str]  # G names, of which the first is "all"
    mious: np.ndarray  # V x G x (1 + RESAMPLES)
    accuracies: np.ndarray  # V
    image_mious: np.ndarray  # V x N
    image_accuracies: np.ndarray  # V x N
    confusion: np.ndarray  # of the first variant
    examples: list[Example] = dataclasses.field(default_factory=list)

    @classmethod
    def of(
        cls,
        counts: Counts,
        data: ScoredSet,
        variants: list[str],
        settings: dict[str, Any],
        unscored: Collection[int],
        foreground: Collection[int],
    ) -> Self:
        """Scores `counts`. The ids in `unscored` are in no mean, and those in `foreground` get one of their own."""
        scored = [id for id in range(len(counts.confusion)) if id not in unscored]
        groups = {"all": scored}
        if foreground:
            groups["foreground"] = [id for id in scored if id in foreground]
            groups["background"] = [id for id in scored if id not in foreground]

        blocks = []
        for weights in resampling_weights(len(counts.indices), digest(data.sources)):
            block = np.empty((len(variants), len(groups), len(weights)))
            for variant in range(len(variants)):
                ious = percent(weights @ counts.intersections[:, variant], weights @ counts.unions[:, variant])
                block[variant] = [mean_iou(ious[:, ids]) for ids in groups.values()]
            blocks.append(block)
        image_mious = [
            mean_iou(percent(counts.intersections[:, variant, scored], counts.unions[:, variant, scored]))
            for variant in range(len(variants))
        ]
        correct = counts.intersections.sum(2, dtype=np.int64)  # N x V
        return cls(
            variants=variants,
            settings=settings,
            class_groups=list(groups),
            mious=np.concatenate(blocks, axis=2),
            accuracies=percent(correct.sum(0), counts.labelled.sum(0, dtype=np.int64)),
            image_mious=np.array(image_mious, np.float32),
            image_accuracies=percent(correct, counts.labelled).T.astype(np.float32),
            confusion=counts.confusion,
        )

    def miou(self, variant: str, classes: str = "all") -> Estimate:
        """The mIoU of one variant, over one of `class_groups`."""
        return Estimate(self.mious[self.variants.index(variant), self.class_groups.index(classes)])

    def accuracy(self, variant: str) -> float:
        """The pixel accuracy of one variant."""
        return float(self.accuracies[self.variants.index(variant)])

    def extended(self, other: "Measurement") -> Self:
        """This measurement, with the variants that only `other` has."""
        new = [number for number, variant in enumerate(other.variants) if variant not in self.variants]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)[new]])
            for name in ("mious", "accuracies", "image_mious", "image_accuracies")
        }
        examples = self.examples + [example for example in other.examples if example.variant not in self.variants]
        return dataclasses.replace(
            self,
            variants=self.variants + [other.variants[number] for number in new],
            settings=self.settings | other.settings,
            examples=sorted(examples, key=lambda example: example.miou),
            **arrays,
        )


@dataclasses.dataclass(frozen=True)
class Result:
    """All that was measured of one model on one set."""

    model: str  # as the user gave it
    name: str  # under which it is shown
    data: ScoredSet
    unscored: list[str]  # the classes that are left out of its means
    settings: dict[str, Any]  # how it predicted, and with which weights
    measurements: dict[str, Measurement]  # by the name of their task

    @property
    def protocol(self) -> dict[str, Any]:
        """The settings that change a score, and on which runs must agree to be averaged."""
        return protocol_of(self.settings) | {"without": ", ".join(self.unscored) or None}


def protocol_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a result's `settings` that `PROTOCOL` names."""
    return {name: settings.get(name) for name in PROTOCOL}
