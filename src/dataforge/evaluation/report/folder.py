"""The folder that a report is written into."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dataforge.core.errors import UsageError
from dataforge.evaluation.report.charts import charts_of_set
from dataforge.evaluation.report.contents import Report
from dataforge.evaluation.report.details import DETAILS, details_file
from dataforge.evaluation.report.formats import as_csv, as_latex, image_scores_csv
from dataforge.evaluation.report.page import render_page
from dataforge.evaluation.report.tables import overview_tables, tables_of_set
from dataforge.evaluation.results import protocol_of
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.owned import OwnedFiles
from dataforge.system.writing import output_folder

_JSON, _PAGE, _IMAGES = "report.json", "report.html", "images.csv"
_GROUP = "report"  # in the ledger
# The task behind each field of a report without `settings`.
_TASK_OF_FIELD = {"miou": "clean", "shape_miou": "shape", "robustness": "corruptions/geirhos", "fgsm": "fgsm"}


class Coverage(NamedTuple):
    """One task of one model on one set, which a report has or will have."""

    model: str
    data: str
    task: str
    variants: Sequence[str]
    protocol: Mapping[str, Any] | None  # None if it is not known

    def includes(self, other: "Coverage") -> bool:
        """Whether this measures all that `other` did, and in the same way."""
        same_task = (self.model, self.data, self.task) == (other.model, other.data, other.task)
        return same_task and set(other.variants) <= set(self.variants) and other.protocol in (None, self.protocol)


class ReportFolder:
    """Made before any scoring, so that a folder that cannot be used costs no work."""

    def __init__(self, output: str, overwrite: bool) -> None:
        self._store, self._overwrite = DiskStore(output_folder(output)), overwrite
        self._earlier = _coverage_of(self._store.read_json(_JSON))
        self._owned = OwnedFiles(self._store, overwrite=overwrite, recognise=self._recognise)
        for name in (_JSON, _PAGE, _IMAGES, DETAILS, "tables/summary.csv", "tables/summary.tex", *self._own_files()):
            self._owned.check(name)

    def check_nothing_is_lost(self, planned: Sequence[Coverage]) -> None:
        """Raises `UsageError` if the folder's report has a score that one of `planned` would not have."""
        lost = [old for old in self._earlier if not any(new.includes(old) for new in planned)]
        if lost and not self._overwrite:
            remeasured = any(new.includes(lost[0]._replace(protocol=None)) for new in planned)
            raise UsageError(
                f"{self._store} holds a report with scores that this one would not have, such as the {lost[0].task} "
                f"scores of {lost[0].model} on {lost[0].data}{' with other settings' if remeasured else ''}. Choose "
                "another `output`, keep them by giving that folder as `join`, or add `overwrite=True`."
            )

    def write(self, report: Report) -> None:
        """Replaces the earlier report, once all the new one's files are whole."""
        with self._owned.replacing(removing=self._own_files()) as add:
            for name, data in _files(report):
                add(name, data, _GROUP)

    def _own_files(self) -> list[str]:
        return [name for name, owned in self._owned.entries.items() if owned.group == _GROUP and _is_inside(name)]

    def _recognise(self, name: str, data: bytes) -> bool:
        """A report from before there was a ledger."""
        return bool(self._earlier) and (name == _JSON or (name == _PAGE and b"<title>dataforge" in data[:2000]))


def _files(report: Report) -> Iterator[tuple[str, bytes]]:
    """Each file of a report, by name."""
    results = [entry.result for entry in report.entries]
    overview = overview_tables(report)
    tables = {data.name: tables_of_set(report, data) for data in report.sets}
    charts = {data.name: charts_of_set(report, data) for data in report.sets}
    for table in [*overview, *_flattened(tables.values())]:
        yield f"tables/{table.name}.csv", as_csv(table)
        yield f"tables/{table.name}.tex", as_latex(table)
    for chart in _flattened(charts.values()):
        yield f"charts/{chart.name}.pdf", chart.pdf
    yield _IMAGES, image_scores_csv(results)
    yield DETAILS, details_file(results)
    yield _PAGE, render_page(report, overview, tables, charts).encode(errors="backslashreplace")
    yield _JSON, json.dumps(report.to_json(), indent=1).encode() + b"\n"


def _flattened(lists: Iterable[list[Any]]) -> list[Any]:
    return [one for part in lists for one in part]


def _is_inside(name: str) -> bool:
    """A ledger is a file that anyone may have edited, and what it lists gets removed."""
    return not name.startswith("/") and ".." not in name.split("/")


def _coverage_of(report: Any) -> list[Coverage]:
    """What a report.json has scores for. That is nothing if it is not one of our reports."""
    found = []
    try:
        for result in report["results"]:
            model, data = result["model"], result["data"]
            if settings := result.get("settings"):
                protocol = protocol_of(settings)
                found += [
                    Coverage(model, data, name, one["variants"], protocol) for name, one in settings["tasks"].items()
                ]
            elif "confusion" in result:
                tasks = [task for field, task in _TASK_OF_FIELD.items() if result.get(field) is not None]
                found += [Coverage(model, data, task, [], None) for task in tasks]
    except (KeyError, TypeError, AttributeError):
        return []
    return found
