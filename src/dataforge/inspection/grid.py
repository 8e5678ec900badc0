"""A grid for choosing settings by eye: an image beside its twin for every combination of a kind's options."""

import dataclasses
import itertools
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dataforge.core.errors import SampleError, UsageError
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.core.size import Size, fitted
from dataforge.engine.options import JobOptions
from dataforge.engine.plan import make_plan
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context, Kind
from dataforge.kinds.original import Original
from dataforge.kinds.registry import kind_named, make_kind
from dataforge.system.gpus import usable_gpus
from dataforge.system.machine import Device, usable_cores
from dataforge.system.progress import Progress

_MOST_PANELS = 200
_MOST_COLUMNS = 6  # of twins
_SHEET_WIDTH = 5200
# Of a panel's longer side. Between these an image keeps its own pixels, so that its texture can be judged.
_SMALLEST_PANEL, _LARGEST_PANEL = 384, 1024
_GAP, _CAPTION_HEIGHT, _FONT_SIZE = 8, 30, 18


class Combination(NamedTuple):
    """One choice among the values that were given."""

    caption: str
    kind: Kind


class _Panel(NamedTuple):
    caption: str
    image: np.ndarray  # uint8, H x W x 3


def draw_grid(
    kind: str, choices: Mapping[str, Sequence[Any]], options: JobOptions, device: Device, progress: Progress
) -> Image.Image:
    """The sheet for the first `options.limit` samples. They have the draws that they would have in shards.

    `choices` has one or more values for each of the kind's options. The last that varies does so along a row.
    """
    combinations = combine(kind, choices)
    panels = sum(len(one.kind.variants()) for one in combinations) * (options.limit or 1)
    if panels > _MOST_PANELS:
        raise UsageError(
            f"That makes {panels} pictures, and a sheet holds {_MOST_PANELS}. Give fewer values or `count`."
        )
    dataset, samples = _read_samples(options)
    resolved = [Combination(caption, settings.resolve(dataset)) for caption, settings in combinations]

    twins: dict[str, list[_Panel]] = {sample.key: [] for sample in samples}
    progress.begin(len(resolved), "settings")
    for done, combination in enumerate(resolved, 1):
        for key, panel in _twins(combination, dataset, samples, options.seed, device):
            twins[key].append(panel)
        progress.update(done)

    variants = len(resolved[0].kind.variants())
    varying = [len(values) for name, values in choices.items() if len(values) > 1]
    in_a_row = variants if variants > 1 else (varying or [1])[-1]
    blocks = [_block(_Panel(one.drawn["source"], one.image), twins[one.key], in_a_row) for one in samples]
    sheet = Image.new("RGB", (max(block.width for block in blocks), sum(block.height for block in blocks)), "white")
    for block, top in zip(blocks, itertools.accumulate((block.height for block in blocks), initial=0)):
        sheet.paste(block, (0, top))
    return sheet


def combine(kind: str, choices: Mapping[str, Sequence[Any]]) -> list[Combination]:
    """Every combination of the values. An option that takes several values anyway gets them all at once."""
    specs = kind_named(kind).options()
    together = {name: tuple(values) for name, values in choices.items() if name in specs and specs[name].repeatable}
    apart = {name: values for name, values in choices.items() if name not in together}
    if (count := math.prod(map(len, apart.values()))) > _MOST_PANELS:
        raise UsageError(f"That makes {count} combinations, and a sheet holds {_MOST_PANELS}. Give fewer values.")
    combinations = []
    for values in itertools.product(*apart.values()):
        chosen = dict(zip(apart, values))
        caption = ", ".join(f"{name} = {value}" for name, value in chosen.items() if len(apart[name]) > 1)
        combinations.append(Combination(caption, make_kind(kind, together | chosen)))
    return combinations


def _read_samples(options: JobOptions) -> tuple[DatasetInfo, list[Sample]]:
    with tempfile.TemporaryDirectory() as unused:  # a plan wants an output, although nothing is written
        plan = make_plan(Original(), dataclasses.replace(options, output=unused))
    samples = []
    for record in itertools.chain.from_iterable(plan.shards):
        try:
            samples.append(plan.job.read(record))
        except SampleError as error:
            if not options.skip_bad:
                raise UsageError(f"{record.source} cannot be shown: {error}.") from None
    if not samples:
        raise UsageError("None of the first samples can be read. Raise `count`.")
    return plan.job.dataset, samples


def _twins(
    combination: Combination, dataset: DatasetInfo, samples: list[Sample], seed: int, device: Device
) -> Iterator[tuple[str, _Panel]]:
    """Each sample's key with each of its variants."""
    resolved = combination.kind
    kind, planned = lifecycle.planned(
        resolved, dataset, seed, lambda: {one.key: resolved.survey(one) for one in samples}
    )
    where = "cuda" if kind.uses_gpu and usable_gpus(device) else "cpu"
    transform = lifecycle.load(kind, Context(seed, where, usable_cores(), dataset.classes, len(samples), dataset.size))
    variants = [one.variant for one in kind.variants()]
    for sample in samples:
        batch = transform.collate([transform.prepare(sample.replace(planned=planned.get(sample.key)))])
        for variant, result in zip(variants, transform.apply(batch, variants)):
            twin = lifecycle.checked(kind, result, sample.key, sample.label is not None)
            names = (
                [combination.caption] if combination.caption and len(variants) == 1 else [variant, combination.caption]
            )
            # Reduced at once, since 75 variants of a large photograph would not fit in memory.
            yield sample.key, _Panel(", ".join(filter(None, names)), np.asarray(_at_panel_size(twin.image)))


def _at_panel_size(image: np.ndarray, most_width: int = _LARGEST_PANEL) -> Image.Image:
    picture = Image.fromarray(image)
    if max(picture.size) < _SMALLEST_PANEL:
        factor = math.ceil(_SMALLEST_PANEL / max(picture.size))
        picture = picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)
    if max(picture.size) > most_width:
        picture = picture.resize(fitted(Size(*picture.size), Size(most_width, most_width)), Image.Resampling.LANCZOS)
    return picture


def _block(original: _Panel, twins: list[_Panel], in_a_row: int) -> Image.Image:
    """One sample: rows of twins, each with the original at its left."""
    columns = in_a_row if in_a_row <= _MOST_COLUMNS else _MOST_COLUMNS - 1
    rows = [[original, *twins[start : start + columns]] for start in range(0, len(twins), columns)]
    most_width = min(_LARGEST_PANEL, _SHEET_WIDTH // (columns + 1))
    pictures = {id(panel): _at_panel_size(panel.image, most_width) for panel in [original, *twins]}
    width = max(picture.width for picture in pictures.values()) + _GAP
    height = max(picture.height for picture in pictures.values()) + _CAPTION_HEIGHT + _GAP
    block = Image.new("RGB", (_GAP + len(rows[0]) * width, len(rows) * height), "white")
    font = ImageFont.load_default(_FONT_SIZE)
    for down, row in enumerate(rows):
        for across, panel in enumerate(row):
            cell = Image.new("RGB", (width - _GAP, height - _GAP), "white")  # which also cuts a long caption off
            ImageDraw.Draw(cell).text((0, 6), " ".join(panel.caption.split()), "black", font)
            cell.paste(pictures[id(panel)], (0, _CAPTION_HEIGHT))
            block.paste(cell, (_GAP + across * width, down * height))
    return block
