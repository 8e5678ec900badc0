"""Builds the built-in styles: the compact stylizer's statistics of each painting, at the painting's own size.

python -m scripts.assets.styles PAINTINGS
"""

import json
from pathlib import Path

import numpy as np
import torch
import typer
from safetensors.numpy import save_file

from dataforge.kinds.voronoi.styles import BUILT_IN, Paintings
from dataforge.kinds.voronoi.weights import COMPACT, load_stylizer
from dataforge.ops.adain.render import AdaIN
from dataforge.ops.staging import channels_first


def main(folder: Path) -> None:
    paintings = Paintings.find(str(folder), side=0)
    stylizer = AdaIN(load_stylizer((COMPACT,)), torch.device("cpu"), torch.float32)
    pictures = (channels_first(torch.from_numpy(paintings.read(name)[None])) for name in paintings.names)
    statistics = np.concatenate([stylizer.measure(picture, stylizer.budget).values.numpy() for picture in pictures])
    save_file({"statistics": statistics}, BUILT_IN, {"names": json.dumps(paintings.names)})
    print(f"Wrote {len(statistics)} styles to {BUILT_IN}")


if __name__ == "__main__":
    typer.run(main)
