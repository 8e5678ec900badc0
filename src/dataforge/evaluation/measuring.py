"""Measures a model on a task, in a pass that shows its progress and can be stopped and resumed."""

import contextlib
import dataclasses
import time
from collections.abc import Collection
from pathlib import Path

from dataforge.core.hashing import digest
from dataforge.core.version import __version__
from dataforge.evaluation.benchmarks.base import Task
from dataforge.evaluation.counts import Counts
from dataforge.evaluation.examples import WorstImages
from dataforge.evaluation.masks.writing import MaskWriter
from dataforge.evaluation.passes import Predictor, Processes, groups_of
from dataforge.evaluation.results import Measurement, ScoredSet
from dataforge.evaluation.resume import SavedCounts
from dataforge.system.messages import log
from dataforge.system.progress import Progress

_SECONDS_BETWEEN_SAVES = 30
_MOST_LOOSE_PARTS = 256  # each holds a confusion matrix of its own


class Measurer:
    """Runs an evaluation's passes, which are `total` images in all, and keeps their counts in `output`."""

    def __init__(self, output: Path, processes: Processes, progress: Progress, total: int) -> None:
        self._output, self._processes, self._progress, self._total = output, processes, progress, total
        self._done = 0
        self._saved: list[SavedCounts] = []
        progress.begin(total, "images")

    def measure(
        self,
        predictor: Predictor,
        task: Task,
        data: ScoredSet,
        unscored: Collection[int],
        foreground: Collection[int],
        masks: MaskWriter | None = None,
    ) -> Measurement:
        """Scores `predictor` on the task's variants. Each process must call this."""
        worst = WorstImages(unscored) if task.shows_examples and self._processes.rank == 0 else None
        counts = self.count(predictor, task, masks, worst)
        measurement = Measurement.of(counts, data, task.variants.names, task.settings, unscored, foreground)
        if not worst:
            return measurement
        return dataclasses.replace(measurement, examples=worst.examples(predictor, task.variants, measurement, data))

    def count(
        self, predictor: Predictor, task: Task, masks: MaskWriter | None = None, worst: WorstImages | None = None
    ) -> Counts:
        """Counts the images that no earlier run has. `masks` and `worst` are shown each prediction."""
        variants = task.variants
        key = digest(__version__, predictor.identity(variants), variants.identity(), masks and masks.identity)
        saved = SavedCounts(self._output, key, self._processes)
        self._saved.append(saved)
        finished = [part for part in saved.load() if not masks or masks.has(part.indices.tolist())]
        done = {index for part in finished for index in part.indices.tolist()}
        if done:
            log.info("Resuming from the counts that an earlier run has left.")
            self._done = min(self._total, self._done + len(done) * len(variants.names) * self._processes.size)
            self._progress.begin(self._total, "images", self._done)
        own = self._processes.share(groups_of(variants.data, predictor.group_size))
        unsaved: list[Counts] = []

        def save() -> None:
            if masks:
                masks.flush()
            if unsaved:
                finished.append(Counts.joined(unsaved))
                unsaved.clear()
                saved.save(finished[-1])

        last_saved = time.monotonic()
        try:
            with contextlib.closing(predictor.count(variants, [one for one in own if one[0] not in done])) as groups:
                for counted in groups:
                    if masks:
                        masks.add(counted)
                    if worst:
                        worst.add(counted)
                    unsaved.append(counted.counts)
                    self._advance(counted.counts.labelled.size)
                    if time.monotonic() - last_saved > _SECONDS_BETWEEN_SAVES:
                        save()
                        last_saved = time.monotonic()
                    elif len(unsaved) > _MOST_LOOSE_PARTS:
                        unsaved[:] = [Counts.joined(unsaved)]
        finally:
            save()
        return self._processes.gather(finished)

    def forget(self) -> None:
        """Removes the saved counts. Call it once the report is written."""
        for saved in self._saved:
            saved.remove()

    def _advance(self, images: int) -> None:
        """Takes the other processes to have done as many images as this one."""
        self._done = min(self._total, self._done + images * self._processes.size)
        self._progress.update(self._done)
