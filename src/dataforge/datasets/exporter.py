"""What a format tells `export`: where each file goes, and what it holds."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from dataforge.shards.manifest import Manifest


class Exported(NamedTuple):
    """One sample of a set."""

    source: str
    annotation: str  # what its format's reader kept for this, if anything
    target: int | None = None


class Exporter:
    """Writes `images/` and `labels/`, as train ids. A format overrides what it does otherwise."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def image_path(self, sample: Exported) -> str:
        """A sample with a target goes into a folder for its class, whose number keeps the classes in order."""
        if sample.target is None:
            return f"images/{sample.source}"
        name = re.sub(r"\W+", "_", self.manifest.classes[sample.target].name)[:60]
        return f"{self.manifest.split}/{sample.target:05d}_{name}/{sample.source.replace('/', '_')}"

    def label_path(self, sample: Exported) -> str | None:
        """None if the sample has no label file of its own."""
        return f"labels/{PurePosixPath(sample.source).with_suffix('.png')}" if self.manifest.labelled else None

    def label_file(self, sample: Exported, label: bytes) -> bytes:
        """What goes to `label_path`. `label` is the shard's PNG of train ids."""
        return label

    def split_files(self, samples: Sequence[Exported]) -> dict[str, str]:
        """The text of the files that describe just these samples, by path."""
        return {}

    def shared_files(self) -> dict[str, str]:
        """The text of the files that are the same for all the splits, by path."""
        return {}


class InPlaceExporter(Exporter):
    """Puts each image at its own path in the source, for formats that write the source's own structure."""

    def image_path(self, sample: Exported) -> str:
        return sample.source

    def label_path(self, sample: Exported) -> str | None:
        return None
