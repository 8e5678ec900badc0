"""Turns settings classes into a command's options, so that their fields stay the only definition."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand

from dataforge.cli.flags import flag, with_flags
from dataforge.core.errors import UsageError
from dataforge.core.size import Size
from dataforge.datasets.options import InputOptions
from dataforge.settings import REQUIRED, Option, Settings

_METAVARS = {int: "N", float: "X", str: "TEXT", Path: "PATH", Size: "WxH"}


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one, where the parser would keep the last."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        _, _, given = self.make_parser(context).parse_args(list(arguments))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", True):
                raise UsageError(f"{option.opts[0]} is given {count} times, but takes one value.")
        return super().parse_args(context, arguments)


def parameter(option: Option, *, hidden: bool = False) -> inspect.Parameter:
    """Values stay text, and None unless given: the settings class converts them and knows the defaults."""
    help, names, metavar = with_flags(option.help), flag(option.name), None
    annotation: Any
    if option.type is bool:
        annotation = bool | None
        if option.default is not False:
            names += "/" + flag(f"no_{option.name}")
    else:
        annotation = list[str] | None if option.repeatable else str | None
        choices = "|".join(get_args(option.type)) if get_origin(option.type) is Literal else None
        metavar = option.metavar or choices or _METAVARS[option.type]
    if option.default is REQUIRED:
        help += " Required."
    elif option.default is not None and option.default is not False and option.default != ():
        help += f" Default: {'on' if option.default is True else option.default}."
    if option.repeatable:
        help += " Repeatable."
    default = typer.Option(None, names, help=help, metavar=metavar, hidden=hidden, show_default=False)
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def parameters_of(*settings: type[Settings]) -> list[inspect.Parameter]:
    """A parameter for each option. Those that say what to work on come first."""
    options = [option for one in settings for option in one.options().values()]
    options.sort(key=lambda option: option.default is not REQUIRED and option.name != "model")
    return [parameter(option) for option in options]


def input_parameters() -> list[inspect.Parameter]:
    """The input options, for a command that takes the input itself as its argument."""
    argument = typer.Argument(metavar="DATASET", help="A dataset's root or zip, or a folder or URL of shards.")
    first = inspect.Parameter("input", inspect.Parameter.KEYWORD_ONLY, default=argument, annotation=str)
    return [first, *(one for one in parameters_of(InputOptions) if one.name != "input")]


def add_command(
    app: typer.Typer, name: str, function: Callable[..., None], parameters: Iterable[inspect.Parameter]
) -> None:
    """`function` gets only the options that were given."""

    def command(**values: Any) -> None:
        function(**{key: value for key, value in values.items() if value is not None and value != []})

    command.__signature__ = inspect.Signature(list(parameters))  # type: ignore[attr-defined]
    app.command(name, help=function.__doc__, cls=StrictCommand)(command)
