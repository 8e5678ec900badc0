"""Finds each image's mask among a folder's files."""

import re
from collections.abc import Sequence

from dataforge.core.errors import UsageError
from dataforge.core.wording import listed
from dataforge.datasets.profiles.registry import LAYOUTS

_MASK_SUFFIX = re.compile(r"([-_.](mask|labels?|gt|seg|pred|prediction|L)|\.(jpe?g|png))$")


def match_masks(sources: Sequence[str], files: Sequence[str], folder: str) -> list[str]:
    """For each image in `sources`, the one of `files` with its name. Where names repeat, folders must agree too.

    A file may also have the suffix of a label, such as `_mask`. Raises `UsageError` if an image has none of its own.
    """
    layouts = LAYOUTS.values()
    image_suffixes = {layout.image_suffix for layout in layouts} - {""}
    label_suffixes = {labels.ending.rpartition(".")[0] for layout in layouts for labels in layout.labels} - {""}
    by_name = _by_name(files, tuple(image_suffixes))
    names = [_name(source, tuple(image_suffixes)) for source in sources]
    if not by_name.keys() >= set(names):
        by_name = _by_name(files, (*image_suffixes, *label_suffixes), _MASK_SUFFIX) | by_name

    matches = [_nearest(source, by_name.get(name, [])) for source, name in zip(sources, names)]
    owners = dict(zip(matches, sources))
    if lost := [source for source, file in zip(sources, matches) if not file or owners[file] != source]:
        raise UsageError(
            f"These images have no PNG of their own in `predictions` {folder}, such as {_name(lost[0], ())}.png for "
            f"the first:{listed(lost)}"
        )
    return matches


def _by_name(
    files: Sequence[str], suffixes: tuple[str, ...], also: re.Pattern[str] | None = None
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for file in files:
        found.setdefault(_name(file, suffixes, also), []).append(file)
    return found


def _name(path: str, suffixes: tuple[str, ...], also: re.Pattern[str] | None = None) -> str:
    """The file's stem, without what matches `also` and without the longest of `suffixes` that it ends in."""
    base = path.rpartition("/")[2]
    stem = base.rpartition(".")[0] or base
    if also and not stem.endswith(suffixes):
        stem = also.sub("", stem)
    if stem.endswith(suffixes):
        return min((stem.removesuffix(suffix) for suffix in suffixes), key=len)
    return stem


def _nearest(source: str, candidates: list[str]) -> str:
    """The one whose last folders agree with the source's for longest, or "" if that is not one alone."""
    if len(candidates) == 1:
        return candidates[0]

    def agreement(candidate: str) -> int:
        for depth, (one, other) in enumerate(zip(_folders_upwards(source), _folders_upwards(candidate))):
            if one != other:
                return depth
        return len(source)

    best = max(map(agreement, candidates), default=0)
    winners = [candidate for candidate in candidates if agreement(candidate) == best]
    return winners[0] if len(winners) == 1 else ""


def _folders_upwards(path: str) -> list[str]:
    """The folders around a file, from the innermost outwards, and then "" for the root."""
    return [*reversed(path.split("/")[:-1]), ""]
