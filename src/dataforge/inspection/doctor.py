"""What `dataforge doctor` finds: the installation, the hardware, and whether each kind computes rightly on it."""

import importlib.metadata
import platform
import time
from typing import Any

from dataforge.core.errors import DataforgeError
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.core.version import __version__
from dataforge.engine.options import checked_kind
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context, Kind
from dataforge.kinds.checks import Check, small_picture
from dataforge.kinds.diffusion.settings import Diffusion
from dataforge.kinds.registry import GROUP, KINDS, kind_names
from dataforge.settings import REQUIRED
from dataforge.system.extras import EXTRAS, how_to_install, missing_modules
from dataforge.system.gpus import cupy_problem, dotted, find_gpus, installed_cupy, nvidia_driver
from dataforge.system.machine import usable_cores, usable_memory
from dataforge.system.messages import notices_hidden
from dataforge.system.plugins import plugin_names

_LIBRARIES = ("torch", "torchvision", "numpy", "numba", "ray", "pillow", "diffusers", "transformers")


def diagnose() -> dict[str, Any]:
    """All that `doctor` prints. It downloads nothing of dataforge's own, and names neither the user nor the machine."""
    import torch
    from dataforge_kernels import vectors

    gpus, driver = find_gpus(), nvidia_driver()
    advice = [gpus.problem] if gpus.problem else []
    if gpus.usable and (problem := cupy_problem()):
        advice.append(f"On a GPU, `kind='eed'` needs CuPy. {problem}")
    devices = ["cpu", *(f"cuda:{index}" for index in range(gpus.usable))]
    with notices_hidden():  # a kind's notices are advice on a job, and this is none
        checks = [check for name in kind_names() for check in _checks_of(name, devices)]
    for extra in ("diffusion", "train"):
        if missing_modules(extra):
            advice.append(f"The extra '{extra}' is not installed. {how_to_install(extra)}")
    advice += [
        f"The plug-in '{name}' is not used: a built-in kind has that name."
        for name in plugin_names(GROUP)
        if name in KINDS
    ]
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
            **{extra: None if missing_modules(extra) else "installed" for extra in EXTRAS},
        },
        "checks": checks,
        "advice": advice,
    }


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _checks_of(name: str, devices: list[str]) -> list[dict[str, Any]]:
    """One for each device that the kind uses. None if it lacks its extra, or an option that only the user can give."""
    try:
        kind = checked_kind(name)
    except DataforgeError as error:
        return [{"kind": name, "device": "cpu", "passed": False, "result": str(error), "seconds": 0}]
    if any(option.default is REQUIRED for option in kind.options().values()):
        return []
    if kind is Diffusion and missing_modules("diffusion"):
        return []
    return [_checked(kind, device) for device in (devices if kind.uses_gpu else ["cpu"])]


def _checked(kind: type[Kind], device: str) -> dict[str, Any]:
    began = time.perf_counter()
    try:
        checks = _run_checks(kind(), Context(0, device, usable_cores(), ()))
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
    dataset, sample = DatasetInfo("check", "folder", "all", False, ()), Sample("check", small_picture())
    resolved = kind.resolve(dataset)
    kind, planned = lifecycle.planned(resolved, dataset, context.seed, lambda: {sample.key: resolved.survey(sample)})
    transform = kind.load(context)
    checks = list(transform.check())
    if not checks:
        batch = transform.collate([transform.prepare(sample.replace(planned=planned.get(sample.key)))])
        list(transform.apply(batch, [kind.variants()[0].variant]))
    return checks
