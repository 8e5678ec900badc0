"""Own datasets of masks: where the files are, and what their values mean. Each remedy is followed."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dataforge import UsageError
from dataforge.datasets.coding import label_coding
from dataforge.datasets.pairs import FileReader
from dataforge.shards.reader import ShardSet
from tests.datasets.builders import (
    BLACK,
    GREEN,
    RED,
    advice,
    cvat_dataset,
    image,
    indexed,
    names,
    pair,
    refusal,
    rows,
    splits,
    stripes,
)
from tests.helpers import generate, open_source, read, save, write

IDS = stripes(0, 1, 2)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{split}/images/{name}.jpg", "{split}/masks/{name}.png"),
        ("images/{split}/{name}.jpg", "annotations/{split}/{name}.png"),
        ("img_dir/{split}/{name}.jpg", "ann_dir/{split}/{name}.tif"),
        ("{split}/{name}.jpg", "{split}_labels/{name}_L.png"),
        ("{split}Images/{name}.jpg", "{split}Masks/{name}.png"),
        ("{split}/{name}.jpg", "{split}/{name}_mask.png"),
        ("{split}/{name}.bmp", "{split}/{name}.png"),
        ("{split}/{name}_sat.jpg", "{split}/{name}_mask.png"),
        ("{split}/{name}.jpg", "{split}/gt/{name}.png"),
        ("mask-set/{split}/clouds/{name}.jpg", "mask-set/{split}/labels/{name}.png"),
        ("{split}/Rural/images_png/{name}.png", "{split}/Rural/masks_png/{name}.png"),
        ("images/{split}/{name}_sat.jpg", "masks/{split}/{name}_manual1.png"),
        ("images/{split}/img_{name}.jpg", "masks/{split}/mask_{name}.png"),
        ("images/{split}_images/{name}.jpg", "masks/{split}_masks/{name}.png"),
    ],
)
def test_masks_are_found_from_the_root_with_their_splits(images, masks):
    for split, name, ids in (("train", "1", (0, 1)), ("train", "2", (1, 0)), ("val", "1", (2, 1))):
        pair(images.format(split=split, name=name), masks.format(split=split, name=name), stripes(*ids))
    assert rows() == {images.format(split="train", name=1): [0, 1], images.format(split="train", name=2): [1, 0]}
    assert rows(split="validation") == {images.format(split="val", name=1): [2, 1]}
    assert (len(rows(split="all")), len(names())) == (3, 3)
    assert "train, val" in refusal(split="test")


def test_cvats_masks_have_its_classes_and_lists():
    cvat_dataset()
    assert rows() == {"JPEGImages/a b.jpg": [2, 0], "JPEGImages/x/c.jpg": [2, 0]}
    assert (names(layout="cvat"), list(splits())) == (["background", "weed", "red rose"], ["train", "val"])
    write("in/ImageSets/Segmentation/val.txt", "d\ngone")
    assert [failure.source for failure in open_source("in", "val").unpaired] == ["gone"]
    Path("in/JPEGImages").rename("elsewhere")
    assert "the images are missing" in refusal()


def test_only_a_test_split_may_lack_its_masks():
    pair("train/images/a.jpg", "train/masks/a.png", IDS)
    image("in/test/images/a.jpg"), image("in/val/images/a.jpg")
    assert not open_source("in", "test").info.labelled
    assert [str(failure) for failure in open_source("in", "val").unpaired] == ["val/images/a.jpg: has no label"]
    assert "not labelled alike" in refusal(split="all")


def test_a_split_is_given_or_refused():
    image("in/images/train/a.jpg"), image("in/images/val/b.jpg"), image("flat/c.jpg")
    assert splits() == {"train": ["images/train/a.jpg"], "val": ["images/val/b.jpg"]}
    assert len(open_source("in/images/train", "train").records) == 1
    assert "not divided" in refusal("flat", split="train")


@pytest.mark.parametrize("other", ["masks_coarse/a.png", "depth/a.png", None])
def test_a_choice_of_folders_is_left_to_the_user(other):
    pair("photos/a.jpg" if other != "depth/a.png" else "left/a.jpg", "masks/a.png" if other else "drawn/a.png", IDS)
    if other:
        save(f"in/{other}", IDS)
    assert list(rows(**advice(refusal(), "input", "labels")).values()) == [[0, 1, 2]]
    assert not open_source("in", layout="folder").info.labelled


def test_suffixes_can_be_named():
    for name in ("a", "b"):
        pair(f"{name}x.png", f"{name}y.png", IDS)
    assert rows(image_suffix="x", label_suffix="y") == {"ax.png": [0, 1, 2], "bx.png": [0, 1, 2]}


def test_photographs_with_the_names_of_masks_stay_photographs():
    for name in ("stereo/1_L.png", "stereo/1_R.png", "ski_mask/1.jpg", "hat/1.jpg", "hat/1.png"):
        image(f"in/{name}")
    assert len(open_source("in").records) == 5


@pytest.mark.parametrize(
    ("folders", "layout"),
    [
        (("JPEGImages/a.jpg", "SegmentationClass/a.png"), "voc"),
        (("training/images/a.jpg", "training/labels/a.png"), "mapillary"),
        (("train/a.jpg", "trainannot/a.png"), "camvid"),
        (("leftImg8bit/train/farm/a_leftImg8bit.png", "gtFine/train/farm/a_gtFine_labelTrainIds.png"), "cityscapes"),
        (("RGB/a.png", "GT/LABELS/a.png"), "synthia"),
    ],
)
def test_own_data_in_a_known_datasets_folders_is_not_that_dataset(folders, layout):
    pair(*folders, indexed(IDS, [BLACK, RED, GREEN]))
    write("in/ImageSets/Segmentation/train.txt", "a")
    write("mine.txt", "soil\nweed\ncrop")
    assert (rows(), names()) == ({folders[0]: [0, 1, 2]}, ["class 0", "class 1", "class 2"])
    assert open_source("in", layout=layout).info.layout == layout != open_source("in").info.layout
    assert names(layout=layout, classes="mine.txt") == names(classes="mine.txt") == ["soil", "weed", "crop"]


def test_classes_and_ignore_override_a_known_dataset():
    pair("leftImg8bit/val/ulm/a_leftImg8bit.png", "gtFine/val/ulm/a_gtFine_labelIds.png", stripes(7, 26, 33))
    write("mine.txt", "26 vehicle\n7 ground")
    assert list(rows(classes="mine.txt", **advice(refusal(classes="mine.txt"), "ignore")).values()) == [[0, 1, 255]]
    assert list(rows(ignore=["road", 26]).values()) == [[255, 16]]
    assert "Its classes are" in refusal(ignore="raod")


@pytest.mark.parametrize("stray", [1, 128, 254])
@pytest.mark.parametrize("classes", [None, "two.txt"])
def test_a_stray_value_in_any_split_never_turns_the_foreground_into_ignore(stray, classes):
    write("two.txt", "skin\nwound")
    mask = stripes(0, 255)
    pair("images/train/a.png", "masks/train/a.png", mask)
    mask[5, 5] = stray
    pair("images/val/c.png", "masks/val/c.png", mask)
    message = refusal(classes=classes)
    assert f"{stray}: 1 pixel (0.13%), in masks/val/c.png" in message
    assert rows(classes=classes, **advice(message, "threshold")) == {"images/train/a.png": [0, 1]}


def test_a_rare_foreground_counts_wherever_it_lies_and_is_looked_for_once(monkeypatch):
    for number in range(70):
        pair(f"images/{number}.png", f"masks/{number}.png", stripes(0, 255 * (number == 67)))
    assert rows()["images/67.png"] == [0, 1]
    looked_at, mask = [], FileReader.mask
    monkeypatch.setattr(FileReader, "mask", lambda self, record: looked_at.append(record) or mask(self, record))
    assert (len(names()), looked_at) == (2, [])
    save("in/masks/9.png", stripes(0, 7))
    assert ("masks/9.png" in refusal(), len(looked_at)) == (True, 6)


def test_every_grey_is_not_255_classes():
    pair("images/a.png", "masks/a.png", np.arange(256, dtype=np.uint8).repeat(2)[:384].reshape(16, 24)[::-1])
    pair("images/b.png", "masks/b.png", np.arange(256, dtype=np.uint8).repeat(2)[128:].reshape(16, 24))
    assert advice(refusal(), "threshold") == {"threshold": "128"}


def test_jpeg_masks_need_a_threshold():
    pair("images/a.jpg", "masks/a.jpg", stripes(0, 255, 0))
    assert rows(**advice(refusal(), "threshold")) == {"images/a.jpg": [0, 1, 0]}
    assert "reaches" in refusal(threshold=300)


def test_one_name_for_black_and_white_asks_for_the_other():
    pair("images/a.png", "masks/a.png", stripes(0, 255))
    write("in/classes.txt", "crack")
    assert "line for the background above 'crack'" in refusal()
    write("in/classes.txt", "road\ncrack")
    assert (rows(), names()) == ({"images/a.png": [0, 1]}, ["road", "crack"])


@pytest.mark.parametrize("text", ["0 cup\n128 disc\n255 rest", "cup 0 0 0\ndisc 128 128 128\nrest 255 255 255"])
def test_grey_levels_need_a_class_file(text):
    pair("images/a.png", "masks/a.png", stripes(255, 128, 0))
    assert all(f"\n  {value}: 128 pixels" in refusal() for value in (0, 128, 255))
    write("mine.txt", text)
    assert rows(classes="mine.txt") == {"images/a.png": [2, 1, 0]}
    assert rows(classes="mine.txt", ignore="disc") == {"images/a.png": [1, 255, 0]}


def test_zero_can_mean_no_data_and_ids_can_start_at_one():
    pair("images/a.png", "masks/a.png", IDS)
    write("mine.txt", "1 field\n2 water")
    assert rows(classes="mine.txt", **advice(refusal(classes="mine.txt"), "ignore")) == {"images/a.png": [255, 0, 1]}
    assert rows(ignore=0) == {"images/a.png": [255, 0, 1]}
    save("in/masks/a.png", stripes(1, 2, 3))
    assert rows(**advice(refusal(), "ignore")) == {"images/a.png": [0, 1, 2]}


def test_deep_and_negative_values_are_stored_values_too():
    image("in/images/a.png")
    save("in/masks/a.tif", stripes(-1, 1000, 10, dtype=np.float32))
    write("in/classes.txt", "10 crop\n1000 snow")
    assert rows(**advice(refusal(), "ignore")) == {"images/a.png": [255, 1, 0]}


def test_palettes_that_disagree_are_read_by_colour_or_refused():
    pair("images/a.png", "masks/a.png", indexed(IDS, [BLACK, RED, GREEN]))
    pair("images/b.png", "masks/b.png", indexed(stripes(2, 1, 0), [GREEN, RED, BLACK]))
    assert "palettes that disagree" in refusal()
    pair("images/c.png", "masks/c.png", stripes(BLACK, RED, GREEN))
    assert "hold colours" in refusal()
    write("in/class_dict.csv", "name,r,g,b\nweed,255,0,0\nsoil,0,0,0\ncrop,0,255,0")
    assert list(rows().values()) == [[1, 0, 2]] * 3
    save("in/masks/c.png", stripes(BLACK, RED, (1, 2, 3)))
    assert rows(**advice(open_source("in").doubt, "ignore"))["images/c.png"] == [1, 0, 255]


def test_a_mask_in_the_alpha_channel_is_named():
    pair("images/a.png", "masks/a.png", stripes((0, 0, 0, 0), (0, 0, 0, 255)))
    assert "alpha channel" in refusal()
    save("in/masks/a.png", Image.open(io.BytesIO(Path("in/masks/a.png").read_bytes())).getchannel("A"))
    assert rows() == {"images/a.png": [0, 1]}


@pytest.mark.parametrize(("value", "options"), [(255, {}), (0, {"ignore": 0}), (3, {"layout": "gta5"})])
def test_labels_that_are_wholly_ignored_are_an_error(value, options):
    pair("images/a.png", "labels/a.png", stripes(value))
    assert "Every pixel" in refusal(**options)


def test_a_title_and_a_missing_background_are_named(caplog):
    pair("images/a.png", "masks/a.png", IDS)
    write("in/classes.txt", "My classes\nbackground\nroad\nsky")
    assert "'My classes', seems to be a title" in refusal()
    write("in/classes.txt", "road\nsky")
    assert "leaves out the background" in refusal()
    write("in/classes.txt", "My classes\nsoil\nroad\nsky")
    assert len(names()) == 4
    assert "'sky', never occurs" in caplog.text
    write("in/masks/labels.txt", "a\nb\nc")
    assert names(**{"classes": "in/masks/labels.txt"}) == ["a", "b", "c"]
    assert "different classes" in refusal()


def test_another_reading_of_the_same_files_is_another_set():
    pair("images/a.png", "masks/a.png", stripes(0, 100, 200))
    generate(input="in", threshold=50)
    with pytest.raises(UsageError, match="other settings"):
        generate(input="in", threshold=150)
    generate("shuffle", "out", "chained")
    assert label_coding(ShardSet("chained").manifest).to_train_ids(np.uint8([[49, 50]])).tolist() == [[0, 1]]


def test_a_mask_that_changes_the_meaning_of_the_others_has_them_made_again():
    write("in/classes.txt", "a\nb")
    for name in "abc":
        pair(f"images/{name}.png", f"masks/{name}.png", stripes(0, 255))
    generate(input="in", shard_size=1)
    save("in/masks/c.png", stripes(0, 1, 255))
    generate(input="in", shard_size=1)
    assert read()["images/a.png"].label.max() == 255


def test_annotations_in_no_known_format_are_mentioned(caplog):
    image("in/images/a.jpg"), write("in/masks/a.nii.gz", "")
    assert not open_source("in").info.labelled
    assert "such as masks/a.nii.gz" in caplog.text
