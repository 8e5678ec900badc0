import colorsys
import errno
import functools
import math
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dataforge
from dataforge import DataforgeError, UsageError
from dataforge.core.size import Size
from dataforge.kinds.voronoi.weights import COMPACT
from dataforge.models.checkpoint import load_model
from dataforge.models.segmenter import Architecture, Term, make_segmenter
from dataforge.shards.reader import ShardSet
from dataforge.system.progress import Progress
from dataforge.training import colour
from dataforge.training import hyperparameters as hyperparameters
from dataforge.training.augmentation import Augmentation
from dataforge.training.options import TrainOptions
from dataforge.training.run_folder import RunFolder
from dataforge.training.samples import shuffled_index
from dataforge.training.supervised import cross_entropy
from tests.helpers import REAL_DEVICES, generate, in_processes, labelled_folder, noise, photo, run, save


def train(data, output="run", **options):
    quick = {"model": "segformer-b0", "crop": "64x64", "steps": 4, "device": "cpu", "pretrained": False, "workers": 0}
    return dataforge.train(data=data, output=output, quiet=True, **quick | options)


def test_cross_entropy_divides_by_all_pixels():
    label = torch.tensor([[[0, 255], [1, 255]]], dtype=torch.uint8)
    flat = torch.zeros(1, 2, 1, 1)
    assert cross_entropy([Term(1, flat), Term(0.4, flat)], label) == pytest.approx(1.4 * math.log(2) / 2)
    left = Term(1, flat, (slice(None), slice(0, 1)))
    assert cross_entropy([left], label, torch.tensor([[[1, 9], [0.5, 9]]])) == pytest.approx(0.75 * math.log(2))


def test_default_recipes_are_the_papers(small_sets, monkeypatch):
    def of(model):
        return hyperparameters.supervised_hyperparameters(
            TrainOptions(data="x", output="y", model=model), [ShardSet(small_sets())]
        )

    assert of("deeplabv3plus-r50").augmentation.crop == of("deeplabv3plus-r50").inference.window == (106, 64)
    monkeypatch.setattr(hyperparameters, "typical_size", lambda sets: Size(2048, 1024))
    deeplab, segformer = of("deeplabv3plus-r50"), of("segformer-b1")
    assert (deeplab.augmentation.crop, deeplab.steps, deeplab.batch_size) == ((1024, 512), 240_000, 2)
    assert (deeplab.inference.window, segformer.inference.stride) == (None, (768, 768))
    assert deeplab.lr * deeplab.rate_factor(120_000) == pytest.approx(0.0099 * 0.5**0.9 + 1e-4)
    assert [segformer.rate_factor(step) for step in (0, 750, 120_000)] == pytest.approx([1e-6, 0.4984, 0.5], rel=1e-3)
    groups = segformer.make_optimizer(make_segmenter(Architecture("segformer-b0", 3))).param_groups
    assert [(g["lr"], g["weight_decay"]) for g in groups] == [(6e-5, 0.01), (6e-5, 0), (pytest.approx(6e-4), 0.01)]


def test_augmentation_keeps_image_and_label_aligned_and_ignores_padding():
    label = noise(4, 3, 0, (), 8).repeat(30, 0).repeat(30, 1)
    padded = 0
    for seed in range(20):
        augment = Augmentation(Size(80, 70), zoom=(0.5, 2))
        image, ids = augment(np.dstack([label * 20] * 3), label, np.random.default_rng(seed))
        real = ids != 255
        assert (image[0][real] == 20 * ids[real]).float().mean() > 0.88
        assert (torch.tensor([124, 116, 104]) == image[:, ~real].T).all()
        padded += not real.all()
    assert 0 < padded < 20


def test_crops_are_balanced():
    label = np.zeros((10, 30), np.uint8)
    label[:, 15:] = 1
    crops = [Augmentation(Size(10, 10))(noise(30, 10), label, np.random.default_rng(seed))[1] for seed in range(40)]
    assert sum(0.25 < crop.float().mean() < 0.75 for crop in crops) >= 36


def test_saturation_and_hue_are_hsvs():
    pixel = torch.tensor([200.0, 120, 40]).view(3, 1, 1)
    hue, saturation, value = colorsys.rgb_to_hsv(200, 120, 40)
    for changed, expected in [
        (colour.scale_saturation(pixel, 0.5), (hue, saturation / 2, value)),
        (colour.scale_saturation(pixel, 1.5), (hue, 1, value)),
        (colour.turn_hue(pixel, 0.1), (hue + 0.1, saturation, value)),
    ]:
        assert changed.flatten().tolist() == pytest.approx(colorsys.hsv_to_rgb(*expected), abs=1e-3)


def test_each_epoch_visits_each_sample_once():
    first, second = ([shuffled_index(start + number, 9, 0) for number in range(9)] for start in (0, 9))
    assert sorted(first) == sorted(second) == list(range(9))
    assert first != second


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_a_model_learns_from_mixed_sets_and_logs_it(small_sets, device):
    data, val = [small_sets(), small_sets("shuffle", n=2)], small_sets(split="val")
    path = train(data, model="deeplabv3plus-r18", steps=40, batch_size=4, lr=0.05, val=val, device=device)
    _, card = load_model(path)
    assert (card.classes[0], [one["name"] for one in card.trained_on], card.step) == (
        "sky",
        ["original", "shuffle-2"],
        40,
    )
    logs = EventAccumulator("run/logs").Reload()
    assert len(logs.Scalars("val/mIoU")) == 10
    assert logs.Scalars("val/mIoU")[-1].value > 20
    assert logs.Scalars("loss/source")[-1].value < logs.Scalars("loss/source")[0].value


@pytest.mark.parametrize("options", [{"model": "deeplabv3plus-r18"}, {"uda": "sepico"}, {"uda": "mic"}], ids=str)
def test_a_resume_ends_where_an_undisturbed_run_does(small_sets, monkeypatch, options):
    options = options | ({"target": small_sets("voronoi")} if "uda" in options else {})
    expected = train(small_sets(), "undisturbed", **options).read_bytes()

    def interrupt(self, done, detail=""):
        if done == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "update", interrupt)
        train(small_sets(), checkpoint_every=2, **options)
    assert load_model(Path("run/model.safetensors"))[1].step == 2
    assert train(small_sets(), **options | {"workers": 1}).read_bytes() == expected


def test_other_settings_are_refused_and_a_diverging_run_stops(small_sets):
    train(small_sets(), steps=1)
    with pytest.raises(UsageError, match="steps: 1 there, 2 now"):
        train(small_sets(), steps=2)
    with pytest.raises(DataforgeError, match="Lower `lr`"):
        train(small_sets(), lr=1e30, overwrite=True)
    assert load_model(Path("run/model.safetensors"))[1].steps == 1


def test_a_run_knows_its_data_by_content_and_its_model_stays_until_the_next_is_finished(monkeypatch):
    source = labelled_folder(4, (64, 64))
    generate(**source)
    first = train("out", steps=2).read_bytes()
    shutil.copytree("out", "renamed")
    assert train("renamed", steps=2).read_bytes() == first
    save("data/labels/0.png", noise(64, 64, 99, (), 3))
    generate(**source)
    with pytest.raises(UsageError, match=r"(?s)`overwrite.*data: content"):
        train("out", steps=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "update", mock.Mock(side_effect=KeyboardInterrupt))
        train("out", steps=2, checkpoint_every=1, overwrite=True)
    assert Path("run/model.safetensors").read_bytes() == first
    second = train("out", steps=2, overwrite=True).read_bytes()
    assert first != second == train("out", "fresh", steps=2).read_bytes() == train("out", steps=2).read_bytes()


def zero_the_middle(path):
    with Path(path).open("r+b") as file:
        file.seek(Path(path).stat().st_size // 2)
        file.write(bytes(1 << 20))


def test_damage_is_noticed_and_leftovers_go(small_sets):
    model = train(small_sets(), steps=1).read_bytes()
    shutil.copytree("run", "copy", ignore=shutil.ignore_patterns(".*"))  # which leaves it as the first release did
    state = torch.load("copy/state.pt")
    del state["settings"]["hashes"]
    torch.save(state, "copy/state.pt")
    Path("copy/.0123456789abcdef.tmp").write_text("half a checkpoint")
    assert train(small_sets(), "copy", steps=1).read_bytes() == model
    assert not list(Path("copy").glob("*.tmp"))

    zero_the_middle("run/state.pt")
    with pytest.raises(UsageError, match=r"state\.pt is damaged"):
        train(small_sets(), steps=1)
    assert Path("run/model.safetensors").read_bytes() == model
    zero_the_middle("run/model.safetensors")
    with pytest.raises(UsageError, match="damaged"):
        load_model(Path("run/model.safetensors"))


def test_a_users_settings_stay_and_a_full_disk_is_a_sentence(small_sets, monkeypatch):
    Path("mine").mkdir()
    Path("mine/settings.json").write_text('{"theme": "dark"}')
    with pytest.raises(UsageError, match=r"settings\.json is not known"):
        train(small_sets(), "mine")
    monkeypatch.setattr(Path, "write_bytes", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(DataforgeError, match=r"No space left.*resumes"):
        train(small_sets(), steps=1)


def test_unlabelled_data_and_missing_weights_are_messages(small_sets):
    save("in/a.png", photo(8, 8))
    generate(input="in")
    assert "has no labels" in run("train", "--data", "out", "--output", "run").err
    with pytest.raises(UsageError, match="pretrained=False"):
        train(small_sets(), pretrained=True)


SAME_ON_EVERY_RANK = """
import os, sys, dataforge
from dataforge.training import run
loop = run.run_loop
def checked(objective, *rest):
    loop(objective, *rest)
    shared = [*objective.parameters(), objective.distributions.total]
    open("rank" + os.environ["RANK"], "w").write(str([float(one.detach().sum()) for one in shared]))
run.run_loop = checked
dataforge.train(data=sys.argv[1], target=sys.argv[1], val=sys.argv[1], uda="sepico", model="segformer-b0", steps=2,
                crop="64x64", pretrained=False, output="run")
"""


def test_two_processes_keep_the_same_weights_and_statistics(small_sets):
    in_processes(2, "-c", SAME_ON_EVERY_RANK, small_sets(split="val"))
    assert Path("rank0").read_text() == Path("rank1").read_text()
    assert load_model(Path("run/model.safetensors"))[1].step == 2


@pytest.mark.parametrize("frozen", [True, False])
def test_a_trained_stylizer_improves_and_is_taken_by_generate(monkeypatch, frozen):
    import timm

    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: timm.models.resnet10t(stem_type=""))
    for number in range(3):
        save(f"photos/{number}.png", photo(70, 50, number))
        save(f"paintings/{number}.png", noise(50, 50, number) // 2)
    Path("paintings/broken.jpg").touch()
    which = ["--encoder", "compact", "--lr", 1e-3] if frozen else ["--width", 4]
    folders = "--content", "photos", "--styles", "paintings", "--output", "run"
    assert run("train-stylizer", *folders, *which, "--steps", 40, "--batch-size", 2, "--crop", "32x32").status == 0
    first, last = EventAccumulator("run/logs").Reload().Scalars("loss/style")
    assert last.value < first.value
    if frozen:
        assert load_file("run/stylizer.safetensors")["encoder.2.weight"].equal(
            load_file(COMPACT)["encoder.2.weight"].float()
        )
    (result,) = generate("voronoi", stylizer="run/stylizer.safetensors", styles="paintings", style_size=32, resize=32)
    assert result.samples == 12


def test_a_compiled_run_equals_a_plain_one(small_sets, monkeypatch):
    """Traced as on a GPU, but without generating code, which takes minutes."""
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager", fullgraph=True))
    options = {"model": "deeplabv3plus-r18", "steps": 2, "val": small_sets(split="val")}
    assert (
        train(small_sets(), compile=True, **options).read_bytes()
        == train(small_sets(), "plain", **options).read_bytes()
    )


def test_a_state_of_the_first_release_resumes_under_todays_names():
    Path("run").mkdir()
    settings = {"method": {"teacher_memory": 0.999}}
    torch.save(
        {"format_version": 1, "settings": settings, "step": 3, "objective": {"judge.scales.0": 1}}, "run/state.pt"
    )
    run = RunFolder("run", "model.safetensors", {"method": {"ema_decay": 0.999}, "hashes": {}}, False, True)
    objective = mock.Mock()
    assert run.restore({"objective": objective}) == 3
    objective.load_state_dict.assert_called_once_with({"loss_network.scales.0": 1})


def test_another_optimiser_brings_its_own_rate(small_sets):
    def of(model, **options):
        options = TrainOptions(data="x", output="y", model=model, **options)
        chosen = hyperparameters.supervised_hyperparameters(options, [ShardSet(small_sets())])
        return chosen.optimizer, chosen.lr

    assert of("deeplabv3plus-r18", optimizer="adamw") == ("adamw", 5e-4)
    assert of("deeplabv3plus-r18", optimizer="adamw", lr=0.002) == ("adamw", 0.002)
    assert of("segformer-b0", optimizer="sgd") == ("sgd", 0.01)
    assert of("segformer-b0", optimizer="adamw") == of("segformer-b0")
