"""`report.html`: one file that needs nothing else."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from dataforge.core.classes import paint_label
from dataforge.core.size import Size, fitted
from dataforge.evaluation.report.charts import colour_of, curve_chart, scatter_chart
from dataforge.evaluation.report.table import summary_table
from dataforge.imaging.encode import encode_image
from dataforge.imaging.geometry import resize_image, resize_label, size_of
from dataforge.shards.reader import ShardSet

_EXAMPLES = 4
_THUMBNAIL = Size(384, 384)


class Examples:
    """A set's first few samples, as rows of captioned pictures."""

    def __init__(self, data: ShardSet) -> None:
        self._colours = [label_class.colour for label_class in data.manifest.classes]
        self.samples = [data.sample(index) for index in range(min(_EXAMPLES, len(data)))]
        self.rows: list[list[tuple[str, str]]] = []
        for index, sample in enumerate(self.samples):
            image = resize_image(sample.image, fitted(size_of(sample.image), _THUMBNAIL))
            self.rows.append([(data.locate(index)[1].source, _inline(encode_image(image, "jpg"), "jpeg"))])
            self.add(index, "label", np.asarray(sample.label))

    def add(self, index: int, caption: str, ids: np.ndarray) -> None:
        painted = paint_label(resize_label(ids, fitted(size_of(ids), _THUMBNAIL)), self._colours)
        self.rows[index].append((caption, _inline(encode_image(painted, "png"), "png")))


def render_page(report: Mapping[str, Any], examples: Mapping[str, Examples]) -> str:
    sections = []
    for name, shown in examples.items():
        results = [result for result in report["results"] if result["data"] == name]
        charts = {}
        if all(result["cdsb"] is not None for result in results):
            charts["Shape bias against mIoU"] = scatter_chart([(one["miou"], one["cdsb"]) for one in results])
        if "corrupted_miou_by_level" in results[0]:
            charts["Corruptions"] = curve_chart([one["corrupted_miou_by_level"] for one in results], "level", "mIoU")
        if "fgsm_by_strength" in results[0]:
            curves = [one["fgsm_by_strength"] for one in results]
            charts["FGSM"] = curve_chart(curves, "strength in grey levels", "relative accuracy")
        inlined = {title: _inline(svg, "svg+xml") for title, svg in charts.items()}
        classes = dict.fromkeys(label for result in results for label in result["iou"])
        sections.append({"name": name, "results": results, "classes": classes, "charts": inlined, "rows": shown.rows})
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    header, rows = summary_table(report)
    return environment.get_template("page.html").render(
        header=header, rows=rows, notes=report["notes"], sections=sections, colour_of=colour_of
    )


def _inline(data: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"
