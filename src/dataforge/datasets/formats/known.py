"""Recognises and lists a dataset that has the folders of a known one."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from dataforge.core.classes import IGNORE
from dataforge.core.errors import SampleError, UsageError
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.datasets.census import take_census
from dataforge.datasets.class_file import CLASS_FILE_NAMES, ClassLine, class_file_of
from dataforge.datasets.coding import Coding
from dataforge.datasets.layouts import Labels, Layout, Palette
from dataforge.datasets.mask_classes import Ignored, Meaning, understand_masks
from dataforge.datasets.pairs import FileReader, pair
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.datasets.source import Dataset, Input, Record, Source
from dataforge.datasets.tree import Tree
from dataforge.imaging.decode import open_picture
from dataforge.system.listing import IMAGE_EXTENSIONS
from dataforge.system.messages import log


def find_layout(tree: Tree) -> Layout | None:
    """The known layout whose folders are there. The dataset in them may still be the user's own."""
    found = [layout for layout in LAYOUTS.values() if _has_any(tree, layout, layout.markers)]
    if len(found) > 1:
        names = " or ".join(layout.name for layout in found)
        raise UsageError(f"{tree} could be read as {names}. Choose with `layout`.")
    return found[0] if found else None


def open_known(input: Input, layout: Layout) -> Dataset | None:
    """The known dataset, or the user's own in its folders. None leaves these to the formats of own datasets."""
    tree, options = input.tree, input.options
    names = [name for name in layout.splits if _Split(tree, layout, name).exists()]
    listed = functools.cache(lambda name: _listed(input, _Split(tree, layout, name)))
    labelled = _Labelled(input, layout, names, listed)
    is_overridden = bool(options.classes or options.threshold)
    is_known = not is_overridden and (bool(options.layout) or _is_the_known_one(labelled))
    if not is_known and layout.is_common and not (names and options.layout):
        return None
    if not names:
        if layout.is_common and not options.layout:
            return None
        expected = " and ".join(paths[0].format(split="<split>") for paths in (layout.images, layout.lists) if paths)
        raise UsageError(f"{tree} lacks the {layout.name} images. Unpack them there, so that it holds {expected}.")
    if is_known:
        dataset = Dataset(f"the {layout.name} dataset", {name: functools.partial(listed, name) for name in names})
        return dataset.with_each_split(lambda source: _ignoring(source, options.ignore)) if options.ignore else dataset

    @functools.cache
    def meaning() -> Meaning:
        reader, records = labelled.all()
        try:
            return understand_masks(input, reader, records, class_file_of(input, [one.where[1] for one in records]))
        except UsageError as error:
            hint = "" if is_overridden else f"\nIf they are the ids of {layout.name}, add `layout='{layout.name}'`."
            raise UsageError(f"{error}{hint}") from None

    def source(name: str) -> Source:
        if not is_overridden:
            log.info(f"Only the folders are those of {layout.name}. For its classes, add `layout='{layout.name}'`.")
        own = meaning().applied_to(listed(name))
        return dataclasses.replace(own, info=dataclasses.replace(own.info, name=tree.name, layout="folder"))

    return Dataset(f"masks in the folders of {layout.name}", {name: functools.partial(source, name) for name in names})


class _Labelled(NamedTuple):
    """The splits of a layout that have labels."""

    input: Input
    layout: Layout
    names: list[str]
    listed: Callable[[str], Source]

    def all(self) -> tuple[FileReader, list[Record]]:
        """A reader, and the records of all those splits."""
        tree = self.input.tree
        names = [name for name in self.names if name not in self.layout.unlabelled]
        sources = [self.listed(name) for name in names if _Split(tree, self.layout, name).has_labels()]
        records = {record.key: record for source in sources for record in source.records}
        reader = sources[0].reader if sources else FileReader(tree, tree)
        assert isinstance(reader, FileReader)
        return reader, list(records.values())


def _is_the_known_one(labelled: _Labelled) -> bool:
    """Whether it has something that the user's own data in the same folders would not have."""
    tree, layout = labelled.input.tree, labelled.layout
    bases = ["", *(f"{wrapper}/" for wrapper in layout.wrappers)]
    if layout.is_common and any(CLASS_FILE_NAMES.intersection(tree.children(base)) for base in bases):
        return False
    if not layout.evidence or _has_any(tree, layout, layout.evidence):
        return True
    if not layout.telling_ids:
        return False
    reader, records = labelled.all()
    numbers = take_census(reader, records, labelled.input.progress).numbers
    ids = numbers - {IGNORE}
    # A user's own ids have no gaps.
    return numbers.issuperset(layout.telling_ids) and len(ids) <= max(ids) <= reader.coding.highest


def _has_any(tree: Tree, layout: Layout, markers: Iterable[str | Palette]) -> bool:
    bases = ["", *(f"{wrapper}/" for wrapper in layout.wrappers)]
    return any(_has_marker(tree, base, marker) for marker in markers for base in bases)


def _has_marker(tree: Tree, folder: str, marker: str | Palette) -> bool:
    if isinstance(marker, str):
        return any(tree.glob(marker, folder))
    for path in itertools.islice(tree.glob(marker.pattern, folder), 8):
        try:
            colours = tree.with_file(path, lambda file: open_picture(file).getpalette())
        except (SampleError, OSError):
            continue
        return bool(colours and all(tuple(colours[3 * i : 3 * i + 3]) == c for i, c in marker.entries.items()))
    return False


def _ignoring(source: Source, ignore: tuple[str, ...]) -> Source:
    """A known dataset without some of its classes. The others close up, so that it is no longer the known one."""
    reader, classes = source.reader, source.info.classes
    assert isinstance(reader, FileReader)
    ignored = Ignored.parse(ignore, [name for name, _ in classes])
    train_ids = {number: id for number, id in reader.coding.train_ids.items() if number not in ignored.numbers}
    kept = sorted({id for id in train_ids.values() if not ignored.covers(ClassLine(classes[id].name))})
    train_ids = {number: kept.index(id) for number, id in train_ids.items() if id in kept}
    coding: Coding = dataclasses.replace(reader.coding, train_ids=train_ids | dict.fromkeys(ignored.numbers, IGNORE))
    info = dataclasses.replace(source.info, classes=tuple(classes[id] for id in kept))
    if len(kept) < len(classes):
        info = dataclasses.replace(info, layout="folder")
    reader = dataclasses.replace(reader, coding=coding)
    return dataclasses.replace(source, info=info, reader=reader, reading={"stored_values": reader.meaning})


def _listed(input: Input, split: "_Split") -> Source:
    tree, layout = input.tree, split.layout
    image_folder = split.find(layout.images) or ""
    images = split.named_files(image_folder, input.options.image_suffix or layout.image_suffix, IMAGE_EXTENSIONS)
    chosen, labels = layout.labels[0], None
    if split.name not in layout.unlabelled:
        chosen, labels = max(((kind, split.labels(kind)) for kind in layout.labels), key=lambda both: len(both[1]))
        if not labels:
            raise UsageError(
                f"{tree} lacks the {layout.name} labels, {split.filled(chosen.folder)}/*{chosen.ending}. Unpack "
                f"them there, or take the images without labels: `input` {tree.url_of(image_folder)} `layout='folder'`"
            )
    wrapper = next((f"{name}/" for name in layout.wrappers if image_folder.startswith(f"{name}/")), "")
    records, unpaired = pair(images, labels, keys_under=wrapper)
    absent = (split.listed or set()) - {name for name, _ in [*images, *(labels or [])]}
    unpaired += [Failure(name, "is in the split's list, but has no files") for name in sorted(absent)]
    info = DatasetInfo(layout.name, layout.name, split.name, labels is not None, layout.classes)
    return Source(info, FileReader(tree, tree, chosen.coding, input.options.white_level), records, unpaired)


class _Split:
    """The files of one split of a layout."""

    def __init__(self, tree: Tree, layout: Layout, name: str) -> None:
        self.tree, self.layout, self.name = tree, layout, name
        path = self.find(layout.lists)
        # Some lists give paths, and the label's beside the image's.
        self.listed = {PurePosixPath(line.split()[0]).stem for line in tree.read_lines(path)} if path else None

    def filled(self, pattern: str) -> str:
        return pattern.format(split=self.layout.splits[self.name])

    def find(self, patterns: Iterable[str]) -> str | None:
        """The first of `patterns` that exists, relative to the root."""
        bases = ["", *(f"{wrapper}/" for wrapper in self.layout.wrappers)]
        paths = (base + self.filled(pattern) for pattern in patterns for base in bases)
        return next((path for path in paths if self.tree.exists(path)), None)

    def exists(self) -> bool:
        images = self.find(self.layout.images)
        return bool(images and self._parts(images)) and (self.listed is not None or not self.layout.lists)

    def has_labels(self) -> bool:
        return any(map(self.labels, self.layout.labels))

    def labels(self, kind: Labels) -> list[tuple[str, str]]:
        """The label files of one kind, each with the name that it shares with its image."""
        suffix, _, extension = kind.ending.rpartition(".")
        folder = self.find([kind.folder])
        files = self.named_files(folder, suffix, {f".{extension}"}) if folder else []
        longer = tuple(other.ending for other in self.layout.labels if len(other.ending) > len(kind.ending))
        return [(name, path) for name, path in files if not path.endswith(longer)]

    def named_files(self, folder: str, suffix: str, extensions: Collection[str]) -> list[tuple[str, str]]:
        """The split's files in `folder` whose stems end in `suffix`, each with its name without that."""
        files = []
        for part in self._parts(folder):
            for path in self.tree.files(extensions, f"{folder}/{part}"):
                stem = part + path.rpartition(".")[0]
                name = stem.removesuffix(suffix)
                if stem.endswith(suffix) and (self.listed is None or name in self.listed):
                    files.append((name, f"{folder}/{part}{path}"))
        return files

    def _parts(self, folder: str) -> list[str]:
        parts = (f"{self.filled(part)}/" if part else "" for part in self.layout.parts)
        return [part for part in parts if self.tree.children(f"{folder}/{part}")]
