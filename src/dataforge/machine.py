"""What this process may use: cores, memory and GPUs."""

import contextlib
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from dataforge.errors import UsageError

Device = Literal["auto", "cpu", "cuda"]


def usable_cores() -> int:
    """The least of the affinity mask, the SLURM allocation and the container's quota."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if slurm := os.environ.get("SLURM_CPUS_PER_TASK"):
        limits.append(int(slurm))
    if quota := _container_limit("cpu.max"):
        limits.append(round(quota[0] / quota[1]))
    return max(1, min(limits))


def usable_memory() -> int:
    """Bytes: the least of the machine's memory, the SLURM allocation and the container's limit."""
    import psutil

    limits = [psutil.virtual_memory().total, *_container_limit("memory.max")]
    if per_node := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        limits.append(per_node << 20)
    if per_core := int(os.environ.get("SLURM_MEM_PER_CPU", 0)):
        limits.append(per_core * usable_cores() << 20)
    return min(limits)


def _container_limit(name: str) -> list[int]:
    path = Path("/sys/fs/cgroup") / name
    words = path.read_text().split() if path.exists() else ["max"]
    return [] if words[0] == "max" else [int(word) for word in words]


def usable_gpus(device: Device) -> int:
    """How many GPUs to use for `--device`."""
    count = 0
    if device != "cpu" and _may_have_gpus():
        import torch

        count = torch.cuda.device_count()
    if device == "cuda" and not count:
        raise UsageError("--device cuda wants at least 1 GPU, but PyTorch finds 0 here. Use --device cpu.")
    return count


def _may_have_gpus() -> bool:
    """Importing PyTorch to ask takes a second. On Linux it needs NVIDIA's driver, or AMD's or WSL's device."""
    if "torch" in sys.modules or sys.platform != "linux" or any(map(os.path.exists, ("/dev/kfd", "/dev/dxg"))):
        return True
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def keep_freed_memory() -> None:
    """For processes that are ours alone. glibc hands image-sized buffers back to the kernel at once, and
    faulting them in again can take longer than the work done on them.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold, arenas = -1, -2, -3, -8
        # One arena, because those of further threads never keep a buffer of over 64 MB.
        values = {trim_threshold: 512 << 20, top_pad: 64 << 20, mmap_threshold: 256 << 20, arenas: 1}
        for setting, value in values.items():
            ctypes.CDLL(None).mallopt(setting, value)
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch then asks for huge pages, as NumPy does


def release_memory() -> None:
    """Between jobs. PyTorch and CuPy each keep freed GPU memory, where the other cannot get at it."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For building millions of records. They hold no cycles, but the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
