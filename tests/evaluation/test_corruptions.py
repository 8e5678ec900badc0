import numpy as np
import pytest

from dataforge import UsageError
from dataforge.evaluation import measuring
from dataforge.ops.corruptions import suites
from dataforge.ops.corruptions.suite import Corruption, Suite
from tests.evaluation.helpers import THREE, evaluate, result, three_class_set
from tests.helpers import DEVICES, generate, noise, save
from tests.support import factories


@pytest.mark.parametrize("device", DEVICES)
def test_corruptions_in_memory_and_from_shards_give_equal_results(device):
    three_class_set(device=device)
    generate("corrupt", "out", "corrupted", device=device)
    in_memory = result(corruptions=True, device=device)
    assert result(corrupted="corrupted", device=device) == in_memory
    curves = in_memory["corrupted_miou_by_level"]
    assert sum(map(len, curves.values())) == 44
    assert curves["noise"]["0"] == pytest.approx(in_memory["miou"]) != curves["noise"]["0.9"]
    means = {name: np.mean(list(levels.values())) for name, levels in curves.items()}
    assert in_memory["robustness"] == pytest.approx(100 * np.mean(list(means.values())) / in_memory["miou"])
    del means["noise-low-contrast"]
    assert in_memory["robustness_five_types"] == pytest.approx(100 * np.mean(list(means.values())) / in_memory["miou"])
    assert in_memory["mpc"] is None
    assert "not the paper's 44" in evaluate(model=THREE, corrupted="corrupted/low-pass-7")["notes"][0]


def test_imagenet_c_has_each_published_mean_and_stands_beside_the_other_suite():
    three_class_set(size=(40, 32))
    save("frost/a.png", noise(50, 40))
    options = {"suite": ["imagenet-c", "geirhos"], "corruption": "all", "frost": "frost", "reference": "b"}
    report = evaluate(model=[factories.colours(3, 1), THREE], name=["a", "b"], corruptions=True, **options)
    first, reference = report["results"]
    suite = first["suites"]["imagenet-c"]
    table = {name: list(levels.values()) for name, levels in suite["miou_by_level"].items()}
    rows = list(table.values())
    assert np.shape(rows) == (19, 5)
    assert first["mpc"] == suite["mpc"] == pytest.approx(np.mean(rows[:15]))
    assert first["rpc"] == pytest.approx(100 * first["mpc"] / first["miou"])
    groups = {"noise": rows[:3], "blur": rows[3:7], "weather": rows[7:11], "digital": rows[11:15]}
    assert suite["groups"] == pytest.approx({name: np.mean(members) for name, members in groups.items()})
    noises = [np.mean(table[f"{name}-noise"][:3]) for name in ("gaussian", "impulse", "shot", "speckle")]
    blurs = [np.mean(table[f"{name}-blur"]) for name in ("motion", "defocus", "glass", "gaussian")]
    others = ("brightness", "contrast", "saturate", "jpeg-compression", "snow", "spatter", "fog", "frost")
    segformer = np.mean([*noises, *blurs, *(np.mean(table[name]) for name in others)])
    assert suite["means"] == pytest.approx({"SegFormer": segformer, "FAN": np.mean([row[:3] for row in rows])})
    theirs = reference["suites"]["imagenet-c"]
    errors = [sum(100 - miou for miou in one["miou_by_level"]["fog"].values()) for one in (suite, theirs)]
    assert suite["cd"]["fog"] == pytest.approx(100 * errors[0] / errors[1])
    assert (suite["mcd"], theirs["mcd"]) == pytest.approx((np.mean(list(suite["cd"].values())[:15]), 100))
    assert first["intervals"]["mpc"][0] < first["mpc"] < first["intervals"]["mpc"][1]
    assert first["robustness"] > 0
    assert any("not from the published pictures" in note for note in report["notes"])


@pytest.mark.parametrize("device", DEVICES)
def test_a_part_of_imagenet_c_is_equal_from_shards_and_has_no_mpc(device):
    three_class_set(size=(40, 32))
    part = {"suite": "imagenet-c", "corruption": ["shot_noise", "contrast"], "severity": [4, 2], "device": device}
    generate("corrupt", "out", "corrupted", **part, seed=3)
    in_memory = result(corruptions=True, **part, seed=3)
    report = evaluate(model=THREE, corrupted="corrupted", device=device)
    assert report["results"][0]["suites"] == in_memory["suites"]
    assert list(in_memory["suites"]["imagenet-c"]["miou_by_level"]["contrast"]) == ["2", "4"]
    assert (in_memory["mpc"], in_memory["robustness"]) == (None, None)
    assert "needs all 75" in report["notes"][0]


def test_a_plug_in_suite_is_scored_and_its_parts_can_be_joined(monkeypatch):
    def darken(batch, draws, factor):
        return batch.images * factor

    entries = [Corruption("dusk", darken, {"factor": (1, 0.5)}), Corruption("dusk-s", darken, {"factor": (0.1,)})]
    monkeypatch.setitem(suites.SUITES, "night", Suite("night", entries))
    three_class_set()
    whole = result(corruptions=True, suite="night")
    table = whole["suites"]["night"]["miou_by_level"]
    assert table["dusk"]["1"] == whole["miou"]
    assert whole["mpc"] == pytest.approx((np.mean(list(table["dusk"].values())) + table["dusk-s"]["1"]) / 2)
    for name in ("dusk", "dusk-s"):
        assert result(corruptions=True, suite="night", corruption=name, output=name)["mpc"] is None
    assert result((), (), join=["dusk", "dusk-s"]) == whole
    result(corruptions=True, suite="night", seed=1, output="other")
    with pytest.raises(UsageError, match=r"(?s)different ways.*seed: 0 there, 1 now"):
        result((), (), join=["dusk", "other"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suite": "imagenet-c"}, "`suite` needs `corruptions=True`"),
        ({"corruptions": True, "suite": "imagenet"}, "Did you mean 'imagenet-c'"),
        ({"corruptions": True, "suite": "imagenet-c", "corruption": "fog"}, "32 pixels a side"),
        ({"corruptions": True, "reference": "nobody"}, "Unknown `reference`"),
        ({"name": ["a", "b"]}, "given 2 times, for 1 model"),
    ],
)
def test_wrong_calls_are_refused_before_any_scoring(options, message, monkeypatch):
    three_class_set()
    monkeypatch.setattr(measuring.Measurer, "count", None)
    with pytest.raises(UsageError, match=message):
        result(**options)
