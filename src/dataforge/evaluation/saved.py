"""`predictions`: PNGs of train ids that some other program has saved."""

from pathlib import Path, PurePosixPath

import numpy as np

from dataforge.core.errors import SampleError, UsageError
from dataforge.core.size import Size
from dataforge.core.wording import listed
from dataforge.datasets.coding import as_they_are
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.imaging.decode import decode_label, read_picture
from dataforge.imaging.geometry import size_of
from dataforge.shards.reader import ShardSet
from dataforge.system.listing import list_files
from dataforge.system.reading import with_file


class SavedPredictions:
    """A file belongs to the image of the same name. Where names repeat, their folders must agree too."""

    def __init__(self, folder: str, data: ShardSet) -> None:
        self._root = Path(folder).expanduser()
        if not self._root.is_dir():
            raise UsageError(f"`predictions` {folder} is not a folder.")
        self._coding = as_they_are(255 if data.manifest.has_unnamed_classes else len(data.manifest.classes))
        by_name: dict[str, list[str]] = {}
        for path in list_files(self._root, {".png"}):
            by_name.setdefault(_name(path), []).append(path)
        sources = [entry.source for _, entry in data.all_entries()]
        self._files = [_nearest(source, by_name.get(_name(source), [])) for source in sources]
        owners = dict(zip(self._files, sources))
        if lost := [source for source, file in zip(sources, self._files) if not file or owners[file] != source]:
            raise UsageError(
                f"These images have no PNG of their own in `predictions` {folder}, such as "
                f"{PurePosixPath(lost[0]).stem}.png for the first:{listed(lost)}"
            )

    def read(self, index: int, size: Size) -> np.ndarray:
        path = self._root / self._files[index]
        try:
            predicted = self._coding.to_train_ids(decode_label(with_file(path, read_picture)).pixels)
        except SampleError as error:
            raise UsageError(f"{path} is no PNG of train ids: {error}.") from None
        if size_of(predicted) != size:
            raise UsageError(f"{path} is {size_of(predicted)}, but its image is {size}. Save it at the image's size.")
        return predicted


def _name(path: str) -> str:
    name = PurePosixPath(path).stem
    for layout in LAYOUTS.values():
        name = name.removesuffix(layout.image_suffix)
    return name


def _nearest(source: str, candidates: list[str]) -> str:
    """The one whose last folders agree with the source's for longest, or "" if that is not one alone."""

    def agreement(candidate: str) -> int:
        pairs = zip(["", *source.split("/")][-2::-1], ["", *candidate.split("/")][-2::-1])
        return next((depth for depth, (one, other) in enumerate(pairs) if one != other), len(source))

    best = max(map(agreement, candidates), default=0)
    winners = [candidate for candidate in candidates if agreement(candidate) == best]
    return winners[0] if len(winners) == 1 else ""
