"""The options that choose a kind or a recipe, and those of the kinds, for `generate` and `fetch`."""

import dataclasses
import inspect
from collections.abc import Sequence

from dataforge.cli.flags import value_after
from dataforge.cli.parameters import parameter
from dataforge.engine.options import JobOptions, RunOptions, checked_kind
from dataforge.engine.recipes import BUILT_IN
from dataforge.kinds.registry import KINDS, kind_names, usable_kinds
from dataforge.settings import Option, Settings, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Choice(Settings):
    kind: str | None = option(None, "Make this kind of twin. Add --help to see its own options.")
    recipe: str | None = option(
        None, f"Run all the jobs in this TOML file, or in one of {', '.join(BUILT_IN)}.", metavar="NAME"
    )


def kind_parameters(command: str, arguments: Sequence[str]) -> list[inspect.Parameter]:
    """The parameters of `command`, for a command line of `arguments`.

    Only the chosen kind's options are shown. The other kinds' are parsed too, for a recipe, and so that a misplaced one
    can be explained. A plug-in is imported only if the command line names it, or a recipe that may.
    """
    arguments = arguments if command in arguments[:1] else []
    chosen = value_after("--kind", arguments)
    shown = checked_kind(chosen).options() if chosen else {}

    kind, recipe = _Choice.options().values()
    taken = {kind.name, recipe.name, "help", "backbone", *shown, *JobOptions.options(), *RunOptions.options()}
    hidden: dict[str, Option] = {}
    for other in (usable_kinds() if value_after("--recipe", arguments) else KINDS).values():
        for name, spec in other.options().items():
            if name not in taken:
                hidden.setdefault(name, spec)
    return [
        parameter(dataclasses.replace(kind, metavar="|".join(kind_names()))),
        parameter(recipe),
        *map(parameter, shown.values()),
        *(parameter(spec, hidden=True) for spec in hidden.values()),
    ]
