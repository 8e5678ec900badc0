"""Shards back to folders, under the source's own names, for trainers that read files."""

import json
import os
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from dataforge.errors import UsageError
from dataforge.files import output_folder, read_text, written_whole
from dataforge.imaging import png
from dataforge.imaging.decode import decode_label
from dataforge.machine import usable_cores
from dataforge.progress import Progress
from dataforge.shards.manifest import Manifest
from dataforge.shards.reader import ShardSet
from dataforge.sources.layouts import LAYOUTS
from dataforge.threads import map_ahead

# Lists the files that exports wrote, since no other file may be replaced.
_LEDGER = ".dataforge-export.json"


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
    texts = _text_files(manifest, sorted(names.id for *_, names in samples))
    files = [names.image for *_, names in samples] + [names.label for _, entry, names in samples if entry.label]
    if len(set(files)) < len(files):
        raise UsageError(f"Two samples of {location} have the same source, so they cannot both be exported.")
    _claim(folder, dict.fromkeys(files, manifest.hash) | dict.fromkeys(texts, ""), overwrite)

    def write(name: str, data: bytes) -> None:
        with written_whole(folder / name, durable=False) as temporary:
            temporary.write_bytes(data)

    def write_sample(index: int) -> None:
        shard, entry, names = samples[index]
        write(names.image, shards.member(shard, entry.image))
        if entry.label:
            label = shards.member(shard, entry.label)
            if layout:
                label = png.encode(layout.labels[layout.exported].coding.to_stored(decode_label(label).pixels))
            write(names.label, label)

    with Progress(quiet) as progress:
        progress.begin(len(samples), "samples")
        for done, _ in enumerate(map_ahead(write_sample, range(len(samples)), usable_cores()), 1):
            progress.update(done)
    for name, text in texts.items():
        write(name, text.encode())
    return len(samples)


def _names(source: str, manifest: Manifest) -> _Names:
    path = PurePosixPath(source)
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


def _text_files(manifest: Manifest, ids: list[str]) -> dict[str, str]:
    layout = LAYOUTS.get(manifest.layout)
    if layout and layout.lists and manifest.split in layout.splits:
        return {layout.lists[-1].format(split=manifest.split): "".join(f"{id}\n" for id in ids)}
    if not layout and manifest.labelled:
        return {"classes.txt": "".join("{} {} {} {}\n".format(name, *colour) for name, colour in manifest.classes)}
    return {}


def _claim(folder: Path, wanted: dict[str, str], overwrite: bool) -> None:
    """`wanted` maps each file to the hash of the set that it comes from."""
    ledger = output_folder(folder, "the folder") / _LEDGER
    written = json.loads(read_text(ledger)) if ledger.exists() else {}
    displaced = {written[name] for name, hash in wanted.items() if written.get(name, hash) != hash}
    # The rest of a set that is being replaced goes too, or a trainer would see a mixture of both.
    stale = [name for name, hash in written.items() if hash in displaced]
    root = folder.resolve()
    for parent in {(folder / name).parent for name in [*wanted, *stale]}:
        if not parent.resolve().is_relative_to(root):
            raise UsageError(f"{parent} leads out of {folder}, through a link. Export into another folder.")
    for name in wanted:
        if name not in written and os.path.lexists(folder / name):
            raise UsageError(f"{folder / name} exists, and no export wrote it. Export into another folder.")
    if displaced and not overwrite:
        raise UsageError(f"{folder} holds an export of other shards. Choose another folder, or add --overwrite.")
    for name in stale:
        (folder / name).unlink(missing_ok=True)
        del written[name]
    with written_whole(ledger) as temporary:
        temporary.write_text(json.dumps(written | wanted))
