"""`--kind voronoi` through the whole command, beside the plain loop.

python scripts/benchmark_voronoi.py --samples 2000 --new-paintings     # on a GPU
python scripts/benchmark_voronoi.py --samples 8                        # on a CPU
"""

import os
from pathlib import Path

import numpy as np
import torch
import typer
from benchmarking import make_input, parse_size, report, seconds, time_generate, time_start_up, workspace
from PIL import Image
from plain_voronoi import nearest_site, plain_loop, random_stylizer
from safetensors.torch import save_file

from dataforge.settings import Size

CELLS = 16


def main(
    samples: int = 2000,
    size: str = "2048x1024",
    width: int = 64,
    frames: Path | None = None,
    new_paintings: bool = False,
) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = random_stylizer(width)
    with workspace() as folder:
        os.environ["DATAFORGE_CACHE"] = str(folder / "cache")
        save_file(network.state_dict(), folder / "stylizer.safetensors")
        data = make_input(folder / "data", frames, samples, [parse_size(size)])

        def loop() -> None:
            """Its styles are tiny, which is as cheap as having them cached."""
            image = np.array(Image.open(folder / "data/images/0.png"))
            sites = np.random.default_rng(0).random((CELLS, 2)) * image.shape[1::-1]
            cells = nearest_site(sites, *image.shape[1::-1])
            painted = plain_loop(network.to(device), image, cells, [image[:16, :16].copy()] * CELLS)
            Image.fromarray(painted).save(folder / "plain.png")

        baseline = seconds(loop, repeats=3 if device == "cuda" else 1)
        torch.cuda.empty_cache()

        def voronoi(paintings: str, count: int) -> list[object]:
            make_input(folder / paintings, frames, count, [Size(1400, 1050)], "jpg")
            styles = [
                "--styles",
                folder / paintings / "images",
                "--stylizer",
                folder / "stylizer.safetensors",
            ]
            return ["--kind", "voronoi", "--n", CELLS, *styles]

        cached = voronoi("few", 4)
        start_up = time_start_up(*cached)
        report("p = 1", samples, time_generate(*cached, *data), start_up, baseline)
        report("p = 0.5", samples, time_generate(*cached, *data, "--p", 0.5), start_up)
        if new_paintings:
            # So many that about 95% of the draws meet a painting for the first time.
            unseen = voronoi("many", 10 * CELLS * samples)
            report("p = 1, paintings new", samples, time_generate(*unseen, *data), start_up, baseline)


if __name__ == "__main__":
    typer.run(main)
