"""Finished work is known by its content, and stays until its replacement is whole."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import dataforge
from dataforge import IncompleteError, UsageError
from dataforge.core.hashing import digest
from dataforge.datasets.pairs import FileReader
from dataforge.shards import writer
from dataforge.shards.reader import ShardSet
from tests.helpers import generate, labelled_folder, noise, photo, read, run, save, visible


def site(name, offset=0, count=8):
    for number in range(count):
        save(f"{name}/images/{number}.bmp", noise(24, 16, number + offset))
        save(f"{name}/labels/{number}.bmp", noise(24, 16, number + offset, (), 3))
    return {"input": f"{name}/images", "labels": f"{name}/labels", "shard_size": 2}


def rewrite(path, data):
    """With the size and time that it had."""
    status = Path(path).stat()
    assert len(data) == status.st_size
    Path(path).write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def inodes():
    return {tar.stat().st_ino for tar in Path("out").glob("*.tar")}


@pytest.mark.parametrize("hidden", ["kept", "left behind"])
def test_another_dataset_with_the_same_names_needs_overwrite(hidden):
    generate(**site("a"))
    if hidden == "left behind":
        shutil.rmtree("out/.dataforge")
    before = visible()
    for part in (None, "1/4"):
        with pytest.raises(UsageError, match=r"other content.*`overwrite"):
            generate(**site("b", 100), part=part)
    assert visible() == before
    generate(**site("b", 100), overwrite=True)
    generate(**site("b", 100), output="fresh")
    assert visible() == visible("fresh") != before


def test_one_other_file_in_another_place_needs_overwrite_too():
    generate(**site("a"))
    other = site("b")
    save("b/images/3.bmp", noise(24, 16, 99))
    with pytest.raises(UsageError, match=r"(?s)another place.*3\.bmp"):
        generate(**other)


def test_a_part_does_not_join_the_shards_of_another_dataset():
    generate(**site("a"), part="0/2")
    with pytest.raises(UsageError, match="other content"):
        generate(**site("b", 100), part="1/2")


def test_a_copy_is_the_same_input_and_an_untouched_one_is_not_read(monkeypatch):
    assert not generate(**site("a"), part="0/2")[0].finished
    copy = site("b")
    assert generate(**copy, part="1/2")[0].finished
    before = inodes()
    generate(**copy)
    monkeypatch.setattr(FileReader, "content", None)
    generate(**copy)
    assert inodes() == before


def test_two_masks_of_equal_size_and_time_that_are_swapped_are_redone_and_counted():
    job = site("a")
    generate(**job)
    first, second = (Path(f"a/labels/{number}.bmp").read_bytes() for number in (0, 1))
    rewrite("a/labels/0.bmp", second), rewrite("a/labels/1.bmp", first)
    arguments = (f"--{name.replace('_', '-')}={value}" for name, value in job.items())
    ran = run("generate", "--kind", "original", "--output", "out", "--workers", 0, *arguments)
    assert (ran.status, "2 samples have changed" in ran.err) == (0, True)
    assert np.array_equal(read()["0.bmp"].label, noise(24, 16, 1, (), 3))


def test_a_painting_that_is_edited_to_the_same_size_is_noticed():
    for number in range(8):
        save(f"paintings/{number}.bmp", photo(32, 32, number))
    job = {"styles": "paintings", "stylizer": "compact", "style_size": 0, "n": 1, "resize": 24}
    generate("voronoi", **job)
    before = visible()
    used = next(iter(read().values())).drawn["styles"][0]
    rewrite(f"paintings/{used}", save("other.bmp", noise(32, 32)).read_bytes())
    generate("voronoi", **job)
    generate("voronoi", **job, output="fresh")
    assert visible() == visible("fresh") != before


@pytest.mark.parametrize("options", [{}, {"skip_bad": True}])
def test_an_unplugged_disk_is_an_error_and_the_set_stays(options):
    site("disk")
    Path("links").mkdir()
    for path in Path("disk/images").iterdir():
        Path("links", path.name).symlink_to(path.absolute())
    generate(input="links")
    before = visible()
    Path("disk").rename("away")
    with pytest.raises(UsageError, match="not mounted"):
        generate(input="links", **options)
    assert visible() == before


def test_an_image_that_has_become_bad_does_not_cost_the_finished_set():
    job = site("a")
    generate(**job)
    before = visible()
    Path("a/images/1.bmp").write_bytes(b"")
    with pytest.raises(IncompleteError, match="stays"):
        generate(**job)
    assert visible() == before
    generate(**job, skip_bad=True)
    assert len(read()) == 7


@pytest.mark.parametrize("options", [{}, {"skip_bad": True}])
def test_overwrite_keeps_the_old_set_until_the_new_one_is_whole(options):
    job = site("a")
    generate(**job)
    before = visible()
    with pytest.raises(IncompleteError):
        generate(**job, crop="999x999", overwrite=True, **options)
    assert not generate(**job, crop="8x8", overwrite=True, part="0/2")[0].finished
    assert generate(**job)[0].finished
    assert visible() == before
    assert generate(**job, crop="8x8", overwrite=True, part="1/2")[0].finished
    assert {sample.image.shape for sample in read().values()} == {(8, 8, 3)}
    assert not [path for path in Path("out/.dataforge/next").rglob("*") if path.is_file()]


def test_notes_in_a_sets_card_are_kept():
    job = site("a")
    generate(**job)
    notes = Path("out/README.md").read_text() + "My notes.\n"
    Path("out/README.md").write_text(notes)
    generate(**job, limit=3, overwrite=True)
    assert (Path("out/README.md").read_text(), len(read())) == (notes, 3)


def test_a_folder_of_photographs_is_no_output():
    save("all/day/1.png", noise(4, 4)), save("all/night/1.png", noise(4, 4))
    with pytest.raises(UsageError, match="holds pictures"):
        generate(input="all/day", output="all/night")


def test_the_manifest_names_the_versions_that_made_its_shards(monkeypatch):
    job = site("a")
    generate(**job)
    before = visible()
    monkeypatch.setattr(writer, "_versions", lambda: {"dataforge": "9.0"})
    generate(**job)
    assert visible() == before
    min(Path("out").glob("*.tar")).unlink()
    generate(**job)
    assert ShardSet("out").manifest.versions["dataforge"] == f"{dataforge.__version__}, 9.0"


def edit_json(path, change):
    stored = json.loads(Path(path).read_text())
    change(stored)
    Path(path).write_text(json.dumps(stored))


def as_version_0_1_wrote_it(job):
    """Its receipts had a fingerprint of sizes and times, and nothing had a seal."""

    def strip_receipt(stored):
        rows = []
        for key, source, *_ in stored["entries"]:
            files = [Path(job[folder], source).stat() for folder in ("input", "labels")]
            rows.append((key, source, [number for one in files for number in (one.st_size, one.st_mtime_ns)], None))
        stored["inputs"] = digest(digest(rows), {})[:32]
        for name in ("plan", "places", "contents", "uses", "versions", "seal"):
            del stored[name]

    def strip_manifest(stored):
        del stored["contents"], stored["origin"], stored["seal"]
        stored["versions"] = {"dataforge": "0.1.0"}

    for path in Path("out/.dataforge/shards").iterdir():
        edit_json(path, strip_receipt)
    edit_json("out/manifest.json", strip_manifest)
    Path("out/.dataforge/files.json").unlink()


def test_a_set_of_the_first_release_resumes_without_being_made_again_and_is_then_known_by_content():
    job = site("a")
    generate(**job)
    as_version_0_1_wrote_it(job)
    before = inodes()
    with pytest.raises(UsageError, match="records no content"):
        generate(**site("b", 100))
    generate(**job)
    generate(**site("copy"))
    assert inodes() == before
    assert ShardSet("out").manifest.versions == {"dataforge": "0.1.0"}


def shift_an_offset(stored):
    stored["entries"][1][2][0] = stored["entries"][0][2][0]


@pytest.mark.parametrize("release", ["this", "first"])
@pytest.mark.parametrize(
    ("file", "change"),
    [
        (".dataforge/shards/*", shift_an_offset),
        (".dataforge/shards/*", lambda stored: stored["entries"].pop()),
        ("manifest.json", lambda stored: stored["shardlist"].pop()),
    ],
    ids=["wrong offset", "lost entry", "lost shard"],
)
def test_wrong_records_are_found_and_a_resume_repairs_them(file, change, release):
    job = site("a")
    generate(**job)
    expected = {source: sample.image for source, sample in read().items()}
    if release == "first":
        as_version_0_1_wrote_it(job)
    edit_json(min(Path("out").glob(file)), change)
    ran = run("inspect", "out", "--verify")
    assert ran.status != 0
    assert "damaged" in ran.err
    exported = run("export", "out", "root")
    assert exported.status == 2 or len(list(Path("root/images").iterdir())) == 8
    generate(**job)
    assert run("inspect", "out", "--verify").status == 0
    assert all(np.array_equal(sample.image, expected[source]) for source, sample in read().items())


def test_a_flipped_byte_is_not_exported():
    generate(**site("a"))
    data = (tar := min(Path("out").glob("*.tar"))).read_bytes()
    tar.write_bytes(data[:700] + bytes([data[700] ^ 1]) + data[701:])
    ran = run("export", "out", "root")
    assert (ran.status, tar.name in ran.err, Path("root").exists()) == (2, True, False)


def test_an_edited_export_is_not_lost():
    generate(**site("a"))
    assert run("export", "out", "root").status == 0
    edited = save("root/labels/3.png", noise(24, 16, 77, (), 3)).read_bytes()
    ran = run("export", "out", "root")
    assert (ran.status, "3.png has changed" in ran.err) == (2, True)
    assert Path("root/labels/3.png").read_bytes() == edited
    assert not list(Path("root").rglob("*.new"))
    assert run("export", "out", "root", "--overwrite").status == 0
    assert Path("root/labels/3.png").read_bytes() != edited


def test_an_export_with_an_emptied_or_an_old_ledger_goes_on_where_nothing_differs():
    generate(**site("a")), generate(**site("b", 100), output="other")
    run("export", "out", "root")
    for ledger, text in ((".dataforge-files.json", ""), (".dataforge-export.json", "")):
        Path("root/.dataforge-files.json").unlink()
        Path("root", ledger).write_text(text)
        assert [run("export", name, "root").status for name in ("other", "out")] == [2, 0]


def test_exports_share_their_classes_or_are_refused():
    for split, high in (("train", 5), ("val", 2), ("test", 2)):
        save(f"images/{split}/1.png", noise(9, 9)), save(f"labels/{split}/1.png", noise(9, 9, 0, (), high))
    Path("names.txt").write_text("sea\nland\nice\nrock\nsand\n")
    for split, classes in (("train", None), ("val", None), ("test", "names.txt")):
        generate(input="images", labels="labels", split=split, classes=classes, output=split)
    assert [run("export", split, "root", "--overwrite").status for split in ("train", "val", "test")] == [0, 0, 2]
    assert len(Path("root/classes.txt").read_text().splitlines()) == 5


def test_preview_replaces_only_its_own_picture():
    job = labelled_folder(2)
    generate(**job)
    before = Path("data/images/0.png").read_bytes()
    assert run("preview", "out", "--output", "data/images/0.png").status == 2
    assert Path("data/images/0.png").read_bytes() == before
    assert [run("preview", "out", "--count", count).status for count in (1, 2)] == [0, 0]
    save("preview.png", noise(4, 4))
    assert [run("preview", "out", *more).status for more in ([], ["--overwrite"])] == [2, 0]
