"""What holds for every kind."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import dataforge
from dataforge.cli.flags import flag
from dataforge.kinds.registry import KINDS
from dataforge.testing import check_kind
from tests.helpers import generate, noise, photo, read, run, save

SIZES = [(1, 1), (7, 5), (157, 93), (40, 64), (40, 64)]
QUICK = {
    "voronoi": {"p": 0.5},
    "eed": {"steps": 40},
    "corrupt": {"corruption": "noise", "level": 0.1},
    "diffusion": {"steps": 2, "keep_labels": True},
}
DETERMINISTIC = {"original", "eed"}


@pytest.fixture(params=KINDS)
def kind(request):
    model = {"model": request.getfixturevalue("depth_model")} if request.param == "diffusion" else {}
    return KINDS[request.param](**QUICK.get(request.param, {}), **model)


@pytest.fixture
def source():
    for number, size in enumerate(SIZES):
        save(f"images/{number}.png", photo(*size))
        save(f"labels/{number}.png", noise(*size, 0, (), 4))
    return {"input": "images", "labels": "labels"}


def test_settings_are_frozen_and_travel_and_appear_in_the_help(kind):
    assert pickle.loads(pickle.dumps(kind)) == kind
    with pytest.raises(dataclasses.FrozenInstanceError):
        kind.name = "other"
    shown = run("generate", "--kind", kind.name, "--help").out
    assert all(flag(name) in shown for name in kind.options())


def test_it_keeps_the_contract(kind):
    check_kind(kind)


def test_sizes_and_labels_stay_and_only_some_kinds_draw(kind, source):
    generate(kind, **source, shard_size=5)
    samples = read()
    assert np.array_equal(samples["3.png"].image, samples["4.png"].image) == (kind.name in DETERMINISTIC)
    for number, size in enumerate(SIZES):
        stored = samples[f"{number}.png"]
        assert stored.image.shape == (size[1], size[0], 3)
        twin = dataforge.apply(kind, photo(*size), noise(*size, 0, (), 4), key=stored.key, device="cpu")
        assert np.array_equal(twin.image, stored.image)
        assert kind.name == "shuffle" or np.array_equal(stored.label, noise(*size, 0, (), 4))


def test_a_bad_image_fails_alone_and_no_path_is_recorded(kind):
    save("images/good.png", photo(20, 20))
    Path("images/bad.png").write_text("no picture")
    generate(kind, "images", skip_bad=True, shard_size=2)
    manifest = Path("out/manifest.json").read_text()
    assert list(read()) == ["good.png"]
    assert [failure["source"] for failure in json.loads(manifest)["failures"]] == ["bad.png"]
    assert str(Path.cwd().parent) not in manifest
