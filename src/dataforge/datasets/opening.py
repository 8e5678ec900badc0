"""Datasets as downloaded, as lists of records that workers can read."""

from pathlib import Path

from dataforge.core.errors import UsageError, unknown
from dataforge.datasets.folder import open_folder
from dataforge.datasets.known_layouts import detect_layout, open_download
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.datasets.shards import open_shards
from dataforge.datasets.source import Source
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import holds_shards, sets_within
from dataforge.system.locations import ASSETS

LAYOUT_NAMES = (*LAYOUTS, "folder", "shards")


def open_source(
    input: str | None,
    split: str | None = None,
    layout: str | None = None,
    labels: str | None = None,
    classes: str | None = None,
) -> Source:
    """Lists a dataset without opening its images. With no `input`, it is the built-in sample."""
    if layout and layout not in LAYOUT_NAMES:
        raise unknown("`layout`", layout, LAYOUT_NAMES)
    if input is None:
        if layout or labels or classes:
            raise UsageError("`layout`, `labels` and `classes` describe `input`, which is missing.")
        sample = ASSETS / "sample"
        return open_folder(sample / "images", split, sample / "labels", sample / "classes.txt", name="sample")

    store = open_store(input)
    root = store.path if isinstance(store, DiskStore) else None
    if root and not root.is_dir():
        problem = "is a file. Give the folder that holds the images" if root.exists() else "does not exist"
        raise UsageError(f"`input` {input} {problem}.")
    if not root or layout == "shards" or holds_shards(store):
        chosen = "shards"
    else:
        chosen = layout or ("folder" if labels else detect_layout(root))
    if chosen != "folder" and (labels or classes):
        raise UsageError(f"`labels` and `classes` are for a plain folder, but {input} has the layout {chosen}.")

    if not root or chosen == "shards":
        return open_shards(input, split)
    if chosen != "folder":
        return open_download(root, LAYOUTS[chosen], split)
    try:
        return open_folder(root, split, _path(labels), _path(classes), trust_names=layout == "folder")
    except UsageError as error:
        if inner := sets_within(store):
            raise UsageError(f"{error} To read shards, name one set, such as {root / inner[0]}.") from None
        raise


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text).expanduser().absolute()
