import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dataforge import UsageError
from dataforge.datasets.profiles.cityscapes import CITYSCAPES_IDS
from tests.evaluation.helpers import NINETEEN, THREE, cityscapes, evaluate, result, three_class_set
from tests.helpers import generate, noise, read, run, save
from tests.support import factories


def test_saved_predictions_score_as_with_the_official_scripts(monkeypatch):
    monkeypatch.setattr(np, "in1d", np.isin, raising=False)  # which they still call
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official

    cityscapes()
    generate(input="in")
    for frame, name in enumerate(["ulm_0_0_leftImg8bit.png", "val/ulm/ulm_0_1.png"]):
        label = read()[f"leftImg8bit/val/ulm/ulm_0_{frame}_leftImg8bit.png"].label
        predicted = np.where(noise(40, 30, 7, (), 2) & (label < 255), label, noise(40, 30, 8, (), 17))
        save(f"predicted/{name}", predicted)
        save(f"raw/ulm_0_{frame}_gtFine_labelIds.png", CITYSCAPES_IDS.to_stored(predicted))
    official.args.quiet, official.args.evalInstLevelScore, official.args.exportFile = (
        True,
        False,
        "official/result.json",
    )
    pairs = (sorted(map(str, Path(folder).rglob("*.png"))) for folder in ("raw", "in/gtFine"))
    expected = official.evaluateImgLists(*pairs, official.args)["averageScoreClasses"]
    assert evaluate("out", (), predictions="predicted")["results"][0]["miou"] == pytest.approx(100 * expected)
    as_stored = result(model=(), predictions="raw")
    assert (as_stored["miou"], as_stored["settings"]["prediction_ids"]) == (pytest.approx(100 * expected), "stored")

    for wrong, message in ((noise(40, 30, 0, (), 60), "train ids"), (noise(20, 15, 0, (), 3), "20x15")):
        save("predicted/val/ulm/ulm_0_1.png", wrong)
        with pytest.raises(UsageError, match=rf"ulm_0_1\.png.*{message}"):
            evaluate("out", (), predictions="predicted")
    Path("predicted/val/ulm/ulm_0_1.png").unlink()
    with pytest.raises(UsageError, match=r"(?s)no PNG.*ulm_0_1_leftImg8bit"):
        evaluate("out", (), predictions="predicted")


def test_predictions_with_the_same_name_go_by_their_folders():
    for number, folder in enumerate("xy"):
        save(f"images/{folder}/1.png", noise(4, 4))
        save(f"labels/{folder}/1.png", np.full((4, 4), number, np.uint8))
    generate(input="images", labels="labels")
    assert evaluate("out", (), predictions="labels")["results"][0]["miou"] == 100
    with pytest.raises(UsageError, match="of their own"):
        evaluate("out", (), predictions="labels/x")


def test_black_and_white_masks_score_100_against_themselves():
    save("images/a.png", noise(8, 8))
    save("labels/a_mask.png", 255 * noise(8, 8, 0, (), 2))
    save("ids/a.png", noise(8, 8, 0, (), 2))
    generate(input="images", labels="labels")
    assert [one["miou"] for one in evaluate(model=(), predictions=["labels", "ids"])["results"]] == [100, 100]


@pytest.mark.parametrize("stored", ["numbers", "colours", "palette", "jpeg"])
def test_masks_are_read_by_the_rules_of_their_labels(stored):
    ids = noise(2, 2, 1, (), 3).repeat(8, 0).repeat(8, 1)
    colours = np.uint8([[10, 0, 0], [0, 200, 0], [0, 0, 90]])
    options = {"classes": "classes.txt"}
    Path("classes.txt").write_text("a 10 0 0\nb 0 200 0\nc 0 0 90")
    if stored == "numbers":
        Path("classes.txt").write_text("0 background\n128 cell\n255 nucleus")
        save("labels/a.png", np.uint8([0, 128, 255])[ids])
    elif stored == "colours":
        save("labels/a.png", colours[ids])
    elif stored == "palette":
        picture = Image.fromarray(7 - ids)
        picture.putpalette([0] * 15 + colours[::-1].ravel().tolist())
        save("labels/a.png", picture)
    else:
        ids, options = np.minimum(ids, 1), {"threshold": 128}
        save("labels/a.jpg", 250 * ids)
    assert len(np.unique(ids)) > 1
    save("images/a.png", noise(16, 16))
    save("train-ids/a.png", ids)
    generate(input="images", labels="labels", **options)
    assert [one["miou"] for one in evaluate(model=(), predictions=["labels", "train-ids"])["results"]] == [100, 100]


def test_ids_from_1_are_never_taken_for_train_ids_without_a_word():
    stored = 1 + noise(8, 8, 0, (), 149)
    save("in/images/validation/ADE_val_1.jpg", noise(8, 8))
    save("in/annotations/validation/ADE_val_1.png", stored)
    save("from-0/ADE_val_1.png", stored - 1)
    generate(input="in", split="val")
    with pytest.raises(UsageError, match=r"two ways.* 0% .* 100% .*`prediction_ids='stored'`"):
        result(model=(), predictions="in/annotations")
    assert result(model=(), predictions="in/annotations", prediction_ids="stored")["miou"] == 100
    assert result(model=(), predictions="from-0")["miou"] == 100


def test_predictions_for_twins_give_the_scores_of_their_model():
    three_class_set()
    generate("eed", "out", "shape", steps=2)
    generate("shuffle", "out", "texture")
    generate("corrupt", "out", "corrupted", corruption="noise", level=[0.1, 0.9])
    twins = {"shape": "shape", "texture": "texture", "corrupted": "corrupted", "shape_norm": 1, "texture_norm": 2}
    for data in ("out", "shape", "texture", "corrupted/noise-0.1"):
        result(data, save_predictions=f"masks/{Path(data).name}".removesuffix("/out"))
    with pytest.raises(UsageError, match=r"needs a subfolder noise-0\.9"):
        result(model=(), predictions="masks", **twins)
    result("corrupted/noise-0.9", save_predictions="masks/noise-0.9")
    by_model, by_masks = evaluate(model=THREE, predictions="masks", **twins)["results"]
    for field in ("miou", "cdsb", "robustness", "corrupted_miou_by_level", "intervals"):
        assert by_masks[field] == by_model[field] is not None


def test_masks_are_saved_for_an_unlabelled_set_and_replace_only_their_own():
    three_class_set()
    generate(input="data/images", output="unlabelled")
    result(save_predictions="expected")
    arguments = "eval", "--data", "unlabelled", "--save-predictions", "masks", "--model"
    assert [run(*arguments, THREE).status for _ in range(2)] == [0, 0]
    assert sorted(path.name for path in Path("masks").glob("*.png")) == ["0.png", "1.png"]
    assert Path("masks/1.png").read_bytes() == Path("expected/1.png").read_bytes()
    assert "not this model's mask" in run(*arguments, NINETEEN).err
    labels = Path("data/labels/0.png").read_bytes()
    with pytest.raises(UsageError, match="not replaced"):
        result(save_predictions="data/labels", overwrite=False, output="other")
    assert Path("data/labels/0.png").read_bytes() == labels
    with pytest.raises(UsageError, match="has no labels"):
        result("unlabelled")


def test_masks_can_be_saved_with_the_datasets_own_ids_and_in_a_folder_for_each_model():
    cityscapes(frames=1)
    generate(input="in")
    evaluate(model=NINETEEN, save_predictions="train")
    models = {"model": [NINETEEN, factories.colours(19, 1)], "name": ["../a", "b"]}
    evaluate(**models, save_predictions="stored", prediction_ids="stored")
    assert sorted(path.name for path in Path("stored").iterdir()) == ["a", "b"]
    train, stored = (np.array(Image.open(next(Path(folder).rglob("*.png")))) for folder in ("train", "stored/a"))
    assert np.array_equal(stored, CITYSCAPES_IDS.to_stored(train))


def test_predictions_are_scored_without_the_heavy_libraries():
    three_class_set()
    script = """import sys, dataforge
dataforge.evaluate(predictions="data/labels", data="out", output="report", quiet=True)
print(*{"torch", "numba", "matplotlib", "scipy", "pyarrow"} & set(sys.modules))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b"\n"
