"""Random sequences of ordinary mistakes around one output folder, checked against three invariants.

1. A set that a command calls finished equals a fresh run on its input.
2. A finished set is never lost or changed unless that was asked for.
3. No file of the user's is touched.
"""

import contextlib
import hashlib
import json
import os
import random
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from PIL import Image

import dataforge
from dataforge.shards.disk_store import DiskStore

SAMPLES, SHARD_SIZE = 6, 2
STEPS = 14


class Made(NamedTuple):
    """What a finished set was made from."""

    contents: tuple[bytes, ...]  # of each sample's files
    cells: int
    places: frozenset[Path]


class Trial:
    """The input is a folder of links to a disk, so that the disk can be unplugged."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.random, self.folder, self.output = random.Random(seed), folder, folder / "out"
        self.cells, self.plugged, self.places = 3, True, 0
        self.made: Made | None = None
        self.foreign: dict[str, bytes] = {}
        self.records_damaged = False
        self.damaged_manifests: set[bytes] = set()
        self.struck: Counter[str] = Counter()
        self.history: list[str] = []
        self._new_place(copy=False)

    def run(self) -> Counter[str]:
        """Returns the faults that took effect. Raises `AssertionError`, with the steps so far."""
        faults = self.edit, self.swap, self.move, self.other_dataset, self.unplug, self.damage, self.damage
        faults += self.change_settings, self.add_own_file, self.interrupt, self.interrupt
        try:
            self.generate()
            for _ in range(STEPS):
                if self.random.random() < 0.45:
                    self.generate(overwrite=self.random.random() < 0.3)
                    continue
                fault = self.random.choice(faults)
                self.history.append(fault.__name__)
                self.struck[fault.__name__] += fault()
            self.generate()
            if not self.plugged:
                self.unplug()
            assert self.generate(overwrite=True), "--overwrite does not finish"
        except Exception as error:
            error.add_note("after: " + "; ".join(self.history))
            raise
        return +self.struck

    # What happens to the input. Each returns whether it took effect.

    def edit(self) -> bool:
        """In place, and with the size and time that the file had."""
        if self.plugged:
            with _keeping_times(path := self.disk / f"images/{self.random.randrange(SAMPLES)}.bmp"):
                self._draw(path)
        return self.plugged

    def swap(self) -> bool:
        if self.plugged:
            one, other = (self.disk / f"labels/{number}.bmp" for number in self.random.sample(range(SAMPLES), 2))
            with _keeping_times(one), _keeping_times(other):
                first, second = one.read_bytes(), other.read_bytes()
                one.write_bytes(second), other.write_bytes(first)
        return self.plugged

    def move(self) -> bool:
        if self.plugged:
            self._new_place(copy=True)
        return self.plugged

    def other_dataset(self) -> bool:
        """With the same file names, elsewhere or in the same place."""
        if self.plugged and self.random.random() < 0.5:
            self._new_place(copy=False)
        elif self.plugged:
            for path in self.disk.glob("*/*.bmp"):
                self._draw(path)
        return self.plugged

    def unplug(self) -> bool:
        """Or plugs it in again."""
        away = self.disk.with_suffix(".away")
        self.disk.rename(away) if self.plugged else away.rename(self.disk)
        self.plugged = not self.plugged
        return not self.plugged

    def change_settings(self) -> bool:
        self.cells = 7 - self.cells
        return True

    # What happens to the output.

    def damage(self) -> bool:
        files = [path for path in sorted(self.output.rglob("*")) if path.is_file() and path.name not in self.foreign]
        if not (files := [path for path in files if path.stat().st_size]):
            return False
        path, how = self.random.choice(files), self.random.choice(["delete", "cut", "flip"])
        self.history[-1] += f" {how} {path.relative_to(self.output)}"
        data = bytearray(path.read_bytes())
        at = self.random.randrange(len(data))
        data[at] ^= 1 << self.random.randrange(8)
        if how == "delete":
            path.unlink()
        else:
            with _keeping_times(path):
                path.write_bytes(data[:at] if how == "cut" else data)
            if path.name == "manifest.json":
                self.damaged_manifests.add(path.read_bytes())
            if path.name == "README.md":  # nothing tells that from an edit
                self.foreign[path.name] = path.read_bytes()
        self.records_damaged |= path.parent != self.output
        return True

    def add_own_file(self) -> bool:
        name = self.random.choice(["notes.txt", "README.md"])
        if name == "README.md" and not (self.output / name).exists():
            return False
        with (self.output / name).open("a") as file:
            file.write("My notes.\n")
        self.foreign[name] = (self.output / name).read_bytes()
        return True

    def interrupt(self) -> bool:
        """Ctrl-C before a random one of the run's changes to the folder, and then the same command again."""
        overwrite, before = self.random.random() < 0.6, self._finished_set()
        with _interrupted_before(self.random.randrange(20)) as fired:
            self.generate(overwrite, fired)
        if not fired:
            return False
        if before and self._finished_set() == before and self.random.random() < 0.5:
            return True  # the user thinks again, and still has the old set
        finished = self.generate(overwrite)
        assert finished or not before or self._finished_set() == before, "an interruption lost the set"
        return True

    def generate(self, overwrite: bool = False, interrupted: Sequence[bool] = ()) -> bool:
        """Whole, or in two parts. Returns whether it finished."""
        parts = self.random.choice([[None], [None], ["0/2", "1/2"], ["1/2", "0/2"]])
        self.history.append(f"generate {parts}{' overwrite' * overwrite}")
        before, finished = self._finished_set(), False
        with contextlib.suppress(dataforge.DataforgeError, KeyboardInterrupt):
            finished = [self._generate(self.output, part=part, overwrite=overwrite) for part in parts][-1]
        after = self._finished_set()
        self._check_foreign_files()
        now = Made(self._contents() if self.plugged else (), self.cells, frozenset([self.links]))
        same = self.made is not None and now[:2] == self.made[:2]
        if finished:
            assert after == self._fresh(), "the finished set is not a fresh run's"
        elif not interrupted:
            assert not (same and not self._holds_other_settings()), "the same command does not resume"
        if before and after != before:
            assert after or interrupted, "a finished set was lost"
            assert overwrite or self._is_small_edit(now), "a finished set was replaced unasked"
        if finished or (after and after != before):
            self.made = now._replace(places=now.places | self.made.places) if self.made else now
        return finished

    def _is_small_edit(self, now: Made) -> bool:
        assert self.made
        changed = sum(old != new for old, new in zip(self.made.contents, now.contents, strict=True))
        in_place = self.links in self.made.places or self.records_damaged
        return now.cells == self.made.cells and changed <= SAMPLES // 2 and in_place

    def _holds_other_settings(self) -> bool:
        """As after an --overwrite that was interrupted while it moved its shards in."""
        return len({path.name.split("-")[2] for path in self.output.glob("*.tar")}) > 1 or (
            len(list(self.output.glob(".dataforge/job-*"))) > 1
        )

    def _generate(self, output: Path, **options: Any) -> bool:
        job = {"labels": self.links / "labels", "n": self.cells, "shard_size": SHARD_SIZE, "workers": 0, "quiet": True}
        return dataforge.generate("shuffle", self.links / "images", output, **job, **options)[0].finished

    def _fresh(self) -> dict[str, bytes] | None:
        fresh = self.folder / f"fresh-{self.cells}-{hashlib.sha256(b''.join(self._contents())).hexdigest()}"
        if not fresh.exists():
            self._generate(fresh)
        return self._finished_set(fresh)

    def _finished_set(self, folder: Path | None = None) -> dict[str, bytes] | None:
        """The manifest and its tars, if they are all intact. It does not rely on dataforge's own checks."""
        folder = folder or self.output
        try:
            manifest = json.loads((folder / "manifest.json").read_bytes())
            files = {shard["url"]: (folder / shard["url"]).read_bytes() for shard in manifest["shardlist"]}
            hashes = [hashlib.sha256(data).hexdigest() for data in files.values()]
            if hashes != [shard["sha256"] for shard in manifest["shardlist"]]:
                return None
        except (OSError, ValueError, KeyError, TypeError):
            return None
        stored = (folder / "manifest.json").read_bytes()
        return None if stored in self.damaged_manifests else files | {"manifest": json.dumps(manifest).encode()}

    def _check_foreign_files(self) -> None:
        for name, data in self.foreign.items():
            assert (self.output / name).read_bytes() == data, f"{name} was touched"

    def _contents(self) -> tuple[bytes, ...]:
        files = ([self.disk / f"{part}/{number}.bmp" for part in ("images", "labels")] for number in range(SAMPLES))
        return tuple(b"".join(path.read_bytes() for path in pair) for pair in files)

    def _new_place(self, copy: bool) -> None:
        self.places += 1
        disk, links = self.folder / f"disk{self.places}", self.folder / f"place{self.places}/data"
        if copy:
            shutil.copytree(self.disk, disk)
        self.disk, self.links = disk, links
        for name in (f"{part}/{number}.bmp" for part in ("images", "labels") for number in range(SAMPLES)):
            if not copy:
                self._draw(disk / name)
            (links / name).parent.mkdir(parents=True, exist_ok=True)
            (links / name).symlink_to(disk / name)

    def _draw(self, path: Path) -> None:
        """As BMP, so that all files have one size."""
        shape, high = ((6, 8, 3), 256) if path.parent.name == "images" else ((6, 8), 3)
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(self.random.randrange(2**32)).integers(high, size=shape, dtype=np.uint8)
        Image.fromarray(pixels).save(path)


@contextlib.contextmanager
def _keeping_times(path: Path) -> Iterator[None]:
    status = path.stat()
    yield
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextlib.contextmanager
def _interrupted_before(change: int) -> Iterator[list[bool]]:
    """Yields a list that is filled if it came to that. Only changes to the folder `out` count."""
    fired: list[bool] = []
    changes = iter(range(change))

    def interrupting(method: Any) -> Any:
        def call(store: DiskStore, *arguments: Any) -> Any:
            if "out" in store.path.parts[-3:] and next(changes, None) is None:
                fired.append(True)
                raise KeyboardInterrupt
            return method(store, *arguments)

        return call

    methods = {name: interrupting(getattr(DiskStore, name)) for name in ("write", "publish", "move", "remove")}
    with mock.patch.multiple(DiskStore, **methods):
        yield fired
