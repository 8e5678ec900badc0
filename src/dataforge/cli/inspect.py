"""`dataforge inspect`."""

import json
from typing import Annotated

import typer
from rich.filesize import decimal

from dataforge.cli.flags import with_flags
from dataforge.cli.parameters import Shards
from dataforge.cli.printing import print_table, show
from dataforge.core.errors import DataforgeError
from dataforge.core.wording import counted, listed


def inspect(
    shards: Shards,
    verify: Annotated[bool, typer.Option("--verify", help="Check every shard's SHA-256 and receipt.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a set's settings, counts, sizes, class shares and failures.

    \b
      dataforge inspect out/eed --verify
    """
    from dataforge.inspection.summary import summarize
    from dataforge.shards.reader import REMEDY

    summary = summarize(shards, verify)
    if as_json:
        print(json.dumps(summary, indent=1))
    else:
        show(f"{summary['dataset']}, layout {summary['layout']}, split {summary['split']}")
        for kind in summary["kinds"]:
            show("  " + ", ".join(f"{name} {value}" for name, value in kind.items() if value is not None))
        counts = counted(summary["samples"], "sample"), counted(summary["shards"], "shard")
        show(f"{' in '.join(counts)}, {decimal(summary['bytes'])}")
        sizes = [f"{size} ({count})" for size, count in summary["sizes"].items()]
        show(f"Sizes: {', '.join(sizes[:5])}" + (f" and {len(sizes) - 5} more" if len(sizes) > 5 else "") + "\n")
        rows = [(c["name"], c["id"], f"{c['share']:.2%}", c["images"]) for c in summary["classes"]]
        print_table(["class", "id", "pixels", "images"], rows) if rows else show("No labels.")
        if failures := [f"{failure['source']}: {with_flags(failure['reason'])}" for failure in summary["failures"]]:
            show(f"\nLeft out: {len(failures)}{listed(failures)}")
        if summary["verified"]:
            show("\nEvery shard has its recorded SHA-256.")
    if summary["damaged"]:
        raise DataforgeError(f"{shards} is damaged. {REMEDY}{listed(summary['damaged'])}")
