"""A contact sheet: each sample's image, label and Voronoi cells, above a legend of the classes."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dataforge.core.classes import IGNORE, LabelClass, distinct_colour, paint_label
from dataforge.core.errors import DataforgeError, SampleError, UsageError
from dataforge.core.sample import Sample
from dataforge.datasets.opening import open_dataset, open_source, sets_at
from dataforge.datasets.options import InputOptions
from dataforge.imaging.labels import pixels_per_id
from dataforge.inspection.picture_file import PictureFile
from dataforge.shards.reader import REMEDY, ShardSet
from dataforge.system.machine import usable_cores
from dataforge.system.messages import log
from dataforge.system.progress import Progress
from dataforge.system.threads import map_ahead

_PANEL = 400  # a panel's longer side
_GAP = 6
_CAPTION = 20  # the height of a line of text
_SWATCH = 14
_SHEET_WIDTH = 2500
_MOST_DECODERS = 4  # each holds a whole image
_IGNORE_DOTS = (255, 255, 255)  # on black, so that "ignore" differs from a black class


class _Shown(NamedTuple):
    """A sample, whose `drawn` is its JSON, and what its label refers to."""

    sample: Sample
    classes: Sequence[LabelClass]
    caption: str


def write_preview(options: InputOptions, output: Path, count: int, overwrite: bool = False) -> None:
    """Draws `count` samples of a set or a raw dataset, or one sample in each set of a folder of variants."""
    with Progress() as progress:
        sets = sets_at(options)
        samples = _of_sets(sets, count) if sets else _of_dataset(options, count, progress)
        first = next(samples)  # a wrong input is found before the output's folder is made
        file = PictureFile(output, overwrite)
        strips, present = [], set[int]()
        for shown in itertools.chain([first], samples):
            strips.append(_strip(shown))
            present.update(() if shown.sample.label is None else pixels_per_id(shown.sample.label))
    width, height = max(strip.width for strip in strips), max(strip.height for strip in strips)
    columns = min(len(strips), max(1, _SHEET_WIDTH // width), 3)
    rows = -(-len(strips) // columns)
    legend = _legend(first.classes, present, columns * width)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + legend.height + _GAP), "white")
    for index, strip in enumerate(strips):
        sheet.paste(strip, (_GAP + index % columns * width, index // columns * height))
    sheet.paste(legend, (_GAP, rows * height + _GAP))
    file.write(sheet)


def _of_sets(locations: list[str], count: int) -> Iterator[_Shown]:
    for shards in map(ShardSet, locations):
        indices = range(min(count if len(locations) == 1 else 1, len(shards)))
        for index, stored in zip(indices, map_ahead(shards.sample, indices, min(usable_cores(), _MOST_DECODERS))):
            sample = stored.replace(drawn=shards.meta(index))
            name = shards.locate(index)[1].source if len(locations) == 1 else shards.manifest.name
            yield _Shown(sample, shards.manifest.classes, f"{name}  {sample.drawn.get('prompt', '')}")


def _of_dataset(options: InputOptions, count: int, progress: Progress) -> Iterator[_Shown]:
    if not options.split and len(splits := open_dataset(options, progress).splits) > 1:
        has_train = any(name.lower().startswith("train") for name in splits)
        options = options if has_train else dataclasses.replace(options, split=next(iter(splits)))
    source, failures, shown = open_source(options, progress), [], 0
    if source.doubt:
        log.warning(source.doubt)
    for record in source.records[: 10 * count]:
        try:
            yield _Shown(source.reader.read(record), source.info.shown_classes, record.source)
        except SampleError as error:
            failures.append(f"{record.source}: {error}")
            log.warning(f"Failed: {failures[-1]}")
        else:
            if (shown := shown + 1) == count:
                return
    if not shown:
        reason = next(iter([*failures, *map(str, source.unpaired)]), "It has no images")
        raise UsageError(f"No sample of {options.input} can be shown. {reason}.")


def _strip(shown: _Shown) -> Image.Image:
    """One sample's panels, side by side under its caption."""
    sample, classes, caption = shown
    height, width = sample.image.shape[:2]
    zoom = _PANEL / max(width, height)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    panels = [Image.fromarray(sample.image).resize(size, Image.Resampling.LANCZOS, reducing_gap=2)]
    if sample.label is not None:
        panels.append(_painted(np.array(Image.fromarray(sample.label).resize(size, Image.Resampling.NEAREST)), classes))
    if sample.target is not None:
        caption = f"{classes[sample.target].name}: {caption}"
    if "sites" in sample.drawn:
        try:
            panels.append(_cells(panels[0], sample.drawn, zoom))
        except (ValueError, TypeError, IndexError):
            raise DataforgeError(f"The cells of {sample.key} are damaged. {REMEDY}") from None
    strip = Image.new("RGB", (len(panels) * (size[0] + _GAP) + _GAP, size[1] + _CAPTION), "white")
    ImageDraw.Draw(strip).text((0, 4), " ".join(caption.split()), "black", ImageFont.load_default(12))
    for number, panel in enumerate(panels):
        strip.paste(panel, (number * (size[0] + _GAP), _CAPTION))
    return strip


def _painted(label: np.ndarray, classes: Sequence[LabelClass]) -> Image.Image:
    colours = paint_label(label, (label_class.colour for label_class in classes))
    colours[::4, ::4][label[::4, ::4] == IGNORE] = _IGNORE_DOTS
    return Image.fromarray(colours)


def _legend(classes: Sequence[LabelClass], present: set[int], width: int) -> Image.Image:
    """A swatch and a name for each id that is `present`, in lines of at most `width`."""
    font, places = ImageFont.load_default(12), []
    left = top = 0
    for id in sorted(present):
        text = "ignore" if id >= len(classes) else f"{id} {' '.join(classes[id].name.split())}"
        length = _SWATCH + round(font.getlength(text)) + 4 * _GAP
        if left and left + length > width:
            left, top = 0, top + _CAPTION
        places.append((id, text, left, top))
        left += length
    legend = Image.new("RGB", (width, top + _CAPTION if places else 0), "white")
    pen = ImageDraw.Draw(legend)
    for id, text, left, top in places:
        legend.paste(_painted(np.full((_SWATCH, _SWATCH), id, np.uint8), classes), (left, top))
        pen.rectangle([left, top, left + _SWATCH, top + _SWATCH], outline="grey")
        pen.text((left + _SWATCH + _GAP, top), text, "black", font)
    return legend


def _cells(image: Image.Image, meta: dict[str, Any], zoom: float) -> Image.Image:
    """Cells that were changed are tinted; those left alone are grey."""
    from dataforge_kernels.cells import cell_map  # Numba takes a while to import

    cells = cell_map(np.array(meta["sites"]) * zoom, *image.size)
    styles = meta.get("styles", [True] * len(meta["sites"]))
    tints = np.array([distinct_colour(cell) if style else (200, 200, 200) for cell, style in enumerate(styles)])
    pixels = 0.6 * tints[cells] + 0.4 * np.array(ImageOps.grayscale(image))[..., None]
    pixels[(np.diff(cells, axis=0, prepend=cells[:1]) != 0) | (np.diff(cells, axis=1, prepend=cells[:, :1]) != 0)] = 0
    return Image.fromarray(pixels.astype(np.uint8))
