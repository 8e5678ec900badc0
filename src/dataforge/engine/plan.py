"""Which samples go into which shard. The plan never depends on workers, parts or earlier runs."""

import contextlib
import dataclasses
import math
import re
import secrets
from pathlib import Path
from typing import Any

from dataforge.core.errors import SampleError, UsageError
from dataforge.core.hashing import digest
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.core.size import Size, with_shorter_side
from dataforge.core.wording import counted, listed
from dataforge.datasets.opening import open_source
from dataforge.datasets.profiles.registry import with_profile
from dataforge.datasets.source import Record, Source
from dataforge.engine.job import Job
from dataforge.engine.options import JobOptions
from dataforge.engine.output import Output, claimed_layouts
from dataforge.kinds.base import Kind
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import FORMAT_VERSION
from dataforge.shards.store import Store
from dataforge.system.listing import list_files
from dataforge.system.locations import STATE_FOLDER
from dataforge.system.memory import collector_paused
from dataforge.system.progress import Progress

_PIXELS_PER_SHARD = 64 * 2048 * 1024
_MOST_PER_SHARD = 4096
_FEWEST_SHARDS = 32
_NO_PAIRS = (
    "An image and its label need the same name, but for the endings that `image_suffix` and `label_suffix` give. "
    "For a known dataset, give its root as `input`, without `labels`."
)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A job, with the records of each of its shards."""

    name: str
    job: Job
    root: Store  # holds the set, or one subfolder per variant
    shards: list[list[Record]]
    unpaired: list[Failure]
    origin: str | None  # if all of a set of shards is taken: see `Manifest.origin`
    planned: dict[str, Any] = dataclasses.field(default_factory=dict)  # by key, from `Kind.plan`


@collector_paused()
def make_plan(kind: Kind, options: JobOptions, name: str | None = None, progress: Progress | None = None) -> Plan:
    """Lists the input, and divides it into shards.

    Raises `UsageError` for all that can be known to be wrong before any work. Writes no output.
    """
    source = open_source(options, progress)
    if source.info.has_targets and not options.layout and _holds_a_plain_folders_set(source, kind, options):
        source = open_source(dataclasses.replace(options, layout="folder"), progress)
    _refuse_bad_files(source, options)
    records = _subset(source.records, options)
    dataset = dataclasses.replace(with_profile(source.info), size=_typical_size(source, options))
    kind = kind.resolve(dataset)
    shard_size = options.shard_size or default_shard_size(len(records), dataset.size)
    shards = [records[start : start + shard_size] for start in range(0, len(records), shard_size)]

    common = {
        "format_version": FORMAT_VERSION,
        "seed": options.seed,
        "layout": dataset.layout,
        "split": dataset.split,
        "labelled": dataset.labelled,
        "classes": f"{len(dataset.classes)}:{digest(dataset.classes)[:16]}",
        "earlier_kinds": dataset.kinds,
        "resize": options.resize,
        "crop": options.crop and str(options.crop),
        "format": options.format,
        "shard_size": shard_size,
        "samples": f"{len(records)}:{digest([record.key for record in records])[:16]}",
        **source.reading,
    }
    root = open_store(options.output or _default_output(dataset, kind))
    variants = kind.variants()
    outputs = {}
    for one in variants:
        store = root / one.variant if len(variants) > 1 else root
        _check_place(store, options)
        identity = {"kind": one.name, **one.identity(), **common}
        outputs[one.variant] = Output.of(store, one.variant, identity, options.overwrite)
    job = Job(kind, options, dataset, source.reader, outputs, len(records), len(shards), secrets.token_hex(4))
    origin = source.origin if len(records) == len(source.records) else None
    return Plan(name or kind.variant, job, root, shards, source.unpaired, origin)


def _holds_a_plain_folders_set(source: Source, kind: Kind, options: JobOptions) -> bool:
    """Whether the output was begun from the same class folders as a plain folder. It then resumes as that."""
    if options.overwrite or source.info.layout != "imagefolder":
        return False
    kind = kind.resolve(source.info)
    root = open_store(options.output or _default_output(source.info, kind))
    variants = kind.variants()
    return "folder" in claimed_layouts(root / variants[0].variant if len(variants) > 1 else root)


def _refuse_bad_files(source: Source, options: JobOptions) -> None:
    if source.unpaired and not (options.skip_bad and source.records):
        remedy = "Add what is missing, or leave them out with `skip_bad=True`."
        raise UsageError(
            f"{counted(len(source.unpaired), 'file')} in {options.input} cannot be paired. "
            f"{remedy if source.records else _NO_PAIRS}"
            f"{listed([str(failure) for failure in source.unpaired])}"
        )
    if not source.records:
        raise UsageError(f"The split '{source.info.split}' of {options.input} has no images.")
    if source.doubt and not options.skip_bad:
        raise UsageError(f"{source.doubt}\nTo go on without those files, add `skip_bad=True`.")


def _subset(records: list[Record], options: JobOptions) -> list[Record]:
    """The first `limit` records or, with `subset_seed`, as many drawn at random. They keep their order."""
    if options.subset_seed is None:
        return records[: options.limit]
    shuffled = sorted((record.key for record in records), key=lambda key: digest(options.subset_seed, key))
    chosen = set(shuffled[: options.limit])
    return [record for record in records if record.key in chosen]


def default_shard_size(samples: int, size: Size) -> int:
    """About 64 Cityscapes frames, and few enough that a small dataset keeps many workers busy."""
    # A power of two, so that repairing or replacing a few images rarely changes it.
    by_pixels = 2 ** max(0, round(math.log2(_PIXELS_PER_SHARD / (size.width * size.height))))
    return min(by_pixels, _MOST_PER_SHARD, math.ceil(samples / _FEWEST_SHARDS))


def _typical_size(source: Source, options: JobOptions) -> Size:
    """The median of the first few, from their headers."""
    sizes = []
    for record in source.records[:15]:
        with contextlib.suppress(SampleError):
            sizes.append(source.reader.size(record))
    size = sorted(sizes, key=math.prod)[len(sizes) // 2] if sizes else source.info.size
    return options.crop or (with_shorter_side(size, options.resize) if options.resize else size)


def _default_output(dataset: DatasetInfo, kind: Kind) -> Path:
    parts = [dataset.name, dataset.split, *(earlier["variant"] for earlier in dataset.kinds), kind.variant]
    return Path("dataforge-out") / re.sub(r"[^\w.+-]+", "_", "-".join(parts)).lstrip(".")


def _check_place(store: Store, options: JobOptions) -> None:
    """Listings pass over a folder that holds shards, so it must hold no input."""
    inputs = [open_store(path) for path in (options.input, options.labels) if path]
    if isinstance(store, DiskStore):
        path = store.path.resolve()
        if not next(parent for parent in [path, *path.parents] if parent.exists()).is_dir():
            raise UsageError(f"`output` {store} is a file, or lies under one. Give a folder.")
        roots = [source.path.resolve() for source in inputs if isinstance(source, DiskStore)]
        clash = path in roots
        if not clash and path.is_dir() and not (path / STATE_FOLDER).exists() and (pictures := list_files(path)):
            raise UsageError(
                f"`output` {store} holds pictures, such as {pictures[0]}, and a folder of shards is passed over when "
                "its parent is read. Give a new folder."
            )
    else:
        clash = any(store.url == source.url for source in inputs)
    if clash:
        raise UsageError(f"`output` {store} holds the input. Give a new folder, which may lie inside the input.")
