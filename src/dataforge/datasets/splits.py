"""Which split a file belongs to, by the names of its folders, and which split the user means."""

import functools
import posixpath
import re
from collections.abc import Collection

from dataforge.core.errors import UsageError
from dataforge.datasets.tree import folder_of

WHOLE = "all"  # the split that takes every image
_SYNONYMS = ({"train", "training"}, {"val", "valid", "validation"}, {"test", "testing"})
SPLIT_NAMES = frozenset[str]().union(*_SYNONYMS)


@functools.lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """The words of a file's or a folder's name, in lower case: `TrainMasks_v2` has train, masks and v."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z]|annot)|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(re.findall(r"[a-z]+", spaced.lower()))


def split_in(path: str) -> str | None:
    """The split that a path mentions first, as `train2017/` or `val_masks/` does."""
    return next((word for name in path.split("/") for word in words_of(name) if word in SPLIT_NAMES), None)


def same_split(one: str | None, other: str | None) -> bool:
    return one == other or any(one in names and other in names for names in _SYNONYMS)


def splits_by_folder(paths: Collection[str]) -> dict[str, str | None]:
    """For each folder that holds one of `paths`, its split or None.

    A folder that is called `train` is a split at any depth. One that only mentions it, as `train_images` does, is one
    if all the files lie in such folders.
    """
    folders = {folder_of(path) for path in paths}
    shared = posixpath.commonpath(list(folders)) if folders else ""
    inner = {folder: folder[len(shared) :] for folder in folders}
    named = {folder: _named_split(rest) for folder, rest in inner.items()}
    mentioned = {folder: named[folder] or split_in(rest) for folder, rest in inner.items()}
    if all(mentioned.values()):
        return mentioned
    return named if any(named.values()) else dict.fromkeys(folders, _named_split(shared))


def _named_split(folder: str) -> str | None:
    return next((name for name in folder.lower().split("/") if name in SPLIT_NAMES), None)


def choose_split(wanted: str | None, available: Collection[str], where: object) -> str:
    """The one of `available` that `wanted` means. By default that is `train`, or the only split if there is one."""
    if wanted is None and len(available) == 1:
        return next(iter(available))
    name = wanted or "train"
    if name in available:
        return name
    for candidate in sorted(available):
        if same_split(name.lower(), candidate.lower()):
            return candidate
    raise UsageError(f"{where} has no split '{name}'. Give `split` one of: {', '.join(available)}.")
