"""The shard format, through our readers and through others'."""

import hashlib
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
import webdataset
import wids
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from torchvision.transforms import v2

from dataforge import DataforgeError, ShardDataset, ShardStream, UsageError
from dataforge.core.classes import LabelClass
from dataforge.core.sample import Failure
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import Manifest, ShardInfo
from tests.helpers import FIXTURES, generate, in_processes, labelled_folder, noise, read, run, save

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
NAMES = ["a.b.png", "a_b.png", "x/1.png", "y/1.png", "two words.png", "éü.png", "猫.png", "n" * 120 + ".png"]


def test_the_tars_and_the_manifest_are_as_documented(small_sets):
    folder = small_sets("voronoi")
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["wids_version"], manifest["classes"][0]["name"]) == (1, 1, "sky")
    for shard in manifest["shardlist"]:
        data = (folder / shard["url"]).read_bytes()
        assert re.fullmatch(r"voronoi-16-[0-9a-f]{8}-\d{6}\.tar", shard["url"])
        assert (len(data), hashlib.sha256(data).hexdigest()) == (shard["filesize"], shard["sha256"])
        with tarfile.open(folder / shard["url"], "r:") as tar:
            assert [member.name.partition(".")[2] for member in tar] == ["image.png", "label.png", "json"]
            assert {(member.mtime, member.uid, member.gid) for member in tar} == {(0, 0, 0)}
            assert Image.open(tar.extractfile(tar.getmembers()[1])).mode == "L"


@pytest.fixture
def awkward_names():
    for number, name in enumerate(NAMES):
        save(f"images/{name}", noise(20, 16 + number, number))
        save(f"labels/{name}", noise(20, 16 + number, number, (), 3))
    generate("voronoi", "images", labels="labels", n=1, p=0.25, seed=0, shard_size=6)
    samples = read()
    assert sorted(samples) == sorted(NAMES)
    assert [sample.drawn["styles"] for sample in samples.values()][:5] == [[""]] * 5
    assert any(sample.drawn["styles"] != [""] for sample in samples.values())
    return samples


READERS = {
    "webdataset": lambda: webdataset.WebDataset(sorted(map(str, Path("out").glob("*.tar"))), shardshuffle=False).decode(
        "pil"
    ),
    "wids": lambda: ({name.lstrip("."): value for name, value in one.items()} for one in indexed_by_wids()),
    "datasets": lambda: datasets.load_dataset("out", split="train", cache_dir="cache"),
}


def indexed_by_wids():
    indexed = wids.ShardListDataset(str(Path("out/manifest.json").absolute()), cache_dir=str(Path("cache").absolute()))
    return [indexed[index] for index in range(len(indexed))]


@pytest.mark.parametrize("reader", READERS)
def test_stock_readers_see_every_sample_unchanged(awkward_names, reader):
    found = {sample["json"]["source"]: sample for sample in READERS[reader]()}
    assert found.keys() == awkward_names.keys()
    for source, sample in awkward_names.items():
        assert found[source]["json"] == sample.drawn
        assert np.array_equal(found[source]["image.png"], sample.image)
        assert np.array_equal(found[source]["label.png"].convert("L"), sample.label)


def test_items_collate_and_several_folders_are_one(small_sets):
    both = ShardDataset([small_sets(), small_sets(split="val")])
    batch = next(iter(DataLoader(both, batch_size=16)))
    assert (batch["image"].shape, batch["label"].shape) == ((16, 3, 64, 106), (16, 64, 106))
    assert batch["image"].dtype == batch["label"].dtype == torch.uint8
    assert both.meta(-1)["source"].startswith("val/")
    assert len(list(both)) == len(set(batch["key"])) == 16
    assert ShardDataset(small_sets(), lambda item: item["key"])[3] == batch["key"][3]
    generate(input=labelled_folder(1)["input"])
    assert ShardDataset("out")[0].keys() == {"key", "image"}
    with pytest.raises(UsageError, match="cannot be mixed"):
        ShardDataset([small_sets(), "out"])


@pytest.mark.parametrize("reader", [ShardDataset, ShardStream])
def test_torchvisions_transforms_move_the_label_with_the_image(reader):
    for number in range(4):
        save(f"images/{number}.png", noise(9, 7, number, (1,), 3).repeat(3, 2))
        save(f"labels/{number}.png", noise(9, 7, number, (), 3))
    generate(input="images", labels="labels")
    data = reader("out", v2.Compose([v2.RandomHorizontalFlip(1), v2.RandomCrop(5)]))
    for batch in DataLoader(data, 2, num_workers=1):
        assert batch["label"].shape[1:] == (5, 5)
        assert batch["image"][:, 0].equal(batch["label"])


def test_each_corruption_is_a_configuration_for_datasets():
    generate("corrupt", **labelled_folder(3), corruption="noise", level=(0.1, 0.35))
    assert datasets.get_dataset_config_names("out") == ["noise-0.1", "noise-0.35"]
    found = datasets.load_dataset("out", "noise-0.35", split="train", cache_dir="cache")
    assert all(np.array_equal(one["image.png"], read("out/noise-0.35")[one["json"]["source"]].image) for one in found)
    assert len(found) == 3


@pytest.mark.parametrize(("workers", "context"), [(0, None), (3, "fork"), (1, "spawn")])
def test_23_samples_in_batches_of_4(workers, context):
    generate(**labelled_folder(23), shard_size=5)
    for data in (ShardDataset("out"), ShardStream("out", batch_size=4)):
        loader = DataLoader(data, 4, drop_last=True, num_workers=workers, multiprocessing_context=context)
        batches = [batch["key"] for batch in loader]
        assert len(batches) == len(loader) == 5
        assert len({key for batch in batches for key in batch}) == 20


@pytest.mark.parametrize("persistent", [False, True])
def test_epochs_differ_repeat_by_seed_and_continue(persistent):
    generate(**labelled_folder(23), shard_size=5)

    def keys(loader):
        return [batch["key"] for batch in loader]

    def two_epochs():
        data = ShardDataset("out")
        sampler = RandomSampler(data, generator=torch.Generator().manual_seed(1))
        loader = DataLoader(data, 4, sampler=sampler, num_workers=2, persistent_workers=persistent)
        return keys(loader), keys(loader)

    first, second = two_epochs()
    assert first != second
    assert two_epochs() == (first, second)
    stream = ShardStream("out", batch_size=4)
    loader = DataLoader(stream, 4, num_workers=2, persistent_workers=persistent)
    first = keys(loader)
    stream.set_epoch(1)
    second = keys(loader)
    stream.set_epoch(1, batches_done=3)
    assert first != second
    assert keys(loader) == second[3:]


@pytest.mark.parametrize("shard_size", [5, 11])
def test_streams_give_every_rank_equal_steps(shard_size):
    generate(**labelled_folder(11), shard_size=shard_size)
    ranks = [DataLoader(ShardStream("out", batch_size=2, rank=rank, world_size=2), 2, num_workers=2) for rank in (0, 1)]
    batches = [[batch["key"] for batch in loader] for loader in ranks]
    assert [list(map(len, rank)) for rank in batches] == [[2, 2, 1]] * 2
    assert len({key for rank in batches for batch in rank for key in batch}) == 10


DDP = """
import torch, dataforge
from torch.utils.data import DataLoader, DistributedSampler
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(3, 3, 1))
data, steps = dataforge.ShardDataset("out"), []
stream = dataforge.ShardStream("out", batch_size=2)
for options in ({"dataset": data, "sampler": DistributedSampler(data)}, {"dataset": stream}):
    steps.append(0)
    for batch in DataLoader(**options, batch_size=2, num_workers=2):
        torch.nn.functional.cross_entropy(model(batch["image"].float()), batch["label"].long()).backward()
        steps[-1] += 1
open(f"rank{torch.distributed.get_rank()}", "w").write(f"{steps} {model.module.bias.grad.tolist()}")
torch.distributed.destroy_process_group()
"""


def test_two_ddp_processes_on_shards_of_5_5_and_1():
    generate(**labelled_folder(11), shard_size=5)
    Path("ddp.py").write_text(DDP)
    in_processes(2, "ddp.py")
    assert Path("rank0").read_text() == Path("rank1").read_text()
    assert Path("rank0").read_text().startswith("[3, 3]")


def test_a_cut_or_damaged_tar_is_refused_by_name(small_sets):
    shutil.copytree(small_sets(shard_size=6), "out")
    shard = min(Path("out").glob("*.tar"))
    data = shard.read_bytes()
    shard.write_bytes(data[:2000] + bytes(8) + data[2008:])
    with pytest.raises(DataforgeError, match=shard.name):
        ShardDataset("out")[0]
    assert (run("inspect", "out").status, run("inspect", "out", "--verify").status) == (0, 1)
    with tarfile.open(shard) as tar:
        os.truncate(shard, tar.getmembers()[3].offset)
    for reader in (ShardDataset, ShardStream):
        with pytest.raises(UsageError, match=shard.name):
            reader("out")


def test_a_copy_without_the_hidden_folder_reads_the_same(small_sets):
    shutil.copytree(small_sets(shard_size=6), "out", ignore=shutil.ignore_patterns(".*"))
    assert run("inspect", "out", "--json").out == run("inspect", small_sets(shard_size=6), "--json").out
    assert ShardDataset("out")[7]["image"].equal(ShardDataset(small_sets(shard_size=6))[7]["image"])


@given(st.text(), st.lists(st.text()), st.lists(st.integers(1, 2**53 - 1), min_size=1))
def test_a_manifest_reads_back_as_written(tmp_path_factory, name, texts, counts):
    shards = [ShardInfo(f"a-0123abcd-{index:06d}.tar", count, count, "f" * 64) for index, count in enumerate(counts)]
    classes, failures = tuple(LabelClass(text, (1, 2, 3)) for text in texts), [Failure(text, text) for text in texts]
    manifest = Manifest(
        "a", "0123abcd", name, "folder", name, True, [], {"format": "png"}, classes, failures, {}, shards
    )
    store = open_store(tmp_path_factory.mktemp("manifest"))
    manifest.write(store)
    assert Manifest.read(store) == manifest


def test_format_version_1_opens_whole():
    folder = FIXTURES / "shards-v1"
    assert run("inspect", folder, "--verify").status == 0
    assert ShardDataset(folder).classes == ["a", "b", "c"]
    for number in range(3):
        sample = read(folder)[f"{number}.png"]
        assert sample.image.tolist() == [[[number, 10 * x, 20 * y] for x in range(4)] for y in range(3)]
        assert sample.label.tolist() == [[number, 255, 0, 1]] * 3
    generate(input=folder)
    assert read().keys() == read(folder).keys()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("number", range(5))
def test_the_examples_in_the_docs_run(small_sets, number):
    examples = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/reading.md").read_text(), re.DOTALL
    )
    assert len(examples) == 5
    shutil.copytree(small_sets("voronoi"), "out/voronoi")
    names = {}
    exec(examples[number].replace("s3://bucket/", "out/"), names)
    assert names["trainer"].global_step == 3 if "trainer" in names else tuple(names["label"].shape[-2:]) == (64, 106)
