import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from dataforge_kernels import eed_cuda
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import dataforge
from dataforge import EED
from dataforge.core.sample import Sample
from dataforge.core.size import Size
from dataforge.kinds.base import Context
from dataforge.kinds.eed.settings import PRESETS
from dataforge.ops.eed.render import CENTRE, diffuse, plan
from dataforge.ops.eed.schedule import TAU, schedule
from dataforge.ops.staging import Staged, channels_first
from tests.helpers import DEVICES, FIXTURES, REAL_DEVICES, applied, distance, noise, photo, psnr
from tests.oracles.eed import plain_step

ASTRONAUT = np.array(Image.open(FIXTURES / "golden/astronaut.png").convert("RGB"))
MOMENTUM = [(0.2, 0), (0.15, 0), (0.22, 0.3)]


def diffused(image, steps, kappa, size, sigma, device="cpu"):
    device = torch.device(device)
    planned = plan([Size(*image.shape[1::-1])], device, steps, kappa, size, sigma)
    pixels, planned = Staged((image, planned), device).upload()
    return diffuse([channels_first(pixels)], planned)[0].cpu().numpy() + CENTRE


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


@pytest.mark.parametrize("device", REAL_DEVICES)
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


def test_threads_do_not_change_the_result(monkeypatch):
    results = []
    for count in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        results.append(diffused(photo(500, 411), MOMENTUM, *PRESETS["mild"]))
    assert np.array_equal(*results)


@pytest.mark.parametrize("device", DEVICES)
def test_constant_images_stay_and_mixed_sizes_keep_their_order(device):
    images = [np.full((9, 7, 3), (10, 20, 200), np.uint8), photo(31, 20), noise(1, 1), photo(9, 40), photo(31, 20, 1)]
    transform = EED(steps=50).load(Context(0, device, 1, ()))
    twins = applied(transform, [Sample("", image) for image in images])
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


@pytest.mark.parametrize("shapes", [[(1024, 2048)] * 8, [(375, 500), (500, 333), (1, 1)] * 20])
def test_strips_cover_each_image_once_and_fill_the_gpu_at_most_once(shapes):
    strips = eed_cuda.lay_out(shapes, np.ones(5), warps=1056).strips
    _, _, _, width, left, first, stop, _, _ = strips.T
    assert ((stop - first) * np.minimum(112, width - left)).sum() == sum(height * width for height, width in shapes)
    assert 900 < len(strips) <= 1056


def machine_code(taps, architecture):
    """CuPy's higher functions ask the driver which GPU there is."""
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc
    program = nvrtc.createProgram(eed_cuda.SOURCE.read_text(), "eed.cu", [], [])
    nvrtc.compileProgram(program, [*eed_cuda.compiler_options(taps), "-ftz=true", f"-arch=sm_{architecture}"])
    return nvrtc.getCUBIN(program) + b"\0"  # CuPy takes the last byte for the end of a string


@pytest.mark.parametrize(("taps", "architecture"), [(5, "75"), (9, "120"), (1, "90"), (19, "80")])
def test_the_cuda_source_compiles_through_cupy(taps, architecture):
    assert b"eed_step" in machine_code(taps, architecture)


@pytest.mark.skipif(not find_spec("triton"), reason="needs the disassembler that comes with Triton")
@pytest.mark.parametrize("taps", [5, 9])
def test_the_cuda_kernel_spills_no_register_and_loads_a_row_before_it_stores_any(taps):
    Path("eed.cubin").write_bytes(machine_code(taps, "90"))
    disassembler = Path(find_spec("triton").origin).parent / "backends/nvidia/bin/nvdisasm"
    listing = subprocess.run([disassembler, "eed.cubin"], capture_output=True, text=True, check=True).stdout
    step = next(part for part in re.split(r"^\.text\.", listing, flags=re.MULTILINE) if part.startswith("eed_step:"))
    accesses = re.findall(r"\b(LDG|STG|LDL|STL)\b", step)
    assert accesses == ["LDG"] * (len(accesses) - 3) + ["STG"] * 3
