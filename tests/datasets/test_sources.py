import re
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dataforge import UsageError
from dataforge.datasets.profiles.registry import LAYOUTS
from dataforge.datasets.source import make_key
from dataforge.shards.reader import ShardSet
from tests.helpers import generate, labelled_folder, noise, open_source, read, run, save, visible, write

IMAGE = noise(4, 1)


def grey(path, ids):
    save(path, np.uint8([ids]))


def palette(path, ids):
    picture = Image.fromarray(np.uint8([ids])).convert("P")
    picture.putpalette([0] * 21 + [128, 64, 128] + [9] * 744)
    save(path, picture)


def red_16_bit(path, ids):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(imagecodecs.png_encode(np.uint16([[[id, 700, 0] for id in ids]])))


def matlab(path, ids):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    scipy.io.savemat(path, {"LabelMap": np.uint16([ids])})


CITY, CITY_IDS = "val/ulm/ulm_1_2", ([7, 26, 0, 33], [0, 13, 255, 18])
VOC, CONTEXT = "VOCdevkit/VOC2012", "VOCdevkit/VOC2010"
# The layout, an image and its label, how that is stored, its ids, and their train ids.
DOWNLOADS = {
    "cityscapes": ("cityscapes", f"leftImg8bit/{CITY}_leftImg8bit.png", f"gtFine/{CITY}_gtFine_labelIds.png", grey, *CITY_IDS),
    "cityscapes-wrapped": ("cityscapes", f"leftImg8bit_trainvaltest/leftImg8bit/{CITY}_leftImg8bit.png", f"gtFine_trainvaltest/gtFine/{CITY}_gtFine_labelIds.png", grey, *CITY_IDS),
    "gta5": ("gta5", "images/00001.png", "labels/00001.png", palette, [7, 26, 34, 33], CITY_IDS[1]),
    "synthia": ("synthia", "RGB/0000000.png", "GT/LABELS/0000000.png", red_16_bit, [3, 8, 21, 22], [0, 13, 3, 255]),
    "bdd": ("bdd100k", "images/10k/val/a.jpg", "labels/sem_seg/masks/val/a.png", grey, CITY_IDS[1], CITY_IDS[1]),
    "bdd-old": ("bdd100k", "bdd100k/seg/images/val/a.jpg", "bdd100k/seg/labels/val/a_train_id.png", grey, CITY_IDS[1], CITY_IDS[1]),
    "mapillary": ("mapillary", "validation/images/-a.jpg", "validation/labels/-a.png", palette, [24, 0, 65, 22], [0, 255, 255, 12]),
    "mapillary-2": ("mapillary", "training/images/_a.jpg", "training/v1.2/labels/_a.png", palette, [13, 2, 55, 7], [0, 1, 13, 255]),
    "acdc": ("acdc", "rgb_anon/fog/val/G/G_1_rgb_anon.png", "gt/fog/val/G/G_1_gt_labelTrainIds.png", grey, CITY_IDS[1], CITY_IDS[1]),
    "voc": ("voc", f"{VOC}/JPEGImages/7_1.jpg", f"{VOC}/SegmentationClass/7_1.png", palette, [0, 20, 255, 7], [0, 20, 255, 7]),
    "context-33": ("pascal-context", f"{CONTEXT}/JPEGImages/7_1.jpg", "trainval/7_1.mat", matlab, [2, 397, 68, 9], [0, 10, 32, 255]),
    "context-59": ("pascal-context-59", f"{CONTEXT}/JPEGImages/7_1.jpg", f"{CONTEXT}/trainval/7_1.mat", matlab, [2, 458, 459, 9], [0, 58, 255, 1]),
    "ade20k": ("ade20k", "ADEChallengeData2016/images/validation/ADE_val_1.jpg", "ADEChallengeData2016/annotations/validation/ADE_val_1.png", grey, [0, 1, 150, 7], [255, 0, 149, 6]),
    "camvid": ("camvid", "test/a.png", "testannot/a.png", grey, [0, 10, 11, 3], [0, 10, 255, 3]),
}  # fmt: skip
DISTRACTIONS = {
    "cityscapes": [f"gtFine/{CITY}_gtFine_{name}.png" for name in ("color", "instanceIds", "labelTrainIds")],
    "gta5": ["labels/00001_labelTrainIds.png"],
    "synthia": ["GT/LABELS/0000000_labelTrainIds.png", "GT/COLOR/0000000.png"],
    "bdd": ["images/100k/val/b.jpg", "labels/sem_seg/colormaps/val/a.png"],
    "mapillary-2": ["training/v2.0/labels/_a.png"],
    "acdc": ["rgb_anon/fog/val_ref/G/G_1_rgb_ref_anon.png", "gt/fog/val/G/G_1_gt_labelColor.png"],
    "voc": [f"{VOC}/JPEGImages/no_mask.jpg"],
}


def download(name):
    layout, image, label, store, ids, _ = DOWNLOADS[name]
    for other in DISTRACTIONS.get(name, []):
        grey(f"in/{other}", [1, 1, 1, 1])
    save(f"in/{image}", IMAGE)
    store(f"in/{label}", ids)
    if lists := LAYOUTS[layout].lists:
        write(f"in/{VOC if layout == 'voc' else CONTEXT}/{lists[0].format(split='val')}", "\ufeff7_1 \r\n\r\n")


def test_every_layout_is_tested():
    assert {row[0] for row in DOWNLOADS.values()} == set(LAYOUTS)


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_gives_train_ids_and_its_export_reads_back_the_same(name):
    layout, image, *_, expected = DOWNLOADS[name]
    download(name)
    before = sorted(Path("in").rglob("*"))
    generate(input="in", layout=layout if name == "context-59" else None)
    assert ShardSet("out").manifest.layout == layout
    assert read()[image].label.tolist() == [expected]
    assert sorted(Path("in").rglob("*")) == before
    assert run("export", "out", "exported").status == 0
    generate(input="exported", output="back", layout=layout)
    (back,) = read("back").values()
    assert back.label.tolist() == [expected]
    assert np.array_equal(back.image, read()[image].image)


def test_keys_ignore_the_folders_that_archives_unpack_into():
    download("cityscapes-wrapped")
    wrapped = open_source("in").records[0].key
    Path("in").rename("wrapped")
    download("cityscapes")
    assert open_source("in").records[0].key == wrapped


def test_splits():
    download("cityscapes")
    save("in/leftImg8bit/test/bonn/b_leftImg8bit.png", IMAGE)
    assert not open_source("in", "test").info.labelled
    assert open_source("in", "validation").info.split == "val"
    with pytest.raises(UsageError, match=r"no split 'train'.*val, test"):
        open_source("in")
    save("in/leftImg8bit/train/bonn/b_leftImg8bit.png", IMAGE)
    with pytest.raises(UsageError, match="lacks the cityscapes labels"):
        open_source("in")


def test_a_plain_folders_splits_are_not_mixed():
    for split in ("train", "val"):
        save(f"in/{split}/a.png", IMAGE)
    assert [record.source for record in open_source("in").records] == ["train/a.png"]
    with pytest.raises(UsageError, match="not divided"):
        open_source("in/train", "val")
    Path("in/train").rename("in/Train")
    save("in/overview.png", IMAGE)
    with pytest.raises(UsageError, match=r"overview\.png lies outside"):
        open_source("in")
    assert [len(open_source("in", split).records) for split in ("train", "all")] == [1, 3]


@pytest.mark.parametrize("classes", [None, "classes.txt"])
def test_black_and_white_masks_keep_their_foreground(classes):
    write("classes.txt", "background\nobject")
    save("images/a.png", IMAGE)
    grey("labels/a.png", [0, 255, 255, 0])
    generate(input="images", labels="labels", classes=classes)
    assert (read()["a.png"].label.tolist(), len(ShardSet("out").manifest.classes)) == ([[0, 1, 1, 0]], 2)
    save("images/b.png", IMAGE)
    grey("labels/b.png", [0, 1, 1, 1])
    with pytest.raises(UsageError, match=r"`threshold=1`.*`ignore=255`"):
        generate(input="images", labels="labels", classes=classes, output="with-ignore")
    generate(input="images", labels="labels", classes=classes, output="with-ignore", ignore=255)
    assert read("with-ignore")["a.png"].label.tolist() == [[0, 255, 255, 0]]


@pytest.mark.parametrize(("image", "mask"), [("a.png", "a_mask.png"), ("a.jpg", "a.png")])
def test_masks_beside_their_images_are_never_packed_as_photographs(image, mask):
    save(f"in/{image}", IMAGE)
    grey(f"in/{mask}", [0, 1, 2, 1])
    for output, labels in (("found", None), ("named", "in")):
        generate(input="in", labels=labels, output=output)
        assert {name: sample.label.tolist() for name, sample in read(output).items()} == {image: [[0, 1, 2, 1]]}


def test_rarer_formats_are_read_and_a_dead_link_is_named():
    for name in ("a.jfif", "b.gif", "c.avif", "d.jp2"):
        save(f"in/{name}", noise(16, 16))
    generate(input="in")
    assert len(read()) == 4
    Path("in/more").symlink_to("/unmounted/disk")
    with pytest.raises(UsageError, match="in/more"):
        generate(input="in")


def test_a_folder_that_only_looks_like_gta5_is_not_guessed():
    save("in/images/00001.png", IMAGE)
    grey("in/labels/00001.png", [0, 1, 2, 7])
    with pytest.raises(UsageError, match="layout='gta5'"):
        open_source("in")


def test_unpaired_files_are_named_before_any_work():
    for name in "abc":
        save(f"images/{name}.jpg", IMAGE)
    for name in "acd":
        grey(f"labels/{name}.png", [0] * 4)
    command = (
        "generate",
        "--kind",
        "original",
        "--input",
        "images",
        "--labels",
        "labels",
        "--workers",
        0,
        "--output",
        "out",
    )
    ran = run(*command)
    assert (ran.status, Path("out").exists()) == (2, False)
    assert "b.jpg: has no label" in ran.err
    assert "d.png: has no image" in ran.err
    assert run(*command, "--skip-bad").status == 0
    assert sorted(read()) == ["a.jpg", "c.jpg"]
    assert [failure.source for failure in ShardSet("out").manifest.failures] == ["b.jpg", "d.png"]


def test_a_label_of_nearly_the_same_size_is_resized_and_others_fail():
    source = labelled_folder(3, (200, 100))
    save("data/labels/1.png", noise(198, 101, 0, (), 3))
    save("data/labels/2.png", noise(190, 100, 0, (), 3))
    generate(**source, skip_bad=True)
    assert {name: one.drawn["label_resized"] for name, one in read().items()} == {"0.png": False, "1.png": True}
    assert read()["1.png"].label.shape == (100, 200)
    assert "200x100 but its label is 190x100" in ShardSet("out").manifest.failures[0].reason


@pytest.mark.parametrize(("value", "message"), [(9, "the id 9"), ((1, 2, 3), "the colour (1, 2, 3)")])
def test_a_label_beyond_the_classes_is_named_with_its_value_before_any_work(value, message):
    source = labelled_folder(3) | {"classes": "classes.txt"}
    save("data/labels/0.png", np.full((16, 24, 3), value, np.uint8))
    write("classes.txt", "a\nb\nc")
    with pytest.raises(UsageError, match=r"(?s)(9|1,2,3): 384 pixels.*in 0\.png.*`skip_bad=True`"):
        generate(**source)
    generate(**source, skip_bad=True)
    assert sorted(read()) == ["1.png", "2.png"]
    assert f"its label 0.png: it holds {message}" in ShardSet("out").manifest.failures[0].reason


def test_a_class_file_is_utf_8_with_or_without_a_mark():
    source = labelled_folder(1) | {"classes": "classes.txt"}
    write("classes.txt", "\ufeffa\r\nb\r\nc")
    assert [name for name, _ in open_source(**source).info.classes] == ["a", "b", "c"]
    write("classes.txt", "a\nb\nc".encode("utf-16"))
    with pytest.raises(UsageError, match=r"classes\.txt is not UTF-8"):
        open_source(**source)


def test_colour_labels_with_a_colour_table():
    save("images/a.png", IMAGE)
    save("labels/a.png", np.uint8([[(9, 8, 7), (1, 2, 3), (0, 0, 0), (9, 8, 7)]]))
    write("classes.txt", "road 1 2 3\n9 8 7\tsky")
    generate(input="images", labels="labels", classes="classes.txt")
    assert read()["a.png"].label.tolist() == [[1, 0, 255, 1]]


def test_clutter_is_passed_over_and_links_are_followed_once():
    for name in ("a.JPG", "b.jpeg", "c.webp", "d.tif", "real/e.bmp"):
        save(f"in/{name}", IMAGE)
    for name in ("._x.png", ".DS_Store", "Thumbs.db", "__MACOSX/a.png", ".ipynb_checkpoints/a.png"):
        write(f"in/{name}", "clutter")
    save("outside/f.png", IMAGE)
    for link, target in (("alias", "real"), ("loop", "."), ("linked", "../outside"), ("g.png", "../outside/f.png")):
        Path("in", link).symlink_to(target)
    generate(input="in", output="in/out")
    assert sorted(read("in/out")) == ["a.JPG", "b.jpeg", "c.webp", "d.tif", "g.png", "linked/f.png", "real/e.bmp"]
    generate("shuffle", "in", "in/shuffled")
    assert len(read("in/shuffled")) == 7


@given(st.lists(st.text(min_size=1, max_size=200), unique=True))
def test_keys_are_plain_short_and_distinct(paths):
    keys = [make_key(path) for path in paths]
    assert len(set(keys)) == len(keys)
    assert all(re.fullmatch(r"[A-Za-z0-9][\w-]*", key, re.ASCII) and len(f"{key}.image.webp") < 100 for key in keys)


def test_kinds_chain_through_shards(small_sets):
    first = small_sets("shuffle")
    generate("corrupt", first, corruption="noise", level=0.1)
    before, manifest = read(first), ShardSet("out").manifest
    assert [kind["kind"] for kind in manifest.kinds] == ["shuffle", "corrupt"]
    assert (manifest.split, manifest.classes) == ("train", ShardSet(first).manifest.classes)
    for source, sample in read().items():
        assert sample.key == before[source].key
        assert sample.drawn["earlier"] == {name: before[source].drawn[name] for name in ("sites", "shifts")}
        assert np.array_equal(sample.label, before[source].label)


def test_resize_and_crop_keep_image_and_label_aligned():
    ids = np.arange(15, dtype=np.uint8).reshape(3, 5).repeat(40, 0).repeat(40, 1)
    save("images/a.png", ids)
    save("labels/a.png", ids)
    generate(input="images", labels="labels", resize=30, crop="30x10")
    sample = read()["a.png"]
    assert np.array_equal(sample.label, ids[::4, ::4][10:20, 10:40])
    assert np.array_equal(sample.image[5, 5::10, 0], sample.label[5, 5::10])
    assert len(visible()) == 3
