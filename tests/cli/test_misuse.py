"""Odd input, faulty kinds and failing disks: each gets its true cause, and none a traceback."""

import dataclasses
import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import dataforge
from dataforge import DataforgeError, IncompleteError, SampleError, UsageError
from dataforge.engine.recipes import BUILT_IN, read_recipe
from dataforge.imaging.decode import decode_image
from dataforge.kinds.base import Kind, Transform
from dataforge.kinds.voronoi import weights
from dataforge.system import reading as files
from tests.helpers import generate, labelled_folder, noise, photo, read, run, save
from tests.support.troubled import Troubled


@dataclasses.dataclass(frozen=True, kw_only=True)
class Custom(Kind, Transform):
    name = "custom"
    change: object = lambda sample: sample
    amount: object = 0

    def load(self, context):
        return self

    def apply_one(self, sample):
        return self.change(sample)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Surveying(Custom):
    surveys = "images"

    def survey(self, sample):
        return self.amount

    def plan(self, findings, seed, dataset):
        return self, dict(findings)

    def apply_one(self, sample):
        return sample.replace(image=np.full_like(sample.image, sample.planned))


@pytest.mark.parametrize(
    ("one", "other"), [(1, 2), (np.zeros(3), np.ones(3)), (Path("a"), Path("b")), (lambda: 1, lambda: 2), ({1}, {2})]
)
def test_every_field_of_a_kind_counts(one, other):
    job = labelled_folder(2)
    generate(Custom(amount=one), **job)
    generate(Custom(amount=one), **job)
    with pytest.raises(UsageError, match="amount"):
        generate(Custom(amount=other), **job)


def test_a_survey_is_not_taken_from_other_settings():
    job = labelled_folder(2)
    for amount in (1, 2):
        generate(Surveying(amount=amount), **job, overwrite=True)
        assert read()["0.png"].image.max() == amount


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sample: sample.replace(image=np.dstack([sample.image, sample.label])), r"\(16, 24, 4\)"),
        (lambda sample: sample.replace(image=sample.image[:8]), r"label .*\(8, 24\)"),
        (lambda sample: sample.replace(image=sample.image / 2), "float64"),
        (lambda sample: sample.replace(label=None), "no label"),
        (lambda sample: sample.image, "not a Sample"),
    ],
)
def test_what_a_kind_returns_is_checked(change, message):
    with pytest.raises(IncompleteError, match=rf"0\.png: `kind` custom gave .*{message}"):
        generate(Custom(change=change), **labelled_folder(1))
    with pytest.raises(SampleError, match=message):
        dataforge.apply(Custom(change=change), noise(24, 16), noise(24, 16, 0, ()))


def test_an_error_inside_a_kind_is_not_blamed_on_the_output_or_the_sample():
    with pytest.raises(IncompleteError, match=r"(?s)FileNotFoundError.*table\.csv.*`traceback") as caught:
        generate(Custom(change=lambda sample: Path("table.csv").read_text()), **labelled_folder(1))
    assert "Cannot write" not in str(caught.value)
    assert "skip_bad" not in str(caught.value)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_traceback_can_be_seen(workers, caplog):
    with pytest.raises(IncompleteError):
        generate(Troubled(raises=""), **labelled_folder(1), workers=workers, traceback=True, quiet=False)
    assert 'troubled.py", line' in caplog.text


def test_apply_gives_each_image_its_own_draws():
    def sites(image, **options):
        return dataforge.apply("shuffle", image, **options).drawn["sites"]

    assert sites(noise(9, 9)) == sites(noise(9, 9)) != sites(noise(9, 9, 1))
    assert sites(noise(9, 9), seed=None, key="k") != sites(noise(9, 9), seed=None, key="k")
    assert sites(noise(9, 9), seed=np.int64(3)) == sites(noise(9, 9), seed=3)


def test_a_new_seed_loads_no_weights(monkeypatch):
    expected = dataforge.apply("voronoi", photo(20, 20), seed=5, n=7).image
    assert not np.array_equal(dataforge.apply("voronoi", photo(20, 20), seed=6, n=7).image, expected)
    monkeypatch.setattr(weights.Weights, "load", None)
    dataforge.apply("voronoi", photo(20, 20), seed=7, n=7)
    assert np.array_equal(dataforge.apply("voronoi", photo(20, 20), seed=5, n=7).image, expected)


def test_a_filter_with_a_shards_key_needs_the_sets_mean():
    generate("corrupt", **labelled_folder(3), corruption="high-pass", level=1)
    stored, options = read()["0.png"], {"corruption": "high-pass", "level": 1}
    with pytest.raises(UsageError, match="mean="):
        dataforge.apply("corrupt", noise(24, 16), key=stored.key, **options)
    mean = dataforge.ShardDataset("out").sets[0].manifest.settings["mean"]
    twin = dataforge.apply("corrupt", noise(24, 16), key=stored.key, mean=mean, **options)
    assert np.array_equal(twin.image, stored.image)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_damaged_jpeg_fails_and_a_padded_one_does_not(mode):
    data = save("a.jpg", Image.fromarray(photo(320, 240)).convert(mode), quality=90).read_bytes()
    middle = len(data) // 2
    for damaged in (data[:middle] + b"\xff\xd9", data[:middle] + bytes(middle // 2) + data[middle + middle // 2 :]):
        with pytest.raises(SampleError, match="damaged"):
            decode_image(damaged)
    for harmless in (data[:-2] + bytes(300) + data[-2:], data[:-2] + b"abcdefghijkl" + data[-2:], data + b"trailer"):
        assert np.array_equal(decode_image(harmless).pixels, decode_image(data).pixels)


def test_every_readable_type_is_read_and_others_are_named():
    for name, format in (("a.pnm", "PPM"), ("b.j2k", "JPEG2000"), ("c.jpx", "JPEG2000")):
        save(f"in/{name}", noise(8, 8), format=format)
    save("in/d.pbm", Image.new("1", (8, 8)))
    Path("in/a.psd").write_text("lies beside its export")
    Path("in/e.exr").write_text("stands alone")
    with pytest.raises(IncompleteError, match=r"e\.exr: not a picture in a format that can be read"):
        generate(input="in")
    generate(input="in", skip_bad=True)
    assert sorted(read()) == ["a.pnm", "b.j2k", "c.jpx", "d.pbm"]


def test_a_pipe_and_a_huge_file_are_refused_without_being_read():
    save("in/good.png", noise(4, 4))
    os.mkfifo("in/a.png")
    Path("in/b.ppm").write_bytes(b"P6 26000 26000 255\n")
    os.truncate("in/b.ppm", 1 << 40)  # sparse, and more than could be read
    with pytest.raises(IncompleteError) as caught:
        generate(input="in")
    assert "a.png: it is a pipe" in str(caught.value)
    assert "b.ppm: 26000x26000 is over the limit" in str(caught.value)


@pytest.mark.parametrize("failures", [3, 1000])
def test_a_disks_passing_error_is_never_a_bad_sample(monkeypatch, failures):
    job, open_file, left = labelled_folder(4), os.open, iter(range(failures))

    def flaky(path, *arguments, **named):
        if (
            str(path).endswith("labels/2.png")
            and sys._getframe(1).f_code.co_name == "<lambda>"
            and next(left, None) is not None
        ):
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return open_file(path, *arguments, **named)

    monkeypatch.setattr(files, "_PAUSES", [0.001] * 5)
    monkeypatch.setattr(os, "open", flaky)
    if failures > 5:
        with pytest.raises(DataforgeError, match="Stale file handle"):
            generate(**job, skip_bad=True)
    else:
        assert generate(**job, skip_bad=True)[0].samples == 4


def test_a_copy_of_a_built_in_recipe_runs():
    shutil.copy(BUILT_IN["texture-bias"], "mine.toml")
    options = {"stylizer": "compact", "output": "out"}
    assert read_recipe("mine.toml", options) == read_recipe("texture-bias", options)
    with pytest.raises(UsageError, match="`styles` a folder"):
        read_recipe("mine.toml", {})


def test_fetch_gets_what_a_recipe_needs(monkeypatch):
    fetched = []
    monkeypatch.setattr(weights, "find_weights", lambda name: fetched.append(name))
    Path("mine.toml").write_text('[jobs.a]\nkind = "voronoi"')
    assert run("fetch", "--recipe", "mine.toml").status == 0
    assert fetched == ["compact"]
    run("fetch", "--recipe", "texture-bias")
    assert set(fetched[1:]) == {"vgg19"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "--kind", "voronoi", "--n", 4, "--n=16"], "--n is given 2 times"),
        (["preview", "x", "--count", 1, "--count", 2], "--count is given 2 times"),
        (["generate", "--kind", "original", "--input", ""], "--input takes"),
        (["export", "", "x"], "empty"),
        (["train", "--data", "x", "--output", "run", "--crop", "100000x100000"], "--crop may have"),
        (["train", "--data", "x", "--output", "run", "--batch-size", 100000000], "--batch-size must be at most"),
    ],
)
def test_a_wrong_call_is_refused(arguments, message):
    ran = run(*arguments)
    assert (ran.status, message in ran.err, list(Path().iterdir())) == (2, True, [])


def test_a_dry_run_in_which_every_sample_fails_exits_1():
    ran = run("generate", "--kind", "original", "--crop", "9999x9999", "--dry-run")
    assert (ran.status, "every sample" in ran.err) == (1, True)


def test_no_room_for_rays_files_is_a_sentence(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    with pytest.raises(UsageError, match=r"No space left.*RAY_TMPDIR"):
        generate(workers=1)


def test_a_damaged_json_member_in_a_preview_is_a_sentence():
    generate("shuffle", **labelled_folder(1))
    (tar,) = Path("out").glob("*.tar")
    tar.write_bytes(tar.read_bytes().replace(b'{"source"', b'!"source"'))
    ran = run("preview", "out")
    assert (ran.status, "is damaged" in ran.err) == (1, True)


def test_names_beyond_ascii_work_under_an_ascii_locale():
    save("in/猫é.png", noise(8, 8))
    locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in ("generate --kind original --input in --output größe", "inspect größe", "export größe root"):
        subprocess.run([sys.executable, "-m", "dataforge", *command.split()], env=locale, check=True)
    assert Path("root/images/猫é.png").exists()
