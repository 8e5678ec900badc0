"""Builds the README's picture: one scene of the built-in sample under each kind that needs no download.

python -m scripts.assets.pictures
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import dataforge
from dataforge.system.locations import ASSETS

PANELS = {
    "original": dataforge.Original(),
    "voronoi": dataforge.Voronoi(),
    "eed": dataforge.EED(),
    "shuffle": dataforge.Shuffle(n=48),
    "corrupt: noise": dataforge.Corrupt(corruption=("noise",), level=(0.35,)),
    "corrupt: phase-noise": dataforge.Corrupt(corruption=("phase-noise",), level=(60,)),
}
WIDTH, HEIGHT, GAP = 480, 288, 4


def main() -> None:
    scene = np.array(Image.open(ASSETS / "sample/images/train/scene-02.jpg"))
    sheet = Image.new("RGB", (3 * WIDTH + 2 * GAP, 2 * HEIGHT + GAP), "white")
    for index, (name, kind) in enumerate(PANELS.items()):
        panel = Image.fromarray(dataforge.apply(kind, scene, seed=3).image).resize(
            (WIDTH, HEIGHT), Image.Resampling.LANCZOS
        )
        ImageDraw.Draw(panel).text(
            (10, 6), name, "white", ImageFont.load_default(22), stroke_width=2, stroke_fill="black"
        )
        sheet.paste(panel, (index % 3 * (WIDTH + GAP), index // 3 * (HEIGHT + GAP)))
    sheet.save(Path(__file__).parents[2] / "docs/kinds.jpg", quality=88)


if __name__ == "__main__":
    main()
