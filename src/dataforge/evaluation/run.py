"""Scores each model on each set, and writes the report."""

import contextlib
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from dataforge.evaluation.benchmarks.registry import BENCHMARKS
from dataforge.evaluation.measuring import Measurer
from dataforge.evaluation.options import EvalOptions
from dataforge.evaluation.passes import Processes, is_first_process
from dataforge.evaluation.plan import Job, Plan
from dataforge.evaluation.report.contents import Report
from dataforge.evaluation.report.folder import ReportFolder
from dataforge.evaluation.report.joining import joined
from dataforge.evaluation.results import Result
from dataforge.system.progress import Progress

if TYPE_CHECKING:  # saved predictions are scored without PyTorch
    from torch import nn


def run_evaluation(options: EvalOptions, modules: "Mapping[str, nn.Module]", quiet: bool) -> Report:
    """`modules` has the models that were given as objects, by their names in `options.model`."""
    with contextlib.ExitStack() as stack:
        compute = None
        if options.model:
            from dataforge.system.compute import computing

            compute = stack.enter_context(computing(options.device, options.precision))
        leads = compute.leads if compute else is_first_process()
        progress = stack.enter_context(Progress(quiet or not leads))
        folder = ReportFolder(options.output, options.overwrite) if options.output and leads else None
        benchmarks = [benchmark(options) for benchmark in BENCHMARKS]
        plan = Plan(options, benchmarks, modules, compute)
        if folder:
            folder.check_nothing_is_lost(plan.coverage())

        counts_folder = Path(str(options.output or options.save_predictions)).expanduser()
        measurer = Measurer(counts_folder, Processes.of(compute), progress, plan.images)
        results = []
        for predictor, jobs in itertools.groupby(plan.jobs, lambda job: job.predictor):
            with predictor.running(compute):
                results += [result for job in jobs if (result := _run(job, measurer))]
        progress.end()

        report = Report(joined([*plan.earlier, *results]) if plan.earlier else results, benchmarks)
        if folder and report.entries:
            folder.write(report)
        if leads:
            measurer.forget()
    return report


def _run(job: Job, measurer: Measurer) -> Result | None:
    clean = job.tasks[0]
    if not job.is_scored:
        measurer.count(job.predictor, clean, job.masks)
        return None
    measurements = {
        task.name: measurer.measure(
            job.predictor, task, job.data, job.unscored, job.foreground, job.masks if task is clean else None
        )
        for task in job.tasks
    }
    unscored = [job.data.class_of(id).name for id in sorted(job.unscored)]
    return Result(job.predictor.name, job.name, job.data, unscored, job.settings, measurements)
