"""Images with a mask each: `images` and `masks`, VOC's and mmsegmentation's folders, CVAT's and Roboflow's exports."""

import dataclasses
import functools
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dataforge.core.errors import UsageError
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.core.wording import counted
from dataforge.datasets.class_file import ClassFile, class_file_of, read_class_file
from dataforge.datasets.coding import Stored
from dataforge.datasets.exporter import Exported, InPlaceExporter
from dataforge.datasets.formats.mask_folders import Group, check_unambiguous, side_by_side
from dataforge.datasets.mask_classes import Meaning, understand_masks
from dataforge.datasets.mask_names import says_by_product, says_mask
from dataforge.datasets.pairs import FileReader, pair
from dataforge.datasets.source import Dataset, Input, Record, Source
from dataforge.datasets.splits import SPLIT_NAMES, WHOLE, same_split, split_in, splits_by_folder
from dataforge.datasets.tree import FolderTree, Tree, folder_of, name_of, tails
from dataforge.imaging.decode import decode_label
from dataforge.imaging.encode import format_of_name
from dataforge.system.listing import without_extension
from dataforge.system.messages import log

_LIST_NAME = re.compile(rf"({'|'.join(SPLIT_NAMES)}|trainval)(_list)?\.txt", re.IGNORECASE)
_LIST_FOLDERS = ("", "splits/", "split/", "ImageSets/", "ImageSets/Main/")


class _Split(NamedTuple):
    records: list[Record]
    unpaired: list[Failure]
    lists: list[tuple[str, str]]  # each text file that names its images, with their folder


def open_masks(input: Input, groups: list[Group]) -> Dataset:
    """A dataset from its root, with its own splits and its own class file."""
    tree = input.tree
    groups = check_unambiguous(groups, tree)
    groups += _without_masks(tree, groups)
    file = class_file_of(input, [path for group in groups for path in group.masks])
    reader = FileReader(tree, tree, white_level=input.options.white_level, exports_masks=True)
    if not file and not input.options.ignore and name_of(groups[0].mask_folder) == "ann_dir":
        log.info("The value 0 is taken as a class. If mmsegmentation's reduce_zero_label is set, add `ignore=0`.")
    folders = ", ".join(group.mask_folder or "the images' folder" for group in groups[:3] if group.masks)
    described = f"masks in {folders}" + (f", with the classes of {name_of(file.url)}" if file else "")
    return _dataset(input, groups, reader, file, DatasetInfo(tree.name, "masks", "", True, ()), described)


def open_with_labels(input: Input, name: str | None = None) -> Dataset:
    """A folder of images, with the folder of masks that `labels` names."""
    tree, options = input.tree, input.options
    folder = Path(str(options.labels)).expanduser().absolute()
    if not folder.is_dir():
        hint = " For an annotation file, give `input` the folder that holds it and the images." * folder.is_file()
        raise UsageError(f"`labels` {folder} is not a folder.{hint}")
    images: Tree = tree
    if isinstance(tree, FolderTree) and tree.path.resolve() == folder.resolve():
        labels: Tree = tree
        photographs, masks = side_by_side(tree.pictures, options)
    else:
        labels = FolderTree(folder, without=tree.path if isinstance(tree, FolderTree) else None)
        images = tree.without(folder) if isinstance(tree, FolderTree) else tree
        photographs, masks = images.pictures, labels.pictures
    if not photographs:
        raise UsageError(f"There are no images in {tree}. Give `input` a dataset's root or a folder of images.")
    if options.label_suffix:
        masks = [path for path in masks if without_extension(path).endswith(options.label_suffix)] or masks
    file = read_class_file(Path(options.classes)) if options.classes else None
    reader = FileReader(images, labels, white_level=options.white_level)
    info = DatasetInfo(name or tree.name, "folder", "", True, ())
    return _dataset(input, [Group("", photographs, "", masks)], reader, file, info, f"masks in {folder}")


def _dataset(
    input: Input, groups: list[Group], reader: FileReader, file: ClassFile | None, info: DatasetInfo, described: str
) -> Dataset:
    splits, outsider = _splits(input, groups, follow_lists=reader.exports_masks)

    @functools.cache
    def meaning() -> Meaning:
        records = {record.key: record for split in splits.values() for record in split.records}
        return understand_masks(input, reader, list(records.values()), file)

    def source(name: str) -> Source:
        records, unpaired, _ = splits[name]
        is_labelled = not records or records[0].where[1] is not None
        plain = Source(dataclasses.replace(info, split=name, labelled=is_labelled), reader, list(records), unpaired)
        if not records:
            return plain
        found = meaning().applied_to(plain)
        if not reader.exports_masks:
            return found
        lists = {split: one.lists for split, one in splits.items() if one.lists}
        structure = {
            "values": _commonest_values(meaning()),
            "lists": lists,
            "texts": {file.path: file.text} if file else {},
        }
        return dataclasses.replace(found, info=dataclasses.replace(found.info, structure=structure))

    return Dataset(described, {name: functools.partial(source, name) for name in splits}, outsider)


def _without_masks(tree: Tree, groups: list[Group]) -> list[Group]:
    """A group for each split that has only images. Any other pictures outside `groups` are passed over aloud."""
    taken = {path for group in groups for path in (*group.images, *group.masks)}
    covered = {split_in(folder) for folder in set(map(folder_of, taken))}
    by_folder: dict[str, list[str]] = {}
    for path in tree.pictures:
        if path not in taken:
            by_folder.setdefault(folder_of(path), []).append(path)
    found, others = [], []
    for folder, paths in by_folder.items():
        names, split = folder.split("/"), split_in(folder)
        if any(map(says_by_product, names)):
            continue
        is_new_split = split and None not in covered and not any(same_split(split, one) for one in covered)
        if is_new_split and not any(map(says_mask, names[-3:])):
            found.append(Group(folder, paths, folder, []))
        else:
            others += paths
    if others:
        log.warning(f"Passing over {counted(len(others), 'picture')} outside the images and masks, as {others[0]}.")
    return found


def _splits(input: Input, groups: list[Group], follow_lists: bool) -> tuple[dict[str, _Split], str | None]:
    """Each split by its name, and an image that lies in none of them."""
    split_of = splits_by_folder([path for group in groups for path in group.images])
    splits: dict[str, _Split] = {}
    outsider = None

    def add(name: str, images: list[tuple[str, str]], masks: list[tuple[str, str]]) -> _Split:
        split = splits.setdefault(name, _Split([], [], []))
        # Only a test split may come without masks. Elsewhere they have gone missing.
        is_unlabelled = not masks and same_split(name.lower(), "test") and any(group.masks for group in groups)
        records, unpaired = pair(images, None if is_unlabelled else masks)
        split.records.extend(records)
        split.unpaired.extend(unpaired)
        return split

    for group in groups:
        images, masks = group.named(input.options)
        has_folders = any(split_of[folder_of(path)] for path in group.images)
        lists = _lists(input.tree, group) if follow_lists and not has_folders else {}
        listed: set[str] = set()
        for name, (path, lines) in lists.items():
            names, absent = _listed_names(lines, group, images, masks)
            split = add(name, [one for one in images if one[0] in names], [one for one in masks if one[0] in names])
            split.unpaired.extend(Failure(line, f"is in {path}, but has no files") for line in absent)
            split.lists.append((path, group.image_folder))
            listed |= names
        if lists:
            if unlisted := [path for name, path in masks if name not in listed]:
                log.warning(f"Passing over {counted(len(unlisted), 'mask')} in no split's list, as {unlisted[0]}.")
            continue
        split_of_name = {name: split_of[folder_of(path)] for name, path in images}
        for own in sorted({split_of[folder_of(path)] for path in group.images}, key=str):
            own_images = [one for one in images if split_of[folder_of(one[1])] == own]
            own_masks = [one for one in masks if _is_in_split(one, own, split_of_name)]
            add(own or WHOLE, own_images, own_masks)
            outsider = outsider or (own_images[0][1] if own is None and any(split_of.values()) else None)
    return splits, outsider


def _is_in_split(mask: tuple[str, str], split: str | None, split_of_name: dict[str, str | None]) -> bool:
    """A mask is in its image's split. One without an image is in the split that its folder names, or else in all."""
    name, path = mask
    if name in split_of_name:
        return split_of_name[name] == split
    own = split_in(folder_of(path))
    return own is None or split is None or same_split(own, split)


def _lists(tree: Tree, group: Group) -> dict[str, tuple[str, list[str]]]:
    """The text files that name each split's images, with their lines. An empty one is no split."""
    parent = folder_of(group.mask_folder)
    paths = {without_extension(name_of(path)): path for path in tree.glob("ImageSets/Segmentation/*.txt", parent)}
    for folder in _LIST_FOLDERS:
        matches = ((_LIST_NAME.fullmatch(name_of(path)), path) for path in tree.glob(f"{folder}*.txt", parent))
        paths = paths or {match[1].lower(): path for match, path in matches if match}
    return {name: (path, lines) for name, path in paths.items() if (lines := tree.read_lines(path))}


def _listed_names(
    lines: list[str], group: Group, images: list[tuple[str, str]], masks: list[tuple[str, str]]
) -> tuple[set[str], list[str]]:
    """The pairing names that a list's lines stand for, and the lines that stand for no file."""
    name_for = {name: name for name, _ in masks}
    name_for |= {without_extension(path[len(group.image_folder) :]): name for name, path in images}
    names, absent = set(), []
    for line in lines:
        # A line is a name, or a path, which may be followed by the mask's.
        spellings = (tail for text in (line, line.split()[0]) for tail in tails(text))
        stems = (stem for tail in spellings for stem in (tail, without_extension(tail)))
        if (stem := next((stem for stem in stems if stem in name_for), None)) is None:
            absent.append(line)
        else:
            names.add(name_for[stem])
    return names, absent


def _commonest_values(meaning: Meaning) -> list[Any]:
    """Each train id with the number and the colour that an export stores for it."""
    census, coding = meaning.census, meaning.coding
    if coding.threshold:
        return [[0, 0, None], [1, max(census.numbers, default=255), None]]
    by_share = sorted(census.values, key=lambda stored: census.values[stored].pixels)
    chosen = {coding.train_id(stored): stored for stored in by_share}
    if coding.colours is not None:
        chosen = {id: Stored(None, stored.appearance) for id, stored in chosen.items()}
    return [[id, *stored] for id, stored in chosen.items() if id is not None]


class MaskExporter(InPlaceExporter):
    """Writes each mask to its own path with the values that it stored, and the class file and lists with them."""

    def label_path(self, sample: Exported) -> str | None:
        return sample.annotation or None

    def label_file(self, sample: Exported, label: bytes) -> bytes:
        ids = decode_label(label).pixels
        numbers, colours = np.zeros(256, np.int64), np.zeros((256, 3), np.uint8)
        values = self.manifest.structure["values"]
        for id, number, colour in values:
            numbers[id], colours[id] = number or 0, colour or (0, 0, 0)
        if any(number is None for _, number, _ in values):
            picture = Image.fromarray(colours[ids])
        else:
            depth = (
                np.int32
                if numbers.min() < 0 or numbers.max() > 65535
                else np.uint16
                if numbers.max() > 255
                else np.uint8
            )
            picture = Image.fromarray(numbers.astype(depth)[ids])
            if all(colour for *_, colour in values):
                palette = np.zeros((256, 3), np.uint8)
                for _, number, colour in values:
                    palette[number] = colour
                picture.putpalette(palette.tobytes())
        exactly = {"compress_level": 1, "lossless": True, "quality": 100, "optimize": False}
        format = format_of_name(sample.annotation)
        picture.save(buffer := io.BytesIO(), format, **({} if format == "TIFF" else exactly))
        return buffer.getvalue()

    def split_files(self, samples: Sequence[Exported]) -> dict[str, str]:
        files = {}
        for path, folder in self.manifest.structure["lists"].get(self.manifest.split, []):
            names = [without_extension(one.source[len(folder) :]) for one in samples if one.source.startswith(folder)]
            files[path] = "".join(f"{name}\n" for name in sorted(names))
        return files

    def shared_files(self) -> dict[str, str]:
        return dict(self.manifest.structure["texts"])
