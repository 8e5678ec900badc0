"""The other versions of a scored set: its shape and texture twins, and its corruptions."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from dataforge.compute import Compute
from dataforge.errors import UsageError
from dataforge.evaluation.metrics import Confusion
from dataforge.evaluation.passes import Tick, as_tensors, confusions, predicted_labels
from dataforge.evaluation.predictors import Predictor
from dataforge.kinds.corrupt import Corrupt
from dataforge.kinds.corrupt.corruptions import Corruptions
from dataforge.sample import Sample
from dataforge.shards.manifest import holds_shards, sets_within
from dataforge.shards.reader import ShardSet, open_labelled
from dataforge.shards.store import open_store
from dataforge.threads import map_ahead


def open_twin(location: str, option: str, kind: str, among: Sequence[ShardSet]) -> tuple[ShardSet, ShardSet]:
    """The twin, and the first of `among` that has the same samples."""
    twin = open_labelled(location, option)
    last = twin.manifest.kinds[-1]
    if last["kind"] != kind or last.get("preset", "mild") != "mild":
        preset = " --preset mild" if kind == "eed" else ""
        raise UsageError(f"{option} needs shards of --kind {kind}{preset}, but {location} holds {last['variant']}.")
    samples = _samples(twin)
    for data in among:
        if _samples(data) == samples and data.manifest.class_names == twin.manifest.class_names:
            return twin, data
    raise UsageError(
        f"{option} {location} has other samples than --data. Make both from the same split, with the same "
        "--limit, --resize and --crop."
    )


def _samples(shards: ShardSet) -> list[tuple[str, tuple[int, ...]]]:
    return [(entry.key, tuple(entry.size)) for _, entry in shards.all_entries()]


@dataclasses.dataclass(frozen=True)
class Corrupted:
    """A set's corruptions, read from `stored` or else made in memory. Both give the network the same batches."""

    data: ShardSet
    pairs: list[tuple[str, float]]
    stored: list[ShardSet]
    mean: tuple[float, ...] = ()
    seed: int = 0

    @classmethod
    def in_memory(cls, data: ShardSet, seed: int, threads: int) -> "Corrupted":
        dataset = data.manifest.info
        kind = Corrupt().resolve(dataset, lambda message: None)
        if kind.surveys:
            findings = map_ahead(
                lambda index: kind.survey(data.sample(index, with_label=False)), range(len(data)), threads
            )
            kind, _ = kind.plan({str(index): found for index, found in enumerate(findings)}, seed, dataset)
        return cls(data, list(kind.pairs()), [], kind.mean, seed)

    @classmethod
    def from_shards(cls, location: str, among: Sequence[ShardSet]) -> "Corrupted":
        store = open_store(location)
        folders = [
            store.url_of(name)
            for name in sorted(store.sizes())
            if not name.startswith(".") and holds_shards(store / name)
        ]
        opened = [
            open_twin(folder, "--corrupted", "corrupt", among)
            for folder in (folders if sets_within(store) else [location])
        ]
        if any(data is not opened[0][1] for _, data in opened):
            raise UsageError(f"--corrupted {location} mixes the corruptions of several sets.")
        found = {(twin.manifest.kinds[-1]["corruption"], twin.manifest.kinds[-1]["level"]): twin for twin, _ in opened}
        standard = Corrupt().pairs()
        pairs = [pair for pair in standard if pair in found] + sorted(found.keys() - set(standard))
        return cls(opened[0][1], list(pairs), [found[pair] for pair in pairs])

    @property
    def is_standard(self) -> bool:
        return self.pairs == Corrupt().pairs()

    def confusions(self, predictor: Predictor, compute: Compute, tick: Tick) -> list[Confusion]:
        def predict(both: tuple[int, Sample]) -> Iterator[tuple[Tensor, Tensor]]:
            versions = self._versions(*both, compute)
            return zip(
                itertools.repeat(as_tensors(both[1])[1]), predicted_labels(predictor, versions, self.data, compute)
            )

        return confusions(self.data, compute, len(self.pairs), lambda i: (i, self.data.sample(i)), predict, tick)

    def _versions(self, index: int, sample: Sample, compute: Compute) -> Iterator[Tensor]:
        if self.stored:
            images = map_ahead(
                lambda twin: twin.sample(index, with_label=False).image, self.stored, min(8, compute.cores - 1)
            )
            return (torch.from_numpy(image).permute(2, 0, 1) for image in images)
        corruptions = Corruptions(as_tensors(sample)[0].to(compute.device), sample.key, self.seed, self.mean)
        return (corruptions(*pair) for pair in self.pairs)
