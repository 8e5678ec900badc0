"""Does Voronoi stylization make a model more robust?

For each seed, a model learns CamVid's clean frames. It then goes on in two ways for as many steps: on a mix with
stylized frames and, as the control, on the clean ones alone. Running it again resumes.

    python -m scripts.studies.robustness CAMVID OUTPUT [--jobs 2]
"""

import json
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from scripts.benchmarks.timing import run_command

ARMS = ("control", "voronoi")
CELLS = 4
LIKE_PALE_STYLES = ("contrast", "noise-low-contrast", "fog")

Command = Sequence[object]


def main(
    camvid: Path,
    output: Path,
    scale: Annotated[list[int], typer.Option(default_factory=lambda: [4, 2], help="Stylize at each of these.")],
    side: Annotated[int, typer.Option(help="The frames' height: 360 as filmed.")] = 180,
    copies: Annotated[int, typer.Option(help="Stylizations at each scale, since CamVid has few frames.")] = 2,
    share: Annotated[float, typer.Option(help="Of the crops, that are stylized.")] = 0.4,
    first_steps: int = 1000,
    steps: int = 3000,
    seeds: int = 2,
    split: Annotated[str, typer.Option(help="To score on. Choose settings on val.")] = "test",
    frost: Annotated[Path | None, typer.Option(help="The pictures of frost, if they are not to be downloaded.")] = None,
    jobs: Annotated[int, typer.Option(help="Commands to run at once.")] = 1,
) -> None:
    def run_all(commands: Iterable[Command]) -> None:
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(lambda command: run_command(*command), commands))

    def generate(folder: Path, *options: object) -> Command:
        return "generate", "--input", camvid, "--resize", side, "--workers", 0, "--output", folder, *options

    # Four such windows cover a frame.
    crop, stride = (f"{side * 4 * fifteenths // 45}x{side * fifteenths // 15}" for fifteenths in (8, 7))

    def train(run: str, seed: int, *options: object) -> Command:
        common = "--optimizer", "adamw", "--batch-size", 8, "--crop", crop, "--seed", seed
        return "train", *common, "--output", output / f"{run}-{seed}", *options

    def score(arm: str, seed: int) -> Command:
        return (
            *("eval", "--model", output / f"{arm}-{seed}", "--name", arm, "--data", output / split),
            *("--corruptions", "--suite", "geirhos", "--suite", "imagenet-c", *(["--frost", frost] if frost else [])),
            *("--precision", "mixed", "--window", crop, "--stride", stride),
            *("--output", output / f"{split}-{arm}-{seed}"),
        )

    clean, voronoi = output / "train", ("--kind", "voronoi", "--split", "train", "--n", CELLS, "--precision", "mixed")
    stylized = {
        output / f"voronoi-scale{one}-seed{seed}": ("--scale", one, "--seed", seed)
        for seed, one in enumerate(scale * copies)
    }
    run_all(
        [generate(output / name, "--kind", "original", "--split", name) for name in ("train", split)]
        + [generate(folder, *voronoi, *options) for folder, options in stylized.items()]
    )

    first = "--data", clean, "--model", "deeplabv3plus-r18", "--pretrained", "--steps", first_steps
    run_all(train("first", seed, *first) for seed in range(seeds))
    weights = {clean: 1 - share} | dict.fromkeys(stylized, share / len(stylized))
    mix = [word for folder, weight in weights.items() for word in ("--data", folder, "--weight", weight)]
    data = {"control": ["--data", clean], "voronoi": mix}
    runs = [(arm, seed) for seed in range(seeds) for arm in ARMS]
    second = "--freeze-batch-norm", "--steps", steps
    run_all(train(arm, seed, *data[arm], *second, "--init", output / f"first-{seed}") for arm, seed in runs)

    run_all(score(*run) for run in runs)
    report = output / f"{split}-report"
    run_command("eval", *(f"--join={output}/{split}-{arm}-{seed}" for arm, seed in runs), "--output", report)
    print_table(json.loads((report / "report.json").read_text())["results"])


def print_table(results: list[dict[str, Any]]) -> None:
    """Each score of each run, and the ratio of the arms' means."""
    control, voronoi = ([scores_of(result) for result in results if result["name"] == arm] for arm in ARMS)
    print("| mIoU | control | with Voronoi | ratio |\n|---|---|---|---|")
    for name in control[0]:
        without, with_voronoi = ([scores[name] for scores in arm] for arm in (control, voronoi))
        cells = (", ".join(f"{score:.1f}" for score in arm) for arm in (without, with_voronoi))
        print(f"| {name} | {' | '.join(cells)} | {np.mean(with_voronoi) / np.mean(without):.2f}x |")


def scores_of(result: dict[str, Any]) -> dict[str, float]:
    scores = {"clean": result["miou"]}
    for suite, found in result["suites"].items():
        each = found["miou_by_corruption"]
        unlike = [miou for name, miou in each.items() if name not in LIKE_PALE_STYLES]
        scores |= {suite: np.mean(list(each.values())), f"{suite} without contrast and fog": np.mean(unlike)}
        scores |= {f"{suite}: {name}": miou for name, miou in each.items()}
    return scores


if __name__ == "__main__":
    typer.run(main)
