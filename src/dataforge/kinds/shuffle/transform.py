"""Draws each sample's cells and shifts, and moves its image and label."""

import dataclasses

from dataforge.core.sample import Sample
from dataforge.core.seeding import generator
from dataforge.imaging.geometry import size_of
from dataforge.kinds.base import Transform
from dataforge.ops import shuffle


@dataclasses.dataclass
class ShuffleTransform(Transform):
    """Shuffles `n` cells in each sample."""

    n: int
    seed: int

    def prepare(self, sample: Sample) -> Sample:
        """Both draws and renders. That needs no device, so all of it runs on the decoding threads."""
        draw = shuffle.draw(generator(self.seed, sample.key, "shuffle"), size_of(sample.image), self.n)
        return sample.replace(
            image=shuffle.render_arrays(sample.image, draw.runs),
            label=None if sample.label is None else shuffle.render_arrays(sample.label, draw.runs),
            drawn={"sites": draw.sites.tolist(), "shifts": draw.shifts.tolist()},
        )
