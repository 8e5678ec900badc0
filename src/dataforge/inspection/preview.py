"""A contact sheet: each sample's image, label and Voronoi cells."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from dataforge_kernels.cells import cell_map
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dataforge.core.classes import distinct_colour, paint_label
from dataforge.core.errors import DataforgeError, UsageError
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.owned import OwnedFiles
from dataforge.shards.reader import REMEDY, ShardSet
from dataforge.system.writing import output_folder

_PANEL = 400  # a panel's longer side
_GAP = 6
_CAPTION = 20
_SHEET_WIDTH = 2500


def write_preview(location: str, output: Path, count: int, overwrite: bool = False) -> None:
    format = Image.registered_extensions().get(output.suffix.lower())
    if format not in ("PNG", "JPEG", "WEBP"):
        raise UsageError(f"`output` {output} must end in .png, .jpg or .webp.")
    shards = ShardSet(location)
    owned = OwnedFiles(DiskStore(output_folder(output.parent)), overwrite=overwrite)
    owned.check(output.name)
    strips = [_strip(shards, index) for index in range(min(count, len(shards)))]
    width, height = max(strip.width for strip in strips), max(strip.height for strip in strips)
    columns = min(len(strips), max(1, _SHEET_WIDTH // width), 3)
    sheet = Image.new("RGB", (columns * width + _GAP, -(-len(strips) // columns) * height + _GAP), "white")
    for index, strip in enumerate(strips):
        sheet.paste(strip, (_GAP + index % columns * width, index // columns * height))
    sheet.save(data := io.BytesIO(), format)
    owned.write(output.name, data.getvalue())


def _strip(shards: ShardSet, index: int) -> Image.Image:
    sample, meta = shards.sample(index), shards.meta(index)
    height, width = sample.image.shape[:2]
    zoom = _PANEL / max(width, height)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    panels = [Image.fromarray(sample.image).resize(size, Image.Resampling.LANCZOS)]
    if sample.label is not None:
        colours = paint_label(sample.label, (label_class.colour for label_class in shards.manifest.classes))
        panels.append(Image.fromarray(colours).resize(size, Image.Resampling.NEAREST))
    if "sites" in meta:
        try:
            panels.append(_cells(panels[0], meta, zoom))
        except (ValueError, TypeError, IndexError):
            raise DataforgeError(f"The cells of {sample.key} in {shards.store} are damaged. {REMEDY}") from None
    strip = Image.new("RGB", (len(panels) * (size[0] + _GAP) + _GAP, size[1] + _CAPTION), "white")
    caption = " ".join(f"{shards.locate(index)[1].source}  {meta.get('prompt', '')}".split())
    ImageDraw.Draw(strip).text((0, 4), caption, "black", ImageFont.load_default(12))
    for number, panel in enumerate(panels):
        strip.paste(panel, (number * (size[0] + _GAP), _CAPTION))
    return strip


def _cells(image: Image.Image, meta: dict[str, Any], zoom: float) -> Image.Image:
    """Cells that were changed are tinted; those left alone are grey."""
    cells = cell_map(np.array(meta["sites"]) * zoom, *image.size)
    styles = meta.get("styles", [True] * len(meta["sites"]))
    tints = np.array([distinct_colour(cell) if style else (200, 200, 200) for cell, style in enumerate(styles)])
    pixels = 0.6 * tints[cells] + 0.4 * np.array(ImageOps.grayscale(image))[..., None]
    pixels[(np.diff(cells, axis=0, prepend=cells[:1]) != 0) | (np.diff(cells, axis=1, prepend=cells[:, :1]) != 0)] = 0
    return Image.fromarray(pixels.astype(np.uint8))
