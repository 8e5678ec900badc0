"""The report's tables, whatever they are written as."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

from dataforge.evaluation.benchmarks.base import Breakdown
from dataforge.evaluation.report.contents import Cell, Group, Report
from dataforge.evaluation.results import ScoredSet


class Row(NamedTuple):
    """Some names, and then some scores."""

    names: list[str]
    cells: list[Cell | None]


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of scores. Any of its text may be the user's."""

    name: str  # of its files, which holds none of the user's text
    title: str
    name_columns: list[str]
    columns: list[str]
    rows: list[Row]
    intervals: Sequence[str] = ()  # the columns whose intervals are printed. The CSV has them all
    decimals: int = 1
    signed: bool = False

    def transposed(self) -> Self:
        """The same table with a row for each column, for one that would be too wide."""
        titles = [", ".join(row.names) for row in self.rows]
        rows = [Row([title], [row.cells[number] for row in self.rows]) for number, title in enumerate(self.columns)]
        return dataclasses.replace(self, name_columns=[""], columns=titles, rows=rows, intervals=())

    def number(self, value: float, column: str) -> str:
        """One value as it is printed. CDSB lies in 0..1, so it always gets two decimals."""
        decimals = max(2, self.decimals) if column == "CDSB" else self.decimals
        return f"{value:{'+' if self.signed else ''}.{decimals}f}"

    def parts(self, cell: Cell, column: str) -> tuple[str, str, str]:
        """A cell's mean, deviation and interval as they are printed. The last two may be empty."""
        deviation = "" if cell.deviation is None else self.number(cell.deviation, column)
        bounds = cell.interval if column in self.intervals else None
        interval = f"[{self.number(bounds[0], column)}, {self.number(bounds[1], column)}]" if bounds else ""
        return self.number(cell.mean, column), deviation, interval


def summary_table(report: Report) -> Table:
    """Each group's main scores on each set, and then the DG means."""
    keys, titles = list(report.column_titles), list(report.column_titles.values())
    rows = [Row([group.label, group.data.name], [group.cell(key) for key in keys]) for group in report.groups]
    for label in report.labels:
        if dg_mean := report.dg_cell(label):
            rows.append(Row([label, "DG mean"], [dg_mean if key == "miou" else None for key in keys]))
    name_columns = ["model", "data"]
    if any(len(group.runs) > 1 for group in report.groups):
        name_columns.append("runs")
        runs = {group.label: len(group.runs) for group in report.groups}
        for row, group in zip(rows, [*report.groups, *[None] * len(rows)]):
            row.names.append(str(len(group.runs) if group else runs[row.names[0]]))
    return Table("summary", "Summary", name_columns, titles, rows, intervals=["mIoU"], decimals=2)


def overview_tables(report: Report) -> list[Table]:
    """The tables that span the sets: the summary and, if there are several, a column for each."""
    if len(report.sets) < 2:
        return [summary_table(report)]
    mious = {(group.label, group.data.name): group.cell("miou") for group in report.groups}
    columns = [data.name for data in report.sets]
    rows = [Row([label], [mious.get((label, name)) for name in columns]) for label in report.labels]
    if any(dg_means := [report.dg_cell(label) for label in report.labels]):
        columns.append("DG mean")
        rows = [Row(row.names, [*row.cells, dg_mean]) for row, dg_mean in zip(rows, dg_means)]
    return [summary_table(report), Table("sets", "mIoU on each set", ["model"], columns, rows)]


def tables_of_set(report: Report, data: ScoredSet) -> list[Table]:
    """The differences between the models on one set, and each benchmark's tables."""
    parts: dict[str, list[tuple[Group, list[Breakdown]]]] = {}
    for group in report.groups_on(data):
        of_runs = [{one.name: one for scores in run.scores for one in scores.breakdowns()} for run in group.runs]
        for name in of_runs[0]:
            if all(name in breakdowns for breakdowns in of_runs):
                parts.setdefault(name, []).append((group, [breakdowns[name] for breakdowns in of_runs]))
    tables = [*_difference_table(report, data), *map(_stacked, parts.values())]
    return [dataclasses.replace(table, name=numbered(table.name, report, data)) for table in tables]


def numbered(name: str, report: Report, data: ScoredSet) -> str:
    """The name of a set's file. Where there are several sets, it ends in the set's number."""
    names = [one.name for one in report.sets]
    return name if len(names) == 1 else f"{name}-set{names.index(data.name) + 1}"


def _stacked(parts: Sequence[tuple[Group, list[Breakdown]]]) -> Table:
    """One table, from each group's breakdown for each of its runs."""
    first = parts[0][1][0]
    every_row = [row for _, runs in parts for run in runs for row in run.rows.values()]
    columns = list(dict.fromkeys(column for row in every_row for column in row))
    rows = []
    for group, runs in parts:
        for title in runs[0].rows:
            cells = [Cell.of([run.rows.get(title, {}).get(column) for run in runs]) for column in columns]
            rows.append(Row([group.label, title] if first.row_title else [group.label], cells))
    return Table(first.name, first.title, ["model", first.row_title] if first.row_title else ["model"], columns, rows)


def _difference_table(report: Report, data: ScoredSet) -> list[Table]:
    differences = [one for one in report.differences if one.group.data.name == data.name]
    keys = [key for key in report.column_titles if any(key in one.cells for one in differences)]
    titles = [report.column_titles[key] for key in keys]
    rows = [Row([one.group.label, one.other.label], [one.cells.get(key) for key in keys]) for one in differences]
    table = Table("differences", "Differences between models", ["model", "minus"], titles, rows, titles, signed=True)
    return [table] if keys else []
