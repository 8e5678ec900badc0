"""A plain folder of images, with or without a folder of masks that `labels` names."""

import re
from collections.abc import Sequence

from dataforge.core.errors import UsageError
from dataforge.core.sample import DatasetInfo
from dataforge.core.wording import counted
from dataforge.datasets.mask_names import MASK_SUFFIX, look_like_masks, says_mask, says_only_mask
from dataforge.datasets.pairs import FileReader, pair
from dataforge.datasets.shapes import WITHOUT_LABELS
from dataforge.datasets.source import Dataset, Input, Source, divided
from dataforge.datasets.tree import Tree, folder_of, name_of
from dataforge.system.listing import extension_of, without_extension
from dataforge.system.messages import log

_ANNOTATION_EXTENSIONS = frozenset({".json", ".jsonl", ".ndjson", ".xml", ".csv", ".npy", ".npz", ".mat", ".geojson"})
_MOST_GROUPS_LOOKED_AT = 64
_AS_IMAGES = "`layout='folder'` takes every picture as an image."


def open_folder(input: Input) -> Dataset:
    """Every picture as an image without a label."""
    tree, options = input.tree, input.options
    if not tree.pictures:
        raise UsageError(f"There are no images in {tree}. Give `input` a dataset's root or a folder of images.")
    refuse_label_options(input)
    records, _ = pair((("", path) for path in tree.pictures), None)
    reader = FileReader(tree, tree, white_level=options.white_level)
    whole = Source(DatasetInfo(tree.name, "folder", "", False, ()), reader, records)
    return divided("a folder of images", whole, lambda record: record.where[0])


def refuse_label_options(input: Input, allowed: Sequence[str] = ()) -> None:
    """For a dataset without masks, where these options would do nothing."""
    for name in ("classes", "ignore", "threshold"):
        if getattr(input.options, name) and name not in allowed:
            raise UsageError(
                f"`{name}` describes masks, but none were found in {input.tree}. Give their folder as `labels`, or "
                "leave it out."
            )


def refuse_hidden_labels(tree: Tree) -> None:
    """For a folder in which no format was found: its masks would become images, and its annotations be lost."""
    groups: dict[tuple[str, str, bool], list[str]] = {}
    for path in tree.pictures:
        has_suffix = bool(MASK_SUFFIX.search(without_extension(path)))
        groups.setdefault((folder_of(path), extension_of(path), has_suffix), []).append(path)
    _refuse_masks(tree, groups)
    _check_annotations(tree)


def _refuse_masks(tree: Tree, groups: dict[tuple[str, str, bool], list[str]]) -> None:
    def is_named_so(folder: str, has_suffix: bool) -> bool:
        return has_suffix or any(map(says_mask, folder.split("/") if folder else [tree.name]))

    suspects = [key for key in groups if is_named_so(key[0], key[2])]
    suspects += [key for key in groups if key[1] not in (".jpg", ".jpeg") and not is_named_so(key[0], key[2])]
    if len(groups) == 1:
        suspects = [key for key in suspects if is_named_so(key[0], key[2])]
    masks = [key for key in suspects[:_MOST_GROUPS_LOOKED_AT] if look_like_masks(tree, groups[key])]
    for key in masks:
        folder, _, has_suffix = key
        numbers = set(map(_numbers_in, groups[key]))
        shares = {other: len(numbers.intersection(map(_numbers_in, groups[other]))) for other in groups.keys() - masks}
        partner = max(sorted(shares), key=shares.__getitem__, default=None)
        found = f"{tree.url_of(groups[key][0])} seems to be a mask"
        if partner and 2 * shares[partner] > len(numbers) and not look_like_masks(tree, groups[partner]):
            raise UsageError(
                f"{found}. If so, give `input` {tree.url_of(partner[0])} and `labels` {tree.url_of(folder)}. "
                f"{_AS_IMAGES}"
            )
        if is_named_so(folder, has_suffix):
            raise UsageError(
                f"{found}, but the images are missing: none in {tree} is named like it. Add them, or give `input` "
                f"their folder and `labels` {tree.url_of(folder)}. {_AS_IMAGES}"
            )


def _numbers_in(path: str) -> tuple[str, ...]:
    """What an image and its mask most likely share, however they are named."""
    stem = without_extension(name_of(path))
    return tuple(re.findall(r"\d+", stem)[:1] if len(stem) < 20 else re.findall(r"\d+", stem)) or (stem,)


def _check_annotations(tree: Tree) -> None:
    others = sorted(set(tree.paths).difference(tree.pictures))
    stems = set(map(without_extension, tree.pictures)) if others else set()
    files = [
        path
        for path in others
        if extension_of(path) in _ANNOTATION_EXTENSIONS
        or (extension_of(path) == ".txt" and without_extension(path) in stems)
        or any(map(says_only_mask, path.split("/")[:-1]))
    ]
    for path in [path for path in files if extension_of(path) == ".xml"][:3]:
        start = tree.read(path, 0, 1 << 16)
        if b"<polygon" in start or b"<mask " in start:
            raise UsageError(
                f"{tree.url_of(path)} holds shapes in XML, which cannot be read. Export the dataset again, as COCO or "
                f"as segmentation masks. {WITHOUT_LABELS}"
            )
        if b"<bndbox" in start or b"<box " in start:
            raise UsageError(f"{tree} is a detection-only dataset: {path} has boxes, and no outlines. {WITHOUT_LABELS}")
    if files:
        log.warning(
            f"{tree} has {counted(len(files), 'file')} that may hold annotations, such as {files[0]}, in no format "
            "that dataforge reads. The images get no masks."
        )
