"""The other versions of a scored set: its shape and texture twins, and its corruptions."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from dataforge.core.errors import UsageError
from dataforge.core.sample import Sample
from dataforge.core.wording import listed
from dataforge.datasets.profiles.registry import with_profile
from dataforge.evaluation.lineage import mismatch
from dataforge.evaluation.metrics import Confusion
from dataforge.evaluation.passes import Tick, as_tensors, confusions, predicted_labels
from dataforge.evaluation.predictors import Predictor
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context
from dataforge.kinds.corrupt.settings import Corrupt, variant_name
from dataforge.kinds.corrupt.transform import CorruptTransform
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import holds_shards, sets_within
from dataforge.shards.reader import ShardSet, open_labelled
from dataforge.system.compute import Compute
from dataforge.system.threads import map_ahead


def open_twin(location: str, option: str, kind: str, among: Sequence[ShardSet]) -> tuple[ShardSet, ShardSet]:
    """The twin, and the first of `among` that it was made from."""
    twin = open_labelled(location, option)
    last = twin.manifest.kinds[-1]
    if last["kind"] != kind or last.get("preset", "mild") != "mild":
        preset = " `preset='mild'`" if kind == "eed" else ""
        raise UsageError(f"{option} needs shards of `kind` {kind}{preset}, but {location} holds {last['variant']}.")
    reasons = []
    for data in among:
        if not (reason := mismatch(twin, data)):
            return twin, data
        reasons.append(f"{data.store}: {reason}")
    raise UsageError(
        f"{option} {location} is no twin of `data`. Make it with `input` set to those shards, or from the same input "
        f"with the same `split`, `limit`, `resize` and `crop`.{listed(reasons)}"
    )


@dataclasses.dataclass(frozen=True)
class Corrupted:
    """A set's corruptions, read from `stored` or else made in memory. Both give the network the same batches."""

    data: ShardSet
    pairs: list[tuple[str, float]]
    stored: list[ShardSet]
    transform: CorruptTransform | None = None

    @classmethod
    def in_memory(cls, data: ShardSet, seed: int, compute: Compute) -> "Corrupted":
        dataset = with_profile(data.manifest.info)
        resolved = Corrupt().resolve(dataset)

        def findings() -> dict[str, list[int]]:
            def finding(index: int) -> tuple[str, list[int]]:
                sample = data.sample(index, with_label=False)
                return sample.key, resolved.survey(sample)

            return dict(map_ahead(finding, range(len(data)), compute.cores))

        kind, _ = lifecycle.planned(resolved, dataset, seed, findings)
        transform = lifecycle.load(kind, Context(seed, str(compute.device), compute.cores, dataset.classes))
        assert isinstance(transform, CorruptTransform)
        return cls(data, list(resolved.pairs()), [], transform)

    @classmethod
    def from_shards(cls, location: str, among: Sequence[ShardSet]) -> "Corrupted":
        store = open_store(location)
        folders = [
            store.url_of(name)
            for name in sorted(store.sizes())
            if not name.startswith(".") and holds_shards(store / name)
        ]
        opened = [
            open_twin(folder, "`corrupted`", "corrupt", among)
            for folder in (folders if sets_within(store) else [location])
        ]
        if any(data is not opened[0][1] for _, data in opened):
            raise UsageError(f"`corrupted` {location} mixes the corruptions of several sets.")
        found = {(twin.manifest.kinds[-1]["corruption"], twin.manifest.kinds[-1]["level"]): twin for twin, _ in opened}
        standard = Corrupt().pairs()
        pairs = [pair for pair in standard if pair in found] + sorted(found.keys() - set(standard))
        return cls(opened[0][1], list(pairs), [found[pair] for pair in pairs])

    @property
    def is_standard(self) -> bool:
        return self.pairs == Corrupt().pairs()

    def confusions(self, predictor: Predictor, compute: Compute, tick: Tick) -> list[Confusion]:
        def read(index: int) -> tuple[Tensor, Iterator[Tensor]]:
            sample = self.data.sample(index)
            return as_tensors(sample)[1], self._versions(index, sample, compute)

        def predict(both: tuple[Tensor, Iterator[Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
            label, versions = both
            predicted = predicted_labels(predictor, versions, self.data, compute)
            return zip(itertools.repeat(label.to(compute.device)), predicted)

        return confusions(self.data, compute, len(self.pairs), read, predict, tick)

    def _versions(self, index: int, sample: Sample, compute: Compute) -> Iterator[Tensor]:
        """Draws at once. Reading or rendering waits until the result is iterated."""
        if self.transform:
            staged = self.transform.stage([self.transform.prepare(sample)])
            return (images[0] for images in self.transform.render(staged, [variant_name(*pair) for pair in self.pairs]))
        twins = map_ahead(lambda twin: twin.sample(index, with_label=False), self.stored, min(8, compute.cores - 1))
        return (torch.from_numpy(twin.image).permute(2, 0, 1) for twin in twins)
