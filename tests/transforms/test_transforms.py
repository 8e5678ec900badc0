"""The kinds inside a training loop."""

import copy
import pickle
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

import dataforge
from dataforge import UsageError, transforms
from dataforge.core.size import Size
from dataforge.transforms import base
from tests.helpers import DEVICES, distance, photo

QUICK = {
    "Voronoi": {"n": 3},
    "Shuffle": {"n": 5},
    "Corrupt": {"corruption": "phase-noise", "level": 90},
    "EED": {"steps": 9},
}
RANDOM = ["Voronoi", "Shuffle", "Corrupt"]


def make(name, **options):
    return getattr(transforms, name)(**QUICK[name] | options)


def image(number=0):
    return torch.from_numpy(photo(45, 37, number)).permute(2, 0, 1)


def seeded(transform, *inputs):
    torch.manual_seed(0)
    return transform(*inputs)


@pytest.mark.parametrize("name", QUICK)
def test_every_type_of_image_gives_the_same_twin_in_its_own_type(name):
    transform = make(name)
    expected = seeded(transform, image())
    assert (expected.dtype, expected.shape) == (torch.uint8, image().shape)
    assert distance(expected, image()) > 0
    assert np.array_equal(seeded(transform, Image.fromarray(photo(45, 37))), expected.permute(1, 2, 0))
    assert type(seeded(transform, tv_tensors.Image(image()))) is tv_tensors.Image
    assert torch.equal(seeded(transform, image()[None, None].contiguous())[0, 0], expected)
    for dtype in (torch.float32, torch.float16):
        with torch.autocast("cpu"):
            found = seeded(transform, (image() / 255).to(dtype).requires_grad_())
        assert found.dtype == dtype
        assert distance(found.float() * 255, expected) < 0.2
    assert transform(image()[None][:0]).shape == (0, 3, 37, 45)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", QUICK)
def test_a_batch_stays_on_its_device_and_its_inputs_stay_as_they_are(name, device):
    images, labels = torch.stack([image(0), image(1), image(2)]), torch.randint(5, (3, 37, 45), dtype=torch.uint8)
    expected = seeded(make(name), {"label": labels, "image": images, "key": ["a", "b", "c"]})
    given = {"label": labels.to(device), "image": images.to(device), "key": ["a", "b", "c"]}
    found = seeded(make(name), given)
    assert found["image"].device.type == found["label"].device.type == device
    assert (found["image"].cpu().float() - expected["image"]).abs().mean() < 1
    assert torch.equal(found["label"].cpu(), expected["label"])
    assert torch.equal(expected["label"], labels) == (name != "Shuffle")
    assert torch.equal(given["image"].cpu()[2], image(2))
    assert found["key"] == given["key"]


@pytest.mark.parametrize("name", ["Voronoi", "EED"])
def test_it_renders_what_the_shards_hold(name, monkeypatch):
    monkeypatch.setattr(base, "fresh_seeds", lambda count: [7, 8])
    found = make(name)(torch.stack([image(0), image(1)]))
    expected = dataforge.apply(name.lower(), photo(45, 37, 1), key="", seed=8, **QUICK[name])
    assert distance(found[1].permute(1, 2, 0), expected.image) <= 1


@pytest.mark.parametrize("name", RANDOM)
def test_each_sample_call_and_rank_has_its_own_draw(name, monkeypatch):
    transform, same = make(name), torch.stack([image()] * 3)
    twins = [*seeded(transform, same), *transform(same)]
    assert torch.equal(seeded(transform, same)[1], twins[1])
    monkeypatch.setenv("RANK", "1")
    twins += seeded(transform, same)
    assert len({twin.numpy().tobytes() for twin in twins}) == 9


class Augmented:
    def __init__(self):
        self.transform = v2.Compose([v2.RandomApply([make(name)], p=1) for name in QUICK])

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.transform(image())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("start", "workers"), [("fork", 2), ("spawn", 1)])
def test_loader_workers_draw_afresh_in_each_epoch(start, workers):
    data = Augmented()
    data[0]  # loaded in the parent first, with its threads
    loader = DataLoader(data, num_workers=workers, multiprocessing_context=start, persistent_workers=True, timeout=100)
    assert len({twin.numpy().tobytes() for _ in range(2) for twin in loader}) == 4


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16, torch.int64])
def test_shuffle_moves_masks_with_the_image(dtype):
    mask = (image()[0] % 2 if dtype == torch.bool else image()[0]).to(dtype)
    sample = image(), {"mask": tv_tensors.Mask(mask), "instances": mask.expand(2, -1, -1), "class": torch.tensor([3])}
    twin, rest = make("Shuffle")(*sample)
    expected = (twin[0] % 2 if dtype == torch.bool else twin[0]).to(dtype)
    assert type(rest["mask"]) is tv_tensors.Mask
    assert torch.equal(rest["mask"], expected)
    assert torch.equal(rest["instances"][1], expected)
    assert rest["class"] == 3


@pytest.mark.parametrize("mode", ["1", "L", "P", "I"])
def test_shuffle_moves_pil_masks(mode):
    mask = Image.fromarray(photo(45, 37)[..., 0] > 100).convert(mode)
    picture = mask.convert("RGB")
    twin, moved = make("Shuffle")(picture, mask)
    assert moved.mode == mode
    assert twin != picture
    assert moved.convert("RGB") == twin


def test_corrupt_draws_among_all_that_is_chosen():
    grey = torch.zeros(60, 3, 2, 2, dtype=torch.uint8)
    twins = seeded(transforms.Corrupt(corruption="contrast", level=[1, 0.5, 0.1]), grey)
    assert set(twins.flatten().tolist()) == {0, 64, 115}
    for suite, corruption in (("geirhos", ()), ("imagenet-c", ("noise", "blur", "digital", "fog", "snow"))):
        twins = seeded(transforms.Corrupt(suite=suite, corruption=corruption), torch.stack([image()] * 8))
        assert len({twin.numpy().tobytes() for twin in twins}) > 3


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("Voronoi", lambda: [(image() / 255 - 0.45) / 0.22], "before Normalize"),
        ("Voronoi", lambda: [image().float()], "lie in 0..1"),
        ("Voronoi", lambda: [Image.new("RGB", (8, 8))] * 2, "might be a mask"),
        ("EED", lambda: [photo(8, 8)], "ndarray of uint8"),
        ("EED", lambda: [image()[:1]], "RGB image"),
        (
            "Shuffle",
            lambda: [image(), tv_tensors.BoundingBoxes([[0, 0, 1, 1]], format="XYXY", canvas_size=Size(9, 9))],
            "Boxes",
        ),
        ("Shuffle", lambda: [image(), tv_tensors.Mask(torch.zeros(3, 3))], "does not belong"),
        ("Shuffle", lambda: [image(), np.zeros((37, 45))], "not ndarray"),
    ],
)
def test_what_would_be_silently_wrong_is_refused(name, inputs, message):
    with pytest.raises(UsageError, match=message):
        make(name)(*inputs())


def test_a_used_transform_adds_nothing_to_a_model_and_can_be_copied():
    transform = make("Voronoi", p=0.9)
    expected = seeded(transform, image())
    assert not torch.nn.Sequential(transform).state_dict()
    assert repr(transform) == "Voronoi(n=3, p=0.9)"
    assert len(pickle.dumps(transform)) < 10_000
    assert torch.equal(seeded(copy.deepcopy(transform), image()), expected)


UNTOUCHED = """
import gc, os, sys, torch
def settings():
    return torch.get_num_threads(), torch.is_grad_enabled(), gc.get_threshold(), dict(os.environ)
import torchvision
before = settings()
import dataforge
for name in dataforge.transforms.__all__:
    getattr(dataforge.transforms, name)(**{"steps": 2} if name == "EED" else {})(torch.rand(3, 20, 20))
assert settings() == before and "ray" not in sys.modules
"""


def test_they_change_no_setting_and_import_no_ray():
    assert subprocess.run([sys.executable, "-c", UNTOUCHED]).returncode == 0


@pytest.mark.filterwarnings("ignore")
def test_the_manuals_examples(small_sets, monkeypatch):
    # The library is unmaintained, and asks the network for news when it is imported.
    base_class = type("ImageOnlyTransform", (), {"__init__": lambda self, p: None})
    stand_in = SimpleNamespace(ImageOnlyTransform=base_class, Compose=list, HorizontalFlip=object)
    monkeypatch.setitem(sys.modules, "albumentations", stand_in)
    Path("out").mkdir()
    Path("out/train").symlink_to(small_sets())
    page = (Path(__file__).parents[2] / "docs/transforms.md").read_text()
    loop, lightning, albumentations, mmsegmentation = scopes = [{"__name__": __name__} for _ in range(4)]
    for code, scope in zip(re.findall(r"```python\n(.*?)```", page, re.DOTALL), scopes, strict=True):
        exec(code, scope)
    assert loop["image"].shape == (4, 3, 32, 32)
    assert lightning["trainer"].global_step == 3
    pixels = photo(45, 37)
    assert distance(albumentations["augment"][1].apply(pixels), pixels) > 20
    result = mmsegmentation["Twin"]("Shuffle", n=5)({"img": pixels, "gt_seg_map": pixels[..., 0]})
    assert np.array_equal(result["img"][..., 0], result["gt_seg_map"])
    assert distance(result["img"], pixels) > 20
