"""What the scripts share: inputs of any size, and running or timing a whole command."""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

from dataforge.core.size import Size
from dataforge.datasets.opening import open_source
from dataforge.datasets.options import InputOptions
from dataforge.imaging.geometry import resize_image, resize_label
from dataforge.system.gpus import usable_gpus
from dataforge.system.machine import usable_cores


class Input(NamedTuple):
    sizes: list[Size]
    ending: str
    most: int


INPUTS = {
    "tiles": Input([Size(256, 256)], "png", 5000),
    "voc": Input(
        [Size(*sides) for sides in np.random.default_rng(0).integers(300, 501, (200, 2)).tolist()], "jpg", 2000
    ),
    "frames": Input([Size(2048, 1024)], "png", 400),
    "24mp": Input([Size(6000, 4000)], "jpg", 32),
}


class Timing(NamedTuple):
    seconds: float
    peak_memory: int  # of the largest process, in bytes


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def make_input(
    folder: Path, frames: Path | None, samples: int, sizes: Sequence[Size], ending: str = "png"
) -> list[str]:
    """A labelled folder of `samples` links to a few of the dataset `frames`. Returns its options.

    Without `frames`, the built-in sample is enlarged, and given noise so that it compresses like a photograph.
    """
    source = open_source(InputOptions(input=str(frames) if frames else None))
    distinct = min(samples, max(8, len(sizes)))
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    for index, record, size in zip(range(samples), itertools.cycle(source.records), itertools.cycle(sizes)):
        image_path, label_path = folder / f"images/{index}.{ending}", folder / f"labels/{index}.png"
        if index >= distinct:
            image_path.symlink_to(f"{index % distinct}.{ending}")
            label_path.symlink_to(f"{index % distinct}.png")
            continue
        sample = source.reader.read(record)
        image = resize_image(sample.image, size)
        if not frames:
            image = (image + np.random.default_rng(index).normal(0, 1, image.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(image).save(image_path, quality=92, compress_level=6 if max(size) <= 2048 else 1)
        Image.fromarray(resize_label(sample.label, size)).save(label_path)
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name, _ in source.info.classes))
    return [
        "--input",
        str(folder / "images"),
        "--labels",
        str(folder / "labels"),
        "--classes",
        str(folder / "classes.txt"),
    ]


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "dataforge", *map(str, arguments)]


def run_command(*arguments: object) -> None:
    subprocess.run(command(*arguments), check=True)


def time_command(*arguments: object) -> Timing:
    return time_process(command(*arguments))


def time_process(words: Sequence[str]) -> Timing:
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(words, stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, *(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        if process.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read())
    return Timing(time.perf_counter() - began, peak)


def time_generate(*options: object, uses_gpu: bool = True) -> Timing:
    """Always on Ray, which a short job would go without: its time less the start-up's would then be no rate."""
    workers = (uses_gpu and usable_gpus("auto")) or usable_cores()
    with workspace() as folder:
        return time_command("generate", *options, "--workers", workers, "--output", folder / "out")


def time_start_up(*options: object, uses_gpu: bool = True) -> float:
    """The same command on a few tiny images. The better of two, since the first may compile kernels."""
    with workspace() as folder:
        tiny = make_input(folder, None, usable_cores(), [Size(16, 16)])
        return min(time_generate(*options, *tiny, uses_gpu=uses_gpu).seconds for _ in range(2))


def report(name: str, images: int, whole: Timing, start_up: float, baseline: float | None = None) -> float:
    """Prints a line, and returns the seconds per image without start-up. `baseline` is in the same unit."""
    each = (whole.seconds - start_up) / images
    ratio = f", {baseline / each:.1f}x the baseline's {baseline:.3g} s" if baseline else ""
    print(
        f"{name}: {1 / each:.3g} images/s ({each:.3g} s each{ratio}); {images} images, start-up {start_up:.1f} s, "
        f"largest process {whole.peak_memory / 1e9:.2f} GB",
        flush=True,
    )
    return each


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of `repeats`."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def parse_size(text: str) -> Size:
    return Size(*map(int, text.split("x")))
