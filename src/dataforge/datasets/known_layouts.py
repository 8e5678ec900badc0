"""Recognises and lists a dataset that has one of the known layouts."""

import itertools
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from dataforge.core.errors import SampleError, UsageError
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.datasets.layouts import Labels, Layout, Palette
from dataforge.datasets.pairs import FileReader, pair
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.datasets.source import Source, choose_split
from dataforge.imaging.decode import open_picture
from dataforge.system.listing import IMAGE_EXTENSIONS, list_files
from dataforge.system.reading import read_lines


def detect_layout(root: Path) -> str:
    """The layout whose markers are there, or `folder`."""
    found = [
        name
        for name, layout in LAYOUTS.items()
        if any(_has_marker(root / base, marker) for base in ("", *layout.wrappers) for marker in layout.markers)
    ]
    if len(found) > 1:
        raise UsageError(f"{root} could be read as {' or '.join(found)}. Choose with `layout`.")
    return found[0] if found else "folder"


def _has_marker(folder: Path, marker: str | Palette) -> bool:
    if isinstance(marker, str):
        return any(folder.glob(marker))
    for path in itertools.islice(folder.glob(marker.pattern), 8):
        try:
            with path.open("rb") as file:
                picture = open_picture(file)
                colours = picture.getpalette() if picture.mode == "P" else None
        except (SampleError, OSError):
            continue
        return bool(colours and all(tuple(colours[3 * i : 3 * i + 3]) == c for i, c in marker.entries.items()))
    return False


def open_download(root: Path, layout: Layout, wanted_split: str | None) -> Source:
    available = [name for name in layout.splits if _Split(root, layout, name).exists()]
    if not available:
        expected = " and ".join(paths[0].format(split="<split>") for paths in (layout.images, layout.lists) if paths)
        raise UsageError(f"{root} lacks the {layout.name} images. Unpack them there, so that it holds {expected}.")
    split = _Split(root, layout, choose_split(wanted_split, available, root))

    image_folder = split.find(layout.images) or ""
    images = split.named_files(image_folder, layout.image_suffix, IMAGE_EXTENSIONS)
    chosen, labels = layout.labels[0], None
    if split.name not in layout.unlabelled:
        chosen, labels = max(((kind, split.labels(kind)) for kind in layout.labels), key=lambda both: len(both[1]))
        if not labels:
            raise UsageError(
                f"{root} lacks the {layout.name} labels, {split.filled(chosen.folder)}/*{chosen.ending}. Unpack "
                f"them there, or take the images without labels: `input` {root / image_folder}"
            )
    wrapper = next((f"{name}/" for name in layout.wrappers if image_folder.startswith(f"{name}/")), "")
    records, unpaired = pair(images, labels, keys_under=wrapper)
    absent = (split.listed or set()) - {name for name, _ in [*images, *(labels or [])]}
    unpaired += [Failure(name, "is in the split's list, but has no files") for name in sorted(absent)]
    info = DatasetInfo(layout.name, layout.name, split.name, labels is not None, layout.classes)
    return Source(info, FileReader(root, root, chosen.coding), records, unpaired)


class _Split:
    def __init__(self, root: Path, layout: Layout, name: str) -> None:
        self.root, self.layout, self.name = root, layout, name
        path = self.find(layout.lists)
        # Some lists give paths, and the label's beside the image's.
        self.listed = {PurePosixPath(line.split()[0]).stem for line in read_lines(root / path)} if path else None

    def filled(self, pattern: str) -> str:
        return pattern.format(split=self.layout.splits[self.name])

    def find(self, patterns: Iterable[str]) -> str | None:
        """The first of `patterns` that exists, relative to the root."""
        bases = ["", *(f"{wrapper}/" for wrapper in self.layout.wrappers)]
        paths = (base + self.filled(pattern) for pattern in patterns for base in bases)
        return next((path for path in paths if (self.root / path).exists()), None)

    def exists(self) -> bool:
        images = self.find(self.layout.images)
        return bool(images and self._parts(images)) and (self.listed is not None or not self.layout.lists)

    def labels(self, kind: Labels) -> list[tuple[str, str]]:
        suffix, _, extension = kind.ending.rpartition(".")
        folder = self.find([kind.folder])
        files = self.named_files(folder, suffix, {f".{extension}"}) if folder else []
        longer = tuple(other.ending for other in self.layout.labels if len(other.ending) > len(kind.ending))
        return [(name, path) for name, path in files if not path.endswith(longer)]

    def named_files(self, folder: str, suffix: str, extensions: Collection[str]) -> list[tuple[str, str]]:
        files = []
        for part in self._parts(folder):
            for path in list_files(self.root / folder / part, extensions):
                stem = part + path.rpartition(".")[0]
                name = stem.removesuffix(suffix)
                if stem.endswith(suffix) and (self.listed is None or name in self.listed):
                    files.append((name, f"{folder}/{part}{path}"))
        return files

    def _parts(self, folder: str) -> list[str]:
        parts = (f"{self.filled(part)}/" if part else "" for part in self.layout.parts)
        return [part for part in parts if (self.root / folder / part).is_dir()]
