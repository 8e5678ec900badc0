"""`dataforge.generate` and `dataforge.generate_recipe`."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from dataforge.core.errors import UsageError
from dataforge.core.keywords import GenerateKeywords
from dataforge.core.wording import counted
from dataforge.engine.estimate import Estimate, estimate
from dataforge.engine.finish import SetResult
from dataforge.engine.options import JobOptions, RunOptions, make_job, split_off
from dataforge.engine.plan import Plan, make_plan
from dataforge.engine.recipes import read_recipe
from dataforge.engine.run import run_plans
from dataforge.kinds.base import Kind
from dataforge.system.messages import log
from dataforge.system.progress import Progress

Location = str | os.PathLike[str] | None


def generate(
    kind: Kind | str,
    input: Location = None,
    output: Location = None,
    *,
    quiet: bool = False,
    **options: Unpack[GenerateKeywords],
) -> list[SetResult] | list[Estimate]:
    """Makes a dataset's twin as shards, or resumes doing so. Returns a result per folder written.

    `kind` is a name or a settings object, such as `Voronoi(n=16, p=0.5)`. `options` are those of
    `dataforge generate`, with underscores. With `dry_run=True` the result is an estimate.
    Raises `UsageError` before any work, or `IncompleteError` if samples or shards failed.

    Example:
        (result,) = dataforge.generate("voronoi", "cityscapes/", "out/voronoi", n=16, p=0.5, split="val")
        print(result.path, result.samples)
    """
    run, rest = split_off(RunOptions, options)
    return _generate({None: make_job(kind, rest | _places(input, output))}, RunOptions(**run), quiet)


def generate_recipe(
    recipe: str | os.PathLike[str],
    input: Location = None,
    output: Location = None,
    *,
    quiet: bool = False,
    **options: Unpack[GenerateKeywords],
) -> list[SetResult] | list[Estimate]:
    """Like `generate`, for every job of a built-in recipe or a TOML file.

    Example:
        dataforge.generate_recipe("texture-bias", "cityscapes/", "out/", styles="paintings/")
    """
    run, rest = split_off(RunOptions, options)
    return _generate(read_recipe(os.fspath(recipe), rest | _places(input, output)), RunOptions(**run), quiet)


def _places(input: Location, output: Location) -> dict[str, str]:
    return {name: os.fspath(place) for name, place in (("input", input), ("output", output)) if place is not None}


def _generate(
    jobs: Mapping[Any, tuple[Kind, JobOptions]], run: RunOptions, quiet: bool
) -> list[SetResult] | list[Estimate]:
    with Progress(quiet) as progress:
        try:
            plans = [make_plan(kind, options, name, progress) for name, (kind, options) in jobs.items()]
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error
        for plan in plans:
            log.info(_described(plan))
        if run.dry_run:
            return [estimate(plan, run) for plan in plans]
        return run_plans(plans, run, progress)


def _described(plan: Plan) -> str:
    dataset = plan.job.dataset
    classes = f"{len(dataset.classes)} classes" if dataset.classes else f"{dataset.unnamed_count} unnamed classes"
    labels = classes if dataset.labelled else f"{classes} of whole images" if dataset.has_targets else "no labels"
    return f"{dataset.name}, split {dataset.split}: {counted(plan.job.samples, 'image')}, {labels}."
