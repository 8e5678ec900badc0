"""Other packages' kinds, from the manual's example to broken ones."""

import dataclasses
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import dataforge
from dataforge.system import plugins
from dataforge.system.contents import content_of_path
from dataforge.testing import check_kind
from tests.helpers import generate, photo, read, run, visible

ROOT = Path(__file__).parents[2]

OTHERS = """
from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Optional

from dataforge import Kind, Transform, option

if TYPE_CHECKING:
    from nowhere import Unknown

settings = dataclasses.dataclass(frozen=True, kw_only=True)

@settings
class Tint(Kind, Transform):
    name = "tint"
    table: Path | None = option(None, "A file with a grey level.")
    n: Optional[Literal["few", "many"]] = option(None, "Has another type than the n of voronoi.")
    note: Unknown | None = None

    def load(self, context):
        return self

    def apply_one(self, sample):
        return sample.replace(image=sample.image * 0 + int(self.table.read_text()))

@settings
class Clash(Tint):
    name = "clash"
    seed: int = option(0, "Is one of dataforge's own.")

@settings
class Untyped(Tint):
    name = "untyped"
    weights: dict = option(None, "Has a type that no flag can have.")

class Undecorated(Tint):
    name = "undecorated"
    bits: int = option(3, "Is no field.")
"""
ENTRY_POINTS = """
[dataforge.kinds]
tint = others:Tint
clash = others:Clash
untyped = others:Untyped
undecorated = others:Undecorated
misnamed = others:Tint
missing = nowhere:Kind
function = others:option
shuffle = others:Tint
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which the example is installed from its wheel, beside a package of other kinds."""
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT / "examples/dataforge-pasta", check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    (folder / "others.py").write_text(OTHERS)
    (folder / "other_kinds-1.dist-info").mkdir()
    (folder / "other_kinds-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: other-kinds\nVersion: 1\n")
    (folder / "other_kinds-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
    return folder


@pytest.fixture(autouse=True)
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    plugins._entry_points.cache_clear()
    yield
    plugins._entry_points.cache_clear()


def test_pasta_keeps_the_contract_and_jitters_amplitudes_as_published():
    from dataforge_pasta import Pasta

    check_kind(Pasta())
    image = 128 + photo(64, 48) // 8 - 16  # so faint that nothing is clipped
    assert np.array_equal(dataforge.apply("pasta", image, alpha=0, beta=0).image, image)
    twins = [dataforge.apply("pasta", image, seed=seed, alpha=1, k=1, beta=0.05).image for seed in range(40)]
    ratios = np.fft.fft2(twins, axes=(1, 2))[:, 0, 2] / np.fft.fft2(image, axes=(0, 1))[0, 2]
    assert abs(ratios.imag).max() < 0.05
    assert ratios.real.std() == pytest.approx((2 / 40 + 0.05) / 2**0.5, rel=0.25)  # opposite frequencies are averaged


def test_a_plugin_works_in_the_command_line_and_in_a_recipe_on_ray():
    assert "pasta" in run("generate", "--help").out
    assert "--beta" in run("generate", "--kind", "pasta", "--help").out
    common = "--limit", 2, "--resize", 32, "--beta", 0.1
    assert run("generate", "--kind", "pasta", "--k", 1, *common, "--workers", 0, "--output", "out").status == 0
    Path("study.toml").write_text('[jobs.one]\nkind = "pasta"\nk = 1')
    assert run("generate", "--recipe", "study.toml", *common, "--workers", 1, "--output", "ray").status == 0
    assert visible("ray/one") == visible("out")


def test_a_path_option_counts_by_its_content():
    Path("a.txt").write_text("7")
    options = "generate", "--kind", "tint", "--n", "few", "--limit", 1, "--output", "out", "--table"
    assert run(*options, "a.txt").status == 0
    assert {int(sample.image.max()) for sample in read().values()} == {7}
    assert "a.txt" not in Path("out/manifest.json").read_text()
    Path("a.txt").rename("b.txt")
    assert "keeping 1" in run(*options, "b.txt").err
    Path("b.txt").write_text("8")
    assert "other settings" in run(*options, "b.txt").err
    assert "Cannot read --table" in run(*options, "a.txt").err


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("clash", "from others, has an option --seed"),
        ("untyped", "'weights' of Untyped has the type dict"),
        ("undecorated", "needs @dataclasses.dataclass"),
        ("misnamed", 'needs name = "misnamed"'),
        ("missing", "'missing' of other-kinds cannot be used: importing it raises ModuleNotFoundError"),
        ("function", "no subclass"),
    ],
)
def test_a_broken_plugin_is_named(name, message):
    Path("study.toml").write_text(f'[jobs.one]\nkind = "{name}"')
    for choice in (("--kind", name), ("--recipe", "study.toml")):
        ran = run("generate", *choice)
        assert (ran.status, message in ran.err) == (2, True), ran.err


def test_broken_plugins_harm_nothing_else():
    assert run("--help").status == 0
    Path("study.toml").write_text('[jobs.one]\nkind = "shuffle"\nlimit = 1')
    assert run("generate", "--recipe", "study.toml", "--n", 3, "--output", "out").status == 0
    assert json.loads(Path("out/one/manifest.json").read_text())["name"] == "shuffle-3"
    with pytest.raises(dataforge.UsageError, match="Did you mean `beta`"):
        generate("shuffle", betta=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Careless(dataforge.Kind, dataforge.Transform):
    name = "careless"
    fault: str

    def load(self, context):
        return self

    def apply_one(self, sample):
        if self.fault == "fails" and sample.image.shape[0] == 1:
            raise dataforge.SampleError("it is too small")
        seed = None if self.fault == "unseeded" else list(sample.key.encode())
        image = np.random.default_rng(seed).integers(256, size=sample.image.shape, dtype=np.uint8)
        return sample.replace(image=image)


@pytest.mark.parametrize(
    ("fault", "rule"), [("unseeded", "same bytes"), ("no seed", "both seed and key"), ("fails", "every picture")]
)
def test_the_contract_names_the_rule_that_is_broken(fault, rule):
    with pytest.raises(AssertionError, match=rule):
        check_kind(Careless(fault=fault))


def test_a_folder_counts_with_what_its_links_lead_to():
    for folder in ("option", "elsewhere"):
        Path(folder).mkdir()
    Path("option/linked").symlink_to("../elsewhere")
    Path("option/loop").symlink_to(".")
    before = content_of_path(Path("option"), "table")
    Path("elsewhere/table.txt").write_text("7")
    assert content_of_path(Path("option"), "table") != before


def test_several_variants_need_an_apply_that_tells_them_apart(monkeypatch):
    monkeypatch.setattr(Careless, "variant", property(lambda self: self.fault))
    monkeypatch.setattr(Careless, "variants", lambda self: [Careless(fault="a"), Careless(fault="b")])
    with pytest.raises(dataforge.UsageError, match="its own apply"):
        generate(Careless(fault="a"), limit=1)
