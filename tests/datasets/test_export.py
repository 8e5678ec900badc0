"""Exports in the source's own structure, and what `inspect` and `preview` show of raw datasets."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from dataforge import Kind, Transform
from tests.datasets.builders import (
    BLACK,
    FOLDER_FORMATS,
    GREEN,
    RED,
    coco_dataset,
    cvat_dataset,
    indexed,
    labels,
    names,
    pair,
    rows,
    splits,
    stripes,
    yolo_dataset,
)
from tests.helpers import distance, generate, open_source, read, run, write


@dataclasses.dataclass(frozen=True, kw_only=True)
class Inverted(Kind, Transform):
    name = "inverted"

    def load(self, context):
        return self

    def apply_one(self, sample):
        return sample.replace(image=255 - sample.image)


def export(shards="out", *options):
    ran = run("export", shards, "root", *options)
    assert ran.status == 0, ran.err
    return ran.err


@pytest.mark.parametrize("format", FOLDER_FORMATS)
def test_a_twin_exports_as_its_source_was(format):
    FOLDER_FORMATS[format]()
    for split in ("train", "val"):
        generate(input="in", split=split, output=f"packed-{split}")
        generate(Inverted(), f"packed-{split}", split)
        export(split)
    assert (open_source("root").info.layout, splits("root"), names("root")) == (format, splits(), names())
    for source, sample in read("train").items():
        assert np.array_equal(labels("root")[source], labels()[source])
        assert Image.open(f"root/{source}").format == "JPEG"
        assert distance(Image.open(f"root/{source}"), sample.image) <= 4


def test_cocos_files_come_back_with_the_images_that_the_set_holds():
    coco_dataset()
    path = "annotations/instances_train2017.json"
    generate(input="in"), export("out", "--keep-bytes")
    assert json.loads(Path("root", path).read_text()) == json.loads(Path("in", path).read_bytes())
    assert np.array_equal(Image.open("root/train2017/a.jpg"), read()["train2017/a.jpg"].image)
    generate(input="in", limit=1, output="one"), export("one", "--overwrite")
    (listed,) = json.loads(Path("root", path).read_text())["images"]
    assert [file.name for file in Path("root/train2017").iterdir()] == [listed["file_name"]]


def test_yolos_labels_keep_their_bytes_and_its_yaml_leads_to_the_new_images():
    yolo_dataset(f"path: {Path('in').absolute()}\ntrain: train.txt\nval: valid/images\nnames: [cat, no]")
    write("in/train.txt", str(Path("in/train/images/a.jpg").absolute()))
    generate(input="in"), export()
    assert Path("root/train/labels/a.txt").read_bytes() == Path("in/train/labels/a.txt").read_bytes()
    expected = {"train": "train.txt", "val": "valid/images", "nc": 2, "names": {0: "cat", 1: "no"}}
    assert yaml.safe_load(Path("root/data.yaml").read_text()) == expected
    assert Path("root/train.txt").read_text() == "./train/images/a.jpg\n"


@pytest.mark.parametrize("mask", [stripes(0, 255), indexed(stripes(2, 0, 1), [BLACK, RED, GREEN])])
def test_masks_come_back_with_their_stored_values(mask):
    pair("img/a.png", "gt/a_gt.png", mask)
    generate(input="in"), export()
    before, after = Image.open("in/gt/a_gt.png"), Image.open("root/gt/a_gt.png")
    assert np.array_equal(before, after)
    assert np.array_equal(before.convert("RGB"), after.convert("RGB"))


@pytest.mark.parametrize(("kind", "options"), [("shuffle", {"n": 4}), ("original", {"resize": 8})])
def test_where_pixels_have_moved_masks_take_the_annotations_place(kind, options):
    coco_dataset()
    generate(kind, "in", **options)
    assert "no longer fit" in export()
    assert not Path("root/annotations").exists()
    assert np.array_equal(labels("root")["images/train2017/a.jpg"], read()["train2017/a.jpg"].label)
    assert names("root") == names()


def test_a_folder_of_variants_is_exported_inspected_and_previewed():
    yolo_dataset()
    generate("corrupt", "in", corruption="noise", level=(0.1, 0.2))
    export()
    assert rows("root/noise-0.1") == rows("root/noise-0.2") == rows()
    assert list(json.loads(run("inspect", "out", "--json", "--verify").out)["sets"]) == ["noise-0.1", "noise-0.2"]
    assert "2 sets" in run("inspect", "out").out
    assert (
        run("preview", "out").status == run("preview", "out/noise-0.1", "--count", 1, "--output", "one.png").status == 0
    )
    assert Image.open("preview.png").width == pytest.approx(2 * Image.open("one.png").width, rel=0.02)
    Path("out/noise-0.2/manifest.json").unlink()
    assert "noise-0.2 is unfinished" in run("export", "out", "other").err


def test_inspect_shows_what_was_understood():
    cvat_dataset()
    found = json.loads(run("inspect", "in", "--json").out)
    assert [(split["name"], split["images"]) for split in found["splits"]] == [("train", 2), ("val", 1)]
    values = [(row["value"], row["class"], row["share"]) for row in found["values"]]
    assert values == [("0,0,0", "background", 0.5), ("255,0,0", "red rose", 0.5)]
    text = " ".join(run("inspect", "in", "--split", "val", "--ignore", "red rose").out.split())
    assert all(part in text for part in ("labelmap.txt", "val 1 yes", "255,0,0 (ignored) 255 50.00%", "occur: 1 weed"))
    Path("in/labelmap.txt").unlink()
    ran = run("inspect", "in")
    assert (ran.status, "255,0,0: 576 pixels" in ran.err, "--classes" in ran.err) == (2, True, True)


def test_the_preview_of_a_raw_dataset_has_a_legend_of_the_classes_in_it():
    cvat_dataset()
    assert run("preview", "in", "--count", 1).status == 0
    legend = {tuple(pixel) for pixel in np.array(Image.open("preview.png"))[-20:].reshape(-1, 3).tolist()}
    assert (RED in legend, GREEN in legend) == (True, False)
