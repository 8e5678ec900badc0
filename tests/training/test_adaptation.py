"""Each part against values worked out from its formula, and each method for a few steps."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import dataforge
from dataforge.core.size import Size
from dataforge.models import inference, segmenter
from dataforge.shards.reader import ShardSet
from dataforge.training.adaptation.features import ClassDistributions, FeatureDistance, shrunk
from dataforge.training.adaptation.methods import METHODS, adaptation_hyperparameters
from dataforge.training.adaptation.mixing import class_mix_mask, masked, strongly_augmented
from dataforge.training.adaptation.sampling import RareClassCrops, TargetCrops
from dataforge.training.adaptation.teacher import Teacher, most_varied_crop, pseudo_labels
from dataforge.training.augmentation import Augmentation
from dataforge.training.options import TrainOptions
from dataforge.training.samples import LabelledCrops
from tests.helpers import REAL_DEVICES, generate, noise, save


def random(seed=0):
    return np.random.default_rng(seed)


def with_layout(path, layout):
    shards = ShardSet(path)
    shards.manifest = dataclasses.replace(shards.manifest, layout=layout, kinds=[])
    return shards


def test_the_teacher_is_a_mean_until_its_memory_caps_it():
    student = nn.ModuleDict({"a": nn.Linear(1, 1, bias=False), "drop": nn.Dropout(), "norm": nn.BatchNorm2d(1)})
    teacher, seen = Teacher(student, 0.6).train(), []
    for step, value in enumerate([10.0, 20.0, 30.0]):
        student["a"].weight.data.fill_(value)
        teacher.follow(student, step)
        seen.append(teacher.network["a"].weight.item())
    assert seen == pytest.approx([10, 15, 0.6 * 15 + 0.4 * 30])
    assert (teacher.network["drop"].training, teacher.network["norm"].training) == (False, True)


def test_the_weight_is_one_share_for_the_whole_batch():
    first = torch.tensor([[0.97, 0.96], [0.01, 0.4]])
    logits = torch.stack([first, 1 - first], 1).log()[:, :, None]
    label, weights = pseudo_labels(logits, torch.tensor([[[True, True]], [[False, True]]]))
    assert (label.flatten().tolist(), weights.flatten().tolist()) == ([0, 0, 1, 1], [0.5, 0.5, 0, 0.5])


def test_class_mix_takes_half_of_the_batchs_values_for_each_image():
    label = torch.tensor([[[0, 1, 2, 3, 255]], [[0, 0, 0, 0, 0]]], dtype=torch.uint8)
    masks = torch.stack([class_mix_mask(label, random(seed)) for seed in range(100)])
    assert masks[:, 0].sum(-1).unique().tolist() == [3]
    assert masks[:, 1].sum(-1).unique().tolist() == [0, 5]
    assert masks[:, 1].float().mean() == pytest.approx(0.6, abs=0.12)


def test_masking_drops_70_percent_of_16_by_16_blocks():
    blocks = segmenter.Normalise()(masked(torch.zeros(8, 3, 64, 64), random())).reshape(8, 3, 16, 4, 16, 4) == 0
    assert blocks.float().mean() == pytest.approx(0.7, abs=0.03)
    assert blocks.all((1, 3, 5)).equal(blocks.any((1, 3, 5)))


def test_strong_augmentation_leaves_a_tenth_of_batches_alone():
    images = torch.rand(1, 3, 16, 16, generator=torch.Generator().manual_seed(0)) * 255
    assert 10 < sum(strongly_augmented(images, random(seed)).equal(images) for seed in range(200)) < 32


def test_rare_classes_are_drawn_by_their_share():
    for name, rare, rows in (("a", 1, 1), ("b", 2, 2), ("c", 0, 0)):
        label = np.zeros((100, 100), np.uint8)
        label[:rows] = rare
        save(f"images/{name}.png", noise(100, 100))
        save(f"labels/{name}.png", label)
    generate(input="images", labels="labels")
    crops = RareClassCrops.of(LabelledCrops([ShardSet("out")], Augmentation(Size(100, 90), balanced=False), 0), 50)
    assert crops.chances == pytest.approx(
        torch.softmax((1 - torch.tensor([297, 1, 2]) / 300) / 0.01, 0).tolist(), abs=1e-4
    )
    rarest = [int(crops(number)["label"].max()) for number in range(60)]
    assert sum(map(bool, rarest)) > 30  # plain crops would show them 5 times


@pytest.mark.parametrize(
    ("layout", "method", "trusted"),
    [
        ("cityscapes", "daformer", 48 * 106),
        ("cityscapes", "hrda", 48 * 104),
        ("cityscapes", "sepico", 51 * 106),
        ("gta5", "hrda", 64 * 106),
    ],
)
def test_margins_are_only_for_cityscapes_and_padding_never_counts(small_sets, layout, method, trusted):
    crops = TargetCrops(
        [with_layout(small_sets(), layout)], Augmentation(Size(110, 70), balanced=False), 0, METHODS[method]
    )
    assert crops(0)["trusted"].sum() == trusted


def test_the_teachers_output_does_not_depend_on_how_windows_are_batched(monkeypatch):
    torch.manual_seed(0)
    network = segmenter.make_segmenter(segmenter.Architecture("daformer-b0", 5, two_resolutions=True))
    teacher = Teacher(torch.nn.ModuleDict({"segmenter": network}), 0.99).train()
    image = torch.rand(2, 3, 128, 128) * torch.linspace(20, 255, 128)[:, None]  # so that rows of windows differ
    results = []
    for pixels in (1, 10**9):
        monkeypatch.setattr(inference, "_PIXELS_PER_BATCH", pixels)
        results.append(teacher.network["segmenter"](image))
    assert torch.equal(*results)


def test_hrda_averages_its_detail_at_the_heads_stride():
    def sharp(parts):
        return (torch.arange(parts.shape[3] // 4) % 2).float().expand(len(parts), 1, parts.shape[2] // 4, -1)

    averaged = inference.sliding(sharp, torch.zeros(1, 3, 64, 64), Size(32, 32), Size(16, 16), Size(16, 16))
    assert averaged.equal(sharp(torch.zeros(1, 3, 64, 64)))


def test_a_cell_needs_three_quarters_of_one_class():
    label = torch.tensor([[[1, 1, 1, 1, 255, 255], [1, 0, 0, 0, 255, 0]]], dtype=torch.uint8)
    assert shrunk(label, (1, 3), 2).tolist() == [[[1, 255, 255]]]


def test_feature_distance_is_the_mean_norm_over_things():
    class Zeros(nn.Module):
        def forward(self, image):
            return [torch.zeros(1, 2, 1, 3)]

    distance = FeatureDistance(Zeros(), ["road", "car"])
    features = torch.tensor([[[[3.0, 6, 50]], [[4, 8, 50]]]])
    assert distance(None, features, torch.tensor([[[1, 1, 0]]])) == pytest.approx(0.005 * (5 + 10) / 2)
    assert distance(None, features, torch.tensor([[[0, 255, 0]]])) == 0


def test_sepicos_statistics_and_losses(monkeypatch):
    monkeypatch.setattr("dataforge.training.adaptation.features._TEMPERATURE", 2)
    distributions = ClassDistributions(2, 1)
    for values, ids in (([1.0, 5.0, 9.0], [0, 1, 255]), ([3.0], [0])):
        distributions.update(torch.tensor([[[values]]]), torch.tensor([[ids]]))
    assert [one.flatten().tolist() for one in distributions.moments()] == [[2, 5], [1, 0]]
    # One cell v = 2 of class 0: u = (2 * 2 / 2 + 4 * 1 / 8, 2 * 5 / 2). The ignored cell counts for nothing.
    contrast = -2.5 + math.log(math.exp(2.5) + math.exp(5)) + 0.5
    regulariser = (2 + 5 - 2 * math.log(math.exp(2) + math.exp(5))) / (2 * math.log(2))
    assert distributions(torch.tensor([[[[2.0, 0]]]]), torch.tensor([[[0, 255]]])) == pytest.approx(
        contrast + regulariser
    )


def test_sepico_crops_where_the_classes_are():
    label = np.uint8([[0, 0, 0, 0, 0, 1, 2]])
    assert most_varied_crop(label, Size(4, 1), random())[1] == slice(3, 7)


@pytest.mark.parametrize(
    ("method", "crop", "sizes"),
    [
        ("daformer", None, ((512, 512), (1280, 720), (1024, 512), None)),
        ("mic", None, ((1024, 1024), (2560, 1440), (2048, 1024), (1024, 1024))),
        ("sepico", None, ((640, 640), (1280, 720), (1280, 640), None)),
        ("hrda", "128x128", ((128, 128), (320, 180), (256, 128), (128, 128))),
    ],
)
def test_sizes_are_the_papers_and_follow_the_crop(small_sets, method, crop, sizes):
    options, sets = TrainOptions(data="x", output="y", crop=crop), [with_layout(small_sets(), "gta5")]
    hyperparameters, target = adaptation_hyperparameters(METHODS[method], options, sets, sets)
    assert (
        hyperparameters.augmentation.crop,
        hyperparameters.augmentation.box,
        target.box,
        hyperparameters.inference.window,
    ) == sizes
    assert hyperparameters.inference.box == target.box


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize(
    ("method", "model", "masking", "losses"),
    [
        ("dacs", "deeplabv2-r18", False, []),
        ("dacs", "daformer-b0", True, ["masked"]),
        ("daformer", "daformer-b0", False, ["feature distance"]),
        ("hrda", "deeplabv2-r18", False, ["feature distance"]),
        ("mic", "daformer-b0", False, ["feature distance", "masked"]),
        ("sepico", "deeplabv2-r18", False, ["source contrast", "target contrast"]),
    ],
)
def test_each_method_trains_and_is_scored_without_target_labels(
    small_sets, monkeypatch, device, method, model, masking, losses
):
    make_backbone, member, target = segmenter.make_backbone, ShardSet.member, small_sets("voronoi")
    labels = {(shard.url, entry.label[0]) for shard, entry in ShardSet(target).all_entries()}

    def no_target_label(self, shard, span):
        assert (shard.url, span[0]) not in labels
        return member(self, shard, span)

    monkeypatch.setattr(ShardSet, "member", no_target_label)
    monkeypatch.setattr(segmenter, "make_backbone", lambda name, pretrained: make_backbone(name, False))
    options = {"uda": method, "model": model, "masking": masking, "device": device, "quiet": True}
    dataforge.train(data=small_sets(), target=target, steps=2, output="run", **options)
    logged = EventAccumulator("run/logs").Reload().Tags()["scalars"]
    assert set(logged) == {"lr", *(f"loss/{name}" for name in ["source", "mix", *losses])}
    report = dataforge.evaluate(
        model="run", data=small_sets(split="val", limit=1), output="report", fgsm=method == "mic", quiet=True
    )
    assert 0 < report["results"][0]["pixel_accuracy"] < 100
