"""What this process may use: cores, memory and GPUs."""

import ctypes
import os
import sys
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
