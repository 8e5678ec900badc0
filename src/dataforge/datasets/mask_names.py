"""Telling masks from photographs, and finding each one's partner by its name."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from dataforge.core.errors import SampleError
from dataforge.datasets.coding import mask_runs
from dataforge.datasets.options import InputOptions
from dataforge.datasets.splits import SPLIT_NAMES, split_in, words_of
from dataforge.datasets.tree import Storage, folder_of, name_of
from dataforge.imaging.decode import UnclearMaskError, decode_mask, read_picture
from dataforge.system.listing import without_extension

_MASK_WORD = re.compile(r"masks?|labels?|annotations?|annots?|anns?|annos?|gts?|truths?|groundtruths?|trimaps?|lbls?")
_WEAK_MASK_WORD = re.compile(r"segs?|segmentations?|segmaps?|semantic|targets?")  # `seg_images` holds images
_IMAGE_WORD = re.compile(r"images?|imgs?|jpegimages|photos?|pictures?|frames?|rgb|inputs?|pixel")
_BY_PRODUCT_WORD = re.compile(r"objects?|instances?|visuali[sz]ations?|vis|viz|overlays?|previews?")
_FILLER_WORD = re.compile(r"dir|png|class|ground|fine")
MASK_SUFFIX = re.compile(r"[-_.](?:(?i:masks?|labels?|gt|seg|segmentation)|L)$")
_SEPARATORS = "-_. "
_FILES_LOOKED_AT = 3


def says_mask(name: str) -> bool:
    """Whether a folder, a column or a member is named as masks are."""
    words = words_of(name)
    return _has(words, _MASK_WORD) or (_has(words, _WEAK_MASK_WORD) and not says_image(name))


def says_only_mask(name: str) -> bool:
    """Whether its name cannot mean anything else, as that of a class `ski_mask` does."""
    others = [word for word in words_of(name) if not says_mask(word) and not _FILLER_WORD.fullmatch(word)]
    return says_mask(name) and SPLIT_NAMES.issuperset(others)


def says_image(name: str) -> bool:
    return _has(words_of(name), _IMAGE_WORD)


def says_by_product(name: str) -> bool:
    """Whether it is named as instance masks and overlays are, which annotation tools export besides."""
    return _has(words_of(name), _BY_PRODUCT_WORD)


def _has(words: Sequence[str], pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, words))


def look_like_masks(storage: Storage, files: Sequence[Any]) -> bool:
    """Whether a few of `files` all have flat areas of few values. This finds masks, and never gives them a meaning."""
    verdicts = []
    for file in files[:: -(-len(files) // _FILES_LOOKED_AT) or 1]:
        try:
            verdicts.append(storage.with_file(file, _looks_like_a_mask))
        except UnclearMaskError:
            verdicts.append(True)
        except (SampleError, OSError):
            continue
    return bool(verdicts) and all(verdicts)


def _looks_like_a_mask(file: IO[bytes]) -> bool:
    data = read_picture(file)
    values = decode_mask(data, accept_jpeg=True).values
    if data.startswith(b"\xff\xd8"):  # a JPEG can only be a mask of black and white
        return bool(((values < 16) | (values > 239)).mean() > 0.95)
    run_values, lengths = mask_runs(values)
    pixels = np.sort(np.bincount(np.unique(run_values, return_inverse=True)[1], lengths))
    is_flat = len(lengths) < lengths.sum() / 4
    return bool(pixels[-32:].sum() > 0.95 * pixels.sum()) and (is_flat or (len(pixels) <= 8 and values.ndim == 2))


class Names(NamedTuple):
    """The name under which each image and each mask is paired, in the order of their paths."""

    images: list[str]
    masks: list[str]

    @property
    def shared(self) -> int:
        return len(set(self.images).intersection(self.masks))


def pairing_names(images: Sequence[str], masks: Sequence[str], options: InputOptions) -> Names:
    """Names for paths that are relative to their own folders, by the strictest rule that pairs most of them."""
    candidates = []
    for names in _namings(images, masks, options):
        if 2 * names.shared >= min(len(images), len(masks)):
            return names
        candidates.append(names)
    return max(candidates, key=lambda names: names.shared)


def _namings(images: Sequence[str], masks: Sequence[str], options: InputOptions) -> Iterator[Names]:
    image_stems = [without_extension(path).removesuffix(options.image_suffix or "") for path in images]
    mask_stems = [without_extension(path).removesuffix(options.label_suffix or "") for path in masks]
    renamings: list[Callable[[str], str]] = [str, _with_split_as_folder]
    if len(set(map(name_of, image_stems))) == len(images):
        renamings.append(name_of)
    for rename in renamings:
        named_images, named_masks = list(map(rename, image_stems)), list(map(rename, mask_stems))
        known = set(named_images)
        yield Names(named_images, [name if name in known else MASK_SUFFIX.sub("", name) for name in named_masks])
        if images and masks and not (options.image_suffix or options.label_suffix):
            yield Names(named_images, _without_shared_ending(named_masks))
            yield Names(_without_shared_ending(named_images), named_masks)
            yield Names(_without_shared_ending(named_images), _without_shared_ending(named_masks))
            yield Names(_without_role_words(named_images), _without_role_words(named_masks))


def _with_split_as_folder(stem: str) -> str:
    """`train_images/a` and `train_masks/a` are both `train/a`."""
    folders = [split_in(folder) or folder for folder in folder_of(stem).split("/")]
    return "/".join(folders) + name_of(stem)


def _without_shared_ending(stems: list[str]) -> list[str]:
    """`001_sat` and `002_sat` become `001` and `002`. The ending starts with a separator and a letter."""
    ending = os.path.commonprefix([name_of(stem)[::-1] for stem in stems])[::-1]  # noqa: RUF071 - by characters
    # Of a single name, all is shared, so only its last part can be the ending.
    match = re.search(rf"[{_SEPARATORS}][A-Za-z]{'.*' if len(stems) > 1 else f'[^{_SEPARATORS}]*'}$", ending)
    return [stem.removesuffix(match[0]) for stem in stems] if match else stems


def _without_role_words(stems: list[str]) -> list[str]:
    """`img_7` and `mask_7` are both `_7`."""

    def unless_role(word: re.Match[str]) -> str:
        return "" if says_image(word[0]) or says_mask(word[0]) else word[0]

    return [folder_of(stem) + re.sub("[A-Za-z]+", unless_role, name_of(stem)) for stem in stems]
