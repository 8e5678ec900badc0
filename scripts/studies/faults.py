"""Breaks `dataforge generate` at random, and checks that after at most one rerun its shards are an undisturbed run's.

    python -m scripts.studies.faults --trials 104 --sequences 1000 --seed 0

The sequences are those of `folder_trials.py`. A trial or a sequence counts only if its fault struck.
As root, a full disk is a small tmpfs. Otherwise it is a limit on file sizes, with `--workers 0`.
"""

import contextlib
import itertools
import os
import random
import resource
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import typer

from dataforge.core.hashing import file_digest
from dataforge.core.size import Size
from scripts.benchmarks.timing import command, make_input, workspace
from tests.support.folder_trials import Trial
from tests.support.local_cluster import LocalCluster, local_cluster

SHARDS = 24
PRIVATE_RAY = ["--workers", 2]  # so short a job would otherwise do without Ray
ATTEMPTS = 8
PATIENCE = 240  # seconds, after which a run counts as hanging


class MissedError(Exception):
    """The run was over before the fault could strike."""


class Trials:
    def __init__(self, folder: Path, cluster: LocalCluster) -> None:
        self.folder, self.cluster, self.output = folder, cluster, folder / "out"
        self.nodes = [cluster.add_node() for _ in range(2)]
        data = make_input(folder / "data", None, 16 * SHARDS, [Size(320, 240)])
        self.job = ["generate", "--kind", "shuffle", *data, "--shard-size", 16]
        self.random = random.Random()
        self.orphans: list[psutil.Process] = []
        assert self.start("--workers", 0).wait(PATIENCE) == 0
        self.expected = self.contents()

    def run(self, fault: str, seed: int) -> bool:
        """Returns whether a rerun was needed. Raises `AssertionError` if the shards differ after it."""
        self.random.seed(seed)
        for _ in range(ATTEMPTS):
            shutil.rmtree(self.output)
            on_cluster = fault == "node" or self.random.random() < 0.5
            self.where = ["--address", self.cluster.address] if on_cluster else PRIVATE_RAY
            (self.folder / "log").write_text("")
            with contextlib.suppress(MissedError):
                finished = FAULTS[fault](self)
                break
        else:
            raise AssertionError(f"the fault '{fault}' never struck")
        whole = {name: hash for name, hash in self.contents().items() if name.endswith(".tar")}
        assert fault in DAMAGE or whole.items() <= self.expected.items(), "a visible shard is not whole"
        if not finished:
            assert self.start(*self.where).wait(PATIENCE) == 0, self.log()
        assert not (differing := self.contents().items() ^ self.expected.items()), f"{differing}\n{self.log()}"
        return not finished

    def start(self, *options: object, **popen: object) -> psutil.Popen:
        with (self.folder / "log").open("a") as log:
            return psutil.Popen(command(*self.job, "--output", self.output, *options), stdout=log, stderr=log, **popen)

    def log(self) -> str:
        return (self.folder / "log").read_text()[-3000:]

    def contents(self) -> dict[str, str]:
        return {path.name: file_digest(path) for path in self.output.glob("[!.]*")}

    def under_way(self) -> psutil.Popen:
        """A run, at a random moment while it writes shards."""
        driver, shards = self.start(*self.where), self.random.randrange(SHARDS - 4)
        while driver.poll() is None and len([*self.output.glob("*.tar"), *self.output.glob(".*/tmp/*")]) <= shards:
            time.sleep(0.005)
        time.sleep(self.random.uniform(0, 0.05))
        return driver

    def kill_worker(self) -> bool:
        driver = self.under_way()
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):  # it may just have finished
            own = psutil.Process().children(recursive=True)
            self.random.choice([one for one in own if one.name().startswith("ray::Actor")]).kill()
        assert driver.wait(PATIENCE) == 0, self.log()
        return self._lost_a_worker()

    def kill_node(self) -> bool:
        driver = self.under_way()
        self.cluster.kill_node(self.nodes.pop(self.random.randrange(2)))
        assert driver.wait(PATIENCE) == 0, self.log()
        self.nodes.append(self.cluster.add_node())
        return self._lost_a_worker()

    def _lost_a_worker(self) -> bool:
        if "was lost in shard" not in self.log():
            raise MissedError
        return True

    def kill_driver(self) -> bool:
        driver = self.under_way()
        with contextlib.suppress(psutil.NoSuchProcess):
            self.orphans += driver.children(recursive=True)
            driver.kill()
        driver.wait()
        if (self.output / "manifest.json").exists():
            raise MissedError
        return False

    def fill_disk(self) -> bool:
        with self._small_disk() as (options, popen):
            assert self.start(*options, **popen).wait(PATIENCE) == 1
        assert "Cannot write to" in self.log()
        return False

    @contextlib.contextmanager
    def _small_disk(self) -> Iterator[tuple[list[object], dict[str, object]]]:
        self.output.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={self.random.randrange(500, 40_000)}k", "tmpfs", self.output]
        if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
            limit = self.random.randrange(10_000, 1_000_000)
            yield ["--workers", 0], {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))}
            return
        try:
            yield self.where, {}
            shutil.copytree(self.output, self.folder / "larger")
        finally:
            subprocess.run(["umount", "--lazy", self.output], check=True)
        (self.folder / "larger").replace(self.output)

    def damage(self, change: Callable[[bytearray, int], None] | None) -> bool:
        """Keeps the file's time, as a failing disk would."""
        assert self.start("--workers", 0).wait(PATIENCE) == 0
        shard = self.random.choice(sorted(self.output.glob("*.tar")))
        status, data = shard.stat(), bytearray(shard.read_bytes())
        shard.unlink()
        if change:
            change(data, self.random.randrange(len(data)))
            shard.write_bytes(data)
            os.utime(shard, ns=(status.st_atime_ns, status.st_mtime_ns))
        return False

    def run_twice(self) -> bool:
        # Each on a private Ray or in its own process: on the cluster, the second would find no free core.
        options = self.random.choice([PRIVATE_RAY, ["--workers", 0]])
        first = self.start(*options)
        time.sleep(self.random.uniform(0, 1))
        assert [self.start(*options).wait(PATIENCE), first.wait(PATIENCE)] == [0, 0], self.log()
        if self.log().count("Worked on") < 2:  # one had finished before the other began
            raise MissedError
        return True


def _truncate(data: bytearray, at: int) -> None:
    del data[at // 512 * 512 :]


def _flip(data: bytearray, at: int) -> None:
    data[at] ^= 1 << at % 8


DAMAGE = {"truncated": _truncate, "deleted": None, "bit-flipped": _flip}
FAULTS: dict[str, Callable[[Trials], bool]] = {
    "worker": Trials.kill_worker,
    "node": Trials.kill_node,
    "driver": Trials.kill_driver,
    "full disk": Trials.fill_disk,
    "twice at once": Trials.run_twice,
    **{name: lambda trials, change=change: trials.damage(change) for name, change in DAMAGE.items()},
}


@contextlib.contextmanager
def fault_trials() -> Iterator[Trials]:
    with workspace() as folder, local_cluster() as cluster:
        trials = Trials(folder, cluster)
        try:
            yield trials
        finally:
            for orphan in trials.orphans:  # Ray's agents outlive a killed driver by a minute
                with contextlib.suppress(psutil.NoSuchProcess):
                    orphan.kill()


def main(trials: int = 104, sequences: int = 1000, seed: int = 0) -> None:
    run_sequences(sequences, seed)
    if trials:
        run_trials(trials, seed)


def run_sequences(count: int, seed: int) -> None:
    struck, counted, seeds = Counter[str](), 0, itertools.count(seed)
    while counted < count:
        with workspace() as folder:
            faults = Trial(folder, next(seeds)).run()
        struck += faults
        counted += bool(faults)
    print(f"{counted} sequences kept every invariant. Faults that struck: {dict(struck)}", flush=True)


def run_trials(trials: int, seed: int) -> None:
    reruns, counts = Counter[str](), Counter[str]()
    with fault_trials() as bench:
        for number in range(trials):
            fault = list(FAULTS)[number % len(FAULTS)]
            began = time.monotonic()
            reruns[fault] += bench.run(fault, seed + number)
            counts[fault] += 1
            print(f"{number + 1}/{trials} {fault}: equal, {time.monotonic() - began:.0f} s", flush=True)
    for fault, count in counts.items():
        print(f"{fault}: {count} trials, {reruns[fault]} with a rerun, all equal byte for byte")


if __name__ == "__main__":
    typer.run(main)
