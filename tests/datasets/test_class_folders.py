import shutil
from pathlib import Path

import numpy as np
import pytest
from timm.data.readers.reader_wds import ReaderWds

from dataforge import ShardDataset, ShardStream, UsageError
from dataforge.shards.reader import ShardSet, open_labelled
from tests.datasets.builders import image, names, refusal
from tests.helpers import generate, noise, open_source, read, run, save, visible, write


@pytest.fixture
def pets():
    for number, path in enumerate(["train/dog/1.png", "train/train/1.png", "train/dog/2.png", "val/cat/1.png"]):
        save(f"in/{path}", noise(30, 20, number))
    image("in/val/dog/1.png"), image("in/test/1.png")


def test_each_image_gets_the_index_of_its_folder_among_all_the_splits(pets):
    generate(input="in"), generate("shuffle", "out", "chained")
    shutil.copytree("chained", "copy", ignore=shutil.ignore_patterns(".dataforge"))
    for folder in ("out", "chained", "copy"):
        targets = {source: sample.target for source, sample in read(folder).items()}
        assert targets == {"train/dog/1.png": 1, "train/dog/2.png": 1, "train/train/1.png": 2}
    for reader in (ShardDataset, ShardStream):
        assert sorted(item["target"] for item in reader("out")) == [1, 1, 2]
    assert (ShardDataset("out").classes, open_source("in", "test").info.has_targets) == (["cat", "dog", "train"], False)
    with pytest.raises(UsageError, match="no masks"):
        open_labelled("out", "`data`")
    assert run("export", "chained", "root").status == 0
    assert Path("root/train/train/1.png").exists()


def test_timm_reads_the_set_with_its_defaults(pets):
    generate(input="in", resize=16, crop="12x12", shard_size=2)
    expected = [(sample.image.tolist(), sample.target) for sample in read().values()]
    assert [(np.array(picture).tolist(), target) for picture, target in ReaderWds("out")] == expected


def test_there_may_be_more_classes_than_a_mask_can_hold_and_a_file_may_order_them():
    data = save("a.png", noise(2, 2)).read_bytes()
    for number in range(300):
        write(f"in/n{number:03d}/a.png", data)
    assert max(record.target for record in open_source("in").records) == 299
    write("mine.txt", "".join(f"n{number:03d} fish\n" for number in reversed(range(300))))
    assert names(classes="mine.txt")[0] == "n299"
    assert "no line for some class folders" in refusal(classes=write("few.txt", "n000"))


def test_a_set_that_was_made_as_a_plain_folder_resumes_as_one(pets):
    generate(input="in", layout="folder")
    before = visible()
    generate(input="in")
    assert (visible(), ShardSet("out").manifest.has_targets) == (before, False)
