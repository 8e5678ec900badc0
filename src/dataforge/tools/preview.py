"""A contact sheet: each sample's image, label and Voronoi cells."""

from pathlib import Path
from typing import Any

import numpy as np
from dataforge_kernels.cells import cell_map
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dataforge.errors import UsageError
from dataforge.files import written_whole
from dataforge.sample import distinct_colour, paint_label
from dataforge.shards.reader import ShardSet

_PANEL = 400  # a panel's longer side
_GAP = 6
_CAPTION = 20
_SHEET_WIDTH = 2500


def write_preview(location: str, output: Path, count: int) -> None:
    format = Image.registered_extensions().get(output.suffix.lower())
    if format not in ("PNG", "JPEG", "WEBP"):
        raise UsageError(f"--output {output} must end in .png, .jpg or .webp.")
    shards = ShardSet(location)
    strips = [_strip(shards, index) for index in range(min(count, len(shards)))]
    width, height = max(strip.width for strip in strips), max(strip.height for strip in strips)
    columns = min(len(strips), max(1, _SHEET_WIDTH // width), 3)
    sheet = Image.new("RGB", (columns * width + _GAP, -(-len(strips) // columns) * height + _GAP), "white")
    for index, strip in enumerate(strips):
        sheet.paste(strip, (_GAP + index % columns * width, index // columns * height))
    with written_whole(output, durable=False) as temporary:
        sheet.save(temporary, format)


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
        panels.append(_cells(panels[0], meta, zoom))
    strip = Image.new("RGB", (len(panels) * (size[0] + _GAP) + _GAP, size[1] + _CAPTION), "white")
    caption = " ".join(f"{meta['source']}  {meta.get('prompt', '')}".split())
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
