"""A folder for each class, as ImageNet has. Each image gets its class's index, as torchvision's `ImageFolder` gives."""

import dataclasses
from pathlib import Path

from dataforge.core.classes import coloured
from dataforge.core.errors import UsageError
from dataforge.core.sample import DatasetInfo
from dataforge.core.wording import listed, printable
from dataforge.datasets.class_file import read_class_file
from dataforge.datasets.formats.folder import refuse_label_options
from dataforge.datasets.mask_names import says_image
from dataforge.datasets.pairs import FileReader
from dataforge.datasets.source import Dataset, Input, Source, divided, make_record
from dataforge.datasets.splits import SPLIT_NAMES, split_in
from dataforge.datasets.tree import folder_of, name_of
from dataforge.system.messages import log


def find(input: Input) -> dict[str, str] | None:
    """The class of each folder of images. It is empty for a split's own folder, as for ImageNet's `test`."""
    folders = {folder_of(path) for path in input.tree.pictures}
    tops = {folder.partition("/")[0] for folder in folders}
    has_splits = all(top.lower() in SPLIT_NAMES for top in tops)
    within = {folder: folder.split("/")[has_splits:-1] for folder in folders}
    classes = {folder: parts[0] if parts else "" for folder, parts in within.items()}
    names = set(classes.values()) - {""}
    if input.options.layout == "imagefolder":
        return classes if names and "" not in folders else None
    in_several_splits = len({folder.partition("/")[0] for folder in folders if classes[folder]}) > 1
    are_shared = len(names) < sum(map(bool, classes.values()))
    is_regular = "" not in folders and all(len(parts) <= 1 for parts in within.values())
    are_roles = sum(says_image(name) or bool(split_in(name)) for name in names) * 2 >= len(names)
    if len(names) < 2 or not is_regular or are_roles or (has_splits and in_several_splits and not are_shared):
        return None
    return classes


def open_class_folders(input: Input, classes: dict[str, str]) -> Dataset:
    tree = input.tree
    refuse_label_options(input, allowed=["classes"])
    names = sorted(set(classes.values()) - {""})
    if input.options.classes:
        names = _in_the_files_order(names, Path(input.options.classes))
    targets = {name: index for index, name in enumerate(names)}
    records = [make_record(path, (path, None), targets.get(classes[folder_of(path)])) for path in tree.pictures]
    info = DatasetInfo(tree.name, "imagefolder", "", False, coloured(map(printable, names)), has_targets=True)
    whole = Source(info, FileReader(tree, tree, white_level=input.options.white_level), records)
    has_splits = any(name != folder.partition("/")[0] for folder, name in classes.items())
    # A class may be called "train", so only the first folder can be a split.
    dataset = divided(
        "class folders", whole, lambda record: f"{record.where[0].partition('/')[0]}/" if has_splits else ""
    )
    return dataset.with_each_split(_with_targets_or_without)


def _in_the_files_order(folders: list[str], path: Path) -> list[str]:
    file = read_class_file(path)
    names = [line.name for line in file.lines]
    if not set(folders) <= set(names):
        names = [name.split()[0] for name in names]  # as in "n01440764 tench"
    if missing := sorted(set(folders) - set(names)):
        raise UsageError(f"{file.url} has no line for some class folders. Add each.{listed(missing)}")
    return names


def _with_targets_or_without(source: Source) -> Source:
    loose = [record.source for record in source.records if record.target is None]
    if len(loose) == len(source.records):
        log.warning(f"The split '{source.info.split}' has no class folders, so its images get no class.")
        return dataclasses.replace(source, info=dataclasses.replace(source.info, classes=(), has_targets=False))
    if loose:
        raise UsageError(
            f"{name_of(loose[0])} lies beside the class folders of '{source.info.split}'. Move it into one."
        )
    return source
