"""What `dataforge doctor` finds: the installation, the hardware, and whether each kind computes rightly on it."""

import importlib.metadata
import platform
import time
from typing import Any

from dataforge.core.errors import DataforgeError
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.core.version import __version__
from dataforge.kinds.base import Context, Kind
from dataforge.kinds.checks import Check, small_picture
from dataforge.kinds.diffusion.settings import Diffusion
from dataforge.kinds.registry import KINDS
from dataforge.system.gpus import cupy_problem, dotted, find_gpus, installed_cupy, nvidia_driver
from dataforge.system.machine import usable_cores, usable_memory

_LIBRARIES = ("torch", "torchvision", "numpy", "numba", "ray", "pillow", "diffusers", "transformers")
_STORAGE_EXTRAS = {"s3": "s3fs", "gs": "gcsfs"}


def diagnose() -> dict[str, Any]:
    """Downloads nothing, and names neither the user nor the machine."""
    import torch
    from dataforge_kernels import vectors

    gpus, driver = find_gpus(), nvidia_driver()
    advice = [gpus.problem] if gpus.problem else []
    if gpus.usable and (problem := cupy_problem()):
        advice.append(f"On a GPU, `kind='eed'` needs CuPy. {problem}")
    devices = ["cpu", *(f"cuda:{index}" for index in range(gpus.usable))]
    checks = [_checked(kind(), device) for kind in KINDS.values() for device in (devices if kind.uses_gpu else ["cpu"])]
    return {
        "versions": {"dataforge": __version__, "python": platform.python_version()}
        | {name: _version(name) for name in _LIBRARIES},
        "system": platform.platform(),
        "cores": usable_cores(),
        "memory": usable_memory(),
        "vector_bits": 32 * vectors.LANES,
        "bfloat16": vectors.HAS_BFLOAT16,
        "pytorch_cuda": torch.version.cuda,
        "driver_cuda": driver and dotted(driver.cuda),
        "gpus": list(map(str, driver.cards)) if driver else list(map(torch.cuda.get_device_name, range(gpus.usable))),
        "usable_gpus": gpus.usable,
        "extras": {
            "cuda12 or cuda13": ", ".join(f"{name} {_version(name)}" for name in installed_cupy()) or None,
            **{extra: _version(name) and f"{name} {_version(name)}" for extra, name in _STORAGE_EXTRAS.items()},
        },
        "checks": checks,
        "advice": advice,
    }


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _checked(kind: Kind, device: str) -> dict[str, Any]:
    began = time.perf_counter()
    try:
        checks = _run_checks(kind, Context(0, device, usable_cores(), ()))
        worst = min(checks, key=lambda check: (check.passed, check.decibels), default=None)
        # Most references are the CPU's own result, and to equal that proves only that it runs.
        trivial = worst is None or (device == "cpu" and worst.decibels == float("inf"))
        passed, result = all(check.passed for check in checks), "runs" if trivial else str(worst)
    except Exception as error:  # whatever goes wrong is the finding
        passed, result = False, str(error) if isinstance(error, DataforgeError) else f"{type(error).__name__}: {error}"
    seconds = round(time.perf_counter() - began, 1)
    return {
        "kind": kind.name,
        "device": device,
        "passed": passed,
        "result": result,
        "seconds": seconds,
    }


def _run_checks(kind: Kind, context: Context) -> list[Check]:
    if isinstance(kind, Diffusion):  # its models are gigabytes, and may not be here
        from dataforge.kinds.diffusion.checks import check_random_block

        return [check_random_block(context.device)]
    if context.device != "cpu":
        kind.require_gpu_libraries()
    kind = kind.resolve(DatasetInfo("check", "folder", "all", False, ()))
    transform = kind.load(context)
    checks = list(transform.check())
    if not checks:
        batch = transform.collate([transform.prepare(Sample("check", small_picture()))])
        list(transform.apply(batch, [kind.variants()[0].variant]))
    return checks
