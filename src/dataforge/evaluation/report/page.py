"""`report.html`: one file that needs nothing else."""

import base64
import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from dataforge.core.classes import LabelClass
from dataforge.evaluation.benchmarks.clean import PER_CLASS
from dataforge.evaluation.examples import EXAMPLES, WRONG
from dataforge.evaluation.report.charts import Chart, colour_of
from dataforge.evaluation.report.contents import Report
from dataforge.evaluation.report.tables import Table
from dataforge.evaluation.results import Example, Result

_WIDEST_TABLE = 21  # columns of scores
_CLASSES_IN_LEGEND = 16
_COLUMNS_SIDE_BY_SIDE = 10
_SHORTEST_PART = 5  # rows, of a long and narrow table whose parts stand side by side


class Failure(NamedTuple):
    """One row of pictures."""

    caption: str
    pictures: dict[str, str]  # data URLs, by caption
    legend: list[LabelClass]
    more_classes: int


def render_page(
    report: Report,
    overview: Sequence[Table],
    tables: Mapping[str, Sequence[Table]],
    charts: Mapping[str, Sequence[Chart]],
) -> str:
    """`tables` and `charts` are by the name of their set."""
    sections = [
        {
            "data": data,
            "tables": [(table, _laid_out(table)) for table in tables[data.name]],
            "charts": [(chart.title, _data_url(base64.b64encode(chart.svg).decode())) for chart in charts[data.name]],
            "runs": [
                (group.label, run.result, _failures(run.result))
                for group in report.groups_on(data)
                for run in group.runs
            ],
        }
        for data in report.sets
    ]
    explanations = dict.fromkeys(scores.explanation for entry in report.entries for scores in entry.scores)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(
        overview=overview,
        explanations=explanations,
        notes=report.notes,
        sections=sections,
        colours={label: colour_of(number) for number, label in enumerate(report.labels)},
        methods=[(group.label, run.result, _method(run.result)) for group in report.groups for run in group.runs],
        wrong=WRONG,
    )


def _laid_out(table: Table) -> list[Table]:
    """The table in a shape that fits a page: turned if it is wide, and then in parts if it is long and narrow."""
    if len(table.columns) <= _WIDEST_TABLE and not table.name.startswith(PER_CLASS):
        return [table]
    turned = table.transposed()
    rows = [row for row in turned.rows if any(row.cells)] or turned.rows  # a small set lacks most of 150 classes
    parts = max(1, min(_COLUMNS_SIDE_BY_SIDE // (1 + len(turned.columns)), len(rows) // _SHORTEST_PART))
    length = math.ceil(len(rows) / parts)
    return [dataclasses.replace(turned, rows=rows[start : start + length]) for start in range(0, len(rows), length)]


def _failures(result: Result) -> dict[str, list[Failure]]:
    """A model's worst images, by the name of their task."""

    def failure(example: Example) -> Failure:
        return Failure(
            caption=f"{result.data.sources[example.index_in_set]}, {example.variant}: mIoU {example.miou:.1f}",
            pictures={caption: _data_url(encoded) for caption, encoded in example.pictures.items()},
            legend=[result.data.class_of(id) for id in example.classes[:_CLASSES_IN_LEGEND]],
            more_classes=max(0, len(example.classes) - _CLASSES_IN_LEGEND),
        )

    return {
        task.rpartition("/")[2]: [failure(example) for example in measured.examples[:EXAMPLES]]
        for task, measured in result.measurements.items()
        if measured.examples
    }


def _method(result: Result) -> dict[str, Any]:
    """How a result was measured, in a few words for each column."""
    settings = result.settings
    if "predictions" in settings:
        steps = [f"saved masks of {settings['prediction_ids']} ids"]
    else:
        steps = [
            settings["resize"] and f"shorter side {settings['resize']}",
            settings["box"] and f"fitted in {settings['box']}",
            f"windows of {settings['window']}, stride {settings['stride']}" if settings["window"] else "whole",
            settings["pad_to"] > 1 and f"padded to multiples of {settings['pad_to']}",
            f"{settings['precision']} on {settings['device']}",
        ]
    return {
        "prediction": "; ".join(filter(None, steps)),
        "weights": settings.get("weights", "-"),
        "shards": result.data.content,
        "images": len(result.data.sources),
        "dataforge": settings["version"],
    }


def _data_url(encoded: str) -> str:
    """For a picture in base64, whose format shows in its first letters."""
    subtype = {"iVBO": "png", "/9j/": "jpeg"}.get(encoded[:4], "svg+xml")
    return f"data:image/{subtype};base64,{encoded}"
