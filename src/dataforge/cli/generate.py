"""`dataforge generate`."""

import datetime
import shlex
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from dataforge.cli.printing import print_table, show
from dataforge.core.errors import UsageError
from dataforge.core.wording import counted
from dataforge.kinds.registry import kind_names

if TYPE_CHECKING:
    from dataforge.engine.estimate import Estimate
    from dataforge.engine.finish import SetResult


def generate(kind: str | None = None, recipe: str | None = None, **options: Any) -> None:
    """Make a dataset's twin as shards. The same command resumes.

    \b
      dataforge generate --kind voronoi --n 16 --p 0.5
      dataforge generate --kind voronoi --help
      dataforge generate --kind eed --preset mild --input cityscapes/ --split val --output out/eed
      dataforge generate --recipe texture-bias --input cityscapes/ --styles paintings/ --output out/
    """
    if (kind is None) == (recipe is None):
        raise UsageError(f"Give either --kind ({', '.join(kind_names())}) or --recipe.")
    from dataforge.engine import api

    results: Any = api.generate(kind, **options) if kind is not None else api.generate_recipe(str(recipe), **options)
    (_print_estimates if options.get("dry_run") else _print_results)(results)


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
