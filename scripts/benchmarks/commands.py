"""Each command by the clock, through the command line and through Python, beside the work that it cannot avoid.

python -m scripts.benchmarks.commands --inputs tiles --inputs single --frames CITYSCAPES
"""

import shutil
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

import dataforge
from dataforge.cli.flags import flag
from dataforge.core.hashing import file_digest
from dataforge.evaluation.predictors import load_predictor
from dataforge.imaging import png
from dataforge.imaging.decode import decode_image, decode_label
from dataforge.shards.reader import ShardSet
from dataforge.system.compute import computing
from dataforge.system.machine import usable_cores
from dataforge.system.memory import tune_process
from dataforge.training.supervised import cross_entropy
from scripts.benchmarks.timing import INPUTS, Input, Timing, make_input, seconds, time_command, time_process, workspace

ALL_INPUTS = INPUTS | {"single": Input(INPUTS["frames"].sizes, "png", 1)}
SCORED_PIXELS = 8_000_000  # a network is far slower than a codec, so it sees only so much of each input
STEPS, CROP = 30, 128


def show(name: str, timing: Timing, floor: float | None = None, python: Timing | None = None) -> None:
    words = [f"{timing.seconds:.2f} s in {timing.peak_memory / 1e9:.2f} GB"]
    words += [f"Python {python.seconds:.2f} s"] if python else []
    words += [f"floor {floor:.2f} s"] if floor else []
    print(f"  {name}: {', '.join(words)}", flush=True)


def both_ways(name: str, command: str, function: str, floor: Callable[[], float], **options: Any) -> None:
    """The command line's output stays. Python's goes into a folder of its own."""
    timing = time_command(command, *(f"{flag(key)}={value}" for key, value in options.items()))
    with workspace() as folder:
        values = {key: str(value) if isinstance(value, Path) else value for key, value in options.items()}
        call = f"import dataforge; dataforge.{function}(**{values | {'output': str(folder / 'out')}!r})"
        # A caller's process is not tuned, so it must not inherit that from this one.
        python = time_process(["env", "-u", "THP_MEM_ALLOC_ENABLE", sys.executable, "-c", call])
    show(name, timing, floor(), python)


def on_all_cores(work: Callable[[Any], object], items: Iterable[Any]) -> float:
    with ThreadPoolExecutor(usable_cores()) as pool:
        return seconds(lambda: sum(1 for _ in pool.map(work, items)))


def generating(folder: Path, shards: Path) -> None:
    def recode(path: Path) -> None:
        png.encode((decode_label if path.parent.name == "labels" else decode_image)(path.read_bytes()).pixels)

    files = [*folder.glob("images/*"), *folder.glob("labels/*")]
    options = {
        "kind": "original",
        "input": folder / "images",
        "labels": folder / "labels",
        "classes": folder / "classes.txt",
    }
    both_ways("generate", "generate", "generate", lambda: on_all_cores(recode, files), output=shards, **options)
    both_ways("generate --workers 0", "generate", "generate", lambda: 0, output=folder / "inline", workers=0, **options)
    shutil.rmtree(folder / "inline")
    again = time_command("generate", *(f"--{key}={value}" for key, value in options.items()), "--output", shards)
    show("generate, when finished", again, on_all_cores(file_digest, shards.glob("*.tar")))


def looking(folder: Path, shards: Path) -> None:
    tars = list(shards.glob("*.tar"))
    show("inspect --verify", time_command("inspect", shards, "--verify"), on_all_cores(file_digest, tars))
    show("preview", time_command("preview", shards, "--output", folder / "sheet.png"))
    (folder / "unpacked").mkdir()  # or the threads would race to make it
    unpacking = on_all_cores(lambda tar: shutil.unpack_archive(tar, folder / "unpacked", filter="data"), tars)
    shutil.rmtree(folder / "unpacked")
    show("export", time_command("export", shards, folder / "exported"), unpacking)


def modelling(folder: Path, shards: Path) -> None:
    data, run, few = ShardSet(shards), folder / "run", folder / "few"
    predictions = folder / "exported/labels"

    def read_labels() -> float:
        return 2 * on_all_cores(lambda path: decode_label(path.read_bytes()), predictions.iterdir())

    both_ways(
        "eval --predictions",
        "eval",
        "evaluate",
        read_labels,
        predictions=predictions,
        data=shards,
        output=folder / "report",
    )
    recipe = {"model": "deeplabv3plus-r18", "steps": STEPS, "batch_size": 8, "crop": f"{CROP}x{CROP}"}
    both_ways("train", "train", "train", lambda: step_seconds(run) * STEPS, data=shards, output=run, **recipe)
    count = min(len(data), max(1, SCORED_PIXELS // data.label(0).size))
    dataforge.generate("original", shards, few, limit=count, workers=0, quiet=True)
    scoring = {"model": run, "data": few, "window": "512x512", "stride": "512x512", "output": folder / "scores"}
    both_ways(f"eval --model, {count} images", "eval", "evaluate", lambda: forward_seconds(run, few), **scoring)


def step_seconds(run: Path) -> float:
    """Forwards and backwards, on a batch that is already there."""
    with computing("auto", "mixed") as compute:
        network: Any = load_predictor(str(run)).network.train().to(compute.device, memory_format=torch.channels_last)
        images = torch.rand(8, 3, CROP, CROP, device=compute.device)

        def step() -> None:
            with compute.autocast():
                loss = cross_entropy(network.training_terms(images, None)[0], images[:, 0].byte())
            loss.backward()
            loss.item()

        return seconds(step, 5)


def forward_seconds(run: Path, shards: Path) -> float:
    """The network alone, for as many pixels as the set has."""
    with computing("auto", "float32") as compute, torch.no_grad():
        network = load_predictor(str(run)).network.to(compute.device, memory_format=torch.channels_last)
        windows = torch.rand(2, 3, 512, 512, device=compute.device)
        pixels = sum(entry.size[0] * entry.size[1] for _, entry in ShardSet(shards).all_entries())
        return seconds(lambda: network(windows).sum().item(), 3) * pixels / windows[:, 0].numel()


def main(
    inputs: Annotated[list[str], typer.Option(default_factory=lambda: list(ALL_INPUTS))], frames: Path | None = None
) -> None:
    tune_process()
    for name in inputs:
        sizes, ending, count = ALL_INPUTS[name]
        print(f"{name}: {count} images")
        with workspace() as folder:
            make_input(folder, frames, count, sizes, ending)
            for part in (generating, looking, modelling):
                part(folder, folder / "shards")


if __name__ == "__main__":
    typer.run(main)
