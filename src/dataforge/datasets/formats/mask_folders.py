"""Finds which of a dataset's pictures are the masks of which others."""

import bisect
from typing import NamedTuple

from dataforge.core.errors import UsageError
from dataforge.datasets.mask_names import (
    MASK_SUFFIX,
    look_like_masks,
    pairing_names,
    says_by_product,
    says_image,
    says_mask,
    says_only_mask,
)
from dataforge.datasets.options import InputOptions
from dataforge.datasets.source import Input
from dataforge.datasets.splits import same_split, split_in, words_of
from dataforge.datasets.tree import Tree, folder_of, name_of
from dataforge.system.listing import extension_of, without_extension


class Group(NamedTuple):
    """A folder of images and a folder of their masks, which may be the same. Paths are relative to the root."""

    image_folder: str
    images: list[str]
    mask_folder: str
    masks: list[str]
    rival: str | None = None  # another folder whose images fit the masks as well

    def named(self, options: InputOptions) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """The images and the masks, each with the name under which it is paired."""
        images = [path[len(self.image_folder) :] for path in self.images]
        names = pairing_names(images, [path[len(self.mask_folder) :] for path in self.masks], options)
        return list(zip(names.images, self.images)), list(zip(names.masks, self.masks))

    def pairs(self, options: InputOptions) -> int:
        images, masks = self.named(options)
        return len(dict(images).keys() & dict(masks).keys())


def find_groups(input: Input) -> list[Group] | None:
    """Folders of masks beside or within folders of images, or else masks that lie among their images."""
    tree, options = input.tree, input.options
    folders = {ancestor for folder in set(map(folder_of, tree.pictures)) for ancestor in _with_ancestors(folder)}
    groups: list[Group] = []
    for folder in sorted(folders, key=lambda folder: (folder.count("/"), folder)):
        name = name_of(folder)
        is_taken = any(folder.startswith(group.mask_folder) for group in groups)
        if says_mask(name) and not says_by_product(name) and not is_taken:
            groups += filter(None, [_group_of(input, folder, folders)])
    if groups:
        return groups
    images, masks = side_by_side(tree.pictures, options)
    group = Group("", images, "", masks)
    share_folders = not set(map(folder_of, masks)).isdisjoint(map(folder_of, images))
    if share_folders and 2 * group.pairs(options) >= len(masks):
        return [group] if options.label_suffix or look_like_masks(tree, masks) else None
    return None


def side_by_side(files: list[str], options: InputOptions) -> tuple[list[str], list[str]]:
    """The images and the masks of one folder. Masks have a suffix such as `_mask`, or else are its PNGs."""
    if suffix := options.label_suffix:
        masks = {path for path in files if without_extension(path).endswith(suffix)}
    else:
        masks = {path for path in files if MASK_SUFFIX.search(without_extension(path))}
    if not masks or len(masks) == len(files):
        masks = {path for path in files if extension_of(path) == ".png"}
    return [path for path in files if path not in masks], sorted(masks)


def check_unambiguous(groups: list[Group], tree: Tree) -> list[Group]:
    """`groups` with one folder of masks for each folder of images. Raises `UsageError` if that is a choice."""
    by_images: dict[str, list[Group]] = {}
    for group in groups:
        by_images.setdefault(group.image_folder, []).append(group)
    chosen = []
    for rivals in by_images.values():
        # VOC's own masks come before the augmented ones.
        first, *others = [group for group in rivals if "aug" not in words_of(name_of(group.mask_folder))] or rivals
        if others or first.rival is not None:
            what = "masks" if others else "images"
            both = (first.mask_folder, others[0].mask_folder) if others else (first.image_folder, first.rival or "")
            raise UsageError(
                f"{tree.url_of(both[0])} and {tree.url_of(both[1])} may each hold the {what}. Name the two folders, "
                f"such as `input` {tree.url_of(first.image_folder)} and `labels` {tree.url_of(first.mask_folder)}."
            )
        chosen.append(first)
    return chosen


def _group_of(input: Input, mask_folder: str, folders: set[str]) -> Group | None:
    tree, parent, name = input.tree, folder_of(mask_folder), name_of(mask_folder)
    masks = _within(tree.pictures, mask_folder)
    if not says_only_mask(name) and not look_like_masks(tree, masks):
        return None
    siblings = [
        folder
        for folder in sorted(folders)
        if folder and folder_of(folder) == parent and not says_mask(name_of(folder))
        if not says_by_product(name_of(folder)) and same_split(split_in(name_of(folder)), split_in(name))
    ]
    candidates = [Group(folder, _within(tree.pictures, folder), mask_folder, masks) for folder in siblings]
    if beside := [path for path in _within(tree.pictures, parent) if folder_of(path) == parent]:
        candidates.append(Group(parent, beside, mask_folder, masks))
    ranked = [(group.pairs(input.options), says_image(name_of(group.image_folder)), group) for group in candidates]
    ranked.sort(key=lambda row: (2 * row[0] > len(masks), row[1] and row[0] > 0, row[0], row[1]), reverse=True)
    if not ranked or not (ranked[0][0] or (ranked[0][1] and says_only_mask(name))):
        return None
    is_tied = len(ranked) > 1 and ranked[1][:2] == ranked[0][:2]
    return ranked[0][2]._replace(rival=ranked[1][2].image_folder if is_tied else None)


def _within(paths: list[str], folder: str) -> list[str]:
    """Those of the sorted `paths` that lie in `folder`, at any depth."""
    return paths[bisect.bisect_left(paths, folder) : bisect.bisect_left(paths, folder + chr(0x10FFFF))]


def _with_ancestors(folder: str) -> list[str]:
    return [folder, *_with_ancestors(folder_of(folder))] if folder else [""]
