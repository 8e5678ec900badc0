"""A plain folder of images, with or without a folder of masks."""

import dataclasses
from pathlib import Path

from dataforge.errors import UsageError
from dataforge.files import IMAGE_EXTENSIONS, list_files
from dataforge.sample import IGNORE, DatasetInfo
from dataforge.sources.class_file import read_class_file
from dataforge.sources.coding import as_they_are
from dataforge.sources.pairs import FileReader, pair
from dataforge.sources.source import SPLIT_NAMES, Source, choose_split

WHOLE = "all"  # the split of a folder that has none
_MASK_FOLDERS = {"label", "labels", "mask", "masks", "annotations", "ann_dir", "gt", "gtfine", "trainannot"}
_MASK_FOLDERS |= {"segmentationclass"}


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
        raise UsageError(f"--labels {labels} is not a folder.")
    if classes and not labels:
        raise UsageError("--classes names the ids in --labels, which is missing.")
    if labels and labels.resolve() == root.resolve():
        images, masks = list_files(root, IMAGE_EXTENSIONS - {".png"}), list_files(root, {".png"})
    else:
        images, masks = list_files(root, without=labels), list_files(labels, without=root) if labels else []
    if not images:
        raise UsageError(f"There are no images in {root}. Give --input a dataset's root or a folder of images.")
    if not labels and not trust_names:
        _refuse_masks_among_images(root, images)

    folders = {image.partition("/")[0] for image in images}
    if folders <= SPLIT_NAMES:
        split = choose_split(split, sorted(folders), root)
        images, masks = ([path for path in paths if path.startswith(f"{split}/")] for paths in (images, masks))
    elif split not in (None, "train", WHOLE):
        raise UsageError(f"{root} is not divided into splits. Leave out --split, or give --input that split's folder.")
    else:
        split = WHOLE

    def named(paths: list[str]) -> list[tuple[str, str]]:
        return [(path.rpartition(".")[0], path) for path in paths]

    records, unpaired = pair(named(images), named(masks) if labels else None)
    table, colours = read_class_file(classes) if classes else ((), None)
    coding = dataclasses.replace(as_they_are(len(table) or IGNORE), colours=colours)
    info = DatasetInfo(name or root.resolve().name, "folder", split, labels is not None, table)
    return Source(info, FileReader(root, labels or root, coding), records, unpaired)


def _refuse_masks_among_images(root: Path, images: list[str]) -> None:
    for folder in sorted({image.rpartition("/")[0] for image in images}):
        if _MASK_FOLDERS.intersection(folder.lower().split("/")):
            raise UsageError(
                f"{root / folder} seems to hold labels, but {root} has no layout that dataforge can be sure of. "
                "Name it (such as --layout gta5), or give the two folders as --input and --labels. "
                "--layout folder takes every picture as an image."
            )
