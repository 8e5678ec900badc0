"""What an evaluation will do. All that can be wrong with a call is found here, before any scoring."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataforge.core.errors import UsageError, unknown
from dataforge.core.hashing import digest
from dataforge.core.version import __version__
from dataforge.datasets.profiles.registry import profile_of
from dataforge.evaluation.benchmarks.base import Benchmark, Task
from dataforge.evaluation.masks.predictor import SavedPredictions
from dataforge.evaluation.masks.writing import MaskWriter, subfolders
from dataforge.evaluation.options import EvalOptions
from dataforge.evaluation.passes import Predictor, Processes
from dataforge.evaluation.report.details import read_details
from dataforge.evaluation.report.folder import Coverage
from dataforge.evaluation.report.joining import joined
from dataforge.evaluation.results import Result, ScoredSet, protocol_of
from dataforge.evaluation.variants import CLEAN, StoredVariants
from dataforge.shards.reader import ShardSet, open_labelled

if TYPE_CHECKING:  # saved predictions are scored without PyTorch
    from torch import nn

    from dataforge.system.compute import Compute


@dataclasses.dataclass(frozen=True)
class Job:
    """One model on one set."""

    predictor: Predictor
    name: str  # under which it is shown
    data: ScoredSet
    tasks: list[Task]  # the clean one first
    settings: dict[str, Any]
    unscored: frozenset[int]
    foreground: frozenset[int]
    masks: MaskWriter | None

    @property
    def is_scored(self) -> bool:
        """A set without labels is only predicted."""
        return self.tasks[0].data.manifest.labelled


class Plan:
    """The jobs to run, and the earlier results to join with theirs.

    `modules` has the models that were given as objects, by name. `compute` is None if no network will run.
    """

    def __init__(
        self,
        options: EvalOptions,
        benchmarks: Sequence[Benchmark],
        modules: "Mapping[str, nn.Module]",
        compute: "Compute | None",
    ) -> None:
        self._options, self._compute = options, compute
        self.earlier = self._earlier_results()
        opened = {name: self._open(name) for name in dict.fromkeys(options.data)}
        self._sets = {data: ScoredSet.of(name, data) for name, data in opened.items()}
        self._tasks = self._all_tasks(benchmarks)
        predictors = self._predictors(modules)
        given = options.names_for(len(predictors), "model") if predictors else []
        names = [name or predictor.name for name, predictor in zip(given, predictors)]
        self._check_names([*names, *(predictor.name for predictor in predictors)], len(predictors))
        networks = [name for name, one in zip(names, predictors) if not isinstance(one, SavedPredictions)]
        folders = subfolders(networks) if options.save_predictions else []
        self.jobs: list[Job] = []
        for number, (predictor, name) in enumerate(zip(predictors, names)):
            with predictor.running(compute):
                self.jobs += self._jobs_of(predictor, name, folders[number] if number < len(folders) else None)

    @property
    def images(self) -> int:
        """How many are predicted in all."""
        return sum(len(task.data) * len(task.variants.names) for job in self.jobs for task in job.tasks)

    def coverage(self) -> list[Coverage]:
        """What the report will have scores for."""
        planned = [
            Coverage(job.predictor.name, job.data.name, task.name, task.variants.names, protocol_of(job.settings))
            for job in self.jobs
            for task in job.tasks
        ]
        return planned + [
            Coverage(result.model, result.data.name, task, measured.variants, protocol_of(result.settings))
            for result in [*self.earlier, *joined(self.earlier)]  # a set may get another job's name for it
            for task, measured in result.measurements.items()
        ]

    def _earlier_results(self) -> list[Result]:
        """Where nothing is scored, `name` renames the reports that are joined."""
        options = self._options
        scores = options.model or options.predictions
        names = [None] * len(options.join) if scores else options.names_for(len(options.join), "report")
        return [
            dataclasses.replace(result, name=name or result.name)
            for report, name in zip(options.join, names)
            for result in read_details(report)
        ]

    def _open(self, location: str) -> ShardSet:
        options = self._options
        if options.save_predictions and not options.predictions and not (data := ShardSet(location)).manifest.labelled:
            return data
        return open_labelled(location, "`data`")

    def _all_tasks(self, benchmarks: Sequence[Benchmark]) -> list[Task]:
        labelled = [data for data in self._sets if data.manifest.labelled]
        unlabelled = [data for data in self._sets if not data.manifest.labelled]
        options = self._options
        if not labelled and (options.shape or options.corruptions or options.corrupted or options.fgsm):
            raise UsageError(f"`data` {options.data[0]} has no labels, so it can be predicted but not scored.")
        device = str(self._compute.device) if self._compute else "cpu"
        tasks = [task for benchmark in benchmarks for task in benchmark.tasks(labelled, device)]
        if not options.output and len(tasks) > len(labelled):
            raise UsageError("`output` is required. Give a folder for the report.")
        return tasks + [Task(CLEAN, data, StoredVariants(data, {CLEAN: data})) for data in unlabelled]

    def _predictors(self, modules: "Mapping[str, nn.Module]") -> list[Predictor]:
        options = self._options
        variants = {name for task in self._tasks for name in task.variants.names}
        saved = [
            SavedPredictions(name, variants, options.prediction_ids) for name in dict.fromkeys(options.predictions)
        ]
        if not options.model:
            return list(saved)
        from dataforge.evaluation.predictors import load_predictors

        return [*load_predictors(options, modules), *saved]

    def _check_names(self, names: list[str], models: int) -> None:
        """The options that name one of the report's models, or need several."""
        options = self._options
        known = dict.fromkeys([*names, *(name for result in self.earlier for name in (result.name, result.model))])
        for option in ("reference", "shape_oracle", "texture_oracle"):
            if (name := getattr(options, option)) and name not in known:
                raise unknown(f"`{option}`", name, known)
        if options.calibrate and models + len(self.earlier) < 2:
            raise UsageError("`calibrate=True` takes the mean over several models. With one, its CDSB is always 0.5.")

    def _jobs_of(self, predictor: Predictor, name: str, masks_folder: str | None) -> Iterator[Job]:
        options = self._options
        set_folders = subfolders([scored.name for scored in self._sets.values()])
        for (data, scored), set_folder in zip(self._sets.items(), set_folders):
            tasks = [task for task in self._tasks if task.data is data]
            for task in tasks:
                predictor.check(task.variants)
            masks = None
            if options.save_predictions and masks_folder is not None:
                folder = Path(options.save_predictions, masks_folder, set_folder)
                maker = digest(predictor.identity(tasks[0].variants), scored.content, options.prediction_ids)[:16]
                processes = Processes.of(self._compute)
                masks = MaskWriter(folder, data, maker, options.prediction_ids, processes, options.overwrite)
            foreground = options.foreground or profile_of(scored.layout).foreground
            yield Job(
                predictor=predictor,
                name=name,
                data=scored,
                tasks=tasks,
                settings={"version": __version__, **predictor.settings(data)},
                unscored=predictor.unscored | _ids_of(options.ignore_class, "ignore_class", data),
                foreground=_ids_of(foreground, "foreground", data, must_exist=bool(options.foreground)),
                masks=masks,
            )


def _ids_of(names: Sequence[str], option: str, data: ShardSet, must_exist: bool = True) -> frozenset[int]:
    """The ids of the classes that an option names."""
    known = data.manifest.class_names
    for name in names:
        if name not in known and must_exist and data.manifest.labelled:
            raise unknown(f"`{option}`", name, known)
    return frozenset(known.index(name) for name in names if name in known)
