"""`dataforge generate` and `dataforge fetch`."""

import dataclasses
import datetime
import inspect
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import typer
from rich.filesize import decimal

from dataforge.cli.parameters import add_command, parameter
from dataforge.cli.printing import print_table, show
from dataforge.engine.options import JobOptions, RunOptions
from dataforge.engine.recipes import BUILT_IN, read_recipe
from dataforge.errors import UsageError, counted, unknown
from dataforge.kinds import KINDS, make_kind
from dataforge.models.names import BACKBONE_NAMES
from dataforge.settings import Settings, option

if TYPE_CHECKING:
    from dataforge.engine.estimate import Estimate
    from dataforge.engine.finish import SetResult


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Choice(Settings):
    kind: str | None = option(None, "What to make. With --help, shows its options.", metavar="|".join(KINDS))
    recipe: str | None = option(None, f"Many jobs at once: a TOML file, or {', '.join(BUILT_IN)}.", metavar="NAME")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Fetch(Settings):
    backbone: str | None = option(None, "An ImageNet backbone for train, instead.", metavar="|".join(BACKBONE_NAMES))


def add_commands(app: typer.Typer, arguments: Sequence[str]) -> None:
    choice = [parameter(spec) for spec in _Choice.options().values()]
    common = [parameter(spec) for settings in (JobOptions, RunOptions) for spec in settings.options().values()]
    add_command(app, "generate", generate, [*choice, *_kind_parameters(arguments), *common])
    add_command(
        app, "fetch", fetch, [*choice, *map(parameter, _Fetch.options().values()), *_kind_parameters(arguments)]
    )


def _kind_parameters(arguments: Sequence[str]) -> list[inspect.Parameter]:
    """Every kind's options are parsed, so that a misplaced one can be explained. Only the chosen kind's are shown."""
    words = [part for argument in arguments for part in argument.split("=", 1)]
    chosen = next((KINDS.get(name) for before, name in zip(words, words[1:]) if before == "--kind"), None)
    shown = chosen.options() if chosen else {}
    hidden = {name: spec for kind in KINDS.values() for name, spec in kind.options().items() if name not in shown}
    return [*map(parameter, shown.values()), *(parameter(spec, hidden=True) for spec in hidden.values())]


def generate(kind: str | None = None, recipe: str | None = None, **options: Any) -> None:
    """Make a dataset's twin as shards. The same command resumes.

    \b
      dataforge generate --kind voronoi --n 16 --p 0.5
      dataforge generate --kind voronoi --help
      dataforge generate --kind eed --preset mild --input cityscapes/ --split val --output out/eed
      dataforge generate --recipe texture-bias --input cityscapes/ --styles paintings/ --output out/
    """
    if (kind is None) == (recipe is None):
        raise UsageError(f"Give either --kind ({', '.join(KINDS)}) or --recipe.")
    from dataforge.engine import api

    results: Any = api.generate(kind, **options) if kind is not None else api.generate_recipe(str(recipe), **options)
    (_print_estimates if options.get("dry_run") else _print_results)(results)


def fetch(kind: str | None = None, recipe: str | None = None, backbone: str | None = None, **options: Any) -> None:
    """Download weights ahead of an offline job. By default, the paper's stylizer.

    \b
      dataforge fetch
      dataforge fetch --kind diffusion --control controlnet-seg
      dataforge fetch --recipe didex
      dataforge fetch --backbone b5
    """
    from dataforge.progress import Progress

    if backbone:
        if backbone not in BACKBONE_NAMES:
            raise unknown("--backbone", backbone, BACKBONE_NAMES)
        from dataforge.models.backbones import make_backbone

        make_backbone(backbone, pretrained=True)
    if recipe:
        kinds = [job for job, _ in read_recipe(recipe, options, complete=False).values()]
    else:
        papers = {"stylizer": "vgg19"} if kind in (None, "voronoi") else {}
        kinds = [make_kind(kind or "voronoi", papers | options)] if kind or options or not backbone else []
    say = Progress().say
    for one in kinds:
        one.fetch(say)
    show("All weights are here. This job needs no network.")


def _print_results(results: "list[SetResult]") -> None:
    for result in results:
        counts = f"{counted(result.samples, 'sample')} in {counted(result.shards, 'shard')}"
        line = f"{result.path}: {counts}, {decimal(result.bytes)}"
        if not result.finished:
            line += f". This part is done; {len(result.missing)} shards of other parts are still to come"
        elif result.failures:
            line += f", without the {len(result.failures)} that its manifest lists"
        show(line)
    if path := next((result.path for result in results if result.finished), None):
        show(f"\nRead it:  dataforge.ShardDataset({path!r}), or its *.tar with webdataset")
        show(f"See it:   dataforge preview {shlex.quote(path)} --output sheet.png")


def _print_estimates(estimates: "list[Estimate]") -> None:
    rows = [(one.name, one.images, one.shards, one.bytes, one.seconds) for one in estimates]
    if len(rows) > 1:
        rows.append(("total", *map(sum, list(zip(*rows))[1:])))  # type: ignore[arg-type]
    print_table(
        ["job", "images", "shards", "disk", "time"],
        [(*row[:3], decimal(row[3]), datetime.timedelta(seconds=round(row[4]))) for row in rows],
    )
    show("From a few real samples, timed in one process on this machine. No shards were written.")
