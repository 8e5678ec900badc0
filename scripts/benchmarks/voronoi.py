"""`--kind voronoi` through the whole command, beside the plain loop, which also serves to check its pixels.

python -m scripts.benchmarks.voronoi --samples 2000 [--new-paintings]   # on a GPU
python -m scripts.benchmarks.voronoi --samples 16                       # on a CPU

`--width 16` is the built-in compact stylizer. Any other width has random weights.
"""

import io
import os
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import typer
from PIL import Image
from safetensors.torch import save_file

import dataforge
from dataforge.core.size import Size
from dataforge.kinds.checks import Check
from dataforge.kinds.voronoi.styles import Paintings
from dataforge.kinds.voronoi.weights import COMPACT, load_stylizer
from dataforge.ops.adain import blocks
from dataforge.ops.adain import torch_convolutions as torch_convolutions
from dataforge.ops.adain.draw import draw
from dataforge.ops.adain.network import Stylizer
from dataforge.ops.adain.render import AdaIN
from dataforge.ops.staging import Staged, channels_first
from scripts.benchmarks.timing import make_input, parse_size, report, seconds, time_generate, time_start_up, workspace
from tests.oracles.voronoi import nearest_site, plain_loop, random_stylizer

CELLS = 16
TINY = 32  # the side of the paintings that the plain loop gets, which is as cheap as having their styles cached
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def main(
    samples: int = 2000,
    size: str = "2048x1024",
    width: int = 64,
    frames: Path | None = None,
    new_paintings: bool = False,
) -> None:
    network = load_stylizer((COMPACT,)) if width == 16 else random_stylizer(width)
    with workspace() as folder:
        os.environ["DATAFORGE_CACHE"] = str(folder / "cache")
        save_file(network.state_dict(), weights := folder / "stylizer.safetensors")
        data = make_input(folder / "data", frames, samples, [parse_size(size)])
        make_input(folder / "few", frames, 4, [Size(1400, 1050)], "jpg")
        baseline = time_and_check_plain_loop(network, weights, folder / "data/images/0.png", folder / "few/images")
        if DEVICE.type == "cuda" and not new_paintings:
            time_rendering_alone(network, parse_size(size))
            torch.cuda.empty_cache()

        voronoi = "--kind", "voronoi", "--n", CELLS, "--stylizer", weights
        cached = *voronoi, "--styles", folder / "few/images"
        start_up = time_start_up(*cached)
        if new_paintings:
            # So many that about 95% of the draws meet a painting for the first time.
            make_input(folder / "many", frames, 10 * CELLS * samples, [Size(1400, 1050)], "jpg")
            whole = time_generate(*voronoi, "--styles", folder / "many/images", *data)
            report("p = 1, paintings new", samples, whole, start_up, baseline)
            return
        report("p = 1", samples, time_generate(*cached, *data), start_up, baseline)
        report("p = 0.5", samples, time_generate(*cached, *data, "--p", 0.5), start_up)
        if DEVICE.type == "cpu":
            mixed = *cached, "--precision", "mixed"
            start_up = time_start_up(*mixed)
            report("p = 1, mixed", samples, time_generate(*mixed, *data), start_up, baseline)


def time_and_check_plain_loop(network: Stylizer, weights: Path, file: Path, paintings: Path) -> float:
    """Returns the loop's seconds, and prints how near each precision comes to its pixels."""
    options = {"n": CELLS, "stylizer": weights, "styles": paintings, "style_size": TINY, "key": "benchmark"}
    twins = {
        precision: dataforge.apply("voronoi", np.array(Image.open(file)), precision=precision, **options)
        for precision in ("float32", "mixed")
    }
    drawn, found = twins["float32"].drawn, Paintings.find(str(paintings), TINY)
    styles, results = [found.read(name) for name in drawn["styles"]], []

    def loop() -> None:
        image = np.array(Image.open(file))
        cells = nearest_site(drawn["sites"], *image.shape[1::-1])
        results.append(plain_loop(network.to(DEVICE), image, cells, styles))
        Image.fromarray(results[-1]).save(io.BytesIO(), "PNG")

    baseline = seconds(loop, repeats=2 if DEVICE.type == "cuda" else 1)
    for precision, twin in twins.items():
        largest = np.abs(twin.image.astype(int) - results[-1]).max()
        print(f"{Check.compare(precision, twin.image, results[-1], 0)}, and within {largest} grey levels", flush=True)
    return baseline


def time_rendering_alone(network: Stylizer, size: Size) -> None:
    """What the GPU could do if the host never held it up, with and without cuDNN's fused ReLU."""
    random = np.random.default_rng(0)
    style = np.ones((2, 8 * network.width), np.float32)
    image = random.integers(256, size=(1, size.height, size.width, 3), dtype=np.uint8)
    drawn = draw(random, size, CELLS, 1, lambda cell: style)

    def milliseconds(fused: bool) -> float:
        with mock.patch.object(torch_convolutions, "fused_relu_works", return_value=fused):
            stylizer = AdaIN(network, DEVICE, torch.float16)
        pixels, plan = Staged((image, blocks.plan([drawn], size, 1, stylizer.blocks_per_pass)), DEVICE).upload()

        def ten() -> None:
            for _ in range(10):
                stylizer.render(channels_first(pixels), plan, 1)
            torch.cuda.synchronize()

        return 100 * seconds(ten, repeats=3)

    for fused in {torch_convolutions.fused_relu_works(DEVICE, torch.float16), False}:
        print(
            f"rendering alone, {'with' if fused else 'without'} the fused ReLU: {milliseconds(fused):.2f} ms",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
