"""Variants of one set in the readers and in `train`, and fresh twins in `train`."""

import json
from collections import Counter
from pathlib import Path

import pytest
import torch

import dataforge
from dataforge import ShardDataset, ShardStream, UsageError
from dataforge.core.size import Size
from dataforge.models.checkpoint import load_model
from dataforge.models.segmenter import Segmenter
from dataforge.shards.reader import ShardSet
from dataforge.training.augmentation import Augmentation
from dataforge.training.samples import LabelledCrops
from tests.helpers import run


@pytest.fixture
def variants(small_sets):
    return [small_sets(), small_sets("shuffle", shard_size=5)]


@pytest.mark.parametrize("reader", [ShardDataset, ShardStream])
def test_an_epoch_has_one_variant_of_each_image_at_the_given_weights(variants, reader):
    plain = [{item["key"]: item["image"] for item in ShardDataset(one)} for one in variants]
    mixed, chosen = reader(variants, weights=[3, 1]), Counter()
    torch.manual_seed(0)
    for epoch in range(30):
        if reader is ShardStream:
            mixed.set_epoch(epoch)
        items = list(mixed)
        assert sorted(item["key"] for item in items) == sorted(plain[0])
        assert all(torch.equal(item["image"], plain[item["variant"]][item["key"]]) for item in items)
        chosen.update(item["variant"] for item in items)
    assert len(mixed) == 12
    assert chosen[1] / 360 == pytest.approx(0.25, abs=0.1)


def test_weights_need_variants_of_one_set(variants, small_sets):
    for sets, weights, message in (
        (variants, [1], "1 for 2"),
        (variants, [0, 0], "above 0"),
        ([variants[0], small_sets(split="val")], [1, 1], "other samples"),
    ):
        with pytest.raises(UsageError, match=message):
            ShardDataset(sets, weights=weights)


def test_training_crops_follow_the_weights(variants):
    sets, augment = [ShardSet(one) for one in variants], Augmentation(Size(32, 32))
    for weights, alone in (((1, 0), sets[:1]), ((0, 1), sets[1:])):
        for number in (0, 13):
            found, expected = LabelledCrops(sets, augment, 0, weights=weights), LabelledCrops(alone, augment, 0)
            assert torch.equal(found(number)["image"], expected(number)["image"])


def train(data, output, **options):
    small = {"steps": 1, "crop": "32x32", "batch_size": 4, "device": "cpu", "quiet": True}
    return dataforge.train(data=data, output=output, **small | options)


def test_a_run_starts_from_another_and_sees_fresh_twins(small_sets, monkeypatch):
    seen, terms = [], Segmenter.training_terms
    monkeypatch.setattr(Segmenter, "training_terms", lambda *all: seen.append(all[1]) or terms(*all))
    first = load_model(train(small_sets(), "first", model="segformer-b0", uda="source-only", pretrained=False, seed=1))[
        0
    ]
    same = {"init": "first", "uda": "source-only", "seed": 1, "augment_share": 0.8}
    second = load_model(train(small_sets(), "second", **same, augment="eed", augment_steps=20, lr=1e-9))[0]
    assert all(torch.allclose(one, other, atol=1e-5) for one, other in zip(first.parameters(), second.parameters()))
    changed = (seen[0] != seen[1]).flatten(1).any(1)
    assert 0 < changed.sum() < 4
    assert json.loads(Path("second/settings.json").read_text())["augment"]["variants"][0]["steps"] == 20
    with pytest.raises(UsageError, match=r"(?s)other settings.*augment"):
        train(small_sets(), "second", **same, augment="eed", augment_steps=21, lr=1e-9)
    with pytest.raises(UsageError, match="is a segformer-b0"):
        train(small_sets(), "third", init="first", model="segformer-b1")


def test_frozen_batch_norm_keeps_its_statistics_through_validation_and_still_learns(small_sets):
    first = load_model(train(small_sets(), "first", model="deeplabv3plus-r18"))[0].state_dict()
    options = {"init": "first", "steps": 2, "val": small_sets(split="val", limit=1)}
    second = load_model(train(small_sets(), "second", **options, freeze_batch_norm=True))[0].state_dict()
    statistics = [name for name in first if ".running_" in name]
    assert statistics
    assert all(first[name].equal(second[name]) for name in statistics)
    assert not first["head.detail.1.bias"].equal(second["head.detail.1.bias"])
    with pytest.raises(UsageError, match=r"(?s)other settings.*freeze_batch_norm"):
        train(small_sets(), "second", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--freeze-batch-norm", "--freeze-batch-norm needs --init"),
        ("--freeze-batch-norm --init x --uda dacs --target x", "cannot go with --target"),
        ("--augment eed --n 4", "--n is an option of --augment voronoi or shuffle"),
        ("--augment voronoi --p 2", "--p must be at most 1"),
        ("--augment eed --augment-steps=-1", "--augment-steps must be at least 0"),
        ("--augment-share 1", "--augment-share needs --augment"),
        ("--init nowhere", "--init needs a run"),
        ("--weight 1 --weight 2", "one value of --weight for each set"),
        ("--uda source-only --target x", "Leave out --target"),
    ],
)
def test_a_wrong_call_is_named(options, message, small_sets):
    ran = run("train", "--data", small_sets(), "--output", "run", *options.split())
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_a_stream_takes_its_rank_from_torchrun_before_the_processes_join(small_sets, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    keys = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        keys += [item["key"] for item in ShardStream(small_sets())]
    assert len(keys) == len(set(keys)) == 12
    with pytest.raises(UsageError, match="not 2 of 2"):
        ShardStream(small_sets(), rank=2)
