"""A plain folder of images, with or without a folder of masks."""

import contextlib
import dataclasses
import re
from pathlib import Path

from dataforge.core.classes import IGNORE, unnamed_classes
from dataforge.core.errors import SampleError, UsageError
from dataforge.core.sample import DatasetInfo
from dataforge.datasets.class_file import read_class_file
from dataforge.datasets.coding import as_they_are, in_order
from dataforge.datasets.pairs import FileReader, pair
from dataforge.datasets.source import SPLIT_NAMES, Source, choose_split
from dataforge.imaging.decode import open_picture
from dataforge.imaging.labels import pixels_per_id
from dataforge.system.listing import list_files

WHOLE = "all"  # the split that takes every image
_MASK_FOLDER = re.compile(r"labels?|masks?|annotations|ann_dir|gt|gtfine|trainannot|segmentationclass", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"[-_.](mask|labels?|gt|seg|L)$")
_MASKS_TO_PROBE = 256


def open_folder(
    root: Path,
    split: str | None,
    labels: Path | None,
    classes: Path | None,
    *,
    name: str | None = None,
    trust_names: bool = False,
) -> Source:
    if labels and not labels.is_dir():
        raise UsageError(f"`labels` {labels} is not a folder.")
    if classes and not labels:
        raise UsageError("`classes` names the ids in `labels`, which is missing.")
    if labels and labels.resolve() == root.resolve():
        images, masks = _side_by_side(list_files(root))
    else:
        images, masks = list_files(root, without=labels), list_files(labels, without=root) if labels else []
    if not images:
        raise UsageError(f"There are no images in {root}. Give `input` a dataset's root or a folder of images.")
    if not labels and not trust_names:
        _refuse_masks_among_images(root, images)
    split, folder = _split_folder(root, images, split)
    images, masks = ([path for path in paths if path.startswith(folder)] for paths in (images, masks))

    named = [(_stem(path), path) for path in images]
    shared = {stem for stem, _ in named}
    named_masks = [(stem if (stem := _stem(path)) in shared else _MASK_SUFFIX.sub("", stem), path) for path in masks]
    records, unpaired = pair(named, named_masks if labels else None)
    table, colours = read_class_file(classes) if classes else ((), None)
    reader = FileReader(root, labels or root, dataclasses.replace(as_they_are(len(table) or IGNORE), colours=colours))
    info = DatasetInfo(name or root.resolve().name, "folder", split, labels is not None, table)
    source = Source(info, reader, records, unpaired)
    if labels and len(table) in (0, 2) and _is_black_and_white(source):
        binary = dataclasses.replace(reader, coding=in_order([0, 255], highest=0))
        return Source(dataclasses.replace(info, classes=table or unnamed_classes(2)), binary, records, unpaired)
    return source


def _stem(path: str) -> str:
    return path.rpartition(".")[0]


def _split_folder(root: Path, images: list[str], wanted: str | None) -> tuple[str, str]:
    """The split's name, and the prefix of its files."""
    folders = {top.lower(): f"{top}/" for top in sorted({image.partition("/")[0] for image in images})}
    splits = {split: folder for split, folder in folders.items() if split in SPLIT_NAMES}
    if wanted == WHOLE or (not splits and wanted in (None, "train")):
        return WHOLE, ""
    if not splits:
        raise UsageError(f"{root} is not divided into splits. Leave out `split`, or give `input` that split's folder.")
    if not wanted and (stray := next((one for one in images if not one.startswith(tuple(splits.values()))), None)):
        raise UsageError(
            f"{root} has folders named like splits, but {stray} lies outside them. "
            f"Give `split` one of: {', '.join(splits)}, or {WHOLE} for every image."
        )
    split = choose_split(wanted and wanted.lower(), splits, root)
    return split, splits[split]


def _side_by_side(files: list[str]) -> tuple[list[str], list[str]]:
    """The images and the masks of one folder. Masks have a suffix such as `_mask`, or else are its PNGs."""
    stems = set(map(_stem, files))
    masks = {path for path in files if (match := _MASK_SUFFIX.search(_stem(path))) and path[: match.start()] in stems}
    masks = masks or {path for path in files if path.lower().endswith(".png")}
    return [path for path in files if path not in masks], sorted(masks)


def _refuse_masks_among_images(root: Path, images: list[str]) -> None:
    """They would be packed as photographs."""
    remedy = "`layout='folder'` takes every picture as an image."
    for folder in ["", *sorted({image.rpartition("/")[0] for image in images})]:
        if any(map(_MASK_FOLDER.fullmatch, folder.split("/") if folder else [root.resolve().name])):
            raise UsageError(
                f"{root / folder} seems to hold labels, but {root} has no layout that dataforge can be sure of. Give "
                f"the dataset's root, name its layout (such as `layout='gta5'`), or use `input` and `labels`. {remedy}"
            )
    photographs, masks = _side_by_side(images)
    if len(photographs) == len(masks) and set(map(_stem, photographs)) == {
        _MASK_SUFFIX.sub("", _stem(m)) for m in masks
    }:
        with contextlib.suppress(SampleError, OSError), (root / masks[0]).open("rb") as file:
            if open_picture(file).mode != "RGB" or _MASK_SUFFIX.search(_stem(masks[0])):
                raise UsageError(f"{root / masks[0]} seems to be a label. Give {root} as `labels` too. {remedy}")


def _is_black_and_white(source: Source) -> bool:
    """Masks of nothing but 0 and 255 have two classes. Taking 255 as "ignore" would lose their foreground."""
    ids: set[int] = set()
    for record in source.records[:_MASKS_TO_PROBE]:
        with contextlib.suppress(SampleError):
            label = source.reader.read(record, with_image=False).label
            ids.update(() if label is None else pixels_per_id(label))
        if ids - {0, IGNORE}:
            return False
    return ids == {0, IGNORE}
