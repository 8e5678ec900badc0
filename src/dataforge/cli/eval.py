"""`dataforge eval`."""

from pathlib import Path
from typing import Any

from dataforge.cli.flags import with_flags
from dataforge.cli.printing import is_first_process, print_table, show
from dataforge.evaluation.report.table import summary_table


def evaluate(**options: Any) -> None:
    """Score models on shards, and write report.json and report.html.

    \b
      dataforge eval --model runs/a --model runs/b --data out/val --output report
      dataforge eval --model runs/a --data out/val --shape out/eed --texture out/shuffle --output report
      dataforge eval --model runs/a --data out/val --corruptions --fgsm --output report
      dataforge eval --predictions predicted/ --data out/val --output report
    """
    from dataforge.evaluation import api

    report = api.evaluate(**options)
    if is_first_process():
        print_table(*summary_table(report), text_columns=2)
        for note in report["notes"]:
            show(with_flags(note))
        show(f"\nWrote {Path(options['output']) / 'report.html'} and report.json")
