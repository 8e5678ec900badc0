import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import dataforge
from dataforge import UsageError
from dataforge.datasets.profiles.cityscapes import CITYSCAPES_IDS
from dataforge.datasets.profiles.street import STREET
from dataforge.evaluation import metrics
from dataforge.evaluation.attacks import STRENGTHS, attacked
from dataforge.evaluation.scoring import Exam
from dataforge.models.checkpoint import load_model, model_file
from dataforge.shards.reader import ShardSet
from tests.helpers import DEVICES, generate, in_processes, labelled_folder, noise, read, run, save

# CDSB, then the mIoU on shuffled and on EED data.
TABLE_I = [
    (0.48, 29.83, 19.90), (0.86, 11.66, 50.34), (0.84, 15.13, 56.23), (0.77, 13.75, 32.90), (0.79, 15.19, 40.93),
    (0.78, 15.44, 40.08), (0.79, 15.90, 41.42), (0.61, 23.31, 25.52), (0.66, 20.80, 28.47), (0.68, 19.64, 30.04),
    (0.79, 15.12, 39.52), (0.65, 24.49, 32.54), (0.83, 14.74, 50.59), (0.82, 16.37, 54.22), (0.81, 14.50, 43.48),
    (0.81, 14.16, 43.25), (0.79, 15.05, 40.47), (0.78, 15.21, 38.99),
]  # fmt: skip


def evaluate(data, model="tests.support.factories:colours", **options):
    report = dataforge.evaluate(
        data=data, model=model, output="report", quiet=True, **{"device": "cpu", "overwrite": True} | options
    )
    assert json.loads(Path("report/report.json").read_text()) == report
    return report


def test_cdsb_gives_every_row_of_the_papers_table():
    for published, texture, shape in TABLE_I:
        assert round(metrics.cdsb(shape, texture, *metrics.PUBLISHED_CDSB["cityscapes"].norms), 2) == published


def test_iou_by_hand():
    label, predicted = torch.tensor([0, 0, 0, 1, 1, 255]), torch.tensor([0, 0, 2, 1, 255, 3])
    confusion = metrics.Confusion(metrics.count_pairs(label, predicted, 4).numpy())
    assert confusion.iou() == [pytest.approx(200 / 3), 50, 0, None]
    assert (confusion.miou(), confusion.miou({0}), confusion.pixel_accuracy()) == (pytest.approx(350 / 9), 25, 60)
    assert metrics.mean_over_types({"a": {"1": 10, "2": 20, "3": 30}, "b": {"1": 40}}) == 30


def cityscapes(root="in", frames=2):
    for frame in range(frames):
        save(f"{root}/leftImg8bit/val/ulm/ulm_0_{frame}_leftImg8bit.png", noise(40, 30, frame))
        save(f"{root}/gtFine/val/ulm/ulm_0_{frame}_gtFine_labelIds.png", noise(40, 30, frame, (), 30))


def test_saved_predictions_score_as_with_the_official_scripts(monkeypatch):
    monkeypatch.setattr(np, "in1d", np.isin, raising=False)  # which they still call
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official

    cityscapes()
    generate(input="in")
    for frame, name in enumerate(["ulm_0_0_leftImg8bit.png", "val/ulm/ulm_0_1.png"]):
        label = read()[f"leftImg8bit/val/ulm/ulm_0_{frame}_leftImg8bit.png"].label
        predicted = np.where(noise(40, 30, 7, (), 2) & (label < 255), label, noise(40, 30, 8, (), 17))
        save(f"predicted/{name}", predicted)
        save(f"raw/{frame}.png", CITYSCAPES_IDS.to_stored(predicted))
    official.args.quiet, official.args.evalInstLevelScore, official.args.exportFile = (
        True,
        False,
        "official/result.json",
    )
    pairs = (sorted(map(str, Path(folder).rglob("*.png"))) for folder in ("raw", "in/gtFine"))
    expected = official.evaluateImgLists(*pairs, official.args)["averageScoreClasses"]
    assert evaluate("out", (), predictions="predicted")["results"][0]["miou"] == pytest.approx(100 * expected)

    for wrong, message in ((noise(40, 30, 0, (), 34), "train ids"), (noise(20, 15, 0, (), 3), "20x15")):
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


@pytest.mark.parametrize("device", DEVICES)
def test_corruptions_in_memory_and_from_shards_give_equal_results(device):
    options = {"split": "val", "resize": 48, "limit": 2, "device": device}
    generate(**options)
    generate("corrupt", output="corrupted", **options)
    (in_memory,) = evaluate("out", corruptions=True, device=device)["results"]
    assert evaluate("out", corrupted="corrupted", device=device)["results"] == [in_memory]
    curves = in_memory["corrupted_miou_by_level"]
    assert sum(map(len, curves.values())) == 44
    assert curves["noise"]["0"] == pytest.approx(in_memory["miou"]) != curves["noise"]["0.9"]
    assert in_memory["robustness"] == pytest.approx(np.mean(list(in_memory["robustness_by_type"].values())))
    assert "not the paper's 44" in evaluate("out", corrupted="corrupted/low-pass-7")["notes"][0]


def test_fgsm_by_hand():
    # Red leads green by 6, 12, 24 and 100 grey levels, and an attack of strength s takes 2 s of the lead.
    save("images/a.png", np.uint8([[[100 + lead, 100, 0] for lead in (6, 12, 24, 100)]]))
    save("labels/a.png", np.zeros((1, 4), np.uint8))
    generate(input="images", labels="labels")
    (result,) = evaluate("out", "tests.support.factories:red_against_green", fgsm=True)["results"]
    expected = {"2": 100, "4": 75, "8": 50, "16": 25, "32": 25}
    assert result["fgsm_by_strength"] == {"untargeted": expected, "least_likely": expected}
    assert result["fgsm"] == {"untargeted": 55, "least_likely": 55}


def test_the_untargeted_attack_follows_the_label_and_the_other_the_prediction():
    image, label = torch.tensor([[[2.0, 2.0]], [[1.0, 1.0]], [[0.0, 0.0]]]), torch.tensor([[1, 255]])
    changes = [one - image for one in attacked(lambda batch: batch, image, label)]
    assert changes[0][:, 0].T.tolist() == [[2, -2, 2], [0, 0, 0]]
    assert changes[len(STRENGTHS)][:, 0].T.tolist() == [[-2, -2, 2]] * 2


def test_cdsb_needs_the_right_twins_and_never_borrows_constants(small_sets):
    data, shape, texture = small_sets(), small_sets("eed", steps=20), small_sets("shuffle")
    report = evaluate(data, shape=shape, texture=texture)
    assert report["results"][0]["cdsb"] is None
    assert "--shape-norm" in report["notes"][0]
    (result,) = evaluate(data, shape=shape, texture=texture, shape_norm=2, texture_norm=3)["results"]
    assert result["cdsb"] == metrics.cdsb(*(evaluate(twin)["results"][0]["miou"] for twin in (shape, texture)), 2, 3)
    with pytest.raises(UsageError, match="`shape` needs shards of `kind='eed'`"):
        evaluate(data, shape=texture, texture=shape)
    with pytest.raises(UsageError, match="no twin of `data`"):
        evaluate(small_sets(split="val"), shape=shape, texture=texture)


def test_the_published_constants_hold_only_for_the_papers_twins():
    cityscapes()
    for kind, options in (("original", {}), ("eed", {"steps": 1}), ("shuffle", {})):
        generate(kind, "in", kind, **options)
    with pytest.raises(UsageError, match=r"`steps` 1, .* 5792"):
        evaluate("original", shape="eed", texture="shuffle")
    generate("eed", "in", "eed", overwrite=True)
    options = {"model": "tests.support.factories:nineteen_classes", "shape": "eed", "texture": "shuffle"}
    assert 0 < evaluate("original", **options)["results"][0]["cdsb"] < 1
    generate("shuffle", "in", "shuffle", n=1, overwrite=True)
    with pytest.raises(UsageError, match=r"`n` 1, .* 128"):
        evaluate("original", **options)
    assert evaluate("original", **options, shape_norm=1, texture_norm=1)["results"][0]["cdsb"]


def test_a_twin_is_matched_by_what_it_was_made_from():
    source, noisy = labelled_folder(3), {"corruption": "noise", "level": 0.1}
    for kind in ("original", "voronoi", "shuffle"):
        generate(kind, **source, output=kind)
        generate("corrupt", kind, f"noisy-{kind}", **noisy)
    generate("corrupt", **source, output="noisy-files", **noisy)
    shutil.copytree("data", "other")
    save("other/images/1.png", noise(24, 16, 50))
    generate("corrupt", "other/images", "noisy-other", labels="other/labels", **noisy)

    def scored(corrupted):
        results = evaluate(["voronoi", "original"], "tests.support.factories:three_classes", corrupted=corrupted)[
            "results"
        ]
        return [result["data"] for result in results if result["robustness"] is not None]

    assert scored("noisy-files") == scored("noisy-original") == ["original"]
    assert scored("noisy-voronoi") == ["voronoi"]
    for twin, reason in (("noisy-shuffle", "made from shuffle-128"), ("noisy-other", "other files of the same names")):
        with pytest.raises(UsageError, match=reason):
            scored(twin)
    for name in ("original", "noisy-files"):  # as the first release left them
        shards = ShardSet(name)
        dataclasses.replace(shards.manifest, origin=None).write(shards.store)
    assert scored("noisy-files") == ["original"]


def test_a_report_is_replaced_only_by_one_that_has_its_scores(small_sets, monkeypatch):
    data = small_sets(split="val")
    evaluate(data, overwrite=False)
    evaluate(data, overwrite=False, fgsm=True)
    first = Path("report/report.json").read_bytes()
    monkeypatch.setattr(Exam, "result", None)  # refusals come before any scoring
    for options in ({}, {"model": "tests.support.factories:three_classes", "fgsm": True}):
        with pytest.raises(UsageError, match="`overwrite"):
            evaluate(data, overwrite=False, **options)
    assert Path("report/report.json").read_bytes() == first
    shutil.rmtree("report")
    Path("report").mkdir()
    Path("report/report.json").write_text('{"mine": 1}')
    with pytest.raises(UsageError, match="not known to be from dataforge"):
        evaluate(data, overwrite=False)
    with pytest.raises(UsageError, match="write to"):
        dataforge.evaluate(data=data, model="tests.support.factories:colours", output="/proc/self")


def test_7_images_on_1_2_or_3_ranks_give_the_same_counts():
    generate(**labelled_folder(7), shard_size=5)
    expected = evaluate("out", "tests.support.factories:three_classes")["results"]
    for ranks in (2, 3):
        in_processes(
            ranks,
            "-m",
            "dataforge",
            "eval",
            "--model",
            "tests.support.factories:three_classes",
            "--data",
            "out",
            "--output",
            ranks,
        )
        assert json.loads(Path(f"{ranks}/report.json").read_text())["results"] == expected


def test_synthia_runs_are_scored_on_16_classes_and_other_classes_are_refused(small_sets):
    cityscapes()
    generate(input="in")
    path = dataforge.train(data="out", model="segformer-b0", steps=1, output="run", quiet=True)
    model, card = load_model(path)
    path.write_bytes(model_file(model, dataclasses.replace(card, trained_on=[{"layout": "synthia"}])))
    report = evaluate("out", "run")
    scored = [iou for name, iou in report["results"][0]["iou"].items() if name not in ("terrain", "truck", "train")]
    assert report["results"][0]["miou"] == pytest.approx(np.mean([iou for iou in scored if iou is not None]))
    assert "16 classes" in report["notes"][0]
    for model in ("run", "tests.support.factories:three_classes"):
        with pytest.raises(UsageError, match="classes"):
            evaluate(small_sets(), model)


def test_a_transformers_model_whole_or_in_windows():
    cityscapes()
    generate(input="in", resize=90)
    names = [name.replace("motorcycle", "motorbike") for name, _ in STREET]
    small = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    torch.manual_seed(0)
    config = transformers.SegformerConfig(id2label=dict(enumerate(names)), initializer_range=0.5, **small)
    network = transformers.SegformerForSemanticSegmentation(config).eval()
    processor = transformers.SegformerImageProcessor(do_resize=False, image_mean=[0.2] * 3, image_std=[0.9] * 3)
    network.save_pretrained("model"), processor.save_pretrained("model")
    for source, sample in read().items():
        outputs = network(**processor(sample.image, return_tensors="pt"))
        save(
            f"predicted/{source}", processor.post_process_semantic_segmentation(outputs, [(90, 120)])[0].byte().numpy()
        )
    ours, theirs = evaluate("out", "model", predictions="predicted")["results"]
    assert np.abs(np.subtract(ours["confusion"], theirs["confusion"])).sum() <= 4
    assert evaluate("out", "model", window="64x64")["results"][0]["confusion"] != ours["confusion"]
    network.config.id2label = dict(enumerate([names[1], names[0], *names[2:]]))
    network.save_pretrained("model")
    with pytest.raises(UsageError, match="other classes"):
        evaluate("out", "model")


def test_mask2former_predicts_as_its_own_processor_does():
    generate(**labelled_folder(2, size=(384, 384)))  # the size at which the processor compares the masks
    torch.manual_seed(0)
    backbone = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[1, 2, 3, 4])
    widths = dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"), 32)
    config = transformers.Mask2FormerConfig(
        backbone_config=backbone, num_labels=3, encoder_layers=1, decoder_layers=2, num_queries=6, **widths
    )
    network = transformers.Mask2FormerForUniversalSegmentation(config).eval()
    for name, parameter in network.named_parameters():  # or every query would give the same mask and class
        if any(part in name for part in ("queries_features", "class_predictor", "mask_embedder")):
            torch.nn.init.normal_(parameter)
    processor = transformers.Mask2FormerImageProcessor(do_resize=False)
    network.save_pretrained("model"), processor.save_pretrained("model")
    for source, sample in read().items():
        outputs = network(**processor(sample.image, return_tensors="pt"))
        (ids,) = processor.post_process_semantic_segmentation(outputs, [(384, 384)])
        assert len(ids.unique()) > 1
        save(f"predicted/{source}", ids.byte().numpy())
    ours, theirs = evaluate("out", "model", predictions="predicted")["results"]
    assert np.abs(np.subtract(ours["confusion"], theirs["confusion"])).sum() <= 600  # where all masks underflow


def test_the_dg_mean_leaves_acdc_out():
    layouts = ["cityscapes", "bdd100k", "mapillary", "acdc"]
    for number, layout in enumerate(layouts):
        cityscapes(f"in-{layout}", number + 1)
        generate(input=f"in-{layout}", output=layout)
        shards = ShardSet(layout)
        dataclasses.replace(shards.manifest, layout=layout).write(shards.store)
    report = evaluate(layouts, "tests.support.factories:nineteen_classes")
    assert report["dg_mean"] == {
        "tests.support.factories:nineteen_classes": pytest.approx(np.mean([r["miou"] for r in report["results"][:3]]))
    }
    assert evaluate(layouts[:2], "tests.support.factories:nineteen_classes")["dg_mean"] == {}


def test_the_page_needs_nothing_else_and_names_stay_text():
    source, name = labelled_folder(2), "<script>$a_$ & {{7*7}}"
    Path("classes.txt").write_text(f"{name}\nb\nc")
    for kind, output in (("original", name), ("eed", "shape"), ("shuffle", "texture")):
        generate(kind, **source, classes="classes.txt", output=output)
    cues = "--shape", "shape", "--texture", "texture", "--shape-norm", 1, "--texture-norm", 1
    ran = run(
        "eval",
        "--model",
        "tests.support.factories:three_classes",
        "--data",
        name,
        *cues,
        "--corruptions",
        "--fgsm",
        "--output",
        "report",
    )
    page = Path("report/report.html").read_text()
    assert (ran.status, name in ran.out, "robustness" in ran.out) == (0, True, True)
    assert "<script" not in page
    assert page.count("&lt;script&gt;$a_$ &amp; {{7*7}}") == 3
    assert {source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
    assert page.count("image/svg+xml") == 3
