"""The tutorial, from a COCO export to the report."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

from tests.helpers import photo, run, save

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
# The same steps on fewer pixels.
SMALLER = {"256": "64", "192": "48", "STEPS = 500": "STEPS = 1"}


def blocks(language):
    found = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return [re.sub("|".join(SMALLER), lambda match: SMALLER[match[0]], block) for block in found]


def write_export(folder, count):
    images = [{"id": number, "file_name": f"{number}.jpg", "width": 80, "height": 64} for number in range(count)]
    for image in images:
        save(folder / image["file_name"], photo(80, 64, image["id"]))
    shape = {"category_id": 1, "segmentation": [[10, 10, 60, 10, 40, 50]], "bbox": [10, 10, 50, 40], "iscrowd": 0}
    annotations = [{"id": number, "image_id": number, **shape} for number in range(count)]
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "_annotations.coco.json").write_text(json.dumps(coco))


def test_the_tutorial(monkeypatch):
    write_export(Path("my-export/train"), 2)
    write_export(Path("my-export/valid"), 1)
    Path("net.py").write_text(*blocks("python"))
    for line in "".join(blocks("sh")).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            ran = run(*arguments, *["--workers", 0] * (arguments[0] == "generate"))
            assert ran.status == 0, (line, ran.err)
    results = json.loads(Path("report/report.json").read_text())["results"]
    assert len(results) == 2
    assert all(result["robustness"] > 0 for result in results)
    assert "stylized" in ran.out
    assert all(Path(name).exists() for name in ("labels.png", "settings.png", "report/report.html"))
