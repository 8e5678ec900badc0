"""Zips, parquet files and other tools' tars."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from dataforge.datasets import zip_tree
from dataforge.datasets.formats import parquet as parquet_format
from tests.datasets.builders import (
    FOLDER_FORMATS,
    HEIGHT,
    WIDTH,
    advice,
    encoded,
    names,
    pair,
    refusal,
    rows,
    splits,
    stripes,
    tar,
)
from tests.helpers import generate, noise, open_source, read, run, visible, write

IMAGES = [encoded(noise(WIDTH, HEIGHT, seed)) for seed in range(6)]
MASKS = [encoded(stripes(seed % 3, 3)) for seed in range(6)]


@pytest.mark.parametrize("format", [*FOLDER_FORMATS, "camvid"])
def test_a_zip_gives_the_same_shards_as_its_folder(format):
    FOLDER_FORMATS.get(format, lambda: pair("train/0001TP_1.png", "trainannot/0001TP_1.png", stripes(3)))()
    write("in/__MACOSX/._a.jpg", "clutter")
    shutil.make_archive("export", "zip", ".", "in")
    generate(input="in"), generate(input="export.zip", output="zipped")
    assert visible() == visible("zipped")
    assert open_source("export.zip").info.layout == format


@pytest.mark.parametrize("name", ["../a.png", "/a.png", "x\\..\\..\\a.png", "C:/a.png"])
def test_a_zip_that_leads_outside_is_refused(name):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr(name, IMAGES[0])
    assert "leads out" in refusal("a.zip")


def test_a_damaged_or_oversized_zip_is_named(monkeypatch):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        (
            archive.writestr("a.png", IMAGES[0]),
            archive.writestr("b.png", IMAGES[1]),
            archive.writestr("c.png", bytes(9999)),
        )
    data = Path("a.zip").read_bytes()
    assert "not a whole zip" in refusal(write("cut.zip", data[:-30]))
    monkeypatch.setattr(zip_tree, "LARGEST_MEMBER", 5000)
    (result,) = generate(input=write("flipped.zip", data[:99] + b"?" + data[100:]), skip_bad=True)
    reasons = dict(result.failures)
    assert (list(read()), "cannot be unpacked" in reasons["a.png"], "limit" in reasons["c.png"]) == (
        ["b.png"],
        True,
        True,
    )
    monkeypatch.setattr(zip_tree, "LARGEST_DIRECTORY", 100)
    assert "over the limit" in refusal(write("long.zip", data))


def table(path, features=None, **columns):
    """Bytes become pictures, as Hugging Face stores them."""
    picture = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
    arrays = {
        name: pyarrow.array(values)
        if isinstance(values[0], int)
        else pyarrow.array([data and {"bytes": data, "path": None} for data in values], picture)
        for name, values in columns.items()
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.table(arrays, metadata=metadata), path, row_group_size=2)


def test_parquet_has_its_splits_and_names_and_reads_each_row_group_once(monkeypatch):
    table("in/data/train-00000-of-00001.parquet", pixel_values=IMAGES, label=MASKS)
    table("in/data/test-00000-of-00001.parquet", pixel_values=IMAGES[:1], label=[None])
    write("in/id2label.json", '{"0": "a", "1": "b", "2": "c", "3": "d"}')
    reads, read_column = [], parquet_format._read_column
    monkeypatch.setattr(parquet_format, "_read_column", lambda *given: reads.append(given) or read_column(*given))
    generate(input="in")
    for number in range(6):
        sample = read()[f"data/train-00000-of-00001/00000{number}.png"]
        assert np.array_equal(sample.image, noise(WIDTH, HEIGHT, number))
        assert np.array_equal(sample.label, stripes(number % 3, 3))
    assert (names(), len(reads), open_source("in", "test").info.labelled) == ([*"abcd"], 2 * 3, False)


def test_parquet_columns_are_named_where_there_is_a_choice():
    table("in/a.parquet", image=IMAGES, fine_mask=MASKS, coarse_mask=[encoded(stripes(0, 1))] * 6)
    assert rows(**advice(refusal(), "label_suffix"))["a/000002.png"] == [2, 3]
    assert rows("in/a.parquet", label_suffix="coarse_mask")["a/000002.png"] == [0, 1]
    assert "not a whole parquet file" in refusal(write("cut/a.parquet", Path("in/a.parquet").read_bytes()[:-9]))


def test_classes_of_whole_images_in_parquet_and_in_tars():
    features = {"label": {"_type": "ClassLabel", "names": ["x", "y", "z"]}}
    table("in/a.parquet", features, image=IMAGES[:2], label=[2, 0])
    tar("tars/a.tar", {"0.png": IMAGES[0], "0.cls": b"2", "1.png": IMAGES[1], "1.cls": b"0\n"})
    for input in ("in", "tars"):
        assert [record.target for record in sorted(open_source(input).records, key=lambda r: r.source)] == [2, 0]
    assert (names(), len(names("tars"))) == (["x", "y", "z"], 3)
    generate(input="in"), run("export", "out", "root")
    assert Path("root/all/00002_z/a_000000.png").exists()


@pytest.mark.parametrize(
    ("image", "mask", "ending"), [("jpg", "png", "tar"), ("image.png", "seg.png", "tar"), ("png", "mask.png", "tar.gz")]
)
def test_tars_have_their_splits(image, mask, ending):
    for split, numbers in (("train", range(4)), ("val", [4])):
        members = [(f"d/{n}.{field}", data) for n in numbers for field, data in ((image, IMAGES[n]), (mask, MASKS[n]))]
        tar(f"in/set-{split}-000.{ending}", dict(members), "w:gz" if ending == "tar.gz" else "w")
    assert rows(split="val") == {f"set-val-000/d/4.{image[-3:]}": [1, 3]}
    assert len(splits()["train"]) == 4


def test_a_tar_that_is_cut_or_is_no_webdataset_is_refused():
    tar("in/a.tar", {"0.jpg": IMAGES[0], "0.mask.png": encoded(stripes(0, 1)), "1.jpg": IMAGES[1]})
    assert [str(failure) for failure in open_source("in").unpaired] == ["a/1.jpg: has no label"]
    assert "not a whole tar" in refusal(write("cut/a.tar", Path("in/a.tar").read_bytes()[:2048]).parent)
    tar("in/a.tar", {"images/0.png": IMAGES[0], "masks/0.png": MASKS[0]})
    assert "archive of a dataset's folders" in refusal()
    tar("in/a.tar", {"../0.png": IMAGES[0]})
    assert "leads out" in refusal()


@pytest.mark.parametrize("name", ["train-000.tar", "train-00000-of-00001.parquet"])
def test_tars_and_parquet_in_object_storage(name):
    tar(
        "in/train-000.tar", {f"{n}.{end}": data[n] for n in range(4) for end, data in (("jpg", IMAGES), ("png", MASKS))}
    )
    table("in/train-00000-of-00001.parquet", image=IMAGES, annotation=MASKS)
    fsspec.filesystem("memory").pipe_file(f"/{name}-set/data/{name}", Path("in", name).read_bytes())
    assert list(rows(f"memory://{name}-set/data").items()) == list(rows(f"in/{name}").items())
    assert rows(f"memory://{name}-set/data/{name}") == rows(f"in/{name}")


def test_a_file_that_datasets_wrote():
    import datasets

    features = datasets.Features({"image": datasets.Image(), "annotation": datasets.Image()})
    columns = {"image": [{"bytes": IMAGES[0], "path": "x/a.png"}], "annotation": [{"bytes": encoded(stripes(1, 0))}]}
    datasets.Dataset.from_dict(columns, features).to_parquet(buffer := io.BytesIO())
    write("in/validation.parquet", buffer.getvalue())
    assert rows(split="val") == {"validation/a.png": [1, 0]}
