"""From the input options to a dataset's splits, and to the one that is wanted."""

import dataclasses
from pathlib import Path

from dataforge.core.classes import IGNORE
from dataforge.core.errors import SampleError, UsageError, unknown
from dataforge.core.wording import listed
from dataforge.datasets.formats.folder import open_folder, refuse_hidden_labels
from dataforge.datasets.formats.known import find_layout, open_known
from dataforge.datasets.formats.masks import open_with_labels
from dataforge.datasets.formats.shards import open_shards, refuse_raw_options
from dataforge.datasets.formats.table import ALIASES, FORMATS
from dataforge.datasets.formats.tars import TAR_NAME
from dataforge.datasets.mask_names import says_image
from dataforge.datasets.options import InputOptions
from dataforge.datasets.pairs import FileReader
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.datasets.source import Dataset, Input, Source
from dataforge.datasets.splits import WHOLE, choose_split, same_split, words_of
from dataforge.datasets.tree import FolderTree, RemoteTree, Tree
from dataforge.datasets.zip_tree import ZipTree
from dataforge.imaging.depth import FULL_16_BITS
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import MANIFEST, holds_shards, sets_within, variants_within
from dataforge.shards.object_store import ObjectStore
from dataforge.system.listing import extension_of, with_extensions
from dataforge.system.locations import ASSETS
from dataforge.system.memory import collector_paused
from dataforge.system.progress import Progress

LAYOUT_NAMES = (*LAYOUTS, *FORMATS, *ALIASES, "folder", "shards")
_IMAGES_CHECKED_FOR_DEPTH = 8  # to refuse before any work. Any other that is as dark fails by name


@collector_paused()
def open_source(options: InputOptions, progress: Progress | None = None) -> Source:
    """The split that `options` ask for, listed but not read. With no `input`, it is of the built-in sample.

    Raises `UsageError` if there is no such split, or if the meaning of its labels is in doubt.
    """
    return checked_source(choose_source(open_dataset(options, progress), options), options)


def checked_source(source: Source, options: InputOptions) -> Source:
    """A listed split in its final order, once its labels and the depth of its images have been looked at."""
    source = source.shuffled()
    if isinstance(source.reader, FileReader):
        _refuse_labels_that_are_all_ignored(source, options)
        source = _with_depth_checked(source, source.reader, options)
    if type(source.reader) is FileReader and source.info.labelled:
        info = dataclasses.replace(source.info, coding=source.reader.coding.to_json())
        source = dataclasses.replace(source, info=info)
    return source


@collector_paused()
def open_dataset(options: InputOptions, progress: Progress | None = None) -> Dataset:
    """All the splits of the input, in whichever format it has."""
    if options.layout and options.layout not in LAYOUT_NAMES:
        raise unknown("`layout`", options.layout, LAYOUT_NAMES)
    progress = progress or Progress(quiet=True)
    if options.input is None:
        return _open_sample(options, progress)
    if options.layout == "shards" or _is_set(options.input):
        return open_shards(options)
    try:
        return _open_files(Input(_open_tree(options.input), options, progress))
    except UsageError as error:
        store = open_store(options.input)
        if isinstance(store, DiskStore) and (inner := sets_within(store)):
            raise UsageError(f"{error} To read shards, name one set, such as {store.url_of(inner[0])}.") from None
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or options.input}: {error.strerror or error}.") from error


def sets_at(options: InputOptions) -> list[str]:
    """The set that `input` names, or each set in a folder of variants. It is empty for a raw dataset."""
    location = str(options.input)
    if options.layout == "shards" or _is_set(location):
        refuse_raw_options(options)
        return [location]
    store = open_store(location)
    return [] if _is_container(location) else [store.url_of(name) for name in variants_within(store)]


def _is_set(location: str) -> bool:
    """Whether `location` is a folder of dataforge's own shards, finished or not."""
    store = open_store(location)
    if isinstance(store, ObjectStore):  # its credentials may not list, and a web server cannot
        return not _is_container(location) and (not store.can_list() or holds_shards(store))
    return holds_shards(store)


def choose_source(dataset: Dataset, options: InputOptions) -> Source:
    """The split that `split` names. One that is asked for is given or refused."""
    wanted, where = options.split, options.input or "The built-in sample"
    named = [name for name in dataset.splits if name != WHOLE]
    if wanted == WHOLE or (not named and wanted is None):
        return _joined([split() for split in dataset.splits.values()], where)
    if not named:
        if any(_is_folder_of(str(wanted), name) for name in Path(where).parts[-2:]):
            return dataset.splits[WHOLE]()
        raise UsageError(f"{where} is not divided into splits, so it has no '{wanted}'. Leave out `split`.")
    if wanted is None and dataset.outsider:
        raise UsageError(
            f"{where} has folders named like splits, but {dataset.outsider} lies outside them. "
            f"Give `split` one of: {', '.join(named)}, or {WHOLE} for every image."
        )
    return dataset.splits[choose_split(wanted, named, where)]()


def _is_folder_of(split: str, name: str) -> bool:
    """Whether a folder is that split's own, as `val2017` and `val_images` are."""
    words = [word for word in words_of(name) if not says_image(word)]
    return len(words) == 1 and same_split(words[0], split.lower())


def _joined(sources: list[Source], where: str) -> Source:
    """All the splits as one. An image that is in several of them is taken once."""
    first = sources[0]
    if len(sources) == 1 and (first.origin or first.info.kinds or first.info.split == WHOLE):
        return first
    kinds = {(source.info.labelled, source.info.has_targets, source.reader.meaning) for source in sources}
    if len(kinds) > 1 or first.info.layout in LAYOUTS:
        names = ", ".join(source.info.split for source in sources)
        cause = "are not labelled alike" if len(kinds) > 1 else "are its own"
        raise UsageError(f"The splits of {where} {cause}, so they cannot be joined. Give `split` one of: {names}.")
    records = {record.key: record for source in sources for record in source.records}
    unpaired = dict.fromkeys(failure for source in sources for failure in source.unpaired)
    info = dataclasses.replace(first.info, split=WHOLE)
    return dataclasses.replace(first, info=info, records=list(records.values()), unpaired=list(unpaired))


def _open_sample(options: InputOptions, progress: Progress) -> Dataset:
    if options.layout or options.labels or options.classes:
        raise UsageError("`layout`, `labels` and `classes` describe `input`, which is missing.")
    sample = ASSETS / "sample"
    options = dataclasses.replace(options, labels=str(sample / "labels"), classes=str(sample / "classes.txt"))
    return open_with_labels(Input(FolderTree(sample / "images"), options, Progress(quiet=True)), name="sample")


def _open_tree(location: str) -> Tree:
    store = open_store(location)
    if isinstance(store, ObjectStore):
        folder, _, name = store.url.rpartition("/")
        return RemoteTree(ObjectStore(folder), only=name) if _is_container(name) else RemoteTree(store)
    path = Path(store.url)
    if path.is_dir():
        return FolderTree(path)
    if not path.exists():
        raise UsageError(f"`input` {location} does not exist.")
    if extension_of(path.name) == ".zip":
        return ZipTree(path)
    if path.name == MANIFEST or (path.suffix == ".tar" and holds_shards(DiskStore(path.parent))):
        raise UsageError(f"{location} is one file of a set. Give its folder.")
    if _is_container(path.name) or with_extensions([path.name]):
        return FolderTree(path.parent, only=path.name)
    raise UsageError(f"`input` {location} is a file. Give the dataset's root, which holds the images too.")


def _is_container(name: str) -> bool:
    return bool(TAR_NAME.fullmatch(name)) or extension_of(name) == ".parquet"


def _open_files(input: Input) -> Dataset:
    tree, options = input.tree, input.options
    name = ALIASES.get(options.layout or "", options.layout)
    if options.labels:
        if name not in (None, "folder", "masks"):
            raise UsageError(f"`labels` is for a plain folder of images, but `layout` is {name}. Leave one out.")
        return open_with_labels(input)
    if name == "folder":
        return open_folder(input)
    if name in FORMATS:
        if (found := FORMATS[name].find(input)) is None:
            raise UsageError(f"{tree} does not have the layout {options.layout}, which needs {FORMATS[name].expected}.")
        return FORMATS[name].open(input, found)
    layout = LAYOUTS[name] if name else find_layout(tree)
    return (layout and open_known(input, layout)) or _open_own(input)


def _open_own(input: Input) -> Dataset:
    """A dataset in the one format that is found in it, or else a plain folder."""
    for is_last_resort in (False, True):
        formats = {name: format for name, format in FORMATS.items() if format.is_last_resort == is_last_resort}
        found = {name: what for name, format in formats.items() if (what := format.find(input)) is not None}
        if len(found) > 1:
            choices = " or ".join(f"`layout='{name}'`" for name in found)
            raise UsageError(f"{input.tree} holds labels in several formats. Choose with {choices}.")
        for name, what in found.items():
            return formats[name].open(input, what)
        if not is_last_resort:
            refuse_hidden_labels(input.tree)
    return open_folder(input)


def _refuse_labels_that_are_all_ignored(source: Source, options: InputOptions) -> None:
    """Reads labels until one has a class, which is mostly the first."""
    if not source.info.labelled or not source.records:
        return
    for record in source.records:
        try:
            label = source.reader.read(record, with_image=False).label
        except SampleError:
            return  # it fails by name when it is packed
        if label is None or label.min() != IGNORE:
            return
    raise UsageError(
        f"Every pixel of every label in the split '{source.info.split}' of {options.input} would be \"ignore\". Give "
        "`classes` a file that names the stored values, such as '255 object', and leave them out of `ignore`."
    )


def _with_depth_checked(source: Source, reader: FileReader, options: InputOptions) -> Source:
    if options.white_level not in (None, FULL_16_BITS):
        return dataclasses.replace(source, reading=source.reading | {"white_level": options.white_level})
    checked = {record.source: reader.check_depth(record) for record in source.records[:_IMAGES_CHECKED_FOR_DEPTH]}
    dark = sorted(((error.brightest, f"{name}: {error}") for name, error in checked.items() if error), reverse=True)
    if not dark:
        return source
    message = f"{options.input} has images whose white is unknown.{listed([dark[0][1] + '.'])}"
    if len(dark) == len(checked):
        raise UsageError(message)
    return dataclasses.replace(source, doubt=source.doubt or message)
