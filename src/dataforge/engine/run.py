"""Carries out plans: survey, resume, make what is missing, write the manifests."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from dataforge.core.errors import IncompleteError, StorageError, UsageError
from dataforge.core.wording import counted, listed
from dataforge.engine.backlog import UNEXPECTED, Backlog, traceback_hint
from dataforge.engine.finish import SetResult, finish
from dataforge.engine.job import Job, Task
from dataforge.engine.options import RunOptions
from dataforge.engine.plan import Plan
from dataforge.engine.resume import Resume
from dataforge.engine.runners.inline import InlineRunner
from dataforge.engine.survey import survey
from dataforge.shards.manifest import MANIFEST
from dataforge.shards.writer import remove_temporaries
from dataforge.system.gpus import usable_gpus
from dataforge.system.messages import log
from dataforge.system.progress import Progress

_SHORT_JOB_SECONDS = 10  # of one core. Threads do that in about the time that Ray takes to start and to stop
_LEAST_MEGAPIXELS = 0.05  # that an image counts as, since each has a cost of its own


class Runner(Protocol):
    """What makes shards: this process, or a pool of Ray actors."""

    def check(self, job: Job) -> None:
        """Raises `UsageError` if the workers that are wanted cannot be had."""

    def run(self, job: Job, backlog: Backlog, report: Callable[[int], None]) -> None:
        """Works until the backlog is empty, reporting how many images are done."""


def run_plans(plans: Sequence[Plan], options: RunOptions, progress: Progress) -> list[SetResult]:
    """Makes what each plan lacks, and returns a result per folder. Raises `IncompleteError` if any is not whole."""
    _check_gpus(plans, options)  # before the survey, which can be long
    resumes = [Resume(survey(plan, progress)) for plan in plans]
    work = [(resume, resume.pending(options.own_shards(resume.plan.job.shards))) for resume in resumes]
    total = sum(task.images for _, tasks in work for task in tasks)
    results, problems, done = [], [], 0
    with contextlib.ExitStack() as stack:
        # Runs last, when no worker is left to write.
        stack.callback(_remove_own_temporaries, plans)
        runner = _start_runner([(resume.plan.job, tasks) for resume, tasks in work if tasks], options, stack)
        for plan in plans:
            _claim(plan)
        began = time.monotonic()
        if total:
            progress.begin(total, "images")
        for resume, tasks in work:
            plan, own = resume.plan, options.own_shards(resume.plan.job.shards)
            if kept := len(own) * len(plan.job.outputs) - sum(len(task.variants) for task in tasks):
                log.info(f"{plan.name}: keeping {counted(kept, 'finished shard')}.")
            given_up = _make(runner, plan, tasks, progress, done)
            done += sum(task.images for task in tasks)
            settled = finish(resume, own)
            results += settled
            problems += [line for result in settled for line in _problems(result, own, given_up, plan.job)]
        progress.end()
        if total:
            log.info(f"Worked on {counted(total, 'image')} for {time.monotonic() - began:.1f} s.")
    if problems:
        raise IncompleteError(_unfinished(list(dict.fromkeys(problems)), plans, options))
    return results


def _unfinished(problems: list[str], plans: Sequence[Plan], options: RunOptions) -> str:
    remedy = (
        "The same command resumes, and tries these again. To finish without the samples that fail, add `skip_bad=True`."
    )
    if any(UNEXPECTED in problem for problem in problems):
        remedy = "An unexpected error is a fault in the program, not in the sample. " + traceback_hint(options)
    kept = any(
        output.store.exists(MANIFEST) for plan in plans for output in plan.job.outputs.values() if output.replaces
    )
    if kept:
        remedy += " A set that was there stays until its replacement is whole."
    return f"Unfinished, because of:{listed(problems, 20)}\n{remedy}"


def _check_gpus(plans: Sequence[Plan], options: RunOptions) -> None:
    """For every job, so that a recipe does not stop at a later one. On a cluster, each node is checked by itself."""
    kinds = [plan.job.kind for plan in plans if plan.job.kind.uses_gpu]
    if not options.address and (kinds or options.device == "cuda") and usable_gpus(options.device):
        for kind in kinds:
            kind.require_gpu_libraries()


def _is_short(job: Job, tasks: list[Task]) -> bool:
    """Whether Ray would cost more than it gives. One sample gains neither parallelism nor isolation from it."""
    if job.samples == 1:
        return True
    # Floats are rounded by the number of threads, so for those kinds a resume must choose as the whole job did.
    samples = job.samples if job.kind.uses_gpu else sum(len(task.records) for task in tasks)
    megapixels = samples * max(math.prod(job.dataset.size) / 1e6, _LEAST_MEGAPIXELS)
    cost = job.kind.seconds_per_megapixel
    return cost is not None and cost * megapixels < _SHORT_JOB_SECONDS


def _start_runner(work: list[tuple[Job, list[Task]]], options: RunOptions, stack: contextlib.ExitStack) -> Runner:
    runner: Runner = InlineRunner(options)
    jobs = [job for job, _ in work]
    is_left_to_us = options.workers is None and not options.address
    if jobs and options.workers != 0 and not (is_left_to_us and all(_is_short(*both) for both in work)):
        from dataforge.engine.runners.ray.runtime import UnfamiliarRayError
        from dataforge.engine.runners.ray.start import start_pool

        try:
            runner = stack.enter_context(start_pool(jobs, options))
        except UnfamiliarRayError as error:
            log.warning(f"{error} Working in this process, on one GPU at most. For more, install Ray 2.54 to 2.61.")
    for job in jobs:
        runner.check(job)
    return runner


def _claim(plan: Plan) -> None:
    for output in plan.job.outputs.values():
        try:
            output.claim()
        except StorageError as error:
            raise UsageError(str(error)) from error
        except OSError as error:
            raise UsageError(f"Cannot write to `output` {output.store}: {error.strerror or error}.") from error


def _make(runner: Runner, plan: Plan, tasks: list[Task], progress: Progress, done: int) -> dict[int, str]:
    """Returns the shards that were given up."""
    backlog = Backlog(tasks)
    if backlog:
        runner.run(plan.job, backlog, lambda images: progress.update(done + images, plan.name))
    return backlog.given_up


def _problems(result: SetResult, own: range, given_up: dict[int, str], job: Job) -> list[str]:
    problems = [
        f"shard {shard} of {result.path}: {given_up.get(shard, 'it changed while this run went on')}"
        for shard in result.missing
        if shard in own
    ]
    if not job.options.skip_bad or not (result.samples or result.missing):
        problems += map(str, result.failures)
    return problems


def _remove_own_temporaries(plans: Sequence[Plan]) -> None:
    for plan in plans:
        for output in plan.job.outputs.values():
            remove_temporaries(output.workplace, f"*.{plan.job.run_id}.*")
