"""out[x, y] = in[x + dx, y + dy], with one shift per cell that keeps the cell's box inside the image."""

import dataclasses

import numpy as np
from dataforge_kernels.cells import move_runs

from dataforge.hashing import generator
from dataforge.kinds.base import Transform
from dataforge.kinds.cells import draw_cells, merge_boxes, row_runs
from dataforge.sample import Sample


@dataclasses.dataclass
class ShuffleTransform(Transform):
    n: int
    seed: int

    def prepare(self, sample: Sample) -> Sample:
        """Needs no device, so all of it runs on the decoding threads."""
        height, width = sample.image.shape[:2]
        random = generator(self.seed, sample.key, "shuffle")
        sites, cells = draw_cells(random, self.n, width, height)
        run_cells, run_boxes = row_runs(cells, split_every=width)
        present, boxes = merge_boxes(run_cells, run_boxes)
        shifts = np.zeros((self.n, 2), np.int64)  # a cell that holds no pixel stays
        shifts[present] = random.integers(-boxes[:, :2], (width, height) - boxes[:, 2:])
        ends = run_boxes[:, 3] * width + run_boxes[:, 2] + 1
        offsets = (shifts @ (1, width))[run_cells]

        def moved(pixels: np.ndarray, channels: int) -> np.ndarray:
            target = np.empty(pixels.shape, np.uint8)
            move_runs(pixels.ravel(), target.ravel(), ends * channels, offsets * channels)
            return target

        return sample.replace(
            image=moved(sample.image, 3),
            label=None if sample.label is None else moved(sample.label, 1),
            drawn={"sites": sites.tolist(), "shifts": shifts.tolist()},
        )
