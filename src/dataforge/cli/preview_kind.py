"""`dataforge preview INPUT --kind KIND`, which shows a kind's settings side by side."""

import dataclasses
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from dataforge.cli.flags import value_after
from dataforge.cli.parameters import add_command, parameter
from dataforge.cli.printing import show
from dataforge.core.errors import UsageError
from dataforge.datasets.options import InputOptions
from dataforge.engine.options import JobOptions, RunOptions, checked_kind
from dataforge.kinds.registry import KINDS
from dataforge.settings import REQUIRED, Settings, option
from dataforge.system.machine import Device

# Those of `generate` that decide what a kind sees.
_JOB_OPTIONS = [name for name in InputOptions.options() if name != "input"] + ["resize", "crop", "seed", "skip_bad"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _GridOptions(Settings):
    kind: str = option(REQUIRED, "Try this kind. Give any of its options several times to compare.", metavar="NAME")
    output: str = option("preview.png", "Write the picture to this file.", metavar="FILE")
    count: int = option(1, "Show this many samples.", low=1, high=50)
    overwrite: bool = option(False, "Replace a picture that preview did not draw.")
    device: Device = option("auto", RunOptions.options()["device"].help)


def previews_a_kind(arguments: Sequence[str]) -> bool:
    """Whether `arguments` ask for this form of `preview`."""
    return list(arguments[:1]) == ["preview"] and any(word.partition("=")[0] == "--kind" for word in arguments)


def add_preview_kind(app: typer.Typer, arguments: Sequence[str]) -> None:
    """Adds the command, with every option of the kind that `arguments` choose made repeatable."""
    chosen = value_after("--kind", arguments)
    own = checked_kind(chosen).options() if chosen else {}
    if clashes := own.keys() & _GridOptions.options().keys():
        raise UsageError(
            f"The kind {chosen} has an option `{min(clashes)}`, which preview has too. Its author must rename it."
        )
    others = {name: spec for kind in KINDS.values() for name, spec in kind.options().items() if name not in own}
    source = typer.Argument(
        None, metavar="[INPUT]", help="An image, a dataset or shards. Default: the built-in sample."
    )
    parameters = [
        inspect.Parameter("input", inspect.Parameter.KEYWORD_ONLY, default=source, annotation=str | None),
        *map(parameter, _GridOptions.options().values()),
        *(parameter(dataclasses.replace(spec, repeatable=spec.type is not bool)) for spec in own.values()),
        *(parameter(JobOptions.options()[name]) for name in _JOB_OPTIONS),
        *(parameter(spec, hidden=True) for spec in others.values()),  # so that a misplaced one can be explained
    ]
    add_command(app, "preview", preview_kind, parameters)


def preview_kind(input: str | None = None, **values: Any) -> None:
    """Draw an image beside its twin for every combination of the values given. No shards are written.

    \b
      dataforge preview photo.jpg --kind voronoi --n 4 --n 16 --p 0.5 --p 1 --output sheet.png
      dataforge preview cityscapes/ --kind corrupt --suite imagenet-c --severity 3 --count 2
    """
    options = _GridOptions.from_values({name: values.pop(name) for name in _GridOptions.options() if name in values})
    job = JobOptions(
        input=input, limit=options.count, **{name: values.pop(name) for name in _JOB_OPTIONS if name in values}
    )
    choices = {name: value if isinstance(value, list | tuple) else [value] for name, value in values.items()}
    from dataforge.inspection.grid import draw_grid
    from dataforge.inspection.picture_file import PictureFile
    from dataforge.system.progress import Progress

    file = PictureFile(Path(options.output), options.overwrite)
    with Progress() as progress:
        file.write(draw_grid(options.kind, choices, job, options.device, progress))
    show(f"Wrote {options.output}")
