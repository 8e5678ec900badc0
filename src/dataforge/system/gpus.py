"""Which GPUs PyTorch can compute on, and what to install for those that it cannot."""

import ctypes
import functools
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

from dataforge.core.errors import UsageError
from dataforge.system.machine import Device
from dataforge.system.messages import log

_NO_DEVICE = 100  # the driver's CUDA_ERROR_NO_DEVICE
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # the driver's numbers for these attributes

Version = tuple[int, int]


class Card(NamedTuple):
    """One GPU."""

    name: str
    capability: Version

    def __str__(self) -> str:
        return f"{self.name} (compute capability {dotted(self.capability)})"


class Driver(NamedTuple):
    """What NVIDIA's driver says, whichever PyTorch is installed."""

    cuda: Version  # the newest that it runs
    cards: list[Card]
    error: int = 0


class Gpus(NamedTuple):
    """How many GPUs PyTorch can compute on."""

    usable: int
    problem: str | None = None  # why a card cannot be used, and what to do about it


def usable_gpus(device: Device) -> int:
    """How many GPUs to use for `device`. A warning names any that are passed over."""
    if device == "cpu":
        return 0
    usable, problem = find_gpus()
    if device == "cuda" and not usable:
        raise UsageError(f"`device='cuda'` needs a GPU. {problem or 'PyTorch finds none here.'} Or use `device='cpu'`.")
    if problem:
        log.warning(f"{problem} Working on {f'the first {usable} of the GPUs' if usable else 'the CPU'} instead.")
    return usable


@functools.cache
def find_gpus() -> Gpus:
    """Counts the usable GPUs. It takes no memory on any, so that workers have all of it."""
    driver = nvidia_driver()
    # Importing PyTorch to ask takes a second. On Linux it needs NVIDIA's driver, or AMD's or WSL's device.
    elsewhere = "torch" in sys.modules or sys.platform != "linux" or any(map(os.path.exists, ("/dev/kfd", "/dev/dxg")))
    if not driver and not elsewhere:
        return Gpus(0)
    import torch

    if driver and driver.error:
        return Gpus(0, f"NVIDIA's driver does not start (CUDA error {driver.error}). See what nvidia-smi says.")
    if driver and not torch.version.hip and (problem := _build_problem(driver, torch.version.cuda)):
        return Gpus(0, f"PyTorch {torch.__version__} cannot use the {driver.cards[0].name}: {problem}")
    with warnings.catch_warnings(action="ignore"):  # they say what is said here, at greater length
        if not (count := torch.cuda.device_count()):
            return Gpus(0)
        try:
            torch.cuda.init()
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            return Gpus(0, f"PyTorch cannot start CUDA: {str(error).strip().splitlines()[0].rstrip('.')}.")
    for index, card in enumerate(driver.cards[:count] if driver and not torch.version.hip else []):
        if driver and not _has_kernels(card, torch.cuda.get_arch_list()):
            others = " To use only other cards, list them in CUDA_VISIBLE_DEVICES." if count > 1 else ""
            return Gpus(index, f"PyTorch {torch.__version__} has no kernels for the {card}. {_remedy(driver)}{others}")
    return Gpus(count)


os.register_at_fork(after_in_child=find_gpus.cache_clear)  # CUDA does not survive a fork


def nvidia_driver() -> Driver | None:
    """Asks NVIDIA's driver. Gives None without one, or without a card that this process may see."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None

    def number(function: Callable[..., int], *arguments: int) -> int:
        result = ctypes.c_int()
        function(ctypes.byref(result), *arguments)
        return result.value

    major, minor = divmod(number(library.cuDriverGetVersion) // 10, 100)
    if error := library.cuInit(0):
        return None if error == _NO_DEVICE else Driver((major, minor), [], error)
    cards = []
    for index in range(number(library.cuDeviceGetCount)):
        handle, name = number(library.cuDeviceGet, index), ctypes.create_string_buffer(256)
        library.cuDeviceGetName(name, len(name), handle)
        first, second = (
            number(library.cuDeviceGetAttribute, one, handle) for one in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        cards.append(Card(name.value.decode(), (first, second)))
    return Driver((major, minor), cards) if cards else None


def _build_problem(driver: Driver, built_for: str | None) -> str | None:
    if built_for is None:
        return f"it is built for CPUs only. {_remedy(driver)}"
    if int(built_for.split(".")[0]) > driver.cuda[0]:
        return f"it is built for CUDA {built_for}, and the driver runs up to {dotted(driver.cuda)}. {_remedy(driver)}"
    return None


def _has_kernels(card: Card, architectures: list[str]) -> bool:
    """Machine code, such as sm_80, runs on later cards of its generation, and PTX, such as compute_80, on all later."""
    for architecture in architectures:
        form, _, number = architecture.partition("_")
        built_for = divmod(int(number.rstrip("af")), 10)
        if built_for <= card.capability and (form == "compute" or built_for[0] == card.capability[0]):
            return True
    return False


def _remedy(driver: Driver) -> str:
    """PyTorch's default builds are for CUDA 12.6 up to its version 2.7, for 12.8 up to 2.10, and for 13 after that."""
    oldest = min(card.capability for card in driver.cards)
    if oldest < (5, 0):
        return "No PyTorch that dataforge works with runs on so old a card."
    if driver.cuda < (12, 0):
        return "Update NVIDIA's driver, to 525 or newer."
    wanted = (
        '"torch<2.8"' if oldest < (7, 0) else '"torch<2.11"' if oldest < (7, 5) or driver.cuda < (13, 0) else "torch"
    )
    return f"Install one that fits: pip install --force-reinstall {wanted} torchvision."


def cupy_problem() -> str | None:
    """Why CuPy cannot compile kernels beside this PyTorch, and what to install."""
    import torch

    if not torch.version.cuda:
        return "That needs an NVIDIA GPU, and a PyTorch for CUDA."
    wanted = f"cupy-cuda{torch.version.cuda.split('.')[0]}x"
    try:
        import cupy

        cupy.cuda.nvrtc.getVersion()
    except Exception as error:  # each missing library has an error type of its own
        if others := [name for name in installed_cupy() if name != wanted]:
            return (
                f"{others[0]} does not match PyTorch, which is built for CUDA {torch.version.cuda}: "
                f"pip uninstall {' '.join(others)}, then pip install {wanted}."
            )
        if installed_cupy():
            return f"It does not load ({str(error).strip().splitlines()[0]}): pip install --force-reinstall {wanted}."
        return f"Install it: pip install {wanted}."
    return None


def installed_cupy() -> list[str]:
    """The names of CuPy's installed distributions, which tell the CUDA that each is for."""
    return sorted({one.name for one in importlib.metadata.distributions() if str(one.name).startswith("cupy")})


def dotted(version: Version) -> str:
    """Such as "12.6"."""
    return "{}.{}".format(*version)
