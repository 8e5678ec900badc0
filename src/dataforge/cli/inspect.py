"""`dataforge inspect`."""

import dataclasses
import json
from typing import Any

from rich.filesize import decimal

from dataforge.cli.flags import with_flags
from dataforge.cli.printing import print_table, show
from dataforge.core.errors import DataforgeError, UsageError
from dataforge.core.wording import counted, listed
from dataforge.datasets.options import InputOptions
from dataforge.settings import Settings, option

_MOST_CLASSES_SHOWN = 300


@dataclasses.dataclass(frozen=True, kw_only=True)
class InspectOptions(Settings):
    """What `inspect` takes besides the input options."""

    verify: bool = option(False, "Check every shard's SHA-256 and receipt.")
    json: bool = option(False, "Print the same facts as JSON.")


def inspect(verify: bool = False, **values: Any) -> None:
    """Show what was understood of a dataset, or what a set of shards holds.

    \b
      dataforge inspect my-export.zip
      dataforge inspect masks-dataset/ --classes classes.txt --ignore 0
      dataforge inspect out/eed --verify
    """
    as_json, options = values.pop("json", False), InputOptions(**values)
    from dataforge.datasets.opening import sets_at

    if sets := sets_at(options):
        _inspect_sets(sets, str(options.input), verify, as_json)
    elif verify:
        raise UsageError(f"`verify` checks shards, but {options.input} holds none. Leave it out.")
    else:
        _inspect_dataset(options, as_json)


def _inspect_dataset(options: InputOptions, as_json: bool) -> None:
    from dataforge.inspection.raw import describe_dataset
    from dataforge.system.progress import Progress

    with Progress() as progress:
        found = describe_dataset(options, progress)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        _print_dataset(found)
    if found["problems"]:
        raise UsageError("\n".join(found["problems"]))


def _print_dataset(found: dict[str, Any]) -> None:
    show(f"{found['dataset']}: {found['format']} (layout {found['layout']})\n")
    rows = [(one["name"], one["images"], "yes" if one["labelled"] else "no") for one in found["splits"]]
    print_table(["split", "images", "labels"], rows)
    show("")
    if values := found["values"]:
        cells = [(r["value"], r["class"], "" if r["id"] is None else r["id"], f"{r['share']:.2%}") for r in values]
        print_table(["stored", "class", "id", "pixels"], cells, text_columns=2)
        present = {row["id"] for row in values}
        if absent := [f"{id} {name}" for id, name in enumerate(found["classes"]) if id not in present]:
            show(f"\nClasses that never occur: {', '.join(absent)}")
    elif targets := found["targets"]:
        print_table(
            ["class", "id", "images"], [(r["class"], r["id"], r["images"]) for r in targets[:_MOST_CLASSES_SHOWN]]
        )
        if len(targets) > _MOST_CLASSES_SHOWN:
            show(f"... and {len(targets) - _MOST_CLASSES_SHOWN} more, which --json lists")
    else:
        show("No labels.")
    if unpaired := {f"{one['source']}: {one['reason']}" for split in found["splits"] for one in split["unpaired"]}:
        show(f"\nUnpaired, which generate leaves out only with --skip-bad: {len(unpaired)}{listed(sorted(unpaired))}")


def _inspect_sets(sets: list[str], location: str, verify: bool, as_json: bool) -> None:
    from dataforge.inspection.summary import summarize
    from dataforge.shards.reader import REMEDY

    summaries = {one.rpartition("/")[2]: summarize(one, verify) for one in sets}
    first = next(iter(summaries.values()))
    is_one_set = sets == [location]
    if as_json:
        print(json.dumps(first if is_one_set else {"sets": summaries}, indent=1))
    else:
        _print_set(first) if is_one_set else _print_variants(summaries)
        if all(summary["verified"] for summary in summaries.values()):
            show("\nEvery shard has its recorded SHA-256.")
    if damaged := [line for summary in summaries.values() for line in summary["damaged"]]:
        raise DataforgeError(f"{location} is damaged. {REMEDY}{listed(damaged)}")


def _print_set(summary: dict[str, Any]) -> None:
    show(f"{summary['dataset']}, layout {summary['layout']}, split {summary['split']}")
    for kind in summary["kinds"]:
        show("  " + ", ".join(f"{name} {value}" for name, value in kind.items() if value is not None))
    counts = counted(summary["samples"], "sample"), counted(summary["shards"], "shard")
    show(f"{' in '.join(counts)}, {decimal(summary['bytes'])}")
    sizes = [f"{size} ({count})" for size, count in summary["sizes"].items()]
    show(f"Sizes: {', '.join(sizes[:5])}" + (f" and {len(sizes) - 5} more" if len(sizes) > 5 else "") + "\n")
    if rows := [(c["name"], c["id"], f"{c['share']:.2%}", c["images"]) for c in summary["classes"]]:
        print_table(["class", "id", "pixels", "images"], rows)
    elif targets := summary["targets"]:
        show(
            f"Each image has one of {len(targets)} classes, of which {sum(one['images'] > 0 for one in targets)} occur."
        )
    else:
        show("No labels.")
    if failures := [f"{failure['source']}: {with_flags(failure['reason'])}" for failure in summary["failures"]]:
        show(f"\nLeft out: {len(failures)}{listed(failures)}")


def _print_variants(summaries: dict[str, dict[str, Any]]) -> None:
    rows = [
        (name, one["dataset"], one["split"], one["samples"], len(one["failures"]), decimal(one["bytes"]))
        for name, one in summaries.items()
    ]
    print_table(["set", "dataset", "split", "samples", "left out", "size"], rows, text_columns=3)
    show(f"\n{counted(len(rows), 'set')}. Inspect one for its settings and classes.")
