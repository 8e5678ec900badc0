"""`dataforge eval` beside the work that it cannot avoid, and beside cityscapesscripts.

python -m scripts.benchmarks.evaluation predictions CITYSCAPES
python -m scripts.benchmarks.evaluation models CITYSCAPES --frost FOLDER
"""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from PIL import Image
from torch import nn

import dataforge
from dataforge.core.size import Size
from dataforge.datasets.profiles.cityscapes import CITYSCAPES_IDS
from dataforge.datasets.profiles.street import STREET
from dataforge.imaging.decode import decode_label
from dataforge.models.segmenter import Architecture, make_segmenter
from dataforge.shards.reader import ShardSet
from dataforge.system.machine import usable_cores
from dataforge.system.memory import tune_process
from scripts.benchmarks.timing import make_input, seconds, time_command, time_process, workspace

SIZES = {"frames": Size(2048, 1024), "tiles": Size(256, 256)}
MASKS = {"frames": 500, "tiles": 5000}
OFFICIAL_FRAMES = 40  # cityscapesscripts' time for the rest is extrapolated
CLASSES = 19
# By input: the images that are scored clean, and those that are scored under imagenet-c.
MODEL_IMAGES = {"frames": (8, 1), "tiles": (400, 8)}

app = typer.Typer()
Inputs = Annotated[list[str], typer.Option(default_factory=lambda: list(SIZES))]
Kept = Annotated[Path | None, typer.Option(help="Keep the shards in this folder, for the next run.")]


def deeplab() -> nn.Module:
    """The smallest of dataforge's own networks, behind the interface of a user's."""
    torch.manual_seed(0)
    segmenter = make_segmenter(Architecture("deeplabv3plus-r18", CLASSES))
    segmenter.normalise = nn.Identity()
    return segmenter


def mobilenet() -> nn.Module:
    """About the lightest network that is published for segmentation, so that everything else weighs most."""
    from torchvision.models.segmentation import lraspp_mobilenet_v3_large

    torch.manual_seed(0)
    return lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=CLASSES)


NETWORKS = {"deeplab": deeplab, "mobilenet": mobilenet}


@contextlib.contextmanager
def prepared(frames: Path, name: str, count: int, kept: Path | None) -> Iterator[Path]:
    """A folder with `shards` of the real `frames`, and `predicted`: their labels, moved and saved by Pillow."""
    with workspace() as temporary:
        folder = (kept or temporary) / f"{name}-{count}"
        if not (folder / "predicted").exists():
            make_input(folder, frames, count, [SIZES[name]])
            inputs = {"input": folder / "images", "labels": folder / "labels", "output": folder / "shards"}
            (folder / "classes.txt").write_text("\n".join(name for name, _ in STREET))
            dataforge.generate("original", **inputs, classes=folder / "classes.txt", workers=0, quiet=True)
            (folder / "predicted").mkdir()
            for path in (folder / "labels").iterdir():
                if path.is_symlink():
                    (folder / "predicted" / path.name).symlink_to(path.readlink())
                else:
                    moved = np.roll(np.array(Image.open(path)), (3, 5), (0, 1)) % CLASSES
                    Image.fromarray(moved).save(folder / "predicted" / path.name)
        yield folder


@app.command()
def predictions(frames: Path, inputs: Inputs, keep: Kept = None) -> None:
    """`eval --predictions`, against decoding each label and each mask on all cores."""
    for name in inputs:
        with prepared(frames, name, MASKS[name], keep) as folder:
            data = ShardSet(folder / "shards")
            options = {"predictions": folder / "predicted", "data": folder / "shards", "output": folder / "report"}
            flags = [f"--{option}={value}" for option, value in options.items()]
            floor = min(decoding_seconds(data, folder / "predicted") for _ in range(3))
            python = seconds(lambda: dataforge.evaluate(**options, quiet=True), 3)  # noqa: B023
            command = min(time_command("eval", *flags).seconds for _ in range(3))
            print(
                f"{len(data)} {name}: decoding {floor:.2f} s, Python {python:.2f} s ({python / floor:.2f}x), "
                f"command {command:.2f} s ({command / floor:.2f}x)"
            )
            if name == "frames":
                official = official_seconds(folder, len(data))
                print(f"  cityscapesscripts {official:.1f} s: {official / command:.1f}x the command's time")


def decoding_seconds(data: ShardSet, predicted: Path) -> float:
    """Reading and decoding alone, with dataforge's own decoders, on one thread or on all: whichever is faster."""

    def decode(indices: range) -> None:
        for index in indices:
            data.label(index)
            decode_label((predicted / data.locate(index)[1].source).read_bytes())

    def on_threads(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            shares = [range(first, len(data), threads) for first in range(threads)]
            return seconds(lambda: list(pool.map(decode, shares)))

    return min(on_threads(1), on_threads(usable_cores()))


def official_seconds(folder: Path, count: int) -> float:
    """cityscapesscripts on the same masks, without its scores of instances. It runs on one core."""
    for kind in ("labels", "predicted"):
        (folder / f"official-{kind}").mkdir(exist_ok=True)
        for number in range(8):
            ids = np.array(Image.open(folder / kind / f"{number}.png"))
            Image.fromarray(CITYSCAPES_IDS.to_stored(ids)).save(folder / f"official-{kind}/{number}.png")

    def timed(frames: int) -> float:
        numbers = list(itertools.islice(itertools.cycle(range(8)), frames))
        lists = [[f"{folder}/official-{kind}/{n}.png" for n in numbers] for kind in ("predicted", "labels")]
        script = (
            "import numpy; numpy.in1d = numpy.isin\n"
            "from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official\n"
            "official.args.quiet, official.args.evalInstLevelScore = True, False\n"
            f"official.args.exportFile = {str(folder / 'official.json')!r}\n"
            f"official.evaluateImgLists(*{lists!r}, official.args)"
        )
        return time_process([sys.executable, "-c", script]).seconds

    start_up = timed(1)
    return start_up + (timed(1 + OFFICIAL_FRAMES) - start_up) * (count - 1) / OFFICIAL_FRAMES


@app.command()
def models(
    frames: Path,
    inputs: Inputs,
    networks: Annotated[list[str], typer.Option(default_factory=lambda: list(NETWORKS))],
    severity: Annotated[list[int], typer.Option(default_factory=list)],
    frost: Path | None = None,
    keep: Kept = None,
) -> None:
    """`dataforge.evaluate`, with its report, against the forward passes alone."""
    tune_process()
    corrupted = {"corruptions": True, "suite": "imagenet-c", "severity": severity, "frost": frost}
    with prepared(frames, "tiles", 1, keep) as tiny:  # loads the libraries and kernels, which a long run hardly notices
        timed_evaluation(nn.Conv2d(3, CLASSES, 1), tiny, corrupted)
    for name, network in itertools.product(inputs, networks):
        for count, options in zip(MODEL_IMAGES[name], ({}, corrupted)):
            with prepared(frames, name, count, keep) as folder:
                whole, forward = timed_evaluation(NETWORKS[network](), folder, options)
            what = f"{network}, {count} {name}{', imagenet-c' if options else ''}"
            print(f"{what}: forward passes {forward:.1f} s, in all {whole:.1f} s ({whole / forward:.2f}x)", flush=True)


def timed_evaluation(network: nn.Module, folder: Path, options: dict[str, Any]) -> tuple[float, float]:
    """The seconds of the whole call, and of the forward passes that its scores need.

    Those are timed within the call, and again alone on a batch that is there. The lower of the two counts.
    """
    passes: list[tuple[torch.Size, float]] = []
    plain_forward = network.forward

    def timed_forward(batch: torch.Tensor) -> Any:
        began = time.perf_counter()
        output = plain_forward(batch)
        if batch.is_cuda:
            torch.cuda.synchronize()
        passes.append((batch.shape, time.perf_counter() - began))
        return output

    network.forward = timed_forward
    began = time.perf_counter()
    report = dataforge.evaluate(
        model=network, data=folder / "shards", output=folder / "report", overwrite=True, quiet=True, **options
    )
    whole = time.perf_counter() - began

    settings = report["results"][0]["settings"]
    images = settings["images"] * sum(len(task["variants"]) for task in settings["tasks"].values())
    largest = max((shape for shape, _ in passes), key=torch.Size.numel)
    network.eval().to(settings["device"], memory_format=torch.channels_last)
    within = [taken for shape, taken in passes if shape == largest]
    with torch.no_grad():
        batch = torch.rand(largest, device=settings["device"])
        alone = [seconds(lambda: network(batch)) for _ in range(3)]
    return whole, min(np.median(within), np.median(alone)) * images / largest[0]


if __name__ == "__main__":
    app()
