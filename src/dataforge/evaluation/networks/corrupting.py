"""Corruptions that are rendered on the model's device, with the pixels that their shards would have."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from dataforge.core.errors import DataforgeError, SampleError
from dataforge.evaluation.variants import Inputs, RunningModel, Variants, stacked
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context
from dataforge.kinds.corrupt.settings import Corrupt
from dataforge.kinds.corrupt.transform import CorruptTransform
from dataforge.shards.reader import ShardSet


class CorruptedVariants(Variants):
    """The variants of `kind`, whose settings are final, made from `data` in memory."""

    def __init__(self, data: ShardSet, kind: Corrupt, context: Context) -> None:
        transform = lifecycle.load(kind, context)
        assert isinstance(transform, CorruptTransform)
        self.data, self.names, self._transform = data, list(transform.pairs), transform
        self._identity = [data.manifest.content, context.seed, [variant.identity() for variant in kind.variants()]]

    def identity(self) -> Any:
        return self._identity

    def read(self, indices: Sequence[int], names: Sequence[str], model: RunningModel) -> Inputs:
        samples = [self.data.sample(index) for index in indices]
        staged = self._transform.stage([self._transform.prepare(sample) for sample in samples])

        def batches() -> Iterator[Tensor]:
            try:
                yield from self._transform.render(staged, names)
            except SampleError as error:
                raise DataforgeError(f"Cannot corrupt {samples[0].key} of {self.data.store}: {error}.") from error

        return Inputs(stacked([np.asarray(sample.label) for sample in samples]), batches())
