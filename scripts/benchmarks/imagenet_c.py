"""The suite `imagenet-c` beside the package `imagecorruptions-imaug`, in one run.

    python -m scripts.benchmarks.imagenet_c memory --input cityscapes/ --images 2
    python -m scripts.benchmarks.imagenet_c memory --input photos/ --side 224 --images 20
    python -m scripts.benchmarks.imagenet_c command --input cityscapes/ --images 16
    python -m scripts.benchmarks.imagenet_c command --images 512 --device cuda --no-peer
    python -m scripts.benchmarks.imagenet_c gpu-work

Without `--input`, the built-in sample is enlarged to the size of a Cityscapes frame.
"""

import functools
import importlib.util
import io
import multiprocessing
import time
from collections import Counter
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import dataforge
from dataforge.core.sample import Sample
from dataforge.core.size import Size, with_shorter_side
from dataforge.datasets.opening import open_source
from dataforge.datasets.options import InputOptions
from dataforge.imaging.geometry import centre_crop, resize_image, size_of
from dataforge.kinds.base import Context
from dataforge.ops.corruptions.imagenet_c.table import IMAGENET_C
from dataforge.system.locations import ASSETS
from dataforge.system.machine import usable_cores
from dataforge.system.memory import tune_process
from scripts.benchmarks.timing import make_input, parse_size, time_generate, workspace

app = typer.Typer(add_completion=False, help=__doc__)


def frost_folder() -> Path:
    """The package's own pictures if it is installed, so that nothing is downloaded. Any others take as long."""
    package = importlib.util.find_spec("imagecorruptions")
    return Path(package.origin).with_name("frost") if package and package.origin else ASSETS / "sample/images/val"


def middle_square(image: np.ndarray, side: int) -> np.ndarray:
    """As ImageNet's photographs are cut: for a `side` of 224, from a shorter side of 256."""
    resized = resize_image(image, with_shorter_side(size_of(image), side * 8 // 7))
    return np.ascontiguousarray(centre_crop(resized, Size(side, side)))


def read_images(location: Path | None, count: int, side: int | None) -> list[np.ndarray]:
    """The first images of a dataset. With `side`, the middle square of each."""
    source = open_source(InputOptions(input=str(location) if location else None))
    images = [source.reader.read(record).image for record in source.records[:count]]
    if side:
        return [middle_square(image, side) for image in images]
    return images if location else [resize_image(image, Size(2048, 1024)) for image in images]


@app.command()
def memory(input: Path | None = None, images: int = 1, side: int | None = None, validation: bool = True) -> None:
    """The five severities of each corruption, from an array to arrays, in the time of one core."""
    import cv2

    from tests.oracles.imagenet_c import packages_own

    tune_process()  # which the package gains from too
    cv2.setNumThreads(1)
    pictures, names = read_images(input, images, side), IMAGENET_C.names(validation=validation)
    ours, theirs = Counter[str](), Counter[str]()
    for name in names:
        kind = dataforge.Corrupt(suite="imagenet-c", corruption=(name,), frost=frost_folder())
        transform, variants = kind.load(Context(0, "cpu", 1, ())), [one.variant for one in kind.variants()]
        packages_own(np.ascontiguousarray(pictures[0][:32, :32]), name, 1)  # compiles its kernel
        for index, picture in enumerate([pictures[0], *pictures]):  # the first loads our kernels and tables
            began = time.process_time()
            list(transform.apply(transform.collate([transform.prepare(Sample(str(index), picture))]), variants))
            if index:
                ours[name] += (time.process_time() - began) / len(pictures)
        for picture in pictures:
            began = time.process_time()
            for _, severity in kind.pairs():
                packages_own(picture, name, severity)
            theirs[name] += (time.process_time() - began) / len(pictures)
    print(f"{len(pictures)} images of {size_of(pictures[0])}: ms for each, the package's and ours")
    for title, chosen in {**{name: [name] for name in names}, "the 75": IMAGENET_C.names()}.items():
        slow, fast = (1000 * sum(times[name] for name in chosen) for times in (theirs, ours))
        print(f"{title:18} {slow:9.1f} {fast:8.1f} {slow / fast:6.1f}x")


@app.command()
def command(
    input: Path | None = None,
    images: int = 16,
    size: str = "2048x1024",
    shard_size: int = 8,
    device: str = "cpu",
    peer: bool = True,
) -> None:
    """`dataforge generate` on all cores, against the package with Pillow saving PNGs in a process for each core.

    A few images would get a shard each, so `--shard-size` stands in for that of a real set.
    """
    cores, options = usable_cores(), ["--kind", "corrupt", "--suite", "imagenet-c", "--device", device]
    options += ["--frost", str(frost_folder())]
    with workspace() as folder:
        tiny = make_input(folder / "tiny", None, cores, [Size(32, 32)])
        timed = functools.partial(time_generate, *options, uses_gpu=device != "cpu")
        start_up = min(timed(*tiny).seconds for _ in range(2))  # the first may compile kernels
        make_input(folder, input, images, [parse_size(size)])  # its labels are left out, as the package has none
        whole = timed("--input", folder / "images", "--shard-size", shard_size)
        each, steady = whole.seconds / images, (whole.seconds - start_up) / images
        print(
            f"{images} images of {size} on {cores} cores: {each:.3g} s each, or {steady:.3g} s without the start-up of "
            f"{start_up:.1f} s, which is {75 / steady:.0f} written a second. "
            f"The largest process had {whole.peak_memory / 1e9:.2f} GB.",
            flush=True,
        )
        if peer:
            files = sorted((folder / "images").iterdir())
            with multiprocessing.get_context("spawn").Pool(cores) as pool:
                # Half a megapixel of small images for each core, or one large one.
                share = files[: cores * max(1, 500_000 // np.prod(parse_size(size)))]
                theirs = sum(pool.map(packages_seconds, share)) / len(share) / cores
            print(f"The package: {theirs:.3g} s each, which is {theirs / each:.1f}x, or {theirs / steady:.1f}x.")


def packages_seconds(file: Path) -> float:
    """How long the package and Pillow take for one file's 75 PNGs. Imports, compiling and the disk are left out."""
    import cv2

    from tests.oracles.imagenet_c import packages_own

    cv2.setNumThreads(1)
    packages_own(np.zeros((32, 32, 3), np.uint8), "glass-blur", 1)
    began = time.perf_counter()
    with Image.open(file) as picture:
        image = np.array(picture)
    for pair in IMAGENET_C.pairs():
        Image.fromarray(packages_own(image, *pair)).save(io.BytesIO(), "PNG")
    return time.perf_counter() - began


@app.command()
def gpu_work(size: str = "2048x1024") -> None:
    """Counts what one image's variants ask of a GPU, on the pretend one. Downloads are not counted as waits."""
    from tests.support import pretend_gpu

    pretend_gpu.install()
    kind = dataforge.Corrupt(suite="imagenet-c", corruption=("all",), frost=frost_folder())
    transform, totals = kind.load(Context(0, "cuda", 1, ())), Counter[str]()
    (picture,) = read_images(None, 1, None)
    for image in (picture[:32, :32].copy(), resize_image(picture, parse_size(size))):  # the first uploads the tables
        batch = transform.collate([transform.prepare(Sample("", image))])
        rendered, counts = transform.apply(batch, [one.variant for one in kind.variants()]), {}
        for name, _ in kind.pairs():
            pretend_gpu.LOG.clear()
            next(rendered)
            counted = counts.setdefault(name, Counter[str]())
            counted.update(operation.kind for operation in pretend_gpu.LOG)
            counted["bytes"] += sum(operation.bytes for operation in pretend_gpu.LOG)
    for name in IMAGENET_C.names():
        totals += counts[name]
    for name, counted in (counts | {"the 75": totals}).items():
        waits = counted["wait"] + counted["pageable upload"]
        print(f"{name:18} {counted['kernel']:5} kernels {counted['bytes'] / 1e9:6.2f} GB {waits:3} waits")


if __name__ == "__main__":
    app()
