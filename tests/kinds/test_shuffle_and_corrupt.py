import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dataforge
from dataforge import Corrupt
from dataforge.core.sample import Sample
from dataforge.core.size import Size
from dataforge.datasets.pairs import FileReader
from dataforge.kinds.base import Context
from dataforge.ops import shuffle
from dataforge.ops.corruptions import noise as uniform
from dataforge.ops.staging import Staged
from tests.helpers import DEVICES, applied, distance, generate, labelled_folder, noise, photo, read, save, visible
from tests.oracles.corruptions import plain_corruption
from tests.oracles.voronoi import nearest_site

MEAN = (0.3, 0.5, 0.4)


@given(st.integers(1, 70), st.integers(1, 50), st.integers(1, 130))
def test_shuffle_moves_image_and_label_by_each_cells_shift(width, height, n):
    image, label = noise(width, height), noise(width, height, 1, ())
    twin = dataforge.apply("shuffle", image, label, n=n)
    shifts = np.array(twin.drawn["shifts"])[nearest_site(twin.drawn["sites"], width, height)]
    y, x = np.mgrid[:height, :width] + shifts.transpose(2, 0, 1)[::-1]
    assert min(y.min(), x.min()) >= 0
    assert np.array_equal(twin.image, image[y, x])
    assert np.array_equal(twin.label, label[y, x])


def test_shuffle_draws_every_shift_that_fits():
    image = np.arange(4, dtype=np.uint8).repeat(3).reshape(1, 4, 3)
    twins = [dataforge.apply("shuffle", image, n=200, key=str(key)) for key in range(60)]
    assert {(x, int(twin.image[0, x, 0])) for twin in twins for x in range(4)} == {
        (x, v) for x in range(4) for v in range(4)
    }


def corrupted(image, name, level, **options):
    return dataforge.apply("corrupt", image, corruption=name, level=level, mean=MEAN, **options).image


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [(1, 1), (7, 5), (157, 93), (64, 330)])
def test_contrast_and_filters_equal_scipy(size, device):
    image = photo(*size)
    for name, level in Corrupt(corruption=("contrast", "low-pass", "high-pass")).pairs():
        expected = plain_corruption(image, name, level, MEAN, None)
        assert distance(corrupted(image, name, level, device=device), expected) <= 1, (name, level)


@pytest.mark.parametrize(("name", "level"), [("contrast", 1), ("noise", 0), ("phase-noise", 0)])
def test_level_zero_is_the_input(name, level):
    assert np.array_equal(corrupted(noise(9, 8), name, level), noise(9, 8))


@pytest.mark.parametrize(("name", "centre"), [("noise", 200), ("noise-low-contrast", 149.25)])
def test_noise_is_uniform_and_each_images_own(name, centre):
    grey = np.full((200, 200, 3), 200, np.uint8)
    one, other = (corrupted(grey, name, 0.2, key=key) - np.float64(centre) for key in "ab")
    assert np.allclose(np.quantile(one, [0, 0.25, 0.5, 0.75, 1]), np.linspace(-51, 51, 5), atol=1.3)
    for pair in ((one, other), (one[..., 0], one[..., 1]), (one[1:], one[:-1])):
        assert abs(np.corrcoef(pair[0].ravel(), pair[1].ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [(16, 12), (15, 12), (16, 11), (15, 11), (1, 12), (2, 2)])
def test_phase_noise_keeps_amplitudes_and_turns_phases_within_its_level(size, device):
    image = noise(*size, high=100) + 78
    before, after = (
        np.fft.fft2(one, axes=(0, 1)) for one in (image, corrupted(image, "phase-noise", 60, device=device))
    )
    rounding = 1.2 * np.sqrt(size[0] * size[1])
    assert distance(abs(before), abs(after)) < rounding
    turns = np.degrees(abs(np.angle(after / np.where(before, before, 1))))[abs(before) > 15 * rounding]
    assert turns.max() < 64
    assert size[0] < 3 or 25 < turns.mean() < 35


@pytest.mark.parametrize("device", DEVICES)
def test_a_batch_of_mixed_sizes_equals_each_image_alone_on_the_cpu(device):
    kind = Corrupt(mean=MEAN)
    samples = [Sample(str(n), photo(*size, n)) for n, size in enumerate([(99, 64), (8, 9), (99, 64)])]
    variants = [one.variant for one in kind.variants()]
    on_cpu, other = (kind.load(Context(0, one, 2, ())) for one in ("cpu", device))
    alone = [twin for sample in samples for twin in applied(on_cpu, [sample], variants)]
    for one, twin in zip(alone, applied(other, samples, variants), strict=True):
        assert one.key == twin.key
        assert distance(one.image, twin.image) <= 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("count", [1, 2, 1000])
def test_all_steps_at_once_are_numpys_own_numbers(device, count):
    generators = [np.random.default_rng(seed) for seed in range(20)]
    draws = torch.from_numpy(np.stack([uniform.draw(generator) for generator in generators])).to(device)
    found = uniform.computed_at_once(draws, count).cpu().numpy().view(np.uint64)
    assert np.array_equal(found, [np.random.PCG64(seed).random_raw(count) for seed in range(20)])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("channels", "dtype"), [(3, np.uint8), (1, np.int64)])
def test_shuffle_renders_a_batch_of_tensors(device, channels, dtype):
    pixels = np.random.default_rng(0).integers(256, size=(2, channels, 30, 41)).astype(dtype)
    draws = [shuffle.draw(np.random.default_rng(seed), Size(41, 30), 9) for seed in range(2)]
    moved = shuffle.render(*Staged((pixels, shuffle.plan(draws)), torch.device(device)).upload())
    assert moved.device.type == device
    for before, after, draw in zip(pixels, moved.cpu().numpy(), draws, strict=True):
        y, x = np.mgrid[:30, :41] + draw.shifts[nearest_site(draw.sites, 41, 30)].transpose(2, 0, 1)[::-1]
        assert np.array_equal(after, before[:, y, x])


def test_all_44_come_from_one_decode_and_a_subset_equals_them(monkeypatch):
    source, reads, original = labelled_folder(3), [], FileReader.read
    monkeypatch.setattr(FileReader, "read", lambda *a, **k: reads.append(k["with_image"]) or original(*a, **k))
    results = generate("corrupt", **source)
    assert len(results) == len(list(Path("out").glob("*/manifest.json"))) == 44
    assert sum(reads) == 2 * 3  # once for the mean, once for all the corruptions
    measured = json.loads(Path("out/low-pass-7/manifest.json").read_text())["settings"]["mean"]
    assert measured == pytest.approx(np.mean([noise(24, 16, n) for n in range(3)], (0, 1, 2)) / 255, abs=1e-4)
    generate("corrupt", **source, output="two", corruption=["low-pass", "high-pass"], level=3)
    generate("corrupt", **source, output="one", corruption="noise", level=0.35)
    assert visible("two/high-pass-3") == visible("out/high-pass-3")
    assert visible("one") == visible("out/noise-0.35")
    assert np.array_equal(read("one")["0.png"].label, noise(24, 16, 0, (), 3))


def test_a_repaired_image_changes_the_mean_and_so_every_shard():
    source, options = labelled_folder(3), {"corruption": "high-pass", "level": 1}
    Path("data/images/1.png").write_bytes(b"")
    with pytest.raises(dataforge.IncompleteError):
        generate("corrupt", **source, **options)
    save("data/images/1.png", np.zeros((16, 24, 3), np.uint8))
    generate("corrupt", **source, **options)
    generate("corrupt", **source, **options, output="fresh")
    assert visible("out") == visible("fresh")
