import csv
import json
from pathlib import Path

import dataforge
from tests.helpers import generate, labelled_folder, noise, save

THREE, NINETEEN = "tests.support.factories:three_classes", "tests.support.factories:nineteen_classes"


def evaluate(data="out", model="tests.support.factories:colours", output="report", **options):
    options = {"device": "cpu", "overwrite": True} | options
    report = dataforge.evaluate(data=data, model=model, output=output, quiet=True, **options)
    assert json.loads(Path(output, "report.json").read_text()) == report
    return report


def result(data="out", model=THREE, **options):
    (only,) = evaluate(data, model, **options)["results"]
    return only


def three_class_set(count=2, size=(24, 16), **options):
    generate(**labelled_folder(count, size), **options)


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def cityscapes(root="in", frames=2):
    for frame in range(frames):
        save(f"{root}/leftImg8bit/val/ulm/ulm_0_{frame}_leftImg8bit.png", noise(40, 30, frame))
        save(f"{root}/gtFine/val/ulm/ulm_0_{frame}_gtFine_labelIds.png", noise(40, 30, frame, (), 30))
