"""Does Voronoi stylization make a model more robust? Trains on CamVid with and without it, and scores each model.

Uses only dataforge's commands, so running it again resumes.

    python scripts/study_robustness.py CAMVID OUTPUT
"""

import json
from pathlib import Path

import typer
from benchmarking import run_command
from matplotlib.figure import Figure

TRAINING_SETS = {"original": None, "voronoi-p0.5": 0.5, "voronoi-p1": 1}


def main(
    camvid: Path,
    output: Path,
    steps: int = 3000,
    side: int = 180,
    scale: int = 3,
    test_frames: int = 40,
    model: str = "deeplabv3plus-r18",
    stylizer_options: str = "",
) -> None:
    def generate(name: str, split: str, *options: object) -> Path:
        run_command(
            "generate", "--input", camvid, "--split", split, "--resize", side, "--output", output / name, *options
        )
        return output / name

    val = generate("val", "val", "--kind", "original", "--limit", 32)
    crop = side * 32 // 45
    recipe = ["--model", model, "--steps", steps, "--batch-size", 8, "--crop", f"{crop}x{crop}", "--lr", 0.05]
    models = []
    for name, p in TRAINING_SETS.items():
        voronoi = ["--kind", "voronoi", "--n", 16, "--p", p, "--scale", scale, *stylizer_options.split()]
        data = generate(f"train-{name}", "train", *(voronoi if p else ["--kind", "original"]))
        run_command("train", "--data", data, "--val", val, "--output", output / name, *recipe)
        models += ["--model", output / name]
    run_command(
        *("eval", *models, "--corruptions", "--fgsm", "--precision", "mixed", "--output", output / "report"),
        *("--data", generate("test", "test", "--limit", test_frames, "--kind", "original")),
        *("--shape", generate("test-eed", "test", "--limit", test_frames, "--kind", "eed")),
        *("--texture", generate("test-shuffle", "test", "--limit", test_frames, "--kind", "shuffle", "--n", 32)),
    )
    draw(json.loads((output / "report/report.json").read_text())["results"], output / "study.png")


def draw(results: list[dict], path: Path) -> None:
    figure = Figure((10, 5), dpi=100, layout="constrained")
    panels = figure.subplots(2, 3, sharey=True)
    for name, result in zip(TRAINING_SETS, results):
        for axes, (corruption, curve) in zip(panels.flat, result["corrupted_miou_by_level"].items()):
            axes.plot(list(curve), list(curve.values()), "o-", markersize=3, label=name)
            axes.set(title=corruption, ylim=(0, 1.1 * max(one["miou"] for one in results)))
            axes.grid(alpha=0.25)
    panels[0, 0].legend(title="trained on")
    figure.supxlabel("level")
    figure.supylabel("mIoU")
    figure.savefig(path)


if __name__ == "__main__":
    typer.run(main)
