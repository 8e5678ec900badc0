"""Choosing GPUs, the check that each must pass, `doctor`, and the CUDA branches on a pretend GPU."""

import ctypes
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from dataforge import DataforgeError
from dataforge.kinds.corrupt import transform as corrupt
from dataforge.kinds.eed import transform as eed
from dataforge.kinds.registry import KINDS
from dataforge.kinds.voronoi import transform as voronoi
from dataforge.system import gpus
from dataforge.system.gpus import Card, Driver
from tests.helpers import generate, psnr, read, run

ROOT = Path(__file__).parents[2]
V100, H100, GTX = Card("V100", (7, 0)), Card("H100", (9, 0)), Card("GTX 1080", (6, 1))
needs_pretending = pytest.mark.skipif(
    not (shutil.which("g++") and torch.version.cuda and sys.platform == "linux")
    or not hasattr(torch._C, "_ensureCUDADeviceGuardSet")
    or torch.cuda.is_available(),
    reason="needs g++ and a recent CUDA build of PyTorch, on Linux without a GPU",
)


@needs_pretending
def test_the_gpu_tests_pass_on_a_pretend_gpu():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.support.pretend_gpu", "-m", "gpu and not real_gpu"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
    assert "needs a GPU" not in ran.stdout


@pytest.fixture
def machine(monkeypatch):
    """Sets what the driver and PyTorch say. That is a default build for CUDA 13 unless told."""

    def set_up(driver, built_for="13.0", starts=True):
        def start():
            if not starts:
                raise RuntimeError("CUDA unknown error.\nMore.")

        monkeypatch.setattr(gpus, "nvidia_driver", lambda: driver)
        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(driver.cards))
        monkeypatch.setattr(torch.cuda, "init", start)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "compute_120"])
        gpus.find_gpus.cache_clear()

    yield set_up
    gpus.find_gpus.cache_clear()


@pytest.mark.parametrize(
    ("state", "cause", "remedy"),
    [
        ([Driver((12, 4), [H100])], "driver runs up to 12.4", '"torch<2.11"'),
        ([Driver((13, 0), [V100])], "no kernels for the V100", '"torch<2.11"'),
        ([Driver((12, 2), [GTX])], "driver runs up to 12.2", '"torch<2.8"'),
        ([Driver((11, 4), [V100])], "driver runs up to 11.4", "Update NVIDIA's driver"),
        ([Driver((13, 0), [H100]), None], "CPUs only", "--force-reinstall torch"),
        ([Driver((13, 0), [], 803)], "CUDA error 803", "nvidia-smi"),
        ([Driver((13, 0), [H100]), "13.0", False], "cannot start CUDA", "unknown error"),
    ],
)
def test_an_unusable_gpu_is_explained_and_auto_takes_the_cpu(machine, state, cause, remedy):
    machine(*state)
    job = "generate", "--kind", "corrupt", "--corruption", "noise", "--level", 0.1, "--resize", 16, "--workers", 0
    refused = run(*job, "--device", "cuda", "--output", "out")
    assert (refused.status, Path("out").exists()) == (2, False)
    done = run(*job, "--output", "out")
    assert (done.status, len(read())) == (0, 12)
    for ran in (refused, done):
        assert ran.err.count(cause) == ran.err.count(remedy) == 1


def test_later_cards_of_a_generation_are_usable_and_an_old_one_ends_the_list(machine, caplog):
    machine(Driver((13, 0), [H100, Card("L4", (8, 9)), Card("next", (13, 0)), V100]))
    assert gpus.usable_gpus("cuda") == 3
    assert "CUDA_VISIBLE_DEVICES" in caplog.text


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_driver_is_asked_through_its_c_interface(monkeypatch):
    Path("driver.cpp").write_text("""
        #include <string.h>
        extern "C" {
        int cuInit(unsigned) { return 0; }
        int cuDriverGetVersion(int* version) { *version = 12040; return 0; }
        int cuDeviceGetCount(int* count) { *count = 2; return 0; }
        int cuDeviceGet(int* device, int index) { *device = index; return 0; }
        int cuDeviceGetName(char* name, int size, int i) { strncpy(name, i ? "H100" : "V100", size); return 0; }
        int cuDeviceGetAttribute(int* value, int which, int i) { *value = which == 75 ? 7 + 2 * i : 0; return 0; }
        }""")
    subprocess.run(["g++", "-shared", "-fPIC", "driver.cpp", "-o", "driver.so"], check=True)
    library = ctypes.CDLL(str(Path("driver.so").absolute()))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    assert gpus.nvidia_driver() == Driver((12, 4), [V100, H100])


@pytest.mark.parametrize(("installed", "message"), [([], "pip install cupy-cuda13x"), (["cupy-cuda12x"], "not match")])
def test_a_recipe_without_the_right_cupy_stops_before_its_first_job(machine, monkeypatch, installed, message):
    machine(Driver((13, 0), [H100]))
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(gpus, "installed_cupy", lambda: installed)
    Path("two.toml").write_text('[jobs.first]\nkind = "original"\n[jobs.second]\nkind = "eed"')
    ran = run("generate", "--recipe", "two.toml", "--output", "out")
    assert (ran.status, Path("out").exists()) == (2, False)
    assert message in ran.err


def test_doctor_tries_every_kind_and_fails_if_one_does(monkeypatch):
    ran = run("doctor", "--json")
    found = json.loads(ran.out)
    assert ran.status == 0
    assert found["versions"]["torch"] == torch.__version__.partition("+")[0]
    assert {check["kind"] for check in found["checks"] if check["passed"]} == set(KINDS)
    assert str(Path.home()) not in ran.out
    monkeypatch.setattr(eed, "render", lambda *arguments: 1 / 0)
    ran = run("doctor")
    assert ran.status == 1
    assert "FAILED  ZeroDivisionError" in ran.out


@pytest.mark.gpu
def test_doctor_finds_a_sound_gpu():
    ran = run("doctor", "--json")
    checks = [check for check in json.loads(ran.out)["checks"] if check["device"] == "cuda:0"]
    assert {check["kind"] for check in checks if check["passed"]} == {"voronoi", "eed", "corrupt", "diffusion"}, checks


QUICK = {"voronoi": {}, "eed": {"steps": 3}, "corrupt": {"corruption": "phase-noise", "level": 60}}


@pytest.mark.gpu
@pytest.mark.parametrize("kind", QUICK)
def test_a_gpu_makes_the_cpus_set_in_batches_that_are_planned_on_other_threads(kind, monkeypatch):
    transform = {"voronoi": voronoi.VoronoiTransform, "eed": eed.EEDTransform, "corrupt": corrupt.CorruptTransform}[
        kind
    ]
    options = {"resize": 24, "limit": 5, "shard_size": 5, **QUICK[kind]}
    generate(kind, output="expected", **options)
    collate, seen = transform.collate, []
    monkeypatch.setattr(transform, "collate", lambda *both: seen.append(threading.current_thread()) or collate(*both))
    generate(kind, device="cuda", **options)
    assert len(seen) == 1
    assert seen[0] is not threading.current_thread()
    for one, other in zip(read().values(), read("expected").values(), strict=True):
        assert one.drawn == other.drawn
        assert psnr(one.image, other.image) > 40


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [*QUICK, "diffusion"])
def test_a_gpu_that_computes_wrongly_writes_nothing(kind, monkeypatch, request):
    options = QUICK.get(kind, {"steps": 2})
    if kind == "diffusion":
        options |= {"model": request.getfixturevalue("depth_model")}
    to_host = torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda self: to_host(self).roll(1, -1) if self.is_cuda else self)
    with pytest.raises(DataforgeError, match=f"fails the check of `kind` {kind}.*dB.*doctor"):
        generate(kind, device="cuda", resize=24, **options)
    assert not list(Path().rglob("*.tar"))


@needs_pretending
def test_voronoi_uploads_once_from_pinned_memory_and_has_no_index_per_pixel():
    command = [
        sys.executable,
        "-m",
        "scripts.benchmarks.gpu_work",
        "--size",
        "512x512",
        "--width",
        "4",
        "--images",
        "1",
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert {"1 pinned uploads", "0 pageable uploads", "1 downloads"} <= set(lines)
    assert int(next(line for line in lines if "index" in line).split()[-2]) < 1000
