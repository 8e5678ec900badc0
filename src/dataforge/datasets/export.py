"""Shards back to folders, under the source's own names, for trainers that read files."""

import contextlib
import hashlib
import io
import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from dataforge.core.classes import LabelClass, unnamed_classes
from dataforge.core.errors import SampleError, UsageError
from dataforge.core.wording import listed
from dataforge.datasets.exporter import Exported, Exporter
from dataforge.datasets.formats.known_export import KnownExporter
from dataforge.datasets.formats.table import FORMATS
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.datasets.source import ANNOTATION
from dataforge.imaging.decode import decode_image, open_picture
from dataforge.imaging.encode import encode_as_named, format_of_name
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import Manifest, variants_within
from dataforge.shards.owned import Owned, OwnedFiles
from dataforge.shards.reader import REMEDY, ShardSet, wrong_hashes
from dataforge.system.machine import usable_cores
from dataforge.system.messages import log
from dataforge.system.progress import Progress
from dataforge.system.reading import read_text
from dataforge.system.threads import map_ahead
from dataforge.system.writing import output_folder

_CLASSES = "classes.txt"
_FIRST_LEDGER = ".dataforge-export.json"
_SHARED = ""  # the group of the files that all the splits share


def export_set(
    location: str, folder: Path, *, overwrite: bool = False, keep_bytes: bool = False, quiet: bool = False
) -> int:
    """Writes a set's files into `folder`, or each set of a folder of variants into a subfolder. Returns the count.

    Each image is written in the format that its name says. With `keep_bytes` it is the shard's, whatever its name.
    That is always so for the known datasets and for plain folders, whose trainers go by a file's content.
    """
    store = open_store(location)
    with Progress(quiet) as progress:
        places = [(store.url_of(name), folder / name) for name in variants_within(store)] or [(location, folder)]
        return sum(_export(ShardSet(source), target, overwrite, keep_bytes, progress) for source, target in places)


def _export(shards: ShardSet, folder: Path, overwrite: bool, keep_bytes: bool, progress: Progress) -> int:
    manifest = shards.manifest
    keep_bytes = keep_bytes or manifest.layout not in FORMATS
    if damaged := [f"{name}: {problem}" for name, problem in wrong_hashes(shards.store, manifest).items()]:
        raise UsageError(f"{shards.store} is damaged, so nothing was exported. {REMEDY}{listed(damaged)}")
    exporter, samples = _exporter_and_samples(shards)
    images = [_checked(exporter.image_path(sample)) for sample in samples]
    labels = [(path := exporter.label_path(sample)) and _checked(path) for sample in samples]
    files = [*images, *filter(None, labels)]
    if len(set(files)) < len(files):
        raise UsageError(f"Two samples of {shards.store} have the same source, so they cannot both be exported.")
    texts = {_checked(path): text for path, text in exporter.split_files(samples).items()}
    shared = {_checked(path): text for path, text in exporter.shared_files().items()}

    owned = _owned_files(folder, overwrite)
    stale = _replaced_by(manifest, [*files, *texts], owned, overwrite)
    _check_places(folder, [*files, *texts, *shared, *stale])
    staying = owned.entries.keys() - {*files, *texts, *shared, *stale, _CLASSES}
    if type(exporter) is Exporter and manifest.labelled:
        shared = {_CLASSES: text} if (text := _class_file(manifest, owned, bool(staying))) else {}
    elif staying:
        _refuse_other_shared_files(shared, owned)
    if not keep_bytes and manifest.settings["format"] != "jpg" and "JPEG" in map(format_of_name, images):
        log.info("Images that are named as JPEGs become JPEGs of quality 100. `keep_bytes=True` keeps exact pixels.")

    with owned.replacing(removing=stale) as add:

        def write(name: str, data: bytes, group: str = _group(manifest)) -> None:
            # Not even `overwrite=True` replaces a stranger here: the folder may be the dataset itself.
            if name not in owned.entries and owned.objection(name, hashlib.sha256(data).hexdigest()):
                raise UsageError(
                    f"{owned.store.url_of(name)} exists, and no export wrote it. Export into another folder."
                )
            add(name, data, group)

        def write_sample(index: int) -> None:
            shard, entry = entries[index]
            image = shards.member(shard, entry.image)
            write(images[index], image if keep_bytes else _as_named(image, images[index]))
            if (path := labels[index]) and entry.label:
                write(path, exporter.label_file(samples[index], shards.member(shard, entry.label)))

        entries = list(shards.all_entries())
        progress.begin(len(samples), "samples")
        with contextlib.closing(map_ahead(write_sample, range(len(samples)), usable_cores())) as written:
            for done, _ in enumerate(written, 1):
                progress.update(done, manifest.name)
        for name, text in (texts | shared).items():
            write(name, text.encode(errors="surrogateescape"), _SHARED if name in shared else _group(manifest))
    owned.store.remove(_FIRST_LEDGER)
    return len(samples)


def _exporter_and_samples(shards: ShardSet) -> tuple[Exporter, list[Exported]]:
    """The source's own structure, if its annotations still fit the images. Otherwise `images/` and `labels/`."""
    manifest = shards.manifest
    samples = [Exported(entry.source, "", entry.target) for _, entry in shards.all_entries()]
    for sample in samples:
        _checked(sample.source)
    if manifest.layout in LAYOUTS:
        return KnownExporter(manifest), samples
    own = FORMATS[manifest.layout].exporter if manifest.layout in FORMATS else None
    if own and manifest.labelled:
        kept = [sample._replace(annotation=shards.meta(i).get(ANNOTATION, "")) for i, sample in enumerate(samples)]
        if all(sample.annotation for sample in kept):
            return own(manifest), kept
        log.info("The pixels have moved, so the source's annotation files no longer fit. Writing masks instead.")
    elif own:
        return own(manifest), samples
    return Exporter(manifest), samples


def _checked(path: str) -> str:
    """A path within the export, with the same bytes under any locale."""
    as_on_windows = PureWindowsPath(path)  # which takes both kinds of slash
    if not as_on_windows.name or as_on_windows.anchor or ".." in as_on_windows.parts or "\0" in path:
        raise UsageError(f"The sample {path!r} has a path that leads out of its dataset. Nothing was exported.")
    return os.fsdecode(path.encode(errors="surrogateescape"))


def _as_named(image: bytes, name: str) -> bytes:
    try:
        if open_picture(io.BytesIO(image)).format == format_of_name(name):
            return image
        return encode_as_named(decode_image(image).pixels, name)
    except SampleError as error:
        raise UsageError(f"Nothing was exported: {error}. Add `keep_bytes=True`.") from None


def _refuse_other_shared_files(shared: dict[str, str], owned: OwnedFiles) -> None:
    for name, text in shared.items():
        if name in owned.entries and hashlib.sha256(text.encode()).hexdigest() not in owned.entries[name].hashes:
            raise _relied_on(owned, name)


def _relied_on(owned: OwnedFiles, name: str) -> UsageError:
    return UsageError(
        f"{owned.store.url_of(name)} has other classes than this set, and the exports that are there rely on it. "
        "Export into another folder."
    )


def _replaced_by(manifest: Manifest, files: list[str], owned: OwnedFiles, overwrite: bool) -> list[str]:
    """The files of earlier exports that this one displaces. All of them go, or a trainer would see a mixture."""
    groups = {owned.entries[name].group for name in files if name in owned.entries}
    others = groups - {_group(manifest), manifest.hash, _SHARED}
    if others and not overwrite:
        raise UsageError(
            f"{owned.store} holds an export of other shards. Choose another folder, or add `overwrite=True`."
        )
    return [name for name, entry in owned.entries.items() if entry.group in others]


def _group(manifest: Manifest) -> str:
    """What tells this set's files from those of other exports in the same folder."""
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
    raise _relied_on(owned, _CLASSES)


def _class_lines(classes: Iterable[LabelClass]) -> str:
    return "".join("{} {} {} {}\n".format(name, *colour) for name, colour in classes)


def _owned_files(folder: Path, overwrite: bool) -> OwnedFiles:
    owned = OwnedFiles(DiskStore(output_folder(folder, "the folder")), overwrite=overwrite)
    # Version 0.1 listed each file with its set, but not with its hash. Such a file counts as edited if it differs.
    listed_before = owned.store.read_json(_FIRST_LEDGER)
    if isinstance(listed_before, dict):
        owned.entries = {name: Owned([], str(group)) for name, group in listed_before.items()} | owned.entries
    return owned
