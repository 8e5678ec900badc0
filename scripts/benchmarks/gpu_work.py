"""Counts what Voronoi asks of a GPU for one image, on the pretend GPU, so without needing a real one.

python -m scripts.benchmarks.gpu_work [--p 0.5] [--lines 20]
"""

import os
import time
from collections import Counter
from statistics import median

import numpy as np
import typer
from safetensors.torch import save_file

import dataforge
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.kinds.base import Context
from dataforge.system.locations import ASSETS
from scripts.benchmarks.timing import parse_size, workspace
from tests.oracles.voronoi import random_stylizer
from tests.support import pretend_gpu


def main(size: str = "2048x1024", width: int = 64, p: float = 1.0, images: int = 4, lines: int = 0) -> None:
    network, sides = random_stylizer(width), parse_size(size)
    pretend_gpu.install(compute=False)
    with workspace() as folder:
        os.environ["DATAFORGE_CACHE"] = str(folder)  # styles from a network that gives zeros must not be kept
        save_file(network.state_dict(), weights := folder / "stylizer.safetensors")
        kind = dataforge.Voronoi(p=p, stylizer=str(weights), styles=str(ASSETS / "sample/images"), style_size=16)
        kind = kind.resolve(DatasetInfo("counted", "folder", "all", False, ()))
        transform = kind.load(Context(0, "cuda", 1, (), size=sides))
        image = np.zeros((sides.height, sides.width, 3), np.uint8)
        prepared = [transform.prepare(Sample(str(key), image)) for key in range(images)]

    pretend_gpu.LOG.clear()
    planning = []
    for one in prepared:
        began = time.perf_counter()
        batch = transform.collate([one])
        planning.append(time.perf_counter() - began)
        list(transform.apply(batch, [kind.variant]))

    log = pretend_gpu.LOG
    kinds = Counter(operation.kind for operation in log)
    print(f"{sum(operation.flops for operation in log) / images / 1e12:.2f} TFLOP an image")
    print(f"{sum(operation.bytes for operation in log) / images / 1e9:.2f} GB moved")
    for name in ("kernel", "pinned upload", "pageable upload", "download", "wait"):
        print(f"{kinds[name] / images:g} {name}s")
    print(f"the longest index has {max(operation.indices for operation in log)} entries")
    print(f"planning and packing take {1e3 * median(planning):.1f} ms, on the threads ahead of the GPU's")
    by_line = Counter[str]()
    for operation in log:
        by_line[f"{operation.where} {operation.name}"] += operation.bytes
    for line, moved in by_line.most_common(lines):
        print(f"  {moved / images / 1e9:.2f} GB  {line}")


if __name__ == "__main__":
    typer.run(main)
