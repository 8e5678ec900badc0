"""The training transforms on batches of crops, beside the bare op that each wraps, and Voronoi beside the plain loop.

    python -m scripts.benchmarks.transforms [--frames CITYSCAPES]

The bare op is its draw and its render on a plain uint8 batch. On a GPU, this also times a step of DeepLabV3+ R50.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from torch import Tensor

from dataforge import transforms
from dataforge.core.seeding import generator
from dataforge.core.size import Size
from dataforge.kinds.voronoi.weights import find_weights
from dataforge.models.segmenter import Architecture, make_segmenter
from dataforge.ops import shuffle
from dataforge.ops.staging import Staged
from scripts.benchmarks.timing import make_input, seconds, workspace
from tests.oracles.voronoi import plain_loop

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
OPTIONS = {"Voronoi": {}, "Shuffle": {}, "Corrupt": {}, "EED": {"steps": 5792 if DEVICE.type == "cuda" else 64}}


def best_of_turns(*works: Callable[[], object], turns: int = 5) -> list[float]:
    """The best time of each. They take turns, so that a change in the machine's speed meets them alike."""

    def finished(work: Callable[[], object]) -> None:
        torch.manual_seed(0)
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    times = [[seconds(partial(finished, work)) for work in works] for _ in range(turns)]
    return np.min(times, axis=0).tolist()


def crops(frames: Path | None, count: int, side: int) -> Tensor:
    with workspace() as folder:
        make_input(folder, frames, 1, [Size(2048, 1024)])
        frame = torch.from_numpy(np.array(Image.open(folder / "images/0.png"))).permute(2, 0, 1)
    corners = generator(0).integers((1024 - side, 2048 - side), size=(count, 2))
    return torch.stack([frame[:, top : top + side, left : left + side] for top, left in corners]).to(DEVICE)


def bare(transform: transforms.base.KindTransform, images: Tensor) -> Tensor:
    seeds = transforms.base.fresh_seeds(len(images))
    if not isinstance(transform, transforms.Shuffle):
        return transform.render(images, seeds)
    draws = [shuffle.draw(generator(seed), Size(*images.shape[2:]), transform.kind.n) for seed in seeds]
    return shuffle.render(images, Staged(shuffle.plan(draws), DEVICE).upload())


def plain_seconds(images: Tensor) -> float:
    """One cell of one image with a painting of the crop's size, multiplied up to 16 cells of each."""
    network, image = find_weights("compact").load().to(DEVICE), images[0].permute(1, 2, 0).contiguous().cpu().numpy()
    (one,) = best_of_turns(partial(plain_loop, network, image, np.zeros(image.shape[:2], int), [image]))
    return one * 16 * len(images)


def step_seconds(images: Tensor) -> float:
    network = make_segmenter(Architecture("deeplabv3plus-r50", 19)).to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, fused=True)

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = network(images.float()).float().logsumexp(1).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return best_of_turns(step)[0]


def main(frames: Path | None = None) -> None:
    for count, side in ((8, 512), (64, 224)):
        images = crops(frames, count, side)
        for name, options in OPTIONS.items():
            transform = getattr(transforms, name)(**options)
            whole, floats, op = best_of_turns(
                partial(transform, images), partial(transform, images / 255), partial(bare, transform, images)
            )
            line = f"{count} of {side}x{side}, {name}: {1000 * whole:.0f} ms, {whole / op:.2f}x the bare op"
            line += f" ({floats / op:.2f}x from floats)"
            if name == "Voronoi":
                line += f", {plain_seconds(images) / whole:.0f}x as fast as the plain loop"
            if DEVICE.type == "cuda":
                line += f", {whole / step_seconds(images):.0%} of a training step"
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
