"""The options that every kind takes."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from dataforge.errors import UsageError, unknown
from dataforge.kinds import KINDS, make_kind
from dataforge.kinds.base import Kind
from dataforge.machine import Device
from dataforge.settings import Settings, Size, flag, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class JobOptions(Settings):
    """What is made. Each job of a recipe has its own."""

    input: str | None = option(
        None, "A dataset's root, a folder of images, or shards. Default: the built-in sample.", metavar="DIR"
    )
    split: str | None = option(None, "Default: train, or the only split.", metavar="NAME")
    layout: str | None = option(None, "The dataset's layout, if its folders do not tell.", metavar="NAME")
    labels: str | None = option(None, "A plain folder's masks, named like its images.", metavar="DIR")
    classes: str | None = option(None, "A plain folder's class names, one per line.", metavar="FILE")
    output: str | None = option(
        None, "A folder or URL. Default: dataforge-out/<source>-<split>-<variant>.", metavar="DIR"
    )
    resize: int | None = option(None, "Resize the shorter side to this, before the kind.", low=1, high=10_000)
    crop: Size | None = option(None, "Then crop the centre to this size.", metavar="WxH")
    seed: int = option(0, "With a sample's key, decides all that is drawn for it.", low=0, high=2**53 - 1)
    limit: int | None = option(None, "Make only this many samples, from all over the dataset.", low=1)
    shard_size: int | None = option(None, "Samples per shard. Default: from the input's size.", low=1)
    format: Literal["png", "jpg", "webp"] = option("png", "Of the images. Only jpg is lossy.")
    overwrite: bool = option(False, "Replace a set of other settings or input, once the new one is whole.")
    skip_bad: bool = option(False, "Finish without unpaired files and failed samples, and list them.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    """Where it is made."""

    device: Device = option("auto", "auto takes GPUs if there are any.")
    workers: int | None = option(None, "Default: one per GPU, or as many as fit. 0 works without Ray.", low=0)
    address: str | None = option(None, "Join this Ray cluster. Default: a private local Ray.", metavar="HOST:PORT")
    part: str | None = option(None, "Make every N-th shard from I (0-based), for job arrays.", metavar="I/N")
    timeout: float = option(3600.0, "Seconds without progress before a worker counts as lost.", low=1)
    traceback: bool = option(False, "Show the traceback of an unexpected error in a kind, also from a worker.")
    dry_run: bool = option(False, "Estimate counts, disk and time from a few samples. Writes no shards.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.address and self.workers == 0:
            raise UsageError("--workers 0 works in this process, so it cannot go with --address.")
        match = re.fullmatch(r"(\d+)/(\d+)", self.part or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"--part takes I/N with I from 0 to N-1, such as 0/4, not {self.part!r}.")

    def own_shards(self, count: int) -> range:
        first, step = map(int, (self.part or "0/1").split("/"))
        return range(first, count, step)


def split_off(settings: type[Settings], values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that `settings` takes, and the rest."""
    own = {name: value for name, value in values.items() if name in settings.options()}
    return own, {name: value for name, value in values.items() if name not in own}


def check_names(names: Iterable[str]) -> None:
    """Refuses a name that no kind knows, with the nearest one that some kind does."""
    owners: list[type[Settings]] = [JobOptions, RunOptions, *KINDS.values()]
    known = dict.fromkeys(name for settings in owners for name in settings.options())
    for name in names:
        if name not in known:
            raise unknown("option", flag(name), map(flag, known))


def make_job(kind: Kind | str, values: Mapping[str, Any]) -> tuple[Kind, JobOptions]:
    common, rest = split_off(JobOptions, values)
    check_names(name for name in rest if isinstance(kind, str) or name not in kind.options())
    return make_kind(kind, rest), JobOptions(**common)
