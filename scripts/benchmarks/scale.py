"""How the scheduler keeps up with many workers, and planning with many samples.

python -m scripts.benchmarks.scale workers --nodes 4 --each 24
python -m scripts.benchmarks.scale samples
"""

import dataclasses
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import typer

import dataforge
from dataforge.core.sample import Sample
from dataforge.core.size import Size
from dataforge.engine.options import JobOptions
from dataforge.engine.plan import make_plan
from dataforge.engine.resume import Resume
from dataforge.imaging import png
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.shards.reader import ShardSet
from scripts.benchmarks.timing import make_input, workspace
from tests.support.local_cluster import local_cluster

app = typer.Typer()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sleep(Kind, Transform):
    name = "sleep"
    worker_memory = 1
    seconds: float

    def load(self, context: Context) -> Transform:
        return self

    def apply_one(self, prepared: Sample) -> Sample:
        began = time.time()
        time.sleep(self.seconds)
        return prepared.replace(drawn={"worker": os.getpid(), "began": began, "ended": time.time()})


@app.command()
def workers(nodes: int = 4, each: int = 24, seconds: float = 2, rounds: int = 40) -> None:
    """Shards of one sample that only sleeps, on nodes with pretend cores."""
    shards = nodes * each * rounds
    with workspace() as folder, local_cluster() as cluster:
        for _ in range(nodes):
            cluster.add_node(cores=each)
        make_input(folder, None, shards, [Size(8, 8)])
        before = time.process_time()
        dataforge.generate(
            Sleep(seconds=seconds), folder / "images", folder / "out", shard_size=1, address=cluster.address
        )
        driver = (time.process_time() - before) / shards
        made = ShardSet(folder / "out")
        worker, began, ended = np.array([list(made.meta(index).values())[1:] for index in range(shards)]).T
    # From when the last worker has started until the last shard is handed out.
    start, stop = max(began[worker == one].min() for one in set(worker)), began.max()
    busy = (ended.clip(start, stop) - began.clip(start, stop)).sum() / (stop - start) / (nodes * each)
    print(f"{len(set(worker))} workers were {busy:.1%} busy over {stop - start:.0f} s")
    print(f"the driver took {driver * 1e3:.1f} ms of CPU a shard, everything included: {1 / driver:.0f} shards/s")


def plan(folder: Path) -> None:
    made = make_plan(dataforge.Original(), JobOptions(input=folder / "images", output=folder / "out"))
    Resume(made).pending(range(made.job.shards))


def generate(folder: Path) -> None:
    dataforge.generate("original", folder / "images", folder / "out", quiet=True)


def open_and_read(folder: Path) -> None:
    shards = ShardSet(folder / "out")
    shards.sample(len(shards) - 1)


def measured(work: Callable[[Path], None], folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes of this process."""
    began = time.perf_counter()
    work(folder)
    status = Path("/proc/self/status").read_text()
    return time.perf_counter() - began, int(status.split("VmHWM:")[1].split()[0]) / 1e3


@app.command()
def samples(fewer: int = 100_000, more: int = 1_000_000) -> None:
    """Images of 2x2 pixels. Each step runs in a new process. Linux only."""
    tiny = png.encode(np.zeros((2, 2, 3), np.uint8))
    for count in (fewer, more):
        with workspace() as folder:
            for index in range(count):
                path = folder / f"images/{index // 1000}/{index}.png"
                if index % 1000:
                    path.hardlink_to(path.with_stem(str(index - index % 1000)))
                else:
                    path.parent.mkdir(parents=True)
                    path.write_bytes(tiny)
            for name, work in (("plan", plan), ("generate", generate), ("resume", generate), ("open", open_and_read)):
                # The better of two, so that both sizes find their files in the page cache.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                    runs = range(1 if name == "generate" else 2)
                    taken, memory = min(pool.submit(measured, work, folder).result() for _ in runs)
                print(f"{count} samples, {name}: {taken:.3g} s, {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    app()
