"""Does Voronoi stylization make a model more robust? Trains on CamVid with and without it, and scores each model.

Uses only dataforge's commands, so running it again resumes.

    python -m scripts.studies.robustness CAMVID OUTPUT
"""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure

from dataforge.imaging import png
from dataforge.imaging.decode import decode_image
from dataforge.system.listing import list_files
from scripts.benchmarks.timing import run_command


def main(
    camvid: Path,
    output: Path,
    p: Annotated[
        list[float], typer.Option(default_factory=lambda: [0.5, 1], help="A model each, beside the original.")
    ],
    steps: int = 8000,
    side: Annotated[int, typer.Option(help="The frames' height: 360 as filmed.")] = 360,
    scale: int = 2,
    copies: Annotated[int, typer.Option(help="Stylizations of each frame, since CamVid has few frames.")] = 3,
    test_frames: int = 80,
    model: str = "deeplabv3plus-r18",
    pretrained: bool = False,
    fade: Annotated[
        Path | None, typer.Option(help="Paintings to fade, and use instead of the built-in styles.")
    ] = None,
    stylizer_options: str = "",
) -> None:
    def generate(name: str, split: str, *options: object) -> Path:
        run_command(
            "generate", "--input", camvid, "--split", split, "--resize", side, "--output", output / name, *options
        )
        return output / name

    # Four such windows cover a frame.
    crop, stride = (f"{side * 4 * fifteenths // 45}x{side * fifteenths // 15}" for fifteenths in (8, 7))
    styles = stylizer_options.split()
    if fade:
        styles += ["--stylizer", "compact", "--style-size", "0", "--styles", str(faded(fade, output / "faded"))]
    training_sets = {"original": [generate("train-original-0", "train", "--kind", "original")]}
    for chance in p:
        name = f"voronoi-p{chance:g}"
        voronoi = ["--kind", "voronoi", "--n", 16, "--p", chance, "--scale", scale, *styles]
        training_sets[name] = [
            generate(f"train-{name}-{seed}", "train", *voronoi, "--seed", seed) for seed in range(copies)
        ]
    val = generate("val", "val", "--kind", "original", "--limit", 32)
    for name, sets in training_sets.items():
        run_command(
            *("train", *(f"--data={data}" for data in sets), "--val", val, "--output", output / name),
            *("--model", model, "--steps", steps, "--batch-size", 4, "--crop", crop, "--lr", 0.03),
            "--pretrained" if pretrained else "--no-pretrained",
        )
    run_command(
        *("eval", *(f"--model={output / name}" for name in training_sets), "--output", output / "report"),
        *("--corruptions", "--fgsm", "--precision", "mixed", "--window", crop, "--stride", stride),
        *("--data", generate("test", "test", "--limit", test_frames, "--kind", "original")),
        *("--shape", generate("test-eed", "test", "--limit", test_frames, "--kind", "eed")),
        *("--texture", generate("test-shuffle", "test", "--limit", test_frames, "--kind", "shuffle", "--n", 32)),
    )
    draw(json.loads((output / "report/report.json").read_text())["results"], output / "study.png")


def faded(paintings: Path, folder: Path) -> Path:
    """Each painting, drawn towards its own mean colour. What is left of its contrast is log-uniform in 0.05..1."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for number, name in enumerate(list_files(paintings)):
        pixels = decode_image((paintings / name).read_bytes()).pixels
        mean = pixels.mean((0, 1))
        pixels = mean + 0.05 ** random.random() * (pixels - mean)
        (folder / f"{number}.png").write_bytes(png.encode(pixels.round().astype(np.uint8)))
    return folder


def draw(results: list[dict], path: Path) -> None:
    figure = Figure((10, 5), dpi=100, layout="constrained")
    panels = figure.subplots(2, 3, sharey=True)
    for result in results:
        for axes, (corruption, curve) in zip(panels.flat, result["corrupted_miou_by_level"].items()):
            axes.plot(list(curve), list(curve.values()), "o-", markersize=3, label=Path(result["model"]).name)
            axes.set(title=corruption, ylim=(0, 1.1 * max(one["miou"] for one in results)))
            axes.grid(alpha=0.25)
    panels[0, 0].legend(title="trained on")
    figure.supxlabel("level")
    figure.supylabel("mIoU")
    figure.savefig(path)


if __name__ == "__main__":
    typer.run(main)
