"""IoU and pixel accuracy on a set as it is."""

import dataclasses
from collections.abc import Iterator, Sequence

from dataforge.evaluation.benchmarks.base import Benchmark, Breakdown, Column, Scores, Task
from dataforge.evaluation.bootstrap import Estimate
from dataforge.evaluation.metrics import Confusion
from dataforge.evaluation.results import Result
from dataforge.evaluation.variants import CLEAN, StoredVariants
from dataforge.shards.reader import ShardSet

PER_CLASS = "classes"  # the name of the table of IoUs


@dataclasses.dataclass(frozen=True)
class CleanScores(Scores):
    """In percent, from counts that are pooled over the set."""

    explanation = "A class that is neither labelled nor predicted is in no mean."

    miou: Estimate
    iou: dict[str, float]
    unscored_classes: list[str]
    pixel_accuracy: float
    confusion: list[list[int]]
    foreground_miou: Estimate | None
    background_miou: Estimate | None

    def columns(self) -> list[Column]:
        return [
            Column("miou", "mIoU", self.miou),
            Column("foreground_miou", "foreground", self.foreground_miou),
            Column("background_miou", "background", self.background_miou),
            Column("pixel_accuracy", "pixel acc.", self.pixel_accuracy),
        ]

    def breakdowns(self) -> list[Breakdown]:
        return [Breakdown(PER_CLASS, "IoU per class", {"": self.iou})]

    def notes(self, result: Result) -> list[str]:
        notes = []
        if self.unscored_classes:
            count = len(self.iou) - len(self.unscored_classes)
            notes.append(f"{result.name} is scored on {count} classes, without {', '.join(self.unscored_classes)}.")
        predicted = [id for id, pixels in enumerate(zip(*self.confusion)) if any(pixels)]
        labelled = [id for id, pixels in enumerate(self.confusion) if any(pixels)]
        if len(predicted) == 1 < len(labelled) and predicted[0] < len(self.confusion):
            name = result.data.class_of(predicted[0]).name
            notes.append(f"{result.name} predicts only {name}, whatever it sees, so it has no robustness to measure.")
        return notes


class Clean(Benchmark):
    """Every model is scored in this one, on every set."""

    def tasks(self, sets: Sequence[ShardSet], device: str) -> Iterator[Task]:
        for data in sets:
            yield Task(CLEAN, data, StoredVariants(data, {CLEAN: data}), shows_examples=True)

    def scores(self, result: Result, peers: Sequence[Result]) -> CleanScores:
        measured = result.measurements[CLEAN]
        ious = Confusion(measured.confusion).iou().tolist()
        divided = "foreground" in measured.class_groups
        return CleanScores(
            miou=measured.miou(CLEAN),
            iou={result.data.class_of(id).name: iou for id, iou in enumerate(ious)},
            unscored_classes=result.unscored,
            pixel_accuracy=measured.accuracy(CLEAN),
            confusion=measured.confusion.tolist(),
            foreground_miou=measured.miou(CLEAN, "foreground") if divided else None,
            background_miou=measured.miou(CLEAN, "background") if divided else None,
        )
