"""Exports a known dataset as its trainers expect it."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from dataforge.core.errors import UsageError
from dataforge.datasets.exporter import Exported, Exporter
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.imaging import png
from dataforge.imaging.decode import decode_label
from dataforge.shards.manifest import Manifest


class KnownExporter(Exporter):
    """Writes the layout's own folders, without those that its archives unpack into."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__(manifest)
        self._layout = LAYOUTS[manifest.layout]
        self._labels = self._layout.labels[self._layout.exported]
        self._split = self._layout.splits.get(manifest.split, "")

    def image_path(self, sample: Exported) -> str:
        return f"{self._layout.images[0].format(split=self._split)}/{self._inner(sample)}"

    def label_path(self, sample: Exported) -> str | None:
        folder = self._labels.folder.format(split=self._split)
        return f"{folder}/{self._name(sample)}{self._labels.ending}" if self.manifest.labelled else None

    def label_file(self, sample: Exported, label: bytes) -> bytes:
        return png.encode(self._labels.coding.to_stored(decode_label(label).pixels))

    def split_files(self, samples: Sequence[Exported]) -> dict[str, str]:
        if not self._layout.lists or self.manifest.split not in self._layout.splits:
            return {}
        names = sorted(map(self._name, samples))
        return {self._layout.lists[-1].format(split=self.manifest.split): "".join(f"{name}\n" for name in names)}

    def _name(self, sample: Exported) -> str:
        """The name that an image shares with its label, as split lists have it."""
        return str(self._inner(sample).with_suffix("")).removesuffix(self._layout.image_suffix)

    def _inner(self, sample: Exported) -> PurePosixPath:
        """The image's path within the folder of its split."""
        path = PurePosixPath(sample.source)
        for wrapper in ("", *self._layout.wrappers):
            for images in self._layout.images:
                if path.is_relative_to(start := PurePosixPath(wrapper, images.format(split=self._split))):
                    return path.relative_to(start)
        raise UsageError(
            f"The sample {sample.source!r} does not belong to the layout {self._layout.name}. Nothing was exported."
        )
