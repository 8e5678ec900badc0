import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from dataforge_kernels import eed_cpu, eed_cuda
from helpers import DEVICES, FIXTURES, distance, noise, photo, psnr
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from plain_eed import plain_step

import dataforge
from dataforge import EED, UsageError
from dataforge.kinds.base import Context
from dataforge.kinds.eed import PRESETS
from dataforge.kinds.eed.schedule import TAU, schedule
from dataforge.kinds.eed.transform import CENTRE, gaussian, to_state
from dataforge.sample import Sample

ASTRONAUT = np.array(Image.open(FIXTURES / "golden/astronaut.png").convert("RGB"))
MOMENTUM = [(0.2, 0), (0.15, 0), (0.22, 0.3)]


def diffused(image, steps, kappa, size, sigma, device="cpu", threads=1):
    arguments = steps, gaussian(size, sigma), kappa
    if device == "cpu":
        return eed_cpu.diffuse(to_state(image), *arguments, threads) + CENTRE
    import cupy

    return (
        eed_cuda.diffuse(cupy.asarray(to_state(image[None])), *arguments, cupy, eed_cuda.compiled_kernel(size))[0].get()
        + CENTRE
    )


def in_float64(image, steps, *parameters):
    before = u = torch.from_numpy(image).permute(2, 0, 1).double()
    for rate, momentum in steps:
        before, u = u, u + rate / TAU * (plain_step(u, *parameters) - u) + momentum * (u - before)
    return u.numpy()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("preset", PRESETS)
def test_ten_steps_equal_the_authors(preset, device):
    state = diffused(ASTRONAUT, schedule(10, "explicit"), *PRESETS[preset], device)
    assert distance(state.transpose(1, 2, 0), np.load(FIXTURES / f"golden/astronaut-{preset}-10.npy")) < 1e-3


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("solver", "least"), [("explicit", 64), ("fast", 60)])
def test_finished_images_equal_the_authors(preset, solver, least, device):
    twin = dataforge.apply("eed", ASTRONAUT, preset=preset, solver=solver, device=device)
    assert psnr(twin.image, np.array(Image.open(FIXTURES / f"golden/astronaut-{preset}-5792.png"))) >= least


@pytest.mark.parametrize("device", DEVICES)
@given(
    st.integers(1, 150), st.integers(1, 40), st.floats(0.05, 20), st.sampled_from([1, 3, 5, 9, 15]), st.floats(0.5, 4)
)
@example(1, 1, 0.1, 9, 3)
@example(2, 1, 0.1, 15, 3)
@example(1, 7, 0.1, 5, 3)
def test_any_size_equals_the_formulas(device, width, height, kappa, size, sigma):
    image = noise(width, height, size, high=40)
    assert (
        distance(diffused(image, MOMENTUM, kappa, size, sigma, device), in_float64(image, MOMENTUM, kappa, size, sigma))
        < 2e-3
    )


def test_threads_do_not_change_the_result():
    image = photo(500, 411)
    assert np.array_equal(*(diffused(image, MOMENTUM, *PRESETS["mild"], threads=count) for count in (1, 3)))


@pytest.mark.parametrize("device", DEVICES)
def test_constant_images_stay_and_mixed_sizes_keep_their_order(device):
    images = [np.full((9, 7, 3), (10, 20, 200), np.uint8), photo(31, 20), noise(1, 1), photo(9, 40), photo(31, 20, 1)]
    transform = EED(steps=50).load(Context(0, device, 1, (), print))
    twins = list(transform.apply([transform.prepare(Sample("", image)) for image in images], ["eed"]))
    assert np.array_equal(twins[0].image, images[0])
    assert np.array_equal(twins[2].image, images[2])
    for image, twin in zip(images, twins, strict=True):
        assert distance(twin.image, dataforge.apply("eed", image, steps=50, device="cpu").image) <= 1


def test_an_image_that_diffuses_to_one_grey_is_not_stretched():
    assert distance(dataforge.apply("eed", noise(3, 2, 0, (1,), 4).repeat(3, 2) + 100).image, 101) <= 1


@given(st.integers(0, 9000))
def test_the_fast_solver_is_never_longer_and_reaches_the_same_time(steps):
    fast = schedule(steps, "fast")
    now = before = 0
    for rate, momentum in fast:  # for F = 1, u is the time
        now, before = now + rate + momentum * (now - before), now
    assert now == pytest.approx(steps * TAU)
    assert len(fast) <= steps


def test_a_gpu_without_cupy_is_told_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(UsageError, match="cuda12"):
        EED().load(Context(0, "cuda", 1, (), print))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("taps", [5, 9])
def test_the_cuda_source_compiles_without_spilling_registers(taps):
    command = ["nvcc", "-arch=sm_90", "-cubin", "-Xptxas", "-v", *eed_cuda.compiler_options(taps), eed_cuda.SOURCE]
    assert " 0 bytes spill stores" in subprocess.run(command, capture_output=True, text=True, check=True).stderr


@pytest.mark.skipif(not shutil.which("g++") or sys.platform != "linux", reason="needs g++ on Linux")
@pytest.mark.parametrize("size", [1, 5, 9, 19])
def test_the_cuda_kernel_equals_the_formulas_on_an_emulated_warp(size):
    sources = f"-I{eed_cuda.SOURCE.parent}", Path(__file__).with_name("cuda_on_cpu.cpp")
    subprocess.run(
        ["g++", "-O1", "-shared", "-fPIC", *eed_cuda.compiler_options(size), *sources, "-o", "eed.so"], check=True
    )
    launch = ctypes.CDLL(str(Path("eed.so").absolute())).launch

    def kernel(grid, block, arguments):
        launch(
            *grid,
            *(a.ctypes if isinstance(a, np.ndarray) else np.ctypeslib.as_ctypes_type(a.dtype)(a) for a in arguments),
        )

    for width, height in ((1, 1), (3, 2), (131, 23)):
        images = np.stack([noise(width, height, seed, high=40) for seed in (0, 1)])
        states = eed_cuda.diffuse(to_state(images), MOMENTUM, gaussian(size, 2), 0.5, np, kernel)
        for image, state in zip(images, states):
            assert distance(state + CENTRE, in_float64(image, MOMENTUM, 0.5, size, 2)) < 2e-3
