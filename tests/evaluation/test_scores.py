import dataclasses
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from dataforge import UsageError
from dataforge.datasets.profiles.cityscapes import CITYSCAPES
from dataforge.engine.recipes import read_recipe
from dataforge.evaluation.benchmarks.shape_bias import cdsb
from dataforge.evaluation.counts import Counts
from dataforge.evaluation.metrics import Confusion, Runs
from dataforge.evaluation.networks.attacks import attack_directions
from dataforge.shards.reader import ShardSet
from tests.evaluation.helpers import NINETEEN, THREE, cityscapes, evaluate, read_csv, result, three_class_set
from tests.helpers import generate, labelled_folder, noise, read, save
from tests.support import factories

# CDSB, then the mIoU on shuffled and on EED data.
TABLE_I = [
    (0.48, 29.83, 19.90), (0.86, 11.66, 50.34), (0.84, 15.13, 56.23), (0.77, 13.75, 32.90), (0.79, 15.19, 40.93),
    (0.78, 15.44, 40.08), (0.79, 15.90, 41.42), (0.61, 23.31, 25.52), (0.66, 20.80, 28.47), (0.68, 19.64, 30.04),
    (0.79, 15.12, 39.52), (0.65, 24.49, 32.54), (0.83, 14.74, 50.59), (0.82, 16.37, 54.22), (0.81, 14.50, 43.48),
    (0.81, 14.16, 43.25), (0.79, 15.05, 40.47), (0.78, 15.21, 38.99),
]  # fmt: skip


def test_cdsb_gives_every_row_of_the_papers_table():
    for published, texture, shape in TABLE_I:
        found = cdsb(shape, texture, CITYSCAPES.cdsb.shape_norm, CITYSCAPES.cdsb.texture_norm)
        assert round(float(found), 2) == published


def test_iou_by_hand():
    label, predicted = np.uint8([[0, 0, 0, 1, 1, 255]]), np.uint8([[0, 0, 2, 1, 255, 3]])
    confusion = Confusion(Counts.of([0], Runs.of(label[None], predicted[None]), 4).confusion)
    assert confusion.iou() == pytest.approx([200 / 3, 50, 0, np.nan], nan_ok=True)
    assert (confusion.miou(), confusion.miou({0})) == (pytest.approx(350 / 9), 25)
    assert confusion.counts[1].tolist() == [0, 1, 0, 0, 1]


def test_foreground_and_background_and_ignored_classes():
    three_class_set()
    scored = result(foreground=["class 0", "class 2"], ignore_class="class 2")
    first, second, _ = scored["iou"].values()
    assert [scored["foreground_miou"], scored["background_miou"]] == pytest.approx([first, second])
    assert scored["miou"] == pytest.approx((first + second) / 2)
    assert result()["foreground_miou"] is None


def test_intervals_are_those_of_a_plain_bootstrap_and_differences_are_paired():
    # Each image is one class, of which a known share is right. The second folder has one more pixel right in each.
    right = np.random.default_rng(0).integers(5, 95, 40)
    for number, count in enumerate(right):
        save(f"images/{number}.png", noise(100, 1))
        save(f"labels/{number}.png", np.zeros((1, 100), np.uint8))
        for folder, extra in (("a", 0), ("b", 1)):
            save(f"{folder}/{number}.png", np.where(np.arange(100) < count + extra, 0, 255).astype(np.uint8)[None])
    generate(input="images", labels="labels")
    report = evaluate(model=(), predictions=["a", "b"])
    resampled = np.random.default_rng(1).choice(right, (5000, 40)).mean(1)
    assert report["results"][0]["miou"] == pytest.approx(right.mean())
    assert report["results"][0]["intervals"]["miou"] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=1)
    (difference,) = report["differences"]
    assert (difference["name"], difference["minus"]) == ("b", "a")
    assert difference["scores"]["miou"]["interval"] == pytest.approx([1, 1])
    rows = read_csv("report/images.csv")
    assert {row["image"]: float(row["miou"]) for row in rows if row["model"] == "a"} == {
        f"{number}.png": count for number, count in enumerate(right)
    }
    worst = re.findall(r'"caption">(\d+)\.png, clean', Path("report/report.html").read_text())
    assert [right[int(number)] for number in worst[:3]] == sorted(right)[:3]


def test_fgsm_by_hand():
    # Red leads green by 6, 12, 24 and 100 grey levels, and an attack of strength s takes 2 s of the lead.
    save("images/a.png", np.uint8([[[100 + lead, 100, 0] for lead in (6, 12, 24, 100)]]))
    save("labels/a.png", np.zeros((1, 4), np.uint8))
    generate(input="images", labels="labels")
    scored = result("out", "tests.support.factories:red_against_green", fgsm=True)
    expected = {"2": 100, "4": 75, "8": 50, "16": 25, "32": 25}
    assert scored["fgsm_by_strength"] == {"untargeted": expected, "least_likely": expected}
    assert scored["fgsm"] == {"untargeted": 55, "least_likely": 55}


def test_the_untargeted_attack_follows_the_label_and_the_other_the_prediction():
    image, label = torch.tensor([[[2.0, 2.0]], [[1.0, 1.0]], [[0.0, 0.0]]]), torch.tensor([[1, 255]])
    directions = attack_directions(lambda batch: batch, image[None], label[None])
    assert directions["untargeted"][0, :, 0].T.tolist() == [[1, -1, 1], [0, 0, 0]]
    assert directions["least_likely"][0, :, 0].T.tolist() == [[-1, -1, 1]] * 2


def test_cdsb_needs_the_right_twins_and_never_borrows_constants():
    source = labelled_folder(2)
    for kind, output, options in (("original", "out", {}), ("eed", "shape", {"steps": 2}), ("shuffle", "texture", {})):
        generate(kind, **source, output=output, **options)
    cues = {"shape": "shape", "texture": "texture"}
    report = evaluate(model=THREE, **cues)
    assert report["results"][0]["cdsb"] is None
    assert "`shape_norm`" in report["notes"][0]
    scored = result(**cues, shape_norm=2, texture_norm=3)
    assert scored["cdsb"] == cdsb(result("shape")["miou"], result("texture")["miou"], 2, 3)

    models = {"model": [factories.colours(3, seed) for seed in range(3)], "name": ["a", "a", "b"]}
    runs = evaluate(**models, **cues, calibrate=True)["results"]
    shapes, textures = ([one[f"{cue}_miou"] for one in runs] for cue in cues)
    assert [runs[0]["shape_norm"], runs[0]["texture_norm"]] == pytest.approx([np.mean(shapes), np.mean(textures)])
    last = evaluate((), (), "joined", join="report", shape_oracle="a", texture_oracle="b")["results"][2]
    assert last["cdsb"] == pytest.approx(cdsb(shapes[2], textures[2], np.mean(shapes[:2]), textures[2]))

    with pytest.raises(UsageError, match="several models"):
        result(**cues, calibrate=True)
    with pytest.raises(UsageError, match="`shape` needs shards of `kind='eed'`"):
        result(shape="texture", texture="shape")
    generate(**source, output="fewer", limit=1)
    with pytest.raises(UsageError, match="no twin of `data`"):
        result("fewer", **cues)


def test_the_published_constants_hold_only_for_the_papers_twins():
    cityscapes()
    for kind, options in (("original", {}), ("eed", {"steps": 1}), ("shuffle", {})):
        generate(kind, "in", kind, **options)
    with pytest.raises(UsageError, match=r"`steps` 1, .* 5792"):
        evaluate("original", shape="eed", texture="shuffle")
    generate("eed", "in", "eed", overwrite=True)
    options = {"model": NINETEEN, "shape": "eed", "texture": "shuffle"}
    assert 0 < evaluate("original", **options)["results"][0]["cdsb"] < 1
    generate("shuffle", "in", "shuffle", n=1, overwrite=True)
    with pytest.raises(UsageError, match=r"`n` 1, .* 128"):
        evaluate("original", **options)
    assert evaluate("original", **options, shape_norm=1, texture_norm=1)["results"][0]["cdsb"]


def test_a_twin_is_matched_by_what_it_was_made_from():
    source, noisy = labelled_folder(3), {"corruption": "noise", "level": 0.1}
    for kind, options in (("original", {}), ("eed", {"steps": 2}), ("shuffle", {})):
        generate(kind, **source, output=kind, **options)
        generate("corrupt", kind, f"noisy-{kind}", **noisy)
    generate("corrupt", **source, output="noisy-files", **noisy)
    shutil.copytree("data", "other")
    save("other/images/1.png", noise(24, 16, 50))
    generate("corrupt", "other/images", "noisy-other", labels="other/labels", **noisy)

    def scored(corrupted):
        results = evaluate(["eed", "original"], THREE, corrupted=corrupted)["results"]
        return [result["data"] for result in results if result["robustness"] is not None]

    assert scored("noisy-files") == scored("noisy-original") == ["original"]
    assert scored("noisy-eed") == ["eed"]
    for twin, reason in (("noisy-shuffle", "made from shuffle-128"), ("noisy-other", "other files of the same names")):
        with pytest.raises(UsageError, match=reason):
            scored(twin)
    for name in ("original", "noisy-files"):  # as the first release left them
        shards = ShardSet(name)
        dataclasses.replace(shards.manifest, origin=None).write(shards.store)
    assert scored("noisy-files") == ["original"]


def test_the_dg_mean_leaves_acdc_out():
    layouts = ["cityscapes", "bdd100k", "mapillary", "acdc"]
    for number, layout in enumerate(layouts):
        cityscapes(f"in-{layout}", number + 1)
        generate(input=f"in-{layout}", output=layout)
        shards = ShardSet(layout)
        dataclasses.replace(shards.manifest, layout=layout).write(shards.store)
    report = evaluate(layouts, NINETEEN)
    assert report["dg_mean"] == {NINETEEN: pytest.approx(np.mean([r["miou"] for r in report["results"][:3]]))}
    assert float(read_csv("report/tables/sets.csv")[0]["DG mean"]) == pytest.approx(report["dg_mean"][NINETEEN], 1e-3)
    assert evaluate(layouts[:2], NINETEEN)["dg_mean"] == {}


def test_the_pascal_recipe_has_the_training_sets_of_both_oracles():
    jobs = read_recipe("texture-bias-pascal", {"stylizer": "compact"})
    (shuffle, options), (eed, _) = jobs["shuffle-64"], jobs["eed-mild"]
    assert (shuffle.n, options.split, eed.steps) == (64, None, 8191)


def test_subsets_are_seeded_and_nested():
    source = labelled_folder(12, (2, 2))

    def subset(limit, seed):
        generate(**source, limit=limit, subset_seed=seed, overwrite=True)
        return set(read())

    assert subset(3, 1) < subset(6, 1) != subset(6, 2)
