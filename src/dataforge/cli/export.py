"""`dataforge export`."""

from pathlib import Path
from typing import Annotated

import typer

from dataforge.cli.parameters import Shards
from dataforge.cli.printing import show
from dataforge.core.wording import counted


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
    from dataforge.datasets.export import export_set

    show(f"Wrote {counted(export_set(shards, folder, overwrite=overwrite), 'sample')} to {folder}")
