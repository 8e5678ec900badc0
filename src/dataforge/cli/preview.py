"""`dataforge preview`."""

import dataclasses
from pathlib import Path
from typing import Any

from dataforge.cli.printing import show
from dataforge.datasets.options import InputOptions
from dataforge.settings import Settings, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class PreviewOptions(Settings):
    """What `preview` takes besides the input options."""

    output: str = option("preview.png", "Write the picture to this file.", metavar="FILE")
    count: int = option(6, "Show this many samples.", low=1, high=200)
    overwrite: bool = option(False, "Replace a picture that preview did not draw.")


def preview(**values: Any) -> None:
    """Draw a contact sheet of a dataset or of shards: images, labels with a legend, and cells.

    With --kind, it compares that kind's settings instead.

    \b
      dataforge preview my-export/ --split val
      dataforge preview out/voronoi --output sheet.png
      dataforge preview photo.jpg --kind voronoi --n 4 --n 16 --p 0.5 --p 1
    """
    own = PreviewOptions(**{name: values.pop(name) for name in PreviewOptions.options() if name in values})
    options = InputOptions(**values)
    from dataforge.inspection.preview import write_preview

    write_preview(options, Path(own.output), own.count, own.overwrite)
    show(f"Wrote {own.output}")
