"""The folder that gets `report.json` and `report.html`."""

import json
from typing import Any

from dataforge.core.errors import UsageError
from dataforge.evaluation.options import EvalOptions
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.owned import OwnedFiles
from dataforge.system.writing import output_folder

_JSON, _PAGE = "report.json", "report.html"


class ReportFolder:
    """Made before any scoring, so that a folder that cannot be used costs no work."""

    def __init__(self, options: EvalOptions) -> None:
        store = DiskStore(output_folder(options.output))
        self._earlier = _scores_in(store.read_json(_JSON))
        self._owned = OwnedFiles(store, overwrite=options.overwrite, recognise=self._recognise)
        for name in (_JSON, _PAGE):
            self._owned.check(name)
        if not options.overwrite and (lost := sorted(self._earlier - _scores_asked_for(options, self._earlier))):
            model, data, score = lost[0]
            raise UsageError(
                f"{store} holds a report with scores that this one would not have, such as the {score} of {model} on "
                f"{data}. Choose another `output`, or add `overwrite=True`."
            )

    def write(self, report: dict[str, Any], page: str) -> None:
        with self._owned.replacing() as add:
            add(_JSON, json.dumps(report, indent=1).encode() + b"\n")
            add(_PAGE, page.encode(errors="backslashreplace"))

    def _recognise(self, name: str, data: bytes) -> bool:
        return bool(self._earlier) and (name == _JSON or b"<title>dataforge" in data[:2000])


def _scores_in(report: Any) -> set[tuple[str, str, str]]:
    """Model, data and score. Nothing if it is not one of our reports."""
    try:
        return {
            (result["model"], result["data"], score)
            for result in report["results"]
            for score in ("miou", "shape_miou", "robustness", "fgsm")
            if result.get(score) is not None and "confusion" in result
        }
    except (KeyError, TypeError, AttributeError):
        return set()


def _scores_asked_for(options: EvalOptions, among: set[tuple[str, str, str]]) -> set[tuple[str, str, str]]:
    asked = {
        "miou": True,
        "shape_miou": options.shape,
        "robustness": options.corruptions or options.corrupted,
        "fgsm": options.fgsm,
    }
    models = {*options.model, *options.predictions}
    return {
        (model, data, score)
        for model, data, score in among
        if model in models and data in options.data and asked[score]
    }
