import argparse
import json
from pathlib import Path

import pytest

from dataforge.evaluation.networks import predictor
from tests.evaluation.helpers import THREE, evaluate, result, three_class_set
from tests.helpers import generate, in_processes, noise, save
from tests.support import factories


@pytest.fixture
def counted(monkeypatch):
    """Lists the images as they are counted, one to a group, and stops the run after `stop_after` of them."""
    count, seen = predictor.NetworkPredictor.count, argparse.Namespace(images=[], stop_after=None)

    def watched(self, variants, groups):
        for group, counts in zip(groups, count(self, variants, groups)):
            if len(seen.images) == seen.stop_after:
                raise KeyboardInterrupt
            seen.images += group
            yield counts

    monkeypatch.setattr(predictor.NetworkPredictor, "count", watched)
    monkeypatch.setattr(predictor.NetworkPredictor, "group_size", lambda self, size: 1)
    return seen


def stopped(counted, after, **options):
    counted.images, counted.stop_after = [], after
    with pytest.raises(KeyboardInterrupt):
        result(**options)
    counted.images, counted.stop_after = [], None


def test_a_stopped_evaluation_resumes_with_the_same_report(counted):
    three_class_set(5)
    options = {"corruptions": True, "corruption": "noise", "save_predictions": "masks"}
    expected = result(**options | {"output": "at-once", "save_predictions": "expected"})
    stopped(counted, 2, **options)
    stopped(counted, 3 + 1, **options)
    assert result(**options) == expected
    assert counted.images == [1, 2, 3, 4]
    assert Path("report/report.html").read_bytes() == Path("at-once/report.html").read_bytes()
    assert len(list(Path("masks").glob("*.png"))) == 5
    assert not Path("report/.dataforge-counts").exists()


def test_counts_of_other_weights_or_settings_or_damaged_ones_are_not_resumed(counted):
    three_class_set(3)
    stopped(counted, 2)
    for options in ({"model": factories.colours(3, 1)}, {"resize": 32}):
        result(**options)
    (part,) = Path("report/.dataforge-counts").iterdir()
    part.write_bytes(part.read_bytes()[:-50])
    result()
    assert counted.images == [0, 1, 2] * 3


def test_three_processes_give_the_counts_of_one_even_if_one_has_no_image():
    for number, width in enumerate([24, 30, 24, 24, 30]):
        save(f"images/{number}.png", noise(width, 16, number))
        save(f"labels/{number}.png", noise(width, 16, number, (), 3))
    generate(input="images", labels="labels", shard_size=3)
    expected = evaluate(model=THREE, predictions="labels")["results"]
    options = "--model", THREE, "--predictions", "labels", "--data", "out", "--save-predictions", "masks"
    in_processes(3, "-m", "dataforge", "eval", *options, "--output", "shared")
    assert json.loads(Path("shared/report.json").read_text())["results"] == expected
    assert len(list(Path("masks").glob("*.png"))) == 5
