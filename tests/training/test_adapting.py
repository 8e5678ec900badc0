"""That each adaptation method adapts, on a task and a network small enough to train in seconds.

In the source, a region's class shows in its brightness alone. In the target it also shows in the direction of its
stripes. The test images have stripes and no difference in brightness. So only a model that has learnt from its own
labels for the target can do better than chance there.
"""

import numpy as np
import pytest
import torch
from torch import nn

import dataforge
from dataforge.models import backbones, segmenter
from dataforge.training.adaptation.features import Projection
from tests.helpers import generate, save

SIDE = 64


class TinyBackbone(backbones.ResNet):
    """Without BatchNorm, whose statistics would adapt by themselves."""

    def __init__(self):
        nn.Module.__init__(self)
        self.stride, self.channels = 8, [16] * 4
        self.layers = nn.Sequential(nn.Conv2d(3, 16, 5, padding=2), nn.ReLU(), nn.AvgPool2d(4))

    def forward(self, image):
        return [self.layers(image)] * 4


def make_set(name, bright, striped):
    random = np.random.default_rng(len(name))
    y, x = np.mgrid[:SIDE, :SIDE]
    for number in range(8):
        label = (((x if number % 2 else y) >= SIDE // 2) ^ (number // 2 % 2)).astype(np.uint8)
        stripes = np.where(label, y, x) // 2 % 2 * 2 - 1
        grey = 115 + bright * (2.0 * label - 1) + striped * stripes + random.normal(0, 2, label.shape)
        save(f"{name}/images/{number}.png", np.uint8(grey.clip(0, 255))[..., None].repeat(3, 2))
        save(f"{name}/labels/{number}.png", label)
    generate(input=f"{name}/images", labels=f"{name}/labels", output=f"{name}-set", shard_size=8)


def accuracy(method, target):
    options = {"model": "deeplabv2-r18", "uda": method, "pretrained": False, "precision": "float32", "device": "cpu"}
    dataforge.train(data="source-set", target=target, steps=150, lr=3e-3, output="run", quiet=True, **options)
    report = dataforge.evaluate(model="run", data="test-set", output="report", device="cpu", quiet=True)
    return report["results"][0]["pixel_accuracy"]


@pytest.fixture(autouse=True)
def task(monkeypatch):
    monkeypatch.setattr(segmenter, "make_backbone", lambda name, pretrained: TinyBackbone())
    monkeypatch.setattr(Projection, "width", 8)
    make_set("source", bright=50, striped=0)
    make_set("striped", bright=50, striped=50)
    make_set("test", bright=0, striped=50)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("method", ["dacs", "daformer", "hrda", "mic", "sepico"])
def test_a_method_learns_a_cue_that_only_the_target_has(method):
    assert accuracy(method, "striped-set") > 80


def test_without_that_target_the_cue_is_not_learnt():
    assert accuracy("dacs", "source-set") < 65
