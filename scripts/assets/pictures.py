"""Builds the pictures of the README and the manual, from two CC0 photographs that come with scikit-image.

python -m scripts.assets.pictures
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import dataforge
from dataforge import EED, Corrupt, Kind, Original, Shuffle, Voronoi

FOLDER = Path(__file__).parents[2] / "docs/pictures"
GAP = 4


def imagenet_c(name: str, severity: int) -> Corrupt:
    return Corrupt(suite="imagenet-c", corruption=(name,), severity=(severity,))


SHEETS: dict[str, Mapping[str, Kind]] = {
    "kinds": {
        "original": Original(),
        "voronoi: styles of paintings": Voronoi(n=12, scale=2),
        "eed: shape, no texture": EED(preset="strong"),
        "shuffle: texture, no shape": Shuffle(n=48),
        "corrupt: snow": imagenet_c("snow", 2),
        "corrupt: phase-noise": Corrupt(corruption=("phase-noise",), level=(60,)),
    },
    "voronoi": {
        "--n 1": Voronoi(n=1),
        "--n 16": Voronoi(),
        "--n 16 --p 0.5": Voronoi(p=0.5),
        "--n 64": Voronoi(n=64),
        "--n 16 --scale 3": Voronoi(scale=3),
        "--n 16 --alpha 0.5": Voronoi(alpha=0.5),
    },
    "eed": {"--steps 256": EED(steps=256), "--preset mild": EED(), "--preset strong": EED(preset="strong")},
    "shuffle": {f"--n {n}": Shuffle(n=n) for n in (8, 32, 128)},
    "corrupt": {
        "contrast-0.15": Corrupt(corruption=("contrast",), level=(0.15,)),
        "noise-0.35": Corrupt(corruption=("noise",), level=(0.35,)),
        "low-pass-7": Corrupt(corruption=("low-pass",), level=(7,)),
        "fog-s3": imagenet_c("fog", 3),
        "motion-blur-s3": imagenet_c("motion-blur", 3),
        "pixelate-s5": imagenet_c("pixelate", 5),
    },
}


def sheet(photograph: np.ndarray, panels: Mapping[str, Kind], seed: int) -> Image.Image:
    """Three panels to a row, each at the photograph's own size."""
    height, width = (side + GAP for side in photograph.shape[:2])
    picture = Image.new("RGB", (3 * width - GAP, len(panels) // 3 * height - GAP), "white")
    for index, (caption, kind) in enumerate(panels.items()):
        panel = Image.fromarray(dataforge.apply(kind, photograph, seed=seed).image)
        font = ImageFont.load_default(width // 22)
        ImageDraw.Draw(panel).text((10, 6), caption, "white", font, stroke_width=2, stroke_fill="black")
        row, column = divmod(index, 3)
        picture.paste(panel, (column * width, row * height))
    return picture


def main(seed: int = 0) -> None:
    for name, panels in SHEETS.items():
        photograph = data.chelsea() if name == "kinds" else data.coffee()
        sheet(photograph, panels, seed).save(FOLDER / f"{name}.jpg", quality=85)


if __name__ == "__main__":
    main()
