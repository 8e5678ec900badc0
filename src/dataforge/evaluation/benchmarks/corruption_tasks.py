"""Which corruptions of which sets are scored, and whether they are read from shards or made in memory."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dataforge.core.errors import UsageError, unknown
from dataforge.core.size import Size
from dataforge.datasets.profiles.registry import with_profile
from dataforge.evaluation.benchmarks.base import Task
from dataforge.evaluation.lineage import open_twin
from dataforge.evaluation.options import EvalOptions
from dataforge.evaluation.variants import StoredVariants
from dataforge.kinds.base import Context
from dataforge.kinds.corrupt.settings import Corrupt, recorded_variant
from dataforge.ops.corruptions.suite import Pair, Suite
from dataforge.ops.corruptions.suites import DEFAULT_SUITE, suite_named
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import holds_shards, sets_within
from dataforge.shards.reader import ShardSet
from dataforge.system.machine import usable_cores
from dataforge.system.threads import map_ahead

TASK_PREFIX = "corruptions/"  # and then the suite's name


def stored_tasks(options: EvalOptions, sets: Sequence[ShardSet]) -> list[Task]:
    """A task for each suite and set that `corrupted` has twins of."""
    found: dict[tuple[str, ShardSet], dict[Pair, ShardSet]] = {}
    for location in options.corrupted:
        for folder in _sets_in(location):
            twin, data = open_twin(folder, "`corrupted`", "corrupt", sets)
            suite, corruption, level = recorded_variant(twin.manifest.kinds[-1])
            other = found.setdefault((suite, data), {}).setdefault((corruption, level), twin)
            if other.manifest.content != twin.manifest.content:
                raise UsageError(f"`corrupted` has {twin.manifest.name} twice: {other.store} and {twin.store}.")
    wanted = [suite_named(name).name for name in options.suite]
    if not options.corruptions:
        if lacking := set(wanted) - {suite for suite, _ in found}:
            raise UsageError(f"`corrupted` holds no set of `suite` {min(lacking)}.")
        found = {key: twins for key, twins in found.items() if key[0] in wanted or not wanted}

    tasks = []
    for (name, data), twins in found.items():
        table = suite_named(name)
        ordered = {table.variant_name(*pair): twins[pair] for pair in in_order_of(table, twins)}
        settings = _settings(twin.manifest.kinds[-1] for twin in ordered.values())
        tasks.append(Task(TASK_PREFIX + name, data, StoredVariants(data, ordered), settings, shows_examples=True))
    return tasks


def in_memory_tasks(
    options: EvalOptions, sets: Sequence[ShardSet], device: str, stored: Sequence[Task]
) -> Iterator[Task]:
    """A task for each suite and set that `stored` has none for."""
    from dataforge.evaluation.networks.corrupting import CorruptedVariants

    for chosen in _chosen_kinds(options):
        for data in sets:
            if any(task.data is data and task.name == TASK_PREFIX + chosen.suite for task in stored):
                continue
            sizes = (Size(*data.locate(index)[1].size) for index in range(len(data)))
            kind = _planned(chosen, data, min(sizes, key=min), options.seed)
            context = Context(options.seed, device, usable_cores(), data.manifest.classes)
            records = [variant.identity() | {"seed": options.seed, "format": "png"} for variant in kind.variants()]
            variants = CorruptedVariants(data, kind, context)
            yield Task(TASK_PREFIX + kind.suite, data, variants, _settings(records), shows_examples=True)


def in_order_of(suite: Suite, pairs: Iterable[Pair]) -> list[Pair]:
    """`pairs` in the order of the suite's table, each corruption from its mildest level to its strongest."""
    names = suite.names(validation=True)

    def place(pair: Pair) -> tuple[int, float]:
        levels = suite[pair[0]].levels
        return names.index(pair[0]), pair[1] if levels[0] <= levels[-1] else -pair[1]

    return sorted(pairs, key=place)


def pair_named(suite: Suite, variant: str) -> Pair:
    """The corruption and the level of a variant such as `fog-s3` or `low-pass-7`."""
    names = [name for name in suite.names(validation=True) if variant.startswith(f"{name}-")]
    if not names:
        raise UsageError(f"A report has the variant {variant}, which `suite` {suite.name} no longer has.")
    corruption = max(names, key=len)
    return corruption, float(variant.removeprefix(f"{corruption}-").removeprefix("s"))


def _sets_in(location: str) -> list[str]:
    """The sets in a folder's subfolders, unfinished ones too, or else the folder itself."""
    store = open_store(location)
    if not sets_within(store):
        return [location]
    names = [name for name in sorted(store.sizes()) if not name.startswith(".")]
    return [store.url_of(name) for name in names if holds_shards(store / name)]


def _settings(records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """What the variants' entries in a manifest's `kinds` say besides which variant each is."""
    settings: dict[str, Any] = {}
    for record in records:
        for name in ("seed", "format", "suite_version", "mean", "frost"):
            if record.get(name) is None:
                continue
            value = json.loads(json.dumps(record[name]))  # as a manifest has it
            if name == "format":
                value = "jpg" if value == "jpg" else "lossless"
            if settings.setdefault(name, value) != value:
                settings[name] = "several"
    return settings


def _chosen_kinds(options: EvalOptions) -> list[Corrupt]:
    """The settings of each suite. Each takes those of `corruption`, `severity` and `frost` that it has a use for."""
    suites = list({suite.name: suite for suite in map(suite_named, options.suite or [DEFAULT_SUITE])}.values())
    if len(suites) == 1:
        given = {"corruption": options.corruption, "severity": options.severity, "frost": options.frost}
        return [Corrupt.from_values({"suite": suites[0].name, **given})]
    words = [word.replace("_", "-") for word in options.corruption]
    known = [word for suite in suites for word in suite.selections()]
    if strangers := set(words) - set(known):
        raise unknown("`corruption`", min(strangers), dict.fromkeys(known))
    return [
        Corrupt(
            suite=suite.name,
            corruption=tuple(word for word in words if word in suite.selections()),
            severity=options.severity if suite.level_name == "severity" else (),
            frost=options.frost if any(entry.needs == "frost" for entry in suite.corruptions) else None,
        )
        for suite in suites
    ]


def _planned(kind: Corrupt, data: ShardSet, smallest: Size, seed: int) -> Corrupt:
    """The final settings, as `generate` would arrive at them. Some need the mean of the whole set."""
    from dataforge.kinds import lifecycle

    dataset = dataclasses.replace(with_profile(data.manifest.info), size=smallest)
    resolved = kind.resolve(dataset)

    def finding(index: int) -> tuple[str, Any]:
        sample = data.sample(index, with_label=False)
        return sample.key, resolved.survey(sample)

    final, _ = lifecycle.planned(
        resolved, dataset, seed, lambda: dict(map_ahead(finding, range(len(data)), usable_cores()))
    )
    assert isinstance(final, Corrupt)
    return final
