"""Resuming, refusing, overlapping and failing, with the shard function in this process."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dataforge
from dataforge import DataforgeError, IncompleteError, UsageError
from dataforge.core.sample import Sample
from dataforge.core.size import Size
from dataforge.datasets.source import Record
from dataforge.engine.backlog import Backlog
from dataforge.engine.job import Task
from dataforge.engine.options import RunOptions
from dataforge.engine.plan import default_shard_size
from dataforge.shards.locating import open_store
from dataforge.shards.receipt import Provenance, is_done
from dataforge.shards.writer import ShardWriter, pack
from tests.helpers import generate, labelled_folder, noise, read, run, save, visible
from tests.support.troubled import Troubled


@pytest.fixture
def job():
    return labelled_folder(8) | {"kind": "shuffle", "shard_size": 2}


def tars():
    return sorted(Path("out").glob("*.tar"))


def inodes():
    return [tar.stat().st_ino for tar in tars()]


def flip_a_bit(path):
    status, data = path.stat(), bytearray(path.read_bytes())
    data[700] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        flip_a_bit,
        lambda tar: os.truncate(tar, 1024),
        lambda tar: Path(f"out/.dataforge/shards/{tar.name}.json").write_text("{"),
    ],
    ids=["deleted", "flipped", "cut", "receipt"],
)
def test_only_a_damaged_shard_is_redone(job, damage):
    generate(**job)
    expected, before = visible(), inodes()
    damage(tars()[1])
    generate(**job)
    assert visible() == expected
    assert inodes()[::2] == before[::2]


def test_a_changed_input_is_redone_and_nothing_else(job):
    generate(**job)
    before, files = visible(), inodes()
    save("data/labels/3.png", noise(24, 16, 99, (), 3))
    generate(**job)
    assert len([name for name, data in visible().items() if data != before[name]]) == 2  # its shard, and the manifest
    assert len(set(inodes()) & set(files)) == 3


def test_a_bad_image_exits_1_by_name_and_a_rerun_fills_it_in():
    labelled_folder(6)
    whole = Path("data/images/2.png").read_bytes()
    Path("data/images/2.png").write_bytes(whole[:200])
    command = "generate", "--kind", "original", "--input", "data/images", "--shard-size", 3, "--workers", 0, "--output"
    ran = run(*command, "out")
    assert (ran.status, len(tars())) == (1, 2)
    assert "2.png: the file is truncated" in ran.err
    with pytest.raises(UsageError, match="unfinished"):
        dataforge.ShardDataset("out")
    assert run(*command, "out", "--skip-bad").status == 0
    assert len(read()) == 5
    Path("data/images/2.png").write_bytes(whole)
    assert run(*command, "out").status == run(*command, "fresh").status == 0
    assert visible() == visible("fresh")


def test_other_settings_are_refused_and_overwrite_removes_only_our_files(job):
    generate(**job)
    Path("out/notes.txt").write_text("mine")
    before = visible()
    with pytest.raises(UsageError, match=r"(?s)`overwrite.*n: 128 there, 5 now"):
        generate(**job, n=5)
    assert visible() == before
    generate(**job, n=5, overwrite=True)
    generate(**job, n=5, output="fresh")
    assert visible() == visible("fresh") | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["README.md", "manifest.json", "backup.tar"])
def test_a_users_file_is_never_replaced(job, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    with pytest.raises(UsageError, match=name):
        generate(**job, overwrite=True)
    assert visible() == {name: b"{}"}


def test_the_output_cannot_be_the_input(job):
    generate(**job)
    for input, output in (("out", "out"), ("data/images", "data/images")):
        with pytest.raises(UsageError, match="holds the input"):
            generate("original", input, output, overwrite=True)


def test_the_hash_leaves_out_paths(job):
    generate(**job)
    shutil.copytree("data", "moved")
    generate(**job | {"input": "moved/images", "labels": "moved/labels"}, output="elsewhere", skip_bad=True)
    assert visible("elsewhere") == visible()


def test_parts_in_any_order_equal_one_run_and_the_last_writes_the_manifest(job):
    generate(**job, output="whole")
    finished = [generate(**job, part=f"{index}/5", overwrite=True)[0].finished for index in (2, 4, 0, 3, 1)]
    assert finished == [False] * 4 + [True]
    assert visible() == visible("whole")


def test_the_same_job_several_times_at_once(job):
    generate(**job, output="alone")
    for round in range(5):
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _, folder=f"out{round}": generate(**job, output=folder), range(4)))
        assert all(result[0].finished for result in results)
        assert visible(f"out{round}") == visible("alone")
        assert not list(Path(f"out{round}/.dataforge/tmp").iterdir())


def test_a_writer_that_loses_the_race_accepts_the_winners_bytes():
    store = open_store("out")
    loser, winner = writers = [ShardWriter(store, "x.tar", Provenance("inputs", "", ""), run) for run in "ab"]
    for seed, writer in enumerate(writers):
        writer.add(pack(Sample("k", noise(4, 4, seed)), {"source": "k"}, "png", []))
    assert not tars()
    winner.publish()
    published = visible()
    loser.publish()
    assert visible() == published
    assert is_done(store, "x.tar", "inputs")


def test_a_full_disk_is_said_plainly_and_a_rerun_completes(job, monkeypatch):
    write, budget = ShardWriter._write, iter(range(30))

    def limited(self, data):
        if next(budget, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(self, data)

    with monkeypatch.context() as patch, pytest.raises(DataforgeError, match=r"No space left.*resumes"):
        patch.setattr(ShardWriter, "_write", limited)
        generate(**job)
    assert len(tars()) == 1
    assert not list(Path("out/.dataforge/tmp").iterdir())
    generate(**job)
    generate(**job, output="fresh")
    assert visible() == visible("fresh")


def test_an_unexpected_error_is_narrowed_to_its_sample():
    with pytest.raises(IncompleteError, match=r"3\.png: .*ZeroDivisionError"):
        generate(Troubled(raises="3-"), **labelled_folder(6), shard_size=6)
    generate(Troubled(raises="3-"), **labelled_folder(6), shard_size=6, skip_bad=True)
    assert len(read()) == 5


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_in_every_sample_stops_the_run_early(workers):
    with pytest.raises(IncompleteError, match=r"very sample .*ZeroDivisionError"):
        generate(Troubled(raises=""), **labelled_folder(40), skip_bad=True, workers=workers)
    assert not tars()


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=5),
    st.sets(st.integers(0, 4)),
    st.randoms(),
    st.sampled_from([0, 0.3, 1]),
)
def test_a_backlog_always_ends_with_each_shard_done_or_given_up(sizes, deadly, random, bad_luck):
    backlog = Backlog(Task(s, [Record(str(k), "", None) for k in range(n)], {}, ["v"], {}) for s, n in enumerate(sizes))
    done = {}
    while backlog:
        task = backlog.waiting.popleft()
        if any(int(r.key) in deadly and r.key not in task.excluded for r in task.records) or random.random() < bad_luck:
            backlog.lost(task, "")
        else:
            backlog.succeeded(task)
            done |= {} if task.trial else {task.shard: set(map(int, task.excluded))}
    assert sorted([*done, *backlog.given_up]) == list(range(len(sizes)))
    assert bad_luck or done == {shard: deadly & set(range(size)) for shard, size in enumerate(sizes)}


@given(st.integers(0, 200), st.integers(1, 12))
def test_parts_share_the_shards_exactly(shards, parts):
    shares = [shard for part in range(parts) for shard in RunOptions(part=f"{part}/{parts}").own_shards(shards)]
    assert sorted(shares) == list(range(shards))


def test_default_shard_sizes():
    sizes = [(2975, 2048, 1024), (24966, 1914, 1052), (12, 640, 384), (10**6, 8, 8), (5000, 6000, 4000)]
    assert [default_shard_size(count, Size(*size)) for count, *size in sizes] == [64, 64, 1, 4096, 4]


def test_a_limit_takes_the_first_of_one_fixed_order():
    source = labelled_folder(20)
    generate(**source, shard_size=7)
    generate(**source, output="few", limit=9, seed=5)
    assert list(read("few")) == list(read())[:9] != sorted(read())[:9]
    assert [shard["nsamples"] for shard in json.loads(Path("out/manifest.json").read_text())["shardlist"]] == [7, 7, 6]
