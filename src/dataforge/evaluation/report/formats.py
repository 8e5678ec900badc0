"""Tables as plain text, CSV and LaTeX. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dataforge.core.wording import as_text
from dataforge.evaluation.report.contents import Cell
from dataforge.evaluation.report.tables import Table
from dataforge.evaluation.results import Result

_WIDEST_LATEX = 22  # columns: Cityscapes' classes still stand side by side, as they do in papers
_LATEX_SPECIALS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[*-',"},  # or they would be an argument, or a ligature
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}
_NEEDS_ESCAPE = re.compile(r"""[#$%&_{}\\^~<>|`"]|^\s*[\[*]|([-',])(?=\1)""")


def text_rows(table: Table) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, for a terminal."""

    def text(cell: Cell | None, column: str) -> str:
        if not cell:
            return "-"
        mean, deviation, interval = table.parts(cell, column)
        return " ".join(filter(None, [mean, deviation and f"+-{deviation}", interval]))

    rows = [[*row.names, *map(text, row.cells, table.columns)] for row in table.rows]
    return [*table.name_columns, *table.columns], rows


def as_csv(table: Table) -> bytes:
    """Each score has a column, followed by those of its deviation and its interval where it has them."""
    header, columns = list(table.name_columns), list[list[float | None]]()
    for number, title in enumerate(table.columns):
        cells = [row.cells[number] for row in table.rows]
        intervals = [cell and cell.interval for cell in cells]
        parts = {
            title: [cell.mean if cell else None for cell in cells],
            f"{title} sd": [cell.deviation if cell else None for cell in cells],
            f"{title} low": [interval[0] if interval else None for interval in intervals],
            f"{title} high": [interval[1] if interval else None for interval in intervals],
        }
        for name, values in parts.items():
            if name == title or any(value is not None for value in values):
                header.append(name)
                columns.append(values)
    rows = [
        [*map(_not_a_formula, row.names), *("" if value is None else f"{value:.4f}" for value in values)]
        for row, values in zip(table.rows, zip(*columns))
    ]
    return _csv([list(map(_not_a_formula, header)), *rows])


def image_scores_csv(results: Sequence[Result]) -> bytes:
    """A row for each model, set, variant and image."""

    def rows() -> Iterator[Sequence[str]]:
        yield "model", "name", "data", "task", "variant", "image", "miou", "pixel_accuracy"
        for result in results:
            names = [_not_a_formula(name) for name in (result.model, result.name, result.data.name)]
            sources = [_not_a_formula(source) for source in result.data.sources]
            for task, measured in result.measurements.items():
                for variant, *scores in zip(measured.variants, measured.image_mious, measured.image_accuracies):
                    for row in zip(sources, *map(_formatted, scores)):
                        yield *names, task, variant, *row

    return _csv(rows())


def as_latex(table: Table) -> bytes:
    """A `tabular` with the rules of the package booktabs, for `\\input` within a `table`."""
    if len(table.columns) > _WIDEST_LATEX and len(table.rows) < len(table.columns):
        table = table.transposed()

    def text(cell: Cell | None, column: str) -> str:
        if not cell:
            return "--"
        mean, deviation, interval = table.parts(cell, column)
        score = f"${mean} \\pm {deviation}$" if deviation else f"${mean}$"
        return f"{score} {{\\scriptsize${interval}$}}" if interval else score

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [
        f"% {_latex_text(table.title)}. It needs \\usepackage{{booktabs}}.",
        f"\\begin{{tabular}}{{{'l' * len(table.name_columns)}{'r' * len(table.columns)}}}",
        r"\toprule",
        line(map(_latex_text, [*table.name_columns, *table.columns])),
        r"\midrule",
        *(line([*map(_latex_text, row.names), *map(text, row.cells, table.columns)]) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _latex_text(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return _LATEX_SPECIALS[match[0].strip()]

    return _NEEDS_ESCAPE.sub(escaped, as_text(text).replace("\n", " "))


def _not_a_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe marks it as text."""
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text


def _formatted(scores: np.ndarray) -> list[str]:
    return [f"{score:.2f}".replace("nan", "") for score in scores.tolist()]


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
