"""Does each adaptation method beat training on the source alone?

The source is CamVid, the target its training scenes under noise, and the score is on the noisy test split.
Uses only dataforge's commands, so running it again resumes.

    python -m scripts.studies.adaptation CAMVID OUTPUT
"""

from pathlib import Path

import typer

from scripts.benchmarks.timing import run_command

METHODS = ("dacs", "dacs-masking", "daformer", "sepico", "hrda", "mic")


def main(camvid: Path, output: Path, steps: int = 500, side: int = 180, noise: float = 0.2) -> None:
    def generate(name: str, split: str, *options: object) -> Path:
        run_command(
            "generate", "--input", camvid, "--split", split, "--resize", side, "--output", output / name, *options
        )
        return output / name

    noisy = "--kind", "corrupt", "--corruption", "noise", "--level", noise
    source, target = generate("source", "train", "--kind", "original"), generate("target", "train", *noisy)
    common = ["--data", source, "--model", "deeplabv3plus-r18", "--pretrained", "--steps", steps, "--batch-size", 4]
    crop, whole = (f"{length}x{length}" for length in (side * 32 // 45, side // 16 * 16))
    run_command("train", *common, "--crop", crop, "--output", output / "source-only")
    # The same optimiser, teacher and augmentation, but without any image of the target.
    control = "--target", source, "--uda", "dacs", "--crop", crop, "--lr", 3e-4
    run_command("train", *common, *control, "--output", output / "control")
    for name in METHODS:
        method = ["--uda", name.removesuffix("-masking"), *(["--masking"] if name.endswith("-masking") else [])]
        size = whole if name in ("hrda", "mic") else crop  # these two see their crop at half size
        run_command(
            "train", *common, "--target", target, *method, "--crop", size, "--lr", 3e-4, "--output", output / name
        )
    run_command(
        *("eval", "--output", output / "report"),
        *(word for name in ("source-only", "control", *METHODS) for word in ("--model", output / name)),
        *("--data", generate("test-noisy", "test", *noisy), "--data", generate("test", "test", "--kind", "original")),
    )


if __name__ == "__main__":
    typer.run(main)
