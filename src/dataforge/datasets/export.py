"""Shards back to folders, under the source's own names, for trainers that read files."""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from dataforge.core.classes import LabelClass, unnamed_classes
from dataforge.core.errors import UsageError
from dataforge.core.wording import listed
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.imaging import png
from dataforge.imaging.decode import decode_label
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.manifest import Manifest
from dataforge.shards.owned import Owned, OwnedFiles
from dataforge.shards.reader import REMEDY, ShardSet, wrong_hashes
from dataforge.system.machine import usable_cores
from dataforge.system.progress import Progress
from dataforge.system.reading import read_text
from dataforge.system.threads import map_ahead
from dataforge.system.writing import output_folder

_CLASSES = "classes.txt"
_FIRST_LEDGER = ".dataforge-export.json"


class _Names(NamedTuple):
    image: str
    label: str
    id: str  # as split lists have it


def export_set(location: str, folder: Path, *, overwrite: bool = False, quiet: bool = False) -> int:
    """Images keep their bytes, whatever their name's extension, so nothing is lost. Returns the count."""
    shards = ShardSet(location)
    manifest = shards.manifest
    layout = LAYOUTS.get(manifest.layout)
    samples = [(shard, entry, _names(entry.source, manifest)) for shard, entry in shards.all_entries()]
    files = [names.image for *_, names in samples] + [names.label for _, entry, names in samples if entry.label]
    if len(set(files)) < len(files):
        raise UsageError(f"Two samples of {location} have the same source, so they cannot both be exported.")
    if damaged := [f"{name}: {problem}" for name, problem in wrong_hashes(shards.store, manifest).items()]:
        raise UsageError(f"{shards.store} is damaged, so nothing was exported. {REMEDY}{listed(damaged)}")

    owned = _owned_files(folder, overwrite)
    texts = _split_lists(manifest, sorted(names.id for *_, names in samples))
    stale = _replaced_by(manifest, [*files, *texts], owned, overwrite)
    _check_places(folder, [*files, *texts, *stale])
    if not layout and manifest.labelled:
        staying = owned.entries.keys() - {*files, *stale, _CLASSES}
        if text := _class_file(manifest, owned, shared=bool(staying)):
            texts[_CLASSES] = text

    with Progress(quiet) as progress, owned.replacing(removing=stale) as add:

        def write(name: str, data: bytes, group: str = _group(manifest)) -> None:
            # Not even `overwrite=True` replaces a stranger here: the folder may be the dataset itself.
            if name not in owned.entries and owned.objection(name, hashlib.sha256(data).hexdigest()):
                raise UsageError(
                    f"{owned.store.url_of(name)} exists, and no export wrote it. Export into another folder."
                )
            add(name, data, group)

        def write_sample(index: int) -> None:
            shard, entry, names = samples[index]
            write(names.image, shards.member(shard, entry.image))
            if entry.label:
                label = shards.member(shard, entry.label)
                if layout:
                    label = png.encode(layout.labels[layout.exported].coding.to_stored(decode_label(label).pixels))
                write(names.label, label)

        progress.begin(len(samples), "samples")
        with contextlib.closing(map_ahead(write_sample, range(len(samples)), usable_cores())) as written:
            for done, _ in enumerate(written, 1):
                progress.update(done)
        for name, text in texts.items():
            write(name, text.encode(errors="surrogateescape"), "" if name == _CLASSES else _group(manifest))
    owned.store.remove(_FIRST_LEDGER)
    return len(samples)


def _names(source: str, manifest: Manifest) -> _Names:
    path = PurePosixPath(os.fsdecode(source.encode()))  # the same bytes under any locale
    if not path.name or PureWindowsPath(source).anchor or ".." in PureWindowsPath(source).parts or "\0" in source:
        raise UsageError(f"The sample {source!r} has a path that leads out of its dataset. Nothing was exported.")
    layout = LAYOUTS.get(manifest.layout)
    if not layout:
        return _Names(f"images/{path}", f"labels/{path.with_suffix('.png')}", path.stem)
    split = layout.splits.get(manifest.split, "")
    labels = layout.labels[layout.exported]
    for wrapper in ("", *layout.wrappers):
        for images in layout.images:
            if path.is_relative_to(start := PurePosixPath(wrapper, images.format(split=split))):
                inner = path.relative_to(start)
                name = str(inner.with_suffix("")).removesuffix(layout.image_suffix)
                image = f"{layout.images[0].format(split=split)}/{inner}"
                return _Names(image, f"{labels.folder.format(split=split)}/{name}{labels.ending}", name)
    raise UsageError(f"The sample {source!r} does not belong to the layout {layout.name}. Nothing was exported.")


def _split_lists(manifest: Manifest, ids: list[str]) -> dict[str, str]:
    layout = LAYOUTS.get(manifest.layout)
    if layout and layout.lists and manifest.split in layout.splits:
        return {layout.lists[-1].format(split=manifest.split): "".join(f"{id}\n" for id in ids)}
    return {}


def _replaced_by(manifest: Manifest, files: list[str], owned: OwnedFiles, overwrite: bool) -> list[str]:
    """The files of earlier exports that this one displaces. All of them go, or a trainer would see a mixture."""
    groups = {owned.entries[name].group for name in files if name in owned.entries}
    others = groups - {_group(manifest), manifest.hash, ""}
    if others and not overwrite:
        raise UsageError(
            f"{owned.store} holds an export of other shards. Choose another folder, or add `overwrite=True`."
        )
    return [name for name, entry in owned.entries.items() if entry.group in others]


def _group(manifest: Manifest) -> str:
    return f"{manifest.hash} {manifest.content}"


def _check_places(folder: Path, names: list[str]) -> None:
    root = folder.resolve()
    for parent in {(folder / name).parent for name in names}:
        if not parent.resolve().is_relative_to(root):
            raise UsageError(f"{parent} leads out of {folder}, through a link. Export into another folder.")


def _class_file(manifest: Manifest, owned: OwnedFiles, shared: bool) -> str | None:
    """None if the one that is there serves. `shared` says that other exports stay in the folder, and rely on it."""
    text = _class_lines(manifest.classes)
    there = read_text(Path(owned.store.url, _CLASSES)) if owned.store.exists(_CLASSES) else text
    if there == text or not shared:
        return text
    # Unnamed classes go up to the highest id that a set happens to hold, so the longer list serves both.
    if manifest.has_unnamed_classes and there == _class_lines(unnamed_classes(len(there.splitlines()))):
        return max(text, there, key=len)
    if owned.objection(_CLASSES) and manifest.has_unnamed_classes and len(there.splitlines()) >= len(manifest.classes):
        return None  # the user has named them
    raise UsageError(
        f"{owned.store.url_of(_CLASSES)} has other classes than this set, and the exports that are there rely on it. "
        "Export into another folder."
    )


def _class_lines(classes: Iterable[LabelClass]) -> str:
    return "".join("{} {} {} {}\n".format(name, *colour) for name, colour in classes)


def _owned_files(folder: Path, overwrite: bool) -> OwnedFiles:
    owned = OwnedFiles(DiskStore(output_folder(folder, "the folder")), overwrite=overwrite)
    # Version 0.1 listed each file with its set, but not with its hash. Such a file counts as edited if it differs.
    listed_before = owned.store.read_json(_FIRST_LEDGER)
    if isinstance(listed_before, dict):
        owned.entries = {name: Owned([], str(group)) for name, group in listed_before.items()} | owned.entries
    return owned
