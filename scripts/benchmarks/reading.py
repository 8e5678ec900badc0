"""`ShardDataset` and `ShardStream` beside `webdataset` with its stock decoder, on the same shards and one core.

python -m scripts.benchmarks.reading
"""

from pathlib import Path

import typer
import webdataset

import dataforge
from dataforge.core.size import Size
from scripts.benchmarks.timing import make_input, seconds, time_command, workspace


def compare(size: Size, samples: int, frames: Path | None) -> None:
    with workspace() as folder:
        data, shards = make_input(folder / "data", frames, samples, [size]), folder / "shards"
        time_command("generate", "--kind", "original", *data, "--workers", 0, "--output", shards)
        tars = sorted(map(str, shards.glob("*.tar")))
        readers = {
            "webdataset": webdataset.WebDataset(tars, shardshuffle=False).decode("torchrgb8"),
            "ShardDataset": dataforge.ShardDataset(shards),
            "ShardStream": dataforge.ShardStream(shards),
        }
        times = {name: seconds(lambda data=data: sum(1 for _ in data), 2) for name, data in readers.items()}
    for name, time in times.items():
        print(f"{size} {name}: {samples / time:.0f} samples/s, {times['webdataset'] / time:.1f}x")


def main(frames: Path | None = None) -> None:
    compare(Size(2048, 1024), 48, frames)
    compare(Size(256, 256), 1000, frames)


if __name__ == "__main__":
    typer.run(main)
