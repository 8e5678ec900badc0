"""The report's charts, as SVG for the page and as PDF for a paper."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dataforge.core.wording import as_text
from dataforge.evaluation.benchmarks.base import Curves
from dataforge.evaluation.report.contents import Cell, Group, Report
from dataforge.evaluation.report.tables import numbered
from dataforge.evaluation.results import ScoredSet

if TYPE_CHECKING:  # Matplotlib takes longer to import than many a set takes to score
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b", "#7f7f7f")
_MARKERS = "os^Dv<>P"
_LONGEST_LABEL = 60
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two dollar signs is no formula
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "dataforge",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}


class Chart(NamedTuple):
    """A finished chart."""

    name: str  # of its file
    title: str
    svg: bytes
    pdf: bytes


def colour_of(number: int) -> str:
    """The colour of a report's name, by its place among them."""
    return _COLOURS[number % len(_COLOURS)]


def charts_of_set(report: Report, data: ScoredSet) -> list[Chart]:
    """Each chart that there are scores for. Error bars are the deviation between runs."""
    groups = report.groups_on(data)
    with_cdsb = [group for group in groups if group.cell("cdsb") and group.cell("miou")]
    curves: dict[str, list[tuple[Group, list[Curves]]]] = {}
    for group in groups:
        of_runs = [{one.name: one for scores in run.scores for one in scores.curves()} for run in group.runs]
        for name in of_runs[0]:
            if all(name in found for found in of_runs):
                curves.setdefault(name, []).append((group, [found[name] for found in of_runs]))
    if not with_cdsb and not curves:
        return []

    import matplotlib

    styles = {label: _line_style(number) for number, label in enumerate(report.labels)}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own legend has those letters
        figures = [("shape-bias", "Shape bias against mIoU", _scatter(with_cdsb, styles))] if with_cdsb else []
        figures += [(name, lines[0][1][0].title, _panels(lines, styles)) for name, lines in curves.items()]
        return [
            Chart(numbered(name, report, data), title, _saved(figure, "svg"), _saved(figure, "pdf"))
            for name, title, figure in figures
        ]


def _line_style(number: int) -> dict[str, Any]:
    """Markers tell the lines apart in print, and where the colours come round again."""
    return {"color": colour_of(number), "marker": _MARKERS[number % len(_MARKERS)]}


def _panels(lines: Sequence[tuple[Group, list[Curves]]], styles: Mapping[str, dict[str, Any]]) -> "Figure":
    """A panel for each corruption or attack, with a line for each group."""
    first = lines[0][1][0]
    ticks: dict[str, dict[str, None]] = {}  # by panel, in order
    for _, runs in sorted(lines, key=lambda line: -sum(map(len, line[1][0].panels.values()))):
        for panel, curve in runs[0].panels.items():
            ticks.setdefault(panel, {}).update(dict.fromkeys(curve))
    columns = min(len(ticks), 3 if len(ticks) <= 9 else 5)
    width = 2.1 if columns == 5 else 3.3
    labels = [group.label for group, _ in lines]
    figure, all_axes = _figure(len(ticks), columns, (width, 1.9), (first.across, first.up), labels, styles)

    highest = 1.0
    for axes, (panel, levels) in zip(all_axes, ticks.items()):
        for group, runs in lines:
            cells = [Cell.of([run.panels.get(panel, {}).get(level) for run in runs]) for level in levels]
            points = [(place, cell) for place, cell in enumerate(cells) if cell]
            places, means = [place for place, _ in points], [cell.mean for _, cell in points]
            axes.plot(places, means, markersize=3.5, linewidth=1.2, **styles[group.label])
            if len(runs) > 1:
                deviations = [cell.deviation or 0 for _, cell in points]
                axes.errorbar(places, means, deviations, fmt="none", color=styles[group.label]["color"], linewidth=0.8)
            highest = max([highest, *(cell.mean + (cell.deviation or 0) for _, cell in points)])
        axes.set_title(panel, y=1)
        axes.set_xticks(range(len(levels)), list(levels))
    for axes in all_axes:
        axes.set_ylim(0, 1.05 * highest)
        axes.locator_params("y", nbins=4)
    return figure


def _scatter(groups: Sequence[Group], styles: Mapping[str, dict[str, Any]]) -> "Figure":
    labels = [group.label for group in groups]
    figure, (axes,) = _figure(1, 1, (5.5, 3.2), ("mIoU", "CDSB (shape bias)"), labels, styles)
    for group in groups:
        miou, cdsb = group.cell("miou"), group.cell("cdsb")
        if miou and cdsb:
            axes.errorbar(miou.mean, cdsb.mean, cdsb.deviation, miou.deviation, linewidth=0.8, **styles[group.label])
    axes.margins(0.15)
    return figure


def _figure(
    panels: int,
    columns: int,
    panel_size: tuple[float, float],
    axis_titles: tuple[str, str],
    labels: Sequence[str],
    styles: Mapping[str, dict[str, Any]],
) -> "tuple[Figure, list[Axes]]":
    """Empty panels under a legend. The margins are set in inches, since automatic layout takes seconds."""
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    texts = [_shortened(as_text(label).replace("\n", " ")) for label in labels]
    label_width = 0.7 + 0.075 * max(map(len, texts))
    rows, width = math.ceil(panels / columns), max(panel_size[0] * columns + 0.4, label_width)
    per_line = max(1, min(len(texts), int(width / label_width)))
    legend_height = 0.15 + 0.19 * math.ceil(len(texts) / per_line)
    height = panel_size[1] * rows + legend_height + 0.25

    figure = Figure((width, height))
    top = 1 - (legend_height + 0.25) / height
    figure.subplots_adjust(0.75 / width, 0.55 / height, 1 - 0.1 / width, top, wspace=0.22, hspace=0.42)
    all_axes = [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]
    figure.supxlabel(axis_titles[0], y=0.05 / height, fontsize=9)
    figure.supylabel(axis_titles[1], x=0.05 / width, y=(top + 0.55 / height) / 2, fontsize=9)
    handles = [Line2D([], [], markersize=4, **styles[label]) for label in labels]
    legend = figure.legend(handles, ["-"] * len(texts), loc="upper center", ncols=per_line, frameon=False)
    for placed, text in zip(legend.get_texts(), texts):
        placed.set_text(text)  # given earlier, a name that starts with an underscore would be left out
    return figure, all_axes


def _shortened(label: str) -> str:
    """Keeps both ends, since paths differ at the last and names at the first."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 2]}...{label[-half:]}"


def _saved(figure: "Figure", format: str) -> bytes:
    """Without a date, so that the same scores give the same file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, metadata={"Date" if format == "svg" else "CreationDate": None})
    return buffer.getvalue()
