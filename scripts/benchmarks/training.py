"""`dataforge train` beside a plain float32 loop on the same network, and each adaptation method's step.

python -m scripts.benchmarks.training                              # on a GPU: the paper's settings
python -m scripts.benchmarks.training --uda mic --model daformer-b5 --crop 1024x1024
python -m scripts.benchmarks.training --crop 512x256 --steps 8     # on a CPU
"""

import time
from unittest import mock

import torch
import typer
from torch.nn import functional

import dataforge
from dataforge.core.size import Size
from dataforge.models.segmenter import Architecture, make_segmenter
from dataforge.system.memory import tune_process
from dataforge.system.progress import Progress
from scripts.benchmarks.timing import make_input, parse_size, seconds, time_command, workspace

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def plain_step_seconds(model: str, crop: Size) -> float:
    """The batch is already on the device, so this loop never waits for data."""
    network = make_segmenter(Architecture(model, 19)).to(DEVICE)
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.__class__ = torch.nn.Conv2d  # without dataforge's faster dilated convolution
    optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=5e-4)
    image = torch.randn(2, 3, crop.height, crop.width, device=DEVICE)
    label = torch.randint(19, (2, crop.height, crop.width), device=DEVICE)

    def step() -> None:
        features = network.backbone(image)
        heads = [(1, network.head), *([(0.4, network.auxiliary)] if network.auxiliary else [])]
        logits = (
            (weight, functional.interpolate(head(features), label.shape[1:], mode="bilinear")) for weight, head in heads
        )
        loss = sum(weight * functional.cross_entropy(scores, label) for weight, scores in logits)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return seconds(step, 20 if DEVICE == "cuda" else 2)


def main(
    model: str = "deeplabv3plus-r50",
    crop: str = "1024x512",
    steps: int = 400,
    uda: str | None = None,
    compile: bool = True,
) -> None:
    tune_process()
    baseline = None if uda else plain_step_seconds(model, parse_size(crop))
    with workspace() as folder:
        data = make_input(folder / "data", None, 16, [Size(2048, 1024)])
        time_command("generate", "--kind", "original", *data, "--workers", 0, "--output", folder / "shards")
        method = {"uda": uda, "target": folder / "shards"} if uda else {"compile": compile and DEVICE == "cuda"}
        times: list[float] = []
        with mock.patch.object(Progress, "update", lambda *_: times.append(time.perf_counter())):
            options = {"model": model, "crop": crop, "steps": steps, "pretrained": False}
            dataforge.train(data=folder / "shards", output=folder / "run", **options, **method)
    steady = times[steps // 4 : -1]  # without compiling at the start, and the checkpoint at the end
    each = (steady[-1] - steady[0]) / (len(steady) - 1)
    print(
        f"{each:.3g} s a step, data included"
        + (f"; plain loop {baseline:.3g} s, so {baseline / each:.2f}x" if baseline else "")
    )
    if DEVICE == "cuda":
        print(f"{torch.cuda.max_memory_reserved() / 1e9:.1f} GB of GPU memory")


if __name__ == "__main__":
    typer.run(main)
