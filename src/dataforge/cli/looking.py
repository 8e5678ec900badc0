"""`dataforge inspect`, `preview` and `export`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from dataforge.cli.parameters import StrictCommand
from dataforge.cli.printing import print_table, show
from dataforge.errors import DataforgeError, counted, listed

Shards = Annotated[str, typer.Argument(metavar="DIR", help="A folder or URL of shards.")]


def add_commands(app: typer.Typer) -> None:
    for command in (inspect, preview, export):
        app.command(cls=StrictCommand)(command)


def inspect(
    shards: Shards,
    verify: Annotated[bool, typer.Option("--verify", help="Check every shard's SHA-256 and receipt.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a set's settings, counts, sizes, class shares and failures.

    \b
      dataforge inspect out/eed --verify
    """
    from dataforge.shards.reader import REMEDY
    from dataforge.tools.summary import summarize

    summary = summarize(shards, verify)
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        show(f"{summary['dataset']}, layout {summary['layout']}, split {summary['split']}")
        for kind in summary["kinds"]:
            show("  " + ", ".join(f"{name} {value}" for name, value in kind.items() if value is not None))
        counts = counted(summary["samples"], "sample"), counted(summary["shards"], "shard")
        show(f"{' in '.join(counts)}, {decimal(summary['bytes'])}")
        sizes = [f"{size} ({count})" for size, count in summary["sizes"].items()]
        show(f"Sizes: {', '.join(sizes[:5])}" + (f" and {len(sizes) - 5} more" if len(sizes) > 5 else "") + "\n")
        rows = [(c["name"], c["id"], f"{c['share']:.2%}", c["images"]) for c in summary["classes"]]
        print_table(["class", "id", "pixels", "images"], rows) if rows else show("No labels.")
        if failures := [f"{failure['source']}: {failure['reason']}" for failure in summary["failures"]]:
            show(f"\nLeft out: {len(failures)}{listed(failures)}")
        if summary["verified"]:
            show("\nEvery shard has its recorded SHA-256.")
    if summary["damaged"]:
        raise DataforgeError(f"{shards} is damaged. {REMEDY}{listed(summary['damaged'])}")


def preview(
    shards: Shards,
    output: Annotated[Path, typer.Option(help="The picture to write.")] = Path("preview.png"),
    count: Annotated[int, typer.Option(min=1, max=200, help="Samples to show.")] = 6,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a picture that preview did not draw.")
    ] = False,
) -> None:
    """Draw a contact sheet of images, labels and cells.

    \b
      dataforge preview out/voronoi --output sheet.png
    """
    from dataforge.tools.preview import write_preview

    write_preview(shards, output, count, overwrite)
    show(f"Wrote {output}")


def export(
    shards: Shards,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The new data root.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an export of other shards, or files edited since.")
    ] = False,
) -> None:
    """Write a set as image and label files, under the source's own names.

    \b
      dataforge export out/voronoi cityscapes-voronoi/
    """
    from dataforge.tools.export import export_set

    show(f"Wrote {counted(export_set(shards, folder, overwrite=overwrite), 'sample')} to {folder}")
