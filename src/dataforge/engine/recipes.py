"""Recipes: TOML files of named jobs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dataforge.engine.options import JobOptions, RunOptions, check_names, make_job, split_off
from dataforge.errors import UsageError, unknown
from dataforge.files import ASSETS, read_toml
from dataforge.kinds import kind_named
from dataforge.kinds.base import Kind
from dataforge.settings import flag

BUILT_IN = {path.stem: path for path in sorted((ASSETS / "recipes").glob("*.toml"))}


def read_recipe(recipe: str, given: Mapping[str, Any], *, complete: bool = True) -> dict[str, tuple[Kind, JobOptions]]:
    """Each job by name. A job's own keys come first, then the options `given`, then the recipe's top keys.

    `complete` insists on the options that the recipe `needs`. Without it, the jobs serve only for fetching.
    """
    check_names(given)
    path = BUILT_IN.get(recipe, Path(recipe).expanduser())
    if not path.suffix and not path.exists():
        raise unknown("--recipe", recipe, BUILT_IN)
    top = _option_names(read_toml(path))
    for key, value in top.items():
        if isinstance(value, dict) and key not in ("jobs", "needs"):
            raise unknown(f"table in {recipe}:", key, ["jobs"])
    tables = top.pop("jobs", None)
    if not isinstance(tables, dict) or not tables or not all(isinstance(job, dict) for job in tables.values()):
        raise UsageError(f"{path} has no jobs. Each is a table such as [jobs.my-name], with a kind.")
    needs = top.pop("needs", {})
    if not isinstance(needs, dict) or (needs and not isinstance(needs.get("one-of"), list)):
        raise UsageError(f"[needs] in {recipe} takes one-of, a list of options, and a message.")
    if needs and not (given.keys() | top.keys()) & set(needs["one-of"]):
        if complete:
            raise UsageError(str(needs.get("message", f"{recipe} needs {' or '.join(map(flag, needs['one-of']))}.")))
        top |= {"styles": "."} if "styles" in needs["one-of"] else {}  # as the job will be run, with some paintings
    shared = top | dict(given)
    root = shared.pop("output", f"dataforge-out/{path.stem}")

    jobs, used = {}, {"kind"}
    for name, table in tables.items():
        try:
            own = _option_names(table)
            if not re.fullmatch(r"\w[\w.+-]*", name):
                raise UsageError("A job's name is its folder: use letters, digits, '-', '_' and '.'.")
            if dotted := next((key for key, value in table.items() if isinstance(value, dict)), None):
                raise UsageError(f'A name with a dot needs quotes: [jobs."{name}.{dotted}"].')
            if misplaced := split_off(RunOptions, top | own)[0]:
                raise UsageError(f"{flag(next(iter(misplaced)))} belongs on the command line.")
            check_names(key for key in top | own if key != "kind")
            if not isinstance(kind := own.pop("kind", top.get("kind")), str):
                raise UsageError('It needs a kind, such as kind = "voronoi".')
            takes = JobOptions.options() | kind_named(kind).options()
            inherited = {key: value for key, value in shared.items() if key in takes}
            jobs[name] = make_job(kind, inherited | {"output": f"{root}/{name}"} | own)
            used |= inherited.keys()
        except UsageError as error:
            raise UsageError(f"In job '{name}' of {recipe}: {error}") from None
    if unused := shared.keys() - used:
        raise UsageError(f"No job of {recipe} takes {flag(min(unused))}.")
    if len({options.output for _, options in jobs.values()}) < len(jobs):
        raise UsageError(f"Two jobs of {recipe} have the same output. Give each its own.")
    return jobs


def _option_names(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}
