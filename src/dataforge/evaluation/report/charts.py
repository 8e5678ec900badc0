"""The report's charts, as SVG. They show models by colour and number, and hold no text from the user."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b", "#7f7f7f")

Curves = Mapping[str, Mapping[str, float | None]]  # by panel, then by level


def colour_of(model: int) -> str:
    return COLOURS[model % len(COLOURS)]


def curve_chart(models: Sequence[Curves], across: str, up: str) -> bytes:
    panels = list(models[0])
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure((3.4 * columns, 2.5 * rows), layout="constrained")
    highest = max([1, *(value or 0 for curves in models for curve in curves.values() for value in curve.values())])
    for number, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, number + 1, title=panel.replace("_", " "), xlabel=across, ylabel=up)
        for model, curves in enumerate(models):
            values: Any = list(curves[panel].values())
            axes.plot(list(curves[panel]), values, "o-", color=colour_of(model), markersize=3)
        axes.set_ylim(0, 1.05 * highest)
    return _svg(figure)


def scatter_chart(points: Sequence[tuple[float, float]]) -> bytes:
    figure = Figure((5, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="mIoU", ylabel="CDSB (shape bias)")
    for model, point in enumerate(points):
        axes.scatter(*point, color=colour_of(model))
        axes.annotate(str(model + 1), point, xytext=(5, 5), textcoords="offset points")
    axes.margins(0.15)
    return _svg(figure)


def _svg(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.tick_params(labelsize=8)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
