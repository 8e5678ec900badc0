"""`dataforge export`."""

from pathlib import Path
from typing import Annotated

import typer

from dataforge.cli.printing import show
from dataforge.core.wording import counted


def export(
    shards: Annotated[str, typer.Argument(metavar="DIR", help="A set of shards, or a folder of variants.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The new data root.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an export of other shards, or files edited since.")
    ] = False,
    keep_bytes: Annotated[
        bool, typer.Option("--keep-bytes", help="Copy each image as the shard holds it, such as a PNG named .jpg.")
    ] = False,
) -> None:
    """Write a set as files, under the source's own names and with its annotation files.

    \b
      dataforge export out/voronoi cityscapes-voronoi/
    """
    from dataforge.datasets.export import export_set

    count = export_set(shards, folder, overwrite=overwrite, keep_bytes=keep_bytes)
    show(f"Wrote {counted(count, 'sample')} to {folder}")
