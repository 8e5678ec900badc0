"""`dataforge preview`."""

from pathlib import Path
from typing import Annotated

import typer

from dataforge.cli.parameters import Shards
from dataforge.cli.printing import show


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
    from dataforge.inspection.preview import write_preview

    write_preview(shards, output, count, overwrite)
    show(f"Wrote {output}")
