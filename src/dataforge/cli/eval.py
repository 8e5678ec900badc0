"""`dataforge eval`."""

from pathlib import Path
from typing import Any

from dataforge.cli.flags import with_flags
from dataforge.cli.printing import is_first_process, print_table, show


def evaluate(**options: Any) -> None:
    """Score models on shards, and write a report with its tables and charts.

    \b
      dataforge eval --model runs/a --model runs/b --data out/val --output report
      dataforge eval --model net.py:build --weights best.pth --resize 512 --data out/val --output report
      dataforge eval --model runs/a --data out/val --shape out/eed --texture out/shuffle --output report
      dataforge eval --model runs/a --data out/val --corruptions --suite imagenet-c --output report
      dataforge eval --predictions predicted/ --data out/val --output report
      dataforge eval --join report-a --join report-b --output report
    """
    from dataforge.evaluation.api import make_report

    report = make_report(**options)
    if not is_first_process():
        return
    if report.entries:
        from dataforge.evaluation.report.formats import text_rows
        from dataforge.evaluation.report.tables import summary_table

        print_table(*text_rows(summary_table(report)), text_columns=2)
        for note in report.notes:
            show(with_flags(note))
        if "output" in options:
            show(f"\nWrote {Path(options['output']) / 'report.html'}, with report.json, tables and charts beside it.")
    if "save_predictions" in options:
        show(f"Saved the masks in {options['save_predictions']}")
