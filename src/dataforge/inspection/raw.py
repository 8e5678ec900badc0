"""What `dataforge inspect` reports of a dataset that is not shards: all that was understood of it."""

from collections import Counter
from typing import Any

from dataforge.core.classes import IGNORE
from dataforge.core.errors import UsageError
from dataforge.datasets.census import Census, take_census
from dataforge.datasets.opening import checked_source, choose_source, open_dataset
from dataforge.datasets.options import InputOptions
from dataforge.datasets.pairs import FileReader
from dataforge.datasets.shapes import ShapeReader
from dataforge.datasets.source import Record, Source
from dataforge.system.progress import Progress


def describe_dataset(options: InputOptions, progress: Progress) -> dict[str, Any]:
    """The format, the splits, and each stored value with its class, over all the splits or the one that is named."""
    dataset = open_dataset(options, progress)
    wanted = {options.split: lambda: choose_source(dataset, options)} if options.split else dataset.splits
    sources, refused = [], {}
    for name, list_split in wanted.items():
        try:
            sources.append(checked_source(list_split(), options))
        except UsageError as error:
            refused[name] = error
    if not sources:
        raise next(iter(refused.values()))
    info = max((source.info for source in sources), key=lambda info: (info.labelled, info.has_targets))
    problems = [*map(str, refused.values()), *(source.doubt for source in sources if source.doubt)]
    return {
        "dataset": info.name,
        "format": dataset.format,
        "layout": info.layout,
        "splits": [
            {
                "name": source.info.split,
                "images": len(source.records),
                "labelled": source.info.labelled or source.info.has_targets,
                "unpaired": [failure._asdict() for failure in source.unpaired],
            }
            for source in sources
        ],
        "classes": [name for name, _ in info.shown_classes],
        "values": _values([source for source in sources if source.info.labelled], progress),
        "targets": _targets(sources, [name for name, _ in info.classes]) if info.has_targets else [],
        "problems": list(dict.fromkeys(problems)),
    }


def _values(sources: list[Source], progress: Progress) -> list[dict[str, Any]]:
    """A row for each stored value, with its class and its share of the pixels."""
    by_meaning: dict[str, tuple[FileReader, dict[str, Record]]] = {}
    for source in sources:
        assert isinstance(source.reader, FileReader)
        _, records = by_meaning.setdefault(source.reader.meaning, (source.reader, {}))
        records |= {record.key: record for record in source.records}
    names = dict(enumerate(name for name, _ in sources[0].info.shown_classes)) if sources else {}
    names[IGNORE] = "(ignored)"
    rows = []
    for reader, records in by_meaning.values():
        rows += _rows(reader, take_census(reader, list(records.values()), progress))
    total = sum(row["pixels"] for row in rows)
    return [row | {"class": names.get(row["id"], "(none)"), "share": row["pixels"] / total} for row in rows]


def _rows(reader: FileReader, census: Census) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for stored in census.in_order():
        id, tally, text = reader.coding.train_id(stored), census.values[stored], str(stored)
        if isinstance(reader, ShapeReader):
            text = reader.classes.stored.get(id or 0, text)
        elif threshold := reader.coding.threshold:
            text = f"{threshold} and up" if id else f"below {threshold}"
        elif reader.coding.colours is not None:
            text = ",".join(map(str, stored.appearance))
        row = rows.setdefault(f"{text} {id}", {"value": text, "id": id, "pixels": 0})
        row["pixels"] += tally.pixels
    return sorted(rows.values(), key=lambda row: IGNORE + 1 if row["id"] is None else row["id"])


def _targets(sources: list[Source], names: list[str]) -> list[dict[str, Any]]:
    images = Counter(record.target for source in sources for record in source.records)
    return [{"id": id, "class": name, "images": images[id]} for id, name in enumerate(names)]
