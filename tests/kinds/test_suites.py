"""Choosing, generating and adding suites of corruptions, and where frost comes from."""

import functools
import hashlib
import http.server
import json
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import dataforge
from dataforge import Corrupt, Corruption, Suite
from dataforge.core.errors import UsageError
from dataforge.datasets.pairs import FileReader
from dataforge.engine.recipes import read_recipe
from dataforge.kinds.corrupt import frost
from dataforge.kinds.corrupt.settings import recorded_variant
from dataforge.ops.corruptions.suites import SUITES
from dataforge.system import plugins
from tests.helpers import distance, generate, labelled_folder, noise, photo, read, run, save, visible

MANUAL = Path(__file__).parents[2] / "docs/corruptions.md"
FROST = {"suite": "imagenet-c", "corruption": "frost", "severity": 2}


def last_kind(folder):
    return json.loads(Path(folder, "manifest.json").read_text())["kinds"][-1]


def test_all_75_come_from_one_decode_and_a_subset_and_apply_equal_them(monkeypatch):
    options, reads, original = (
        labelled_folder(1, (37, 32)) | {"suite": "imagenet-c", "frost": "ice"},
        [],
        FileReader.read,
    )
    save("ice/a.png", photo(20, 20))
    monkeypatch.setattr(FileReader, "read", lambda *a, **k: reads.append(k["with_image"]) or original(*a, **k))
    assert len(generate("corrupt", **options)) == len(list(Path("out").glob("*-s[1-5]/manifest.json"))) == 75
    assert sum(reads) == 1
    assert recorded_variant(last_kind("out/gaussian-noise-s3")) == ("imagenet-c", "gaussian-noise", 3)

    generate("corrupt", **options, output="some", corruption=["zoom_blur", "frost", "spatter"], severity=4)
    assert (Path("some/spatter-s4") / "manifest.json").exists()
    for variant in ("zoom-blur-s4", "frost-s4"):
        assert visible(f"some/{variant}") == visible(f"out/{variant}")

    stored, chosen = read("out/snow-s2")["0.png"], {"suite": "imagenet-c", "corruption": "snow", "severity": 2}
    twin = dataforge.apply("corrupt", noise(37, 32), key=stored.key, **chosen)
    assert np.array_equal(twin.image, stored.image)
    assert twin.drawn["angle"] == stored.drawn["angle"]
    assert np.array_equal(stored.label, noise(37, 32, 0, (), 3))
    assert not np.array_equal(
        dataforge.apply("corrupt", noise(37, 32), key=stored.key, seed=1, **chosen).image, twin.image
    )


@pytest.mark.gpu
def test_a_gpu_passes_its_check_and_makes_the_cpus_sets():
    options = labelled_folder(2, (37, 32)) | {"suite": "imagenet-c", "frost": "data/images", "severity": 2}
    options |= {"corruption": ["frost", "motion-blur", "spatter"], "shard_size": 2}
    generate("corrupt", **options, output="expected")
    generate("corrupt", **options, device="cuda")
    for variant in ("frost-s2", "motion-blur-s2", "spatter-s2"):
        for one, other in zip(read(f"out/{variant}").values(), read(f"expected/{variant}").values(), strict=True):
            assert distance(one.image, other.image) <= 1


@pytest.mark.parametrize(
    ("words", "count"), [((), 75), ("all", 95), ("validation", 20), (("blur", "zoom_blur", "gaussian-blur"), 25)]
)
def test_words_that_stand_for_several_corruptions(words, count):
    assert len(Corrupt(suite="imagenet_c", corruption=words).variants()) == count


def test_the_papers_sets_are_known_by_what_they_always_were():
    assert Corrupt(corruption="noise", level=0.1).identity() == {"corruption": "noise", "level": 0.1, "mean": None}
    assert (
        json.dumps(Corrupt().variants()[24].identity())
        == '{"corruption": "low-pass", "level": 1.0, "mean": "measured"}'
    )
    assert recorded_variant({"corruption": "contrast", "level": 1.0, "mean": None}) == ("geirhos", "contrast", 1)


def test_the_recipe_has_the_clean_set_and_all_95():
    jobs = read_recipe("cityscapes-c", {"input": "cityscapes", "frost": "ice"}).values()
    assert [(len(kind.variants()), options.split) for kind, options in jobs] == [(1, "val"), (95, "val")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--suite imagenetc", "Did you mean 'imagenet-c'?"),
        ("--corruption fog", "Give --suite imagenet-c"),
        ("--corruption contrast --severity 3", "geirhos has no severities"),
        ("--frost ice", "no use for --frost"),
        ("--suite imagenet-c --corruption low-pass", "Give --suite geirhos"),
        ("--suite imagenet-c --corruption jpeg-compresion", "Did you mean 'jpeg-compression'?"),
        ("--suite imagenet-c --corruption fog --level 3", "give --severity"),
        ("--suite imagenet-c --severity 6", "from 1 to 5, not 6"),
        ("--suite imagenet-c --corruption fog --resize 31", "needs 32 pixels a side"),
        ("--suite imagenet-c --frost nowhere", "nowhere is no folder"),
        ("--suite imagenet-c --frost empty", "empty holds no pictures"),
        ("--suite imagenet-c --frost ice", "Cannot read the frost picture"),
    ],
)
def test_a_wrong_call_stops_before_any_work(options, message):
    Path("empty").mkdir()
    save("ice/a.png", noise(9, 9)).write_bytes(b"not a picture")
    ran = run("generate", "--kind", "corrupt", "--output", "out", *options.split())
    assert (ran.status, message in " ".join(ran.err.split())) == (2, True), ran.err
    assert not Path("out").exists()


def test_one_image_that_is_too_small_fails_alone():
    source = labelled_folder(2, (32, 32))
    save("data/images/small.png", noise(40, 31))
    with pytest.raises(dataforge.IncompleteError, match="40x31"):
        generate("corrupt", source["input"], suite="imagenet-c", corruption="contrast", severity=1)


@pytest.fixture
def served(monkeypatch):
    """A local server with five pictures that stand for the published ones. Gives the list of what was asked for."""
    files = [save(f"served/frost{number}.png", photo(30, 20, number)) for number in range(1, 7)]
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    monkeypatch.setattr(frost, "NEVER_DRAWN", hashes.pop("frost6.png"))
    monkeypatch.setattr(frost, "PUBLISHED", hashes)
    monkeypatch.setenv("DATAFORGE_CACHE", str(Path("cache").absolute()))
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory="served")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("DATAFORGE_FROST_URL", f"http://127.0.0.1:{server.server_port}")
        yield requests
        server.shutdown()


def test_frost_is_fetched_once_and_a_copy_of_the_packages_folder_is_the_same(served):
    source = labelled_folder(8, (32, 32)) | {"shard_size": 8}
    generate("corrupt", **source, output="fog", suite="imagenet-c", corruption="fog", severity=1)
    assert not served
    assert run("fetch", "--recipe", "cityscapes-c").status == 0
    generate("corrupt", **source, **FROST)
    assert served == [f"/frost{number}.png" for number in range(1, 6)]
    assert last_kind("out")["frost"] == "published"
    generate("corrupt", **source, **FROST, frost="served", output="copy")
    assert visible("copy") | {"README.md": ""} == visible("out") | {"README.md": ""}  # a card shows its own call


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"another file")])
def test_without_the_published_frost_nothing_is_made(served, damage):
    damage(Path("served/frost4.png"))
    with pytest.raises(UsageError, match=r"frost4\.png.*dataforge fetch.*`frost`"):
        generate("corrupt", **labelled_folder(1, (32, 32)), suite="imagenet-c")
    assert not Path("out").exists()
    assert len(list(Path("cache/frost").iterdir())) == 3


def test_own_frost_is_known_by_its_contents(monkeypatch):
    options = labelled_folder(4, (32, 32)) | FROST
    for number, name in enumerate("ab"):
        save(f"ice/{name}.png", photo(30, 20, number))
    generate("corrupt", **options, frost="ice")
    assert last_kind("out")["frost"].startswith("2 pictures:")
    Path("ice/a.png").rename("ice/c.png")
    generate("corrupt", **options, frost=Path("ice").rename("moved"), output="again")
    assert visible("again") == visible("out")
    save("moved/b.png", photo(30, 20, 5))
    with pytest.raises(UsageError, match="frost"):
        generate("corrupt", **options, frost="moved")
    monkeypatch.setattr(frost, "MOST_PIXELS", 1500)
    save("moved/d.png", photo(30, 20, 6))
    with pytest.raises(UsageError, match="Give fewer"):
        generate("corrupt", **options, frost="moved", output="third")


@pytest.fixture
def installed(monkeypatch):
    """A package with the manual's suite, and with some that are broken."""
    (example,) = [
        code for code in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL) if "Suite(" in code
    ]
    lost = 'LOST = Suite("lost", [Corruption("dim", "night:dimm", {"light": (1,)})])'
    about = Path("site/night-1.dist-info")
    about.mkdir(parents=True)
    Path("site/night.py").write_text(f"{example}\n{lost}\n")
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: night\nVersion: 1\n")
    entries = "night = night:NIGHT", "day = night:NIGHT", "lost = night:LOST", "dim = night:dim"
    (about / "entry_points.txt").write_text("\n".join(["[dataforge.suites]", *entries]))
    monkeypatch.syspath_prepend(Path("site").absolute())
    plugins._entry_points.cache_clear()
    yield
    plugins._entry_points.cache_clear()
    sys.modules.pop("night", None)


def test_the_manuals_plugin_suite_is_generated(installed):
    results = generate("corrupt", **labelled_folder(1), suite="night")
    assert len(results) == 6
    assert distance(read("out/dim-s2")["0.png"].image, noise(24, 16) * 0.25) <= 0.5
    assert recorded_variant(last_kind("out/grain-s3")) == ("night", "grain", 3)


@pytest.mark.parametrize(
    ("name", "reason"), [("day", "must have that name"), ("lost", "dim is not found"), ("dim", "no dataforge.Suite")]
)
def test_a_broken_plugin_suite_is_named(installed, name, reason):
    with pytest.raises(UsageError, match=f"plug-in '{name}' of night.*{reason}"):
        Corrupt(suite=name)


def test_a_table_is_checked_when_it_is_written():
    dim = Corruption("dim", print, {"light": (1, 2)})
    for wrong in (
        lambda: Corruption("../Dim", print, {"light": (1,)}),
        lambda: Corruption("dim", print, {"light": (1, 2), "gain": (1,)}),
        lambda: Suite("night", []),
        lambda: Suite("night", [dim, dim]),
        lambda: Suite("night", [dim, Corruption("glare", print, {"light": (1,)}, limits=(0, 1))]),
    ):
        with pytest.raises(ValueError, match=r"dim|Dim|night"):
            wrong()


def test_the_manual_has_every_corruption():
    text = MANUAL.read_text()
    assert [name for suite in SUITES.values() for name in suite.names(validation=True) if f"`{name}`" not in text] == []
