"""dataforge beside a user's other libraries and tools: missing extras, another Ray, `logging`, and editors."""

import importlib.util
import logging
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import dataforge
from dataforge.cli.flags import with_flags
from dataforge.engine.runners.ray import start
from dataforge.system.extras import EXTRAS
from scripts.assets import keywords
from tests.helpers import generate, read, run

ROOT = Path(__file__).parents[1]

WITHOUT_EXTRAS = f"""
import sys
sys.modules.update(dict.fromkeys({sorted({module for modules in EXTRAS.values() for module in modules})}))

from dataforge.cli.app import build_app
build_app(["generate", "--kind", "voronoi"])
assert not {{"numpy", "torch", "ray"}} & sys.modules.keys(), "the help would be slow"

from dataforge import *
generate("voronoi", output="out", limit=1, resize=32)
assert ShardDataset("out")[0]["image"].shape[1] == 32
"""


def test_the_base_package_generates_and_reads_and_prints_its_messages():
    ran = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "give `styles`" in ran.stderr


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("generate --kind diffusion --output out", "diffusion"),
        ("generate --recipe didex --output out", "diffusion"),
        ("fetch --kind diffusion", "diffusion"),
        ("fetch --backbone r18", "train"),
        ("train --data set --output out", "train"),
        ("train-stylizer --content a --styles b --output out", "train"),
        ("eval --model run --data set --output out", "train"),
    ],
)
def test_a_command_that_lacks_its_extra_says_so_before_any_work(command, extra, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name in EXTRAS[extra] else find_spec(name))
    ran = run(*command.split())
    assert (ran.status, f'pip install "dataforge-vision[{extra}]"' in ran.err) == (2, True), ran.err
    assert not Path("out").exists()


def test_the_extras_are_those_that_pip_installs():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for extra, modules in EXTRAS.items():
        assert sorted(requirement.partition(">")[0] for requirement in declared[extra]) == sorted(modules)


@pytest.mark.parametrize("change", ["a part is gone", "a helper is new", "it is too old"])
def test_an_unfamiliar_ray_is_never_started(change, monkeypatch):
    import ray
    from ray._private.node import Node

    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started"))
    if change == "a part is gone":
        monkeypatch.delattr(Node, "start_api_server")
    elif change == "it is too old":
        monkeypatch.setattr(ray, "__version__", "2.53.0")
    else:
        monkeypatch.setattr(Node, "start_telemetry", None, raising=False)
    ran = run("generate", "--kind", "shuffle", "--resize", 16, "--workers", 2, "--output", "out")
    assert ran.status == 0
    assert "cannot be kept off the network" in ran.err
    assert len(read()) == 12


def test_messages_reach_a_programs_own_logging_once(caplog, capsys):
    with caplog.at_level(logging.INFO, "dataforge"):
        generate("voronoi", limit=2, resize=16)
    assert sum("built-in compact stylizer" in message for message in caplog.messages) == 1
    assert not capsys.readouterr().err


def test_options_are_spelled_as_their_caller_spells_them():
    with pytest.raises(dataforge.UsageError, match="`shard_size` must be at least 1"):
        generate(shard_size=0)
    assert "--shard-size must be at least 1" in run("generate", "--kind", "original", "--shard-size", 0).err
    message = "Add `skip_bad=True`, `device='cpu'` or `pretrained=False` for `a`.png (`crop`). See `dataforge doctor`."
    assert (
        with_flags(message)
        == "Add --skip-bad, --device cpu or --no-pretrained for `a`.png (--crop). See `dataforge doctor`."
    )


def test_editors_are_shown_todays_options():
    assert keywords.FILE.read_text() == keywords.source(), "run python -m scripts.assets.keywords"


@pytest.mark.parametrize(
    "kind", [dataforge.Shuffle(), dataforge.Voronoi(), dataforge.EED(steps=8), dataforge.Corrupt(corruption="noise")]
)
def test_only_a_long_job_starts_ray(monkeypatch, kind):
    monkeypatch.setattr(start, "start_pool", lambda *_: pytest.fail("Ray was started"))
    assert {result.samples for result in generate(kind, resize=32, workers=None)} == {12}
    with pytest.raises(pytest.fail.Exception):
        generate(kind, output="long", resize=5000, workers=None)


def test_the_rest_of_a_long_job_has_as_many_threads_as_its_start(monkeypatch):
    monkeypatch.setattr(start, "start_pool", lambda *_: pytest.fail("Ray was started"))
    with pytest.raises(pytest.fail.Exception):
        generate("eed", part="0/12", workers=None)
