"""COCO, YOLO and LabelMe."""

import base64
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

from dataforge import SampleError, UsageError
from dataforge.core.size import Size
from dataforge.datasets.formats import coco_file
from dataforge.datasets.formats.coco_drawing import draw_annotations
from dataforge.datasets.formats.coco_file import CocoFile
from dataforge.imaging.run_lengths import parse_counts
from tests.datasets.builders import (
    HEIGHT,
    WIDTH,
    advice,
    box,
    coco,
    coco_dataset,
    encoded,
    image,
    labelme,
    labelme_dataset,
    labels,
    names,
    refusal,
    rows,
    splits,
    stripes,
    yolo_dataset,
)
from tests.helpers import noise, open_source, save, write

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # in pycocotools' decode


def run_lengths(mask):
    stored = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": stored["size"], "counts": stored["counts"].decode()}


def drawn(segmentation, size):
    return draw_annotations([({"segmentation": segmentation}, 1, False)], Size(*size), 0)


POLYGONS = st.lists(st.lists(st.tuples(st.floats(-9, 60), st.floats(-9, 50)), min_size=3, max_size=9), min_size=1)


@given(POLYGONS, st.integers(1, 50), st.integers(1, 40))
def test_polygons_cover_the_pixels_that_pycocotools_gives(polygons, width, height):
    flat = [[value for point in polygon for value in point] for polygon in polygons]
    expected = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(flat, height, width)))
    assert np.array_equal(drawn(flat, (width, height)), expected)


@given(st.integers(1, 300), st.integers(1, 200), st.sampled_from([0, 0.0005, 0.5, 0.999, 1]), st.integers(0, 9))
def test_both_kinds_of_run_lengths_give_their_mask(width, height, share, seed):
    mask = np.random.default_rng(seed).random((height, width)) < share
    compressed = run_lengths(mask)
    plain = compressed | {"counts": parse_counts(compressed["counts"].encode()).tolist()}
    assert coco_mask.frPyObjects(plain, height, width)["counts"].decode() == compressed["counts"]
    assert np.array_equal(drawn(compressed, (width, height)), mask)
    assert np.array_equal(drawn(plain, (width, height)), mask)


@given(st.text(st.characters(min_codepoint=40, max_codepoint=120), max_size=30))
def test_any_counts_give_a_mask_or_a_message(counts):
    try:
        assert drawn({"size": [3, 4], "counts": counts}, (4, 3)).shape == (3, 4)
    except SampleError as error:
        assert "counts" in str(error)


VALUES = st.recursive(st.none() | st.integers() | st.text(max_size=5), lambda inner: st.lists(inner, max_size=3))
ANNOTATIONS = st.lists(st.fixed_dictionaries({"image_id": st.sampled_from([1, "é"]), "note": VALUES}), max_size=4)


@given(ANNOTATIONS, st.dictionaries(st.sampled_from(["info", "größe"]), VALUES), st.sampled_from([None, 1]), st.data())
def test_a_coco_file_is_split_as_json_would_parse_it_and_refused_if_cut(annotations, header, indent, data):
    text = json.dumps({"annotations": annotations, **header}, indent=indent, ensure_ascii=False).encode()
    file = CocoFile(b"\xef\xbb\xbf" + text + b"\n", "a.json")
    assert file.header == header
    for id in ("1", "é"):
        own = [one for one in annotations if str(one["image_id"]) == id]
        assert list(map(json.loads, file.annotations.get(id, []))) == own
    with pytest.raises(UsageError, match=r"a\.json is not"):
        CocoFile(text[: data.draw(st.integers(0, len(text) - 1))], "a.json")


def test_coco_as_it_is_published():
    coco_dataset()
    write("in/annotations/captions_val2017.json", '{"images": [{"file_name": "a.jpg", "id": 1}], "annotations": []}')
    assert rows(split="val") == {"val2017/a.jpg": [2, 0], "val2017/b.jpg": [0]}
    assert (names(), len(rows(split="all"))) == (["background", "cat", "dog"], 4)


def test_roboflows_parent_category_is_no_class():
    categories = [(0, "vein", "none"), (1, "midrib", "vein"), (2, "vein", "vein")]
    image("in/valid/a.jpg")
    coco("in/valid/_annotations.coco.json", ["a.jpg"], [(0, 2, [box(0, 0, 12, 16)])], categories)
    assert (names(), rows(split="val")) == (["background", "midrib", "vein"], {"valid/a.jpg": [2, 0]})


@pytest.mark.parametrize(("extra", "crowd"), [({}, 255), ({"attributes": {"occluded": False}}, 1)])
def test_smaller_shapes_are_on_top_and_a_crowd_is_ignored_but_for_cvats(extra, crowd, caplog):
    image("in/images/default/a.jpg")
    shapes = [
        (0, 1, [box(2, 0, 4, 16)]),
        (0, "3", [box(0, 0, 8, 16)], {"iscrowd": "0"}),
        (0, 1, run_lengths(stripes(0, 1, 1, 0)), {"iscrowd": 1} | extra),
        (0, 1, [], {"bbox": [20, 0, 2, 16]}),
    ]
    coco("in/annotations/instances_default.json", ["a.jpg"], shapes)
    assert rows(split="default") == {"images/default/a.jpg": [2, 1, 2, crowd, 0, 255, 0]}
    assert "1 object with a box and no outline" in caplog.text


def test_classes_have_the_last_word_over_shapes():
    coco_dataset()
    for text, expected, ids in (
        ("dog\nbackground", ["dog", "background"], [0, 1]),
        ("1 Katze\n3 Hund", ["background", "Katze", "Hund"], [2, 0]),
        ("background\nKatze\nHund", ["background", "Katze", "Hund"], [2, 0]),
        ("cat\n__ignore__", ["background", "cat"], [255, 0]),
    ):
        write("mine.txt", text)
        assert (names(classes="mine.txt"), rows(classes="mine.txt")["train2017/a.jpg"]) == (expected, ids)
    write("mine.txt", "cat")
    assert "no line for some of the dataset's classes. Add each, or name it in `ignore`.\n  dog" in refusal(
        classes="mine.txt"
    )
    assert rows(classes="mine.txt", ignore="dog")["train2017/a.jpg"] == rows(ignore=3)["train2017/a.jpg"] == [255, 0]
    assert (names(ignore="background"), rows(ignore="background")["train2017/a.jpg"]) == (["cat", "dog"], [1, 255])


def test_cocos_paths_never_lead_outside():
    image("in/images/a.jpg"), image("secret.jpg")
    files = ["C:\\Users\\me\\a.jpg", "../../secret.jpg", str(Path("secret.jpg").absolute())]
    coco("in/result.json", files, [(0, 1, [box(0, 0, 9, 9)]), (7, 1, [box(0, 0, 9, 9)])])
    source = open_source("in")
    assert [record.source for record in source.records] == ["images/a.jpg"]
    assert [failure.source for failure in source.unpaired] == [*files[1:], "image 17"]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([box(0, 0, 1e9, 5)], "far outside"),
        ([box(0, 0, float("nan"), 5)], "far outside"),
        ([[1, 2, 3, 4, 5, 6, 7]], "odd number"),
        ([["a"] * 6], "malformed"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 10**9]}, "do not add up"),
        ({"size": [4, 4], "counts": [16]}, "is 4x4"),
    ],
)
def test_a_malformed_shape_fails_its_sample_by_name(shape, message):
    image("in/a.jpg")
    coco("in/a.json", ["a.jpg"], [(0, 1, shape)])
    with pytest.raises(SampleError, match=rf"its label a\.json: .*{message}"):
        labels()


def test_json_over_the_limit_is_refused_unread(monkeypatch):
    coco_dataset()
    monkeypatch.setattr(coco_file, "LARGEST_JSON", 100)
    assert "over the limit" in refusal()


@pytest.mark.parametrize("format", ["coco", "yolo", "xml"])
def test_a_detection_only_dataset_is_called_that(format):
    image("in/images/a.jpg")
    if format == "coco":
        coco("in/a.json", ["a.jpg"], [(0, 1, [], {"bbox": [1, 1, 5, 5]})])
    elif format == "yolo":
        write("in/labels/a.txt", "0 0.5 0.5 0.2 0.2")
    else:
        write("in/Annotations/a.xml", "<annotation><object><bndbox>")
    assert "detection-only" in refusal()
    assert len(open_source("in", **advice(refusal(), "layout")).records) == 1


def test_labels_in_two_formats_are_a_choice():
    yolo_dataset()
    coco("in/train/_annotations.coco.json", ["images/a.jpg"], [(0, 1, [box(0, 0, 12, 16)])])
    assert rows(**advice(refusal(), "layout")) == {"train/images/a.jpg": [1, 0]}


@pytest.mark.parametrize(
    "settings",
    [
        "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: [cat, no]",
        "path: /home/other/set\ntrain: train\nval: [valid/images]\ntest:\nnames:\n  1: no\n  0: cat",
        "nc: 2\rtrain: train/images\rval: valid/images\rnames: [cat, no]",
        "train: D:\\sets\\pets\\train\\images\nval: val.txt\nnames: {0: cat, 1: no}",
    ],
)
def test_yolos_splits_as_people_write_them(settings):
    yolo_dataset(settings)
    write("in/val.txt", "./valid/images/a.jpg\r\ndata/valid/images/b.jpg")
    assert rows(split="valid") == {"valid/images/a.jpg": [2, 0], "valid/images/b.jpg": [0]}
    assert (names(), splits()["train"]) == (["background", "cat", "no"], ["train/images/a.jpg", "train/images/b.jpg"])


def test_yolo_without_its_yaml_has_a_class_file_or_unnamed_classes():
    yolo_dataset()
    Path("in/data.yaml").unlink()
    assert (names(), rows()["train/images/a.jpg"]) == (["background", "class 1", "class 2"], [2, 0])
    write("in/classes.txt", "cat")
    assert "has the class 1, which" in refusal()
    write("in/classes.txt", "cat\ndog")
    assert names() == ["background", "cat", "dog"]


def test_yolo_fills_as_opencv_does_with_smaller_shapes_on_top_of_the_upright_image():
    exif = Image.Exif()
    exif[0x0112] = 3
    save("in/images/a.jpg", noise(300, 200), exif=exif)
    small, large = [(0.31, 0.4), (0.52, 0.33), (0.43, 0.62)], [(0.1, 0.12), (0.9, 0.2), (0.8, 0.93), (0.2, 0.7)]
    lines = [" ".join(map(str, [id, *np.ravel(points)])) for id, points in enumerate([small, large])]
    write("in/labels/a.txt", "\n".join([*lines, "0 0.05 0.05 0.04 0.04"]))
    expected = np.zeros((200, 300), np.uint8)
    for id, points in ((2, large), (1, small)):
        cv2.fillPoly(expected, [(np.float32(points) * np.float32([300, 200])).astype(np.int32)], id)
    expected[6:15, 9:22] = 255
    assert (labels()["images/a.jpg"] != expected).mean() < 0.001


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("train: train/images\nnc: 3\nnames: [a, b]", "nc: 3, but 2 names"),
        ("train: train/images\nnames: [a]", "class 1"),
        ("", "neither names nor nc"),
        ("train: train/images\nnames: [a, b]\nkpt_shape: [17, 3]", "poses"),
        ("train: ../../elsewhere/training\nnames: [a, b]", "are missing"),
        ("train: {a: b}\nnames: [a, b]", "must be a folder"),
        ("train: [train\nnames: [a, b]", "not valid YAML"),
    ],
)
def test_a_wrong_yaml_file_is_named(settings, message):
    yolo_dataset(settings)
    assert message in refusal()


@given(st.text("01 .-e\n\tx", max_size=40))
def test_any_yolo_line_gives_a_label_or_a_message(text):
    yolo_dataset()
    source = open_source("in")
    write("in/train/labels/a.txt", text)
    try:
        assert source.reader.read(min(source.records)).label.shape == (HEIGHT, WIDTH)
    except SampleError as error:
        assert "its label train/labels/a.txt" in str(error)


def test_labelmes_classes_come_from_all_the_splits_or_from_its_class_file():
    labelme_dataset()
    labelme("in/val/b.json", [("ant", "point", [[3, 3]])])
    assert (names(), rows()["train/a.jpg"]) == (["background", "ant", "cat", "dog"], [3, 0])
    write("in/labels.txt", "__ignore__\n_background_\ndog\ncat\nant\n")
    assert (names(), rows()["train/a.jpg"]) == (["_background_", "dog", "cat", "ant"], [1, 0])


def test_each_of_labelmes_shapes_and_later_ones_on_top():
    save("in/img/a.jpg", noise(100, 40))
    bitmap = base64.b64encode(encoded(np.uint8([[0, 255], [255, 255]]))).decode()
    shapes = [
        ("a", "rectangle", [[19, 19], [0, 0]]),
        ("_background_", None, [[2, 2], [5, 2], [5, 5], [2, 5]]),
        ("b", "circle", [[40, 10], [43, 14]]),
        ("c", "linestrip", [[0, 30], [20, 30], [49, 30]]),
        ("d", "mask", [[60, 7], [61, 8]], {"mask": bitmap}),
        ("__ignore__", "point", [[80, 20]]),
    ]
    labelme("in/json/other.json", shapes, imagePath="..\\img\\a.jpg", imageWidth=100, imageHeight=40)
    label = labels()["img/a.jpg"]
    assert np.bincount(label.ravel())[[1, 2, 3, 4, 255]].tolist() == [400 - 16, 97, 500, 3, 97]
    assert (label[7, 60], label[8, 61], names()) == (0, 4, ["background", *"abcd"])


def test_labelmes_embedded_image_wins_and_unfinished_files_are_named():
    labelme_dataset()
    embedded = base64.b64encode(encoded(noise(WIDTH, HEIGHT, 5))).decode()
    labelme("in/train/a.json", [], imageData=embedded)
    labelme("in/train/c.json", [], imagePath="../../secret.jpg")
    image("secret.jpg"), image("in/train/d.jpg"), write("in/train/b.json", '{"shapes": [')
    source = open_source("in")
    assert np.array_equal(source.reader.read(source.records[0]).image, noise(WIDTH, HEIGHT, 5))
    assert [failure.source for failure in source.unpaired] == ["train/b.json", "train/c.json", "train/d.jpg"]
