"""The pixels of the suite `imagenet-c`."""

import contextlib
import math
import pickle

import numpy as np
import pytest
import torch
from scipy import stats

import dataforge
from dataforge.core.errors import SampleError
from dataforge.core.size import Size
from dataforge.ops.corruptions.corruptor import Corruptor
from dataforge.ops.corruptions.imagenet_c.resampling import Zoom
from dataforge.ops.corruptions.imagenet_c.table import IMAGENET_C
from dataforge.ops.corruptions.suites import SUITES
from dataforge.ops.staging import channels_first, download
from tests.helpers import DEVICES, distance, noise, photo

NAMES = IMAGENET_C.names(validation=True)
NOISE_PER_PIXEL = ["gaussian-noise", "shot-noise", "impulse-noise", "speckle-noise"]
SEVERITIES = [1, 2, 3, 4, 5]
OWN_FROST = Corruptor(IMAGENET_C, frost=[photo(40, 50), photo(90, 70, 1)])


@pytest.fixture(scope="module")
def oracle():
    pytest.importorskip("imagecorruptions")
    from tests.oracles import imagenet_c

    return imagenet_c


@pytest.fixture(scope="module")
def published(oracle):
    return dataforge.Corrupt(suite="imagenet-c", frost=oracle.FROST).corruptor()


def draw_for(image, name, severity, seed=0):
    return OWN_FROST.draw(np.random.default_rng([seed, severity]), Size(*image.shape[1::-1]), name, severity)


def rendered(images, draws, corruptor=OWN_FROST, device="cpu"):
    result = corruptor.render(channels_first(torch.from_numpy(np.stack(images))).to(device), draws)
    assert result.device.type == device
    return download(result)


def flat_squares():
    """Black, white, greys and colours, where truncation and hues without colour show."""
    squares = noise(3, 2)
    squares[0] = np.array([0, 255, 120])[:, None]
    return squares.repeat(23, 0).repeat(22, 1)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOISE_PER_PIXEL])
def test_the_same_draws_give_the_packages_pixels(name, oracle, published):
    for image in (noise(32, 32), photo(33, 47), flat_squares(), noise(83, 37)):
        for severity in SEVERITIES:
            draw = draw_for(image, name, severity)
            (found,), expected = rendered([image], [draw], published), oracle.packages_with(image, draw)
            assert distance(found, expected) <= 1, (severity, image.shape)
    # Rounding would be within one level too, but would differ in every other value of the last image.
    assert (found != expected).mean() < 0.1


def test_frost_is_enlarged_for_an_image_that_is_larger_than_its_picture(oracle, published):
    image = photo(1001, 40)
    for picture in range(5):
        draw = draw_for(image, "frost", 5, picture)
        draw.choices["picture"] = picture / 5 + 0.1
        assert distance(rendered([image], [draw], published)[0], oracle.packages_with(image, draw)) <= 1


def test_waters_distances_from_its_edges_are_truncated_as_opencvs(oracle):
    """Means that are whole numbers decide this, and only many drops have some."""
    image = photo(600, 500)
    for severity in (1, 2, 3):
        draw = draw_for(image, "spatter", severity)
        assert distance(rendered([image], [draw])[0], oracle.packages_with(image, draw)) <= 1


def test_flat_areas_of_every_grey_pass_through_glass_as_in_the_package(oracle):
    image = np.arange(90, 120, dtype=np.uint8).repeat(32 * 24 * 3).reshape(-1, 32, 3)
    draw = draw_for(image, "glass-blur", 4)
    assert distance(rendered([image], [draw])[0], oracle.packages_with(image, draw)) <= 1


@pytest.mark.parametrize("device", DEVICES)
def test_a_zoom_has_scipys_black_last_line(device, oracle):
    factors = np.arange(1, 1.16, 0.01).tolist()
    side = next(side for side in range(32, 300) if any(Zoom.of(side, factor).filled < side for factor in factors))
    image = np.full((side, side, 3), 200, np.uint8)
    draw = draw_for(image, "zoom-blur", 2)
    (found,) = rendered([image], [draw], device=device)
    assert found[-1, 0, 0] < 190
    assert distance(found, oracle.packages_with(image, draw)) <= 1


def chances_of_at_most(name, value, parameter):
    """For each result from 0 to 254, the chance of it or less, from the definition of the noise."""
    limits, x = np.arange(1, 256) / 255, value / 255  # truncating gives a level or less below the next level
    if name == "shot-noise":
        greys = (np.arange(parameter + 1) / parameter * 255).astype(int)
        return stats.poisson.cdf(np.searchsorted(greys, np.arange(255), "right") - 1, x * parameter)
    if name == "impulse-noise":
        return parameter / 2 + (1 - parameter) * (np.arange(255) >= value)
    return stats.norm.cdf(limits, x, parameter * x if name == "speckle-noise" else parameter)


@pytest.mark.parametrize("name", NOISE_PER_PIXEL)
@pytest.mark.parametrize("severity", SEVERITIES)
def test_noise_has_its_distribution_and_is_each_values_own(name, severity):
    colour = (7, 130, 250)
    image = np.full((300, 301, 3), colour, np.uint8)
    one, other = rendered([image, image], [draw_for(image, name, severity, seed) for seed in range(2)])
    (parameter,) = IMAGENET_C[name].parameters_at(severity).values()
    for channel, value in enumerate(colour):
        found = np.bincount(one[..., channel].ravel(), minlength=256).cumsum()[:255] / (300 * 301)
        assert distance(found, chances_of_at_most(name, value, parameter)) < 2 / math.sqrt(300 * 301)
    for pair in ((one[..., 1], other[..., 1]), (one[..., 1], one[..., 2]), (one[1:, :, 1], one[:-1, :, 1])):
        assert abs(np.corrcoef(pair[0].ravel(), pair[1].ravel())[0, 1]) < 0.015


@pytest.mark.parametrize("name", NOISE_PER_PIXEL)
def test_noise_is_as_strong_as_the_packages(name, oracle):
    image = photo(160, 120)
    np.random.seed(0)
    for severity in SEVERITIES:
        seeded = {"seed": 0} if name == "impulse-noise" else {}
        theirs = oracle.packages_own(image, name, severity, **seeded) - image.astype(float)
        ours = rendered([image], [draw_for(image, name, severity)])[0] - image.astype(float)
        assert ours.std() == pytest.approx(theirs.std(), rel=0.06)


def test_water_without_a_drop_leaves_the_image():
    image = photo(32, 32)
    results = rendered([image] * 40, [draw_for(image, "spatter", 1, seed) for seed in range(40)])
    assert (results >= image).all()
    assert 0 < sum(np.array_equal(result, image) for result in results) < 40


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_a_batch_on_any_device_equals_each_image_alone_on_the_cpu(name, device):
    images = [photo(51, 37), noise(51, 37), photo(51, 37, 2)]
    draws = [draw_for(image, name, severity, seed) for seed, (image, severity) in enumerate(zip(images, (3, 5, 3)))]
    exact = device == "cpu" or name in ("jpeg-compression", "pixelate", "gaussian-noise", "shot-noise")
    for image, draw, found in zip(images, draws, rendered(images, draws, device=device)):
        assert distance(found, rendered([image], [draw])[0]) <= (0 if exact else 1)


@pytest.mark.parametrize("suite", SUITES.values(), ids=SUITES)
def test_the_table_says_truly_which_corruptions_read_their_draws(suite):
    corruptor = Corruptor(suite, mean=(0.5, 0.5, 0.5), frost=[photo(40, 50)])
    batch = corruptor.batch(channels_first(torch.from_numpy(photo(32, 32)))[None])
    for entry in suite.corruptions:
        with pytest.raises(AttributeError, match="NoneType") if entry.random else contextlib.nullcontext():
            corruptor.render_variant(batch, entry.name, entry.levels[-1], None)


def test_one_generator_gives_new_noise_each_time_whatever_its_algorithm():
    image = photo(32, 32)
    for generator in (np.random.default_rng(0), np.random.Generator(np.random.Philox(0))):
        draws = [OWN_FROST.draw(generator, Size(32, 32), "gaussian_noise", 1) for _ in range(2)]
        one, other = rendered([image, image], draws)
        assert (one != other).mean() > 0.9


def test_rendering_keeps_its_input_and_ignores_autocast_strides_and_pickling():
    images = [photo(40, 33, number) for number in range(len(NAMES))]
    draws = [draw_for(image, name, 2) for image, name in zip(images, NAMES)]
    expected = rendered(images, draws)
    copy = pickle.loads(pickle.dumps(OWN_FROST))
    for image, draw, its_result in zip(images, draws, expected):
        stored = channels_first(torch.from_numpy(image.copy()))[None]
        for tensor in (stored, stored.contiguous(), stored.mT.contiguous().mT):
            with torch.autocast("cpu"):
                assert np.array_equal(download(copy.render(tensor, [draw]))[0], its_result), draw.corruption
            assert np.array_equal(download(tensor)[0], image)


def test_what_cannot_be_rendered_is_refused():
    draw = draw_for(photo(32, 32), "fog", 1)
    with pytest.raises(SampleError, match=r"31x40.*32 pixels a side"):
        rendered([photo(31, 40)], [draw])
    with pytest.raises(SampleError, match="at most 16384"):
        rendered([noise(16385, 32)], [draw])
    with pytest.raises(ValueError, match="must be uint8"):
        OWN_FROST.render(torch.zeros(1, 3, 32, 32), [draw])
    with pytest.raises(ValueError, match="given `frost`"):
        Corruptor(IMAGENET_C).draw(np.random.default_rng(0), Size(32, 32), "frost", 1)
