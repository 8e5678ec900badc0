"""Commands, recipes and messages."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from dataforge import UsageError
from dataforge.datasets.export import export_set
from dataforge.engine.recipes import read_recipe
from dataforge.shards.reader import ShardSet
from tests.helpers import generate, labelled_folder, noise, read, run, save, visible


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dataforge", "generate", "--kind", "diffusion", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "dataforge generate --kind voronoi" in ran.stdout
    assert not imported & {"numpy", "torch", "ray", "PIL", "numba"}


def test_a_lone_sample_starts_no_ray():
    call = (
        "import sys, dataforge; dataforge.generate('original', None, 'out', limit=1); assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", call], check=True)
    generate(output="through-ray", limit=1, workers=1)
    assert visible() == visible("through-ray")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate", "--kind"),
        ("generate --kind vornoi", "Did you mean 'voronoi'?"),
        ("generate --kind eed --n 4", "--n is an option of --kind voronoi and shuffle, not of eed"),
        ("generate --kind voronoi --stiles x", "--styles"),
        ("generate --kind voronoi --p 50", "--p must be at most 1"),
        ("generate --kind voronoi --p nan", "--p takes a number"),
        ("generate --kind voronoi --n 1.5", "--n takes a whole number"),
        ("generate --kind voronoi --stylizer vgg19", "needs --styles"),
        ("generate --kind voronoi --styles nowhere", "--styles nowhere is not a folder"),
        ("generate --kind eed --kernel-size 4", "odd"),
        ("generate --kind corrupt --corruption lowpass", "Did you mean 'low-pass'?"),
        ("generate --kind corrupt --corruption contrast --level 30", "from 0 to 1"),
        ("generate --kind original --crop 512", "1024x512"),
        ("generate --kind original --input nowhere", "nowhere does not exist"),
        ("generate --kind original --input .", "no images"),
        ("generate --kind original --input . --layout cityscape", "Did you mean 'cityscapes'?"),
        ("generate --kind original --input . --layout cityscapes", "leftImg8bit/<split>"),
        ("generate --kind original --split test", "train, val"),
        ("generate --kind original --part 4/4", "0 to N-1"),
        ("generate --kind original --workers 9999", "Wanted 9999 workers"),
        ("generate --recipe texture-bias", "--styles a folder"),
        ("generate --recipe texturebias", "Did you mean 'texture-bias'?"),
        ("generate --recipe didex --n 4", "No job of didex takes --n"),
        ("inspect .", "no images"),
        ("inspect . --layout shards", "dataforge generate"),
        ("train --output run", "--data is required"),
        ("train --data x --output run --model segformer-b7", "Did you mean"),
        ("train --data x --output run --uda mic", "--target"),
        ("eval --data x --output report", "--model or --predictions"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy_and_writes_nothing(arguments, message):
    ran = run(*arguments.split())
    assert (ran.status, list(Path().iterdir())) == (2, [])
    assert message in ran.err


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error():
    assert run("generate", "--kind", "eed", "--device", "cuda").status == 2


def test_a_run_shows_rate_time_left_and_how_to_read_it():
    ran = run("generate", "--kind=shuffle", "--n=4", "--workers", 0, "--resize", 16)
    assert all(part in ran.err for part in ("12/12 images", "images/s", "left"))
    assert f"ShardDataset({str(Path('dataforge-out/sample-train-shuffle-4').absolute())!r})" in ran.out


def test_a_files_name_stays_text():
    save("in/good.png", noise(4, 4))
    Path("in/[red]\x1b[2J:smile:.png").touch()
    ran = run("generate", "--kind", "original", "--input", "in", "--workers", 0, "--output", "a [b] c", "--skip-bad")
    assert "[red]\\x1b[2J:smile:.png" in ran.err
    assert "\x1b" not in ran.err + run("inspect", "a [b] c").out
    assert "/a [b] c' --output" in ran.out


RECIPE = """\ufeffseed = 1\r
resize = 16
[jobs.cells]
kind = "shuffle"
n = 3
[jobs.val]
kind = "shuffle"
split = "val"
shard-size = 3
[jobs.noise]
kind = "corrupt"
corruption = "noise"
level = [0.1, 0.2]
"""


def test_a_recipe_on_ray_equals_its_jobs_one_by_one():
    Path("study.toml").write_text(RECIPE)
    ran = run("generate", "--recipe", "study.toml", "--output", "out", "--n", 7, "--device", "cpu")
    assert (ran.status, "40/40 images" in ran.err) == (0, True)
    generate("shuffle", output="cells", n=3, seed=1, resize=16)
    generate("shuffle", output="val", n=7, seed=1, resize=16, split="val", shard_size=3)
    assert (visible("out/cells"), visible("out/val")) == (visible("cells"), visible("val"))
    assert len(read("out/noise/noise-0.2")) == 12
    assert "images/s" not in run("generate", "--recipe", "study.toml", "--output", "out", "--n", 7).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed", "sede", "Did you mean `seed`"),
        ("n = 3", "p = 0.5", "job 'cells'.*`p` is an option of `kind` voronoi"),
        ("n = 3", 'n = "many"', "whole number"),
        ("n = 3", "workers = 3", "command line"),
        ("jobs.val", 'jobs."../val"', "folder"),
        ("[jobs.val]", "[job.val]", "Did you mean 'jobs'"),
        ("n = 3", "n == 3", "not valid TOML.*line 5"),
    ],
)
def test_mistakes_in_recipes_are_named(old, new, message):
    Path("study.toml").write_text(RECIPE.replace(old, new))
    with pytest.raises(UsageError, match=message):
        read_recipe("study.toml", {})


def test_the_papers_recipes():
    jobs = read_recipe("texture-bias", {"stylizer": "compact"})
    assert all(name.removeprefix("val-") == kind.variant for name, (kind, _) in jobs.items())
    assert sum(len(kind.variants()) for kind, _ in jobs.values()) == 11 + 3 + 44
    pascal = read_recipe("texture-bias-pascal", {"stylizer": "compact"})
    assert {(options.resize, options.crop) for _, options in pascal.values()} == {(480, (480, 480))}
    assert (pascal["voronoi-8"][0].scale, pascal["eed-mild"][0].steps) == (3, 8191)


def test_a_dry_run_estimates_and_writes_nothing():
    options = labelled_folder(40, (64, 64)) | {"corruption": "low-pass", "level": (1, 3)}
    (estimate,) = generate("corrupt", **options, dry_run=True)
    assert not Path("out").exists()
    results = generate("corrupt", **options)
    assert (estimate.images, estimate.shards) == (80, sum(result.shards for result in results))
    assert estimate.bytes == pytest.approx(sum(result.bytes for result in results), rel=0.1)
    assert "shuffle-128" in run("generate", "--kind", "shuffle", "--dry-run").out


def test_inspect_counts_sizes_and_class_shares(small_sets):
    summary = json.loads(run("inspect", small_sets(), "--json", "--verify").out)
    labels = np.stack([sample.label for sample in read(small_sets()).values()])
    assert (summary["samples"], summary["sizes"], summary["verified"]) == (12, {"106x64": 12}, True)
    assert [one["share"] for one in summary["classes"]] == pytest.approx(
        [(labels == id).mean() for id in [*range(8), 255]]
    )
    assert "rocket" in run("inspect", small_sets()).out


def test_a_preview_has_a_panel_each_for_image_label_and_cells(small_sets):
    for kind in ("original", "voronoi"):
        assert run("preview", small_sets(kind), "--output", f"{kind}.png", "--count", 1).status == 0
    assert Image.open("voronoi.png").width == pytest.approx(1.5 * Image.open("original.png").width, rel=0.02)


def test_export_uses_cityscapes_names_and_replaces_only_its_own_files():
    save("in/leftImg8bit/train/ulm/u_1_leftImg8bit.png", noise(8, 8))
    save("in/gtFine/train/ulm/u_1_gtFine_labelIds.png", np.full((8, 8), 26, np.uint8))
    generate(input="in")
    generate("shuffle", "in", "shuffled")
    assert run("export", "out", "root").status == run("export", "out", "root").status == 0
    assert np.array_equal(Image.open("root/leftImg8bit/train/ulm/u_1_leftImg8bit.png"), noise(8, 8))
    assert np.unique(Image.open("root/gtFine/train/ulm/u_1_gtFine_labelTrainIds.png")) == [13]
    assert [run("export", "shuffled", "root", *more).status for more in ([], ["--overwrite"])] == [2, 0]
    assert run("export", "shuffled", "in", "--overwrite").status == 2
    assert np.array_equal(Image.open("in/leftImg8bit/train/ulm/u_1_leftImg8bit.png"), noise(8, 8))


def test_an_export_that_replaces_another_leaves_no_mixture(small_sets):
    for shards in (small_sets(split="val"), small_sets(), small_sets("shuffle", limit=2)):
        export_set(shards, Path("root"), overwrite=True)
    assert [len(list(Path("root/images", split).iterdir())) for split in ("train", "val")] == [2, 4]


@pytest.mark.parametrize("source", ["../../evil.png", "{here}/evil.png", "a\\..\\..\\..\\evil.png", "link/evil.png"])
def test_export_never_leaves_its_folder(small_sets, source):
    shutil.copytree(small_sets(), "out")
    receipt = Path(f"out/.dataforge/shards/{ShardSet('out').shards[0].url}.json")
    stored = json.loads(receipt.read_text())
    del stored["seal"], stored["contents"]
    stored["entries"][0][1] = source.format(here=Path.cwd())
    receipt.write_text(json.dumps(stored))
    Path("root/images").mkdir(parents=True)
    Path("root/images/link").symlink_to("../..")
    with pytest.raises(UsageError, match="leads out"):
        export_set("out", Path("root"))
    assert not Path("evil.png").exists()
