"""Every kind but diffusion, on several sorts of input, beside a baseline and the floor that the codecs set.

    python -m scripts.benchmarks.kinds --inputs frames --kinds original --kinds eed --frames CITYSCAPES

`--more 20` multiplies the number of images, for a GPU.
"""

import io
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from PIL import Image

import dataforge
from dataforge.datasets.profiles.cityscapes import CITYSCAPES
from dataforge.imaging import png
from dataforge.imaging.decode import decode_image, decode_label
from dataforge.kinds.eed.settings import PRESETS
from dataforge.kinds.registry import kind_named
from dataforge.kinds.voronoi.weights import COMPACT, load_stylizer
from dataforge.system.machine import usable_cores
from dataforge.system.memory import tune_process
from scripts.benchmarks.timing import INPUTS, make_input, report, seconds, time_generate, time_start_up, workspace
from tests.oracles.corruptions import plain_corruption
from tests.oracles.eed import plain_step
from tests.oracles.voronoi import nearest_site, plain_loop

RANDOM = np.random.default_rng(0)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def saved(*pictures: np.ndarray) -> None:
    for picture in pictures:
        Image.fromarray(picture).save(io.BytesIO(), "PNG")


def voronoi_loop(image: np.ndarray, label: np.ndarray) -> float:
    """One cell is timed, since the loop does the same for each of 16."""
    network, cells = load_stylizer((COMPACT,)).to(DEVICE), np.zeros(label.shape, int)
    return 16 * seconds(lambda: plain_loop(network, image, cells, [image[:16, :16].copy()]), 2)


def eed_loop(preset: str) -> Callable[[np.ndarray, np.ndarray], float]:
    def steps(image: np.ndarray, label: np.ndarray) -> float:
        """A few steps are timed, since all 5,792 are alike."""
        state = torch.from_numpy(image).to(DEVICE).permute(2, 0, 1).contiguous().float()
        return 5792 * seconds(lambda: float(plain_step(state, *PRESETS[preset]).sum()), 4)

    return steps


def numpy_shuffle(image: np.ndarray, label: np.ndarray) -> float:
    def shuffle() -> None:
        cells = nearest_site(RANDOM.random((128, 2)) * label.shape[::-1], *label.shape[::-1])
        rows, columns = np.indices(label.shape)
        saved(*(pixels[rows - cells, columns - cells] for pixels in (image, label)))

    return seconds(shuffle)


def scipy_corruptions(image: np.ndarray, label: np.ndarray) -> float:
    pairs = dataforge.Corrupt().pairs()
    return seconds(lambda: [saved(plain_corruption(image, *pair, CITYSCAPES.channel_mean, RANDOM)) for pair in pairs])


class Case(NamedTuple):
    options: dict[str, str]
    megapixels: float  # of input that keep two cores busy for a few seconds
    baseline: Callable[[np.ndarray, np.ndarray], float]  # seconds per image
    one_core: bool  # whether the baseline uses one core, and so could run once on each


KINDS = {
    "original": Case({"kind": "original"}, 1100, lambda *pictures: seconds(lambda: saved(*pictures)), True),
    "shuffle": Case({"kind": "shuffle"}, 1100, numpy_shuffle, True),
    "corrupt": Case({"kind": "corrupt"}, 16, scipy_corruptions, True),
    "voronoi": Case({"kind": "voronoi"}, 40, voronoi_loop, False),
    "eed": Case({"kind": "eed"}, 4, eed_loop("mild"), False),
    "eed-strong": Case({"kind": "eed", "preset": "strong"}, 4, eed_loop("strong"), False),
    "eed-explicit": Case({"kind": "eed", "solver": "explicit"}, 4, eed_loop("mild"), False),
}


def main(
    inputs: Annotated[list[str], typer.Option(default_factory=lambda: list(INPUTS))],
    kinds: Annotated[list[str], typer.Option(default_factory=lambda: list(KINDS)[:5])],
    frames: Path | None = None,
    more: int = 1,
    baselines: bool = True,
    apply: bool = True,
) -> None:
    tune_process()
    cores = usable_cores()
    words = {name: [f"--{key}={value}" for key, value in KINDS[name].options.items()] for name in kinds}
    uses_gpu = {name: kind_named(KINDS[name].options["kind"]).uses_gpu for name in kinds}
    start_up = {name: time_start_up(*words[name], uses_gpu=uses_gpu[name]) for name in kinds}
    for input_name in inputs:
        sizes, ending, most = INPUTS[input_name]
        with workspace() as folder:
            data = make_input(folder, frames, most * more, sizes, ending)
            files = (folder / f"images/0.{ending}").read_bytes(), (folder / "labels/0.png").read_bytes()
            image, label = decode_image(files[0]).pixels, decode_label(files[1]).pixels
            pixels = np.mean([math.prod(size) for size in sizes])
            floor = pixels / label.size * codec_seconds(*files) / cores
            # Baselines would take hours on 24 MP, so they see a frame's worth, and are scaled by the pixels.
            image, label = (np.ascontiguousarray(picture[-1024:, :2048]) for picture in (image, label))
            share = pixels / label.size
            print(f"{input_name}: decoding and encoding alone allow {1 / floor:.3g} images/s on {cores} cores")
            for name in kinds:
                case = KINDS[name]
                count = min(most, cores * math.ceil(case.megapixels * 1e6 / pixels / cores)) * more
                baseline = share * case.baseline(image, label) / (cores if case.one_core else 1) if baselines else None
                whole = time_generate(*words[name], *data, "--limit", count, uses_gpu=uses_gpu[name])
                report(f"  {name}", count, whole, start_up[name], baseline)
                if apply and name != "corrupt" and share < 2:  # `apply` makes one variant, and `image` must be whole
                    each = seconds(partial(dataforge.apply, image=image, label=label, **case.options), 2)
                    print(f"    dataforge.apply: {1 / each / share:.3g} images/s, in one process", flush=True)


def codec_seconds(image: bytes, label: bytes) -> float:
    return seconds(lambda: (png.encode(decode_image(image).pixels), png.encode(decode_label(label).pixels)), 3)


if __name__ == "__main__":
    typer.run(main)
