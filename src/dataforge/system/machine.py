"""What this process may use: cores and memory."""

import os
from pathlib import Path
from typing import Literal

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
