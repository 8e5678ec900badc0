"""What parquet files and tars have in common: each sample has fields, of which some are pictures."""

import dataclasses
import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

from dataforge.core.classes import LabelClass, coloured, unnamed_classes
from dataforge.core.errors import UsageError
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.datasets.class_file import class_file_of
from dataforge.datasets.formats.folder import refuse_label_options
from dataforge.datasets.mask_classes import Meaning, understand_masks
from dataforge.datasets.mask_names import says_by_product, says_image, says_mask
from dataforge.datasets.pairs import FileReader
from dataforge.datasets.source import Dataset, Input, Record, Source
from dataforge.datasets.splits import WHOLE
from dataforge.datasets.tree import Storage, T

LARGEST_BLOCK = 4 << 30  # bytes of a row group's column or of a compressed tar, which can only be read whole
_KEPT_BYTES = 512 << 20
_KEPT_BLOCKS = 2  # whatever their size: an image's and its mask's


class _Blocks:
    """The blocks that this process has read last. Records come block after block, so that each is read about once."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, read: Callable[[], tuple[T, int]]) -> T:
        """The block of `key`. `read` gives it and its size in bytes, if it is not here."""
        with self._lock:
            if key not in self._kept:
                self._kept[key] = read()
            self._kept.move_to_end(key)
            while len(self._kept) > _KEPT_BLOCKS and sum(size for _, size in self._kept.values()) > _KEPT_BYTES:
                self._kept.popitem(last=False)
            return self._kept[key][0]


BLOCKS = _Blocks()


def choose_fields(
    pictures: Sequence[str], input: Input, what: str, look_like_masks: Callable[[str], bool]
) -> tuple[str, str | None]:
    """Which of the fields that hold `pictures` is the image, and which the mask. `what` is the word for a field."""
    options, choices = input.options, ", ".join(pictures)

    def named(option: str, wanted: str | None) -> list[str]:
        found = [field for field in pictures if wanted and wanted.strip("._") in (field, field.rpartition(".")[0])]
        if wanted and not found:
            raise UsageError(f"{input.tree} has no {what} {wanted}. Give `{option}` one of: {choices}.")
        return found

    images, masks = named("image_suffix", options.image_suffix), named("label_suffix", options.label_suffix)
    others = [field for field in pictures if field not in (*images, *masks) and not says_by_product(field)]
    masks = masks or [field for field in others if says_mask(field)]
    if not masks and len(pictures) > 1:
        masks = [field for field in others if not says_image(field) and look_like_masks(field)]
    images = images or [field for field in others if field not in masks and not says_mask(field)]
    if len(images) > 1:
        images = [field for field in images if says_image(field)] or images
    if not images:
        raise UsageError(f"The images of {input.tree} are missing. Its pictures are in the {what}s {choices}.")
    for option, role, found in (("image_suffix", "image", images), ("label_suffix", "mask", masks)):
        if len(found) > 1:
            raise UsageError(
                f"In {input.tree}, the {what}s {' and '.join(found)} may each be the {role}. "
                f"Name it, such as `{option}='{found[0]}'`."
            )
    return images[0], masks[0] if masks else None


def container_dataset(
    input: Input,
    layout: str,
    described: str,
    storage: Storage,
    splits: Mapping[str, list[Record]],
    files: Collection[str],
    target_names: Sequence[str] = (),
) -> Dataset:
    """The dataset of records that have a mask, a target or neither. `files` are the containers that hold them."""
    reader = FileReader(storage, storage, white_level=input.options.white_level)
    records = [record for split in splits.values() for record in split]
    has_masks = any(record.where[1] for record in records)
    highest_target = max((record.target for record in records if record.target is not None), default=None)
    if not has_masks:
        refuse_label_options(input, allowed=[] if highest_target is None else ["classes"])
    file = class_file_of(input, files) if has_masks or highest_target is not None else None

    @functools.cache
    def meaning() -> Meaning:
        return understand_masks(input, reader, records, file)

    def target_classes(count: int) -> tuple[LabelClass, ...]:
        classes = coloured([line.name for line in file.lines] if file else target_names) or unnamed_classes(count)
        if len(classes) < count:
            raise UsageError(f"{input.tree} has images of the class {count - 1}, but only {len(classes)} are named.")
        return classes

    def source(name: str) -> Source:
        def is_labelled(record: Record) -> bool:
            return record.where[1] is not None if has_masks else record.target is not None

        own = [record._replace(target=None) for record in splits[name]] if has_masks else splits[name]
        labelled = list(filter(is_labelled, own))
        info = DatasetInfo(input.tree.name, layout, name, has_masks and bool(labelled), ())
        if not labelled:
            return Source(info, reader, list(own))
        unpaired = [Failure(record.source, "has no label") for record in own if not is_labelled(record)]
        if has_masks:
            return meaning().applied_to(Source(info, reader, labelled, unpaired))
        info = dataclasses.replace(info, classes=target_classes((highest_target or 0) + 1), has_targets=True)
        return Source(info, reader, labelled, unpaired)

    outsider = splits[WHOLE][0].source if splits.get(WHOLE) and len(splits) > 1 else None
    return Dataset(described, {name: functools.partial(source, name) for name in splits}, outsider)
