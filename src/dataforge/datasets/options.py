"""The options that say which dataset to read, and how."""

import dataclasses

from dataforge.settings import Settings, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputOptions(Settings):
    """Where a dataset is, and whatever its files do not tell about it."""

    input: str | None = option(
        None, "A dataset's root, a folder of images, or shards. Default: the built-in sample.", metavar="DIR"
    )
    split: str | None = option(None, "Default: train, or the only split.", metavar="NAME")
    layout: str | None = option(None, "The dataset's layout, if its folders do not tell.", metavar="NAME")
    labels: str | None = option(None, "A plain folder's masks, named like its images.", metavar="DIR")
    classes: str | None = option(None, "A plain folder's class names, one per line.", metavar="FILE")
