"""Each sample's corruptions, one after the other."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from dataforge.kinds.base import Context, Transform
from dataforge.kinds.corrupt import Corrupt, variant_name
from dataforge.kinds.corrupt.corruptions import Corruptions
from dataforge.kinds.lanes import Lanes
from dataforge.sample import Sample


class CorruptTransform(Transform):
    def __init__(self, settings: Corrupt, context: Context) -> None:
        self._mean, self._seed = settings.mean, context.seed
        self._pairs = {variant_name(*pair): pair for pair in settings.pairs()}
        self._lanes = Lanes(context.device, context.threads)

    def apply(self, batch: Sequence[Sample], variants: Sequence[str]) -> Iterator[Sample]:
        for sample in batch:
            corruptions = self._lanes.run(self._begin, sample)
            for variant in variants:
                yield sample.replace(image=self._lanes.run(self._corrupt, corruptions, variant))

    def _begin(self, sample: Sample) -> Corruptions:
        image = torch.from_numpy(sample.image).to(self._lanes.device)  # waits, since either lane may go on with it
        return Corruptions(image.permute(2, 0, 1), sample.key, self._seed, self._mean)

    def _corrupt(self, corruptions: Corruptions, variant: str) -> np.ndarray:
        pixels = corruptions(*self._pairs[variant]).permute(1, 2, 0)
        # Interleaving planes is several times as fast through `stack` as through `contiguous`.
        return (pixels if pixels.is_contiguous() else torch.stack(pixels.unbind(2), 2)).cpu().numpy()
