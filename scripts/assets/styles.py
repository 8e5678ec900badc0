"""Builds the built-in styles: the compact stylizer's statistics of each painting, and of recoloured copies of it.

    python -m scripts.assets.styles PAINTINGS

The paintings are mostly dark oils. A large collection also holds bright, pale, grey and saturated work, which the
copies stand in for.
"""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer
from safetensors.numpy import save_file

from dataforge.core.seeding import generator
from dataforge.kinds.voronoi.styles import BUILT_IN, Paintings
from dataforge.kinds.voronoi.weights import COMPACT, load_stylizer
from dataforge.ops.adain.render import AdaIN
from dataforge.ops.staging import channels_first


class Ranges(NamedTuple):
    """What a recolouring is drawn from. The contrast is log-uniform, and the others uniform."""

    saturation: tuple[float, float]
    mean_grey: tuple[float, float]
    contrast: tuple[float, float]


_ANY = Ranges(saturation=(0, 1.8), mean_grey=(60, 210), contrast=(0.2, 1.3))  # often pale or grey
_VIVID = Ranges(saturation=(1.4, 2.6), mean_grey=(110, 180), contrast=(0.9, 1.4))
COPIES = (_ANY, _ANY, _VIVID)  # beside the painting itself


def recoloured(painting: np.ndarray, ranges: Ranges, random: np.random.Generator) -> np.ndarray:
    """uint8 H x W x 3, with its channels in a random order, and a random saturation, mean grey and contrast."""
    pixels = painting[..., random.permutation(3)].astype(np.float32)
    grey = pixels.mean(2, keepdims=True)
    saturation, mean_grey = random.uniform(*ranges.saturation), random.uniform(*ranges.mean_grey)
    contrast = math.exp(random.uniform(*np.log(ranges.contrast)))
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
        pictures = [painting, *(recoloured(painting, one, generator(name, copy)) for copy, one in enumerate(COPIES))]
        names += [name, *(f"{name}, recoloured {copy + 1}" for copy in range(len(COPIES)))]
        for picture in pictures:
            statistics.append(
                stylizer.measure(channels_first(torch.from_numpy(picture[None])), stylizer.blocks_per_pass).values
            )
    save_file({"statistics": torch.cat(statistics).numpy()}, BUILT_IN, {"names": json.dumps(names)})
    print(f"Wrote {len(names)} styles to {BUILT_IN}")


if __name__ == "__main__":
    typer.run(main)
