"""Recipes: TOML files of named jobs.

A job takes each option from the first of these that has it:

1. its own table, such as `[jobs.voronoi-16]`
2. the options that the caller gave
3. the keys at the top of the file
"""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from dataforge.core.errors import UsageError, unknown
from dataforge.engine.options import JobOptions, RunOptions, check_names, checked_kind, make_job
from dataforge.kinds.base import Kind
from dataforge.system.locations import ASSETS
from dataforge.system.reading import read_toml

BUILT_IN = {path.stem: path for path in sorted((ASSETS / "recipes").glob("*.toml"))}

Values = dict[str, Any]  # by the option's name


@dataclasses.dataclass(frozen=True)
class _RecipeFile:
    """A recipe as it is written."""

    name: str
    top: Values
    jobs: dict[str, dict[str, Any]]
    needs_one_of: list[str]  # options that the recipe cannot supply itself, such as the paintings
    needs_message: str

    @classmethod
    def read(cls, recipe: str) -> Self:
        path = BUILT_IN.get(recipe, Path(recipe).expanduser())
        if not path.suffix and not path.exists():
            raise unknown("`recipe`", recipe, BUILT_IN)
        top = _with_underscores(read_toml(path))
        jobs, needs = top.pop("jobs", None), top.pop("needs", {})
        for key, value in top.items():
            if isinstance(value, dict):
                raise unknown(f"table in {recipe}:", key, ["jobs"])
        if not isinstance(jobs, dict) or not jobs or not all(isinstance(job, dict) for job in jobs.values()):
            raise UsageError(f"{path} has no jobs. Each is a table such as [jobs.my-name], with a kind.")
        if not isinstance(needs, dict) or (needs and not isinstance(needs.get("one-of"), list)):
            raise UsageError(f"[needs] in {recipe} takes one-of, a list of options, and a message.")
        one_of = needs.get("one-of", [])
        message = needs.get("message", f"{recipe} needs {' or '.join(f'`{name}`' for name in one_of)}.")
        return cls(path.stem, top, jobs, one_of, str(message))


def read_recipe(recipe: str, given: Mapping[str, Any], *, complete: bool = True) -> dict[str, tuple[Kind, JobOptions]]:
    """Each job of a built-in recipe or a file, by name, with the options `given` merged in.

    `complete` insists on the options that the recipe needs. Without it, the jobs serve only for fetching.
    """
    check_names(given)
    file = _RecipeFile.read(recipe)
    shared = file.top | dict(given)
    if file.needs_one_of and not shared.keys() & set(file.needs_one_of):
        if complete:
            raise UsageError(file.needs_message)
        if "styles" in file.needs_one_of:
            shared["styles"] = "."  # as the job will be run: with some paintings
    root = shared.pop("output", f"dataforge-out/{file.name}")

    jobs = {}
    for name, table in file.jobs.items():
        try:
            _check_job(name, table, file.top)
            jobs[name] = _merged_job({"output": f"{root}/{name}"} | _with_underscores(table), shared)
        except UsageError as error:
            raise UsageError(f"In job '{name}' of {recipe}: {error}") from None

    taken = {"kind", *JobOptions.options(), *(name for kind, _ in jobs.values() for name in kind.options())}
    if unused := shared.keys() - taken:
        raise UsageError(f"No job of {recipe} takes `{min(unused)}`.")
    if len({options.output for _, options in jobs.values()}) < len(jobs):
        raise UsageError(f"Two jobs of {recipe} have the same output. Give each its own.")
    return jobs


def _check_job(name: str, table: Mapping[str, Any], top: Values) -> None:
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError("A job's name is its folder: use letters, digits, '-', '_' and '.'.")
    for key, value in table.items():
        if isinstance(value, dict):  # TOML reads [jobs.p-0.5] as the table 5 within the table p-0
            raise UsageError(f'A name with a dot needs quotes: [jobs."{name}.{key}"].')
    written = top | _with_underscores(table)
    if not isinstance(kind := written.pop("kind", None), str):
        raise UsageError('It needs a kind, such as kind = "voronoi".')
    checked_kind(kind)  # first, since a broken plug-in's options would count as unknown
    for key in written:
        if key in RunOptions.options():
            raise UsageError(f"`{key}` belongs on the command line.")
    check_names(written)


def _merged_job(own: Values, shared: Values) -> tuple[Kind, JobOptions]:
    """A job from its `own` values, and from those of the `shared` ones that its kind takes."""
    kind = own.pop("kind", shared.get("kind"))
    takes = JobOptions.options() | checked_kind(kind).options()
    inherited = {key: value for key, value in shared.items() if key in takes}
    return make_job(kind, inherited | own)


def _with_underscores(table: Mapping[str, Any]) -> Values:
    return {key.replace("-", "_"): value for key, value in table.items()}
