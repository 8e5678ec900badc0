"""Builds the built-in sample: scenes composed from scikit-image's CC0 and public-domain photographs.

Each layer is pasted into the image and the label through one mask, so the labels follow from the composition.

    python -m scripts.assets.sample
"""

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from skimage import data

from dataforge.imaging import png
from dataforge.system.locations import ASSETS

WIDTH, HEIGHT = 640, 384
CLASSES = {
    "sky": (70, 130, 180),
    "grass": (107, 142, 35),
    "path": (128, 64, 128),
    "building": (70, 70, 70),
    "rocket": (250, 170, 30),
    "horse": (220, 20, 60),
    "cup": (0, 0, 142),
    "cat": (244, 35, 232),
}
Cutout = tuple[Image.Image, Image.Image]  # picture and mask


def cutout(photograph: np.ndarray, *shapes: tuple[str, list[int]]) -> Cutout:
    mask = Image.new("L", photograph.shape[1::-1])
    for shape, points in shapes:
        getattr(ImageDraw.Draw(mask), shape)(points, fill=255)
    return Image.fromarray(photograph).crop(mask.getbbox()), mask.crop(mask.getbbox())


def horse() -> Cutout:
    """The silhouette, with the grain of the coffee table as its coat."""
    mask = Image.fromarray(~data.horse()).convert("L")
    mask = mask.crop(mask.getbbox())
    return Image.fromarray(data.coffee()).crop((480, 120, 600, 400)).rotate(90, expand=True).resize(mask.size), mask


OBJECTS = {
    "rocket": cutout(
        data.rocket(),
        (
            "polygon",
            [321, 127, 329, 138, 331, 176, 328, 182, 331, 408, 313, 408, 315, 182, 312, 176, 313, 138],
        ),
    ),
    "horse": horse(),
    "cup": cutout(data.coffee(), ("ellipse", [78, 68, 478, 386]), ("ellipse", [172, 19, 410, 205])),
    "cat": cutout(
        data.chelsea(),
        (
            "polygon",
            [42, 0, 385, 0, 360, 70, 362, 150, 345, 215, 310, 280, 250, 298, 150, 280, 70, 215, 35, 120],
        ),
    ),
}


class Scene:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.image, self.label = Image.new("RGB", (WIDTH, HEIGHT)), Image.new("L", (WIDTH, HEIGHT))

    def between(self, low: float, high: float) -> int:
        return int(self.random.uniform(low, high))

    def paste(self, name: str, picture: Image.Image, mask: Image.Image, corner: tuple[int, int] = (0, 0)) -> None:
        self.image.paste(picture, corner, mask)
        self.label.paste(list(CLASSES).index(name), corner, mask.point(lambda value: 255 * (value > 127)))

    def fill(self, name: str, outline: list[int], texture: np.ndarray, dark: str, light: str, zoom: float) -> None:
        tile = ImageOps.autocontrast(Image.fromarray(texture).resize((int(512 * zoom),) * 2), cutoff=1)
        grey = np.roll(np.tile(np.array(tile), (4, 6)), self.between(0, 200), axis=1)[:HEIGHT, :WIDTH]
        mask = Image.new("L", (WIDTH, HEIGHT))
        ImageDraw.Draw(mask).polygon(outline, fill=255)
        self.paste(name, ImageOps.colorize(Image.fromarray(grey), dark, light), mask)

    def stand(self, name: str, height: int, x: int, ground: int) -> None:
        size = round(OBJECTS[name][0].width * height / OBJECTS[name][0].height), height
        picture, mask = (part.resize(size, Image.Resampling.LANCZOS) for part in OBJECTS[name])
        if self.random.random() < 0.5:
            picture, mask = ImageOps.mirror(picture), ImageOps.mirror(mask)
        self.paste(name, picture, mask, (x - size[0] // 2, ground - height))

    def compose(self) -> None:
        horizon = self.between(170, 230)
        sky = Image.fromarray(data.rocket()).crop((215, 0, 305, 330)).resize((WIDTH, horizon + 20))
        gain = self.random.uniform(1.5, 2.3)
        self.image.paste(sky.point(lambda value: min(255, int(value * gain + 15))))
        skyline = [0, horizon + self.between(-15, 15), WIDTH, horizon + self.between(-15, 15)]
        self.fill("grass", [*skyline, WIDTH, HEIGHT, 0, HEIGHT], data.grass(), "#16300c", "#a4c85a", 0.6)
        far, near = self.between(200, 440), self.between(150, 490)
        path = [far - 14, horizon + 12, far + 14, horizon + 12, near + 170, HEIGHT, near - 170, HEIGHT]
        self.fill("path", path, data.gravel(), "#3a342e", "#d8cfc0", 0.45)
        self.stand("rocket", self.between(140, 190), far + self.between(-40, 40), horizon + 16)
        for left in (self.between(-30, far - 200), self.between(far + 70, WIDTH - 90)):
            right, base = left + self.between(110, 160), horizon + self.between(20, 45)
            eaves = base - self.between(80, 130)
            house = [
                left,
                base,
                left,
                eaves,
                (left + right) // 2,
                eaves - self.between(25, 50),
                right,
                eaves,
                right,
                base,
            ]
            self.fill(
                "building",
                house,
                data.brick().T,
                self.random.choice(["#8a3820", "#9a7440", "#5c4a48"]),
                "#ecdcc8",
                0.35,
            )
        places = self.random.permutation([110, 320, 530]).tolist()
        for name, height, x in zip(("horse", "cat", "cup"), (165, 105, 95), places):
            self.stand(
                name,
                self.between(0.8 * height, 1.2 * height),
                x + self.between(-30, 30),
                self.between(330, 380),
            )


def main() -> None:
    root = ASSETS / "sample"
    for number in range(16):
        scene = Scene(number)
        scene.compose()
        split = "train" if number < 12 else "val"
        for folder in ("images", "labels"):
            (root / folder / split).mkdir(parents=True, exist_ok=True)
        scene.image.save(root / f"images/{split}/scene-{number:02d}.jpg", quality=88)
        (root / f"labels/{split}/scene-{number:02d}.png").write_bytes(png.encode(np.array(scene.label)))
    (root / "classes.txt").write_text(
        "".join("{} {} {} {}\n".format(name, *colour) for name, colour in CLASSES.items())
    )


if __name__ == "__main__":
    main()
