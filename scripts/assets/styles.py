"""Builds the built-in styles: the compact stylizer's statistics of each painting, and of recoloured copies of it.

    python -m scripts.assets.styles PAINTINGS

The paintings are mostly dark oils. A large collection also holds bright, pale, grey and saturated work, which the
copies stand in for.
"""

import json
import math
from pathlib import Path

import numpy as np
import torch
import typer
from safetensors.numpy import save_file

from dataforge.core.seeding import generator
from dataforge.kinds.voronoi.styles import BUILT_IN, Paintings
from dataforge.kinds.voronoi.weights import COMPACT, load_stylizer
from dataforge.ops.adain.render import AdaIN
from dataforge.ops.staging import channels_first

COPIES = 3  # recoloured, beside the painting itself


def recoloured(painting: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """uint8 H x W x 3, with its channels in a random order, and a random saturation, mean grey and contrast."""
    pixels = painting[..., random.permutation(3)].astype(np.float32)
    grey = pixels.mean(2, keepdims=True)
    saturation, mean_grey = random.uniform(0, 1.8), random.uniform(60, 210)
    contrast = math.exp(random.uniform(math.log(0.2), math.log(1.3)))
    pixels = grey + saturation * (pixels - grey)
    mean_colour = pixels.mean((0, 1))
    pixels = mean_colour + contrast * (pixels - mean_colour) + (mean_grey - grey.mean())
    return pixels.clip(0, 255).round().astype(np.uint8)


def main(folder: Path) -> None:
    paintings = Paintings.find(str(folder), side=0)
    stylizer = AdaIN(load_stylizer((COMPACT,)), torch.device("cpu"), torch.float32)
    names, statistics = [], []
    for name in paintings.names:
        painting = paintings.read(name)
        pictures = [painting, *(recoloured(painting, generator(name, copy)) for copy in range(COPIES))]
        names += [name, *(f"{name}, recoloured {copy + 1}" for copy in range(COPIES))]
        for picture in pictures:
            statistics.append(stylizer.measure(channels_first(torch.from_numpy(picture[None])), stylizer.budget).values)
    save_file({"statistics": torch.cat(statistics).numpy()}, BUILT_IN, {"names": json.dumps(names)})
    print(f"Wrote {len(names)} styles to {BUILT_IN}")


if __name__ == "__main__":
    typer.run(main)
