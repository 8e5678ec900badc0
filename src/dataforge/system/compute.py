"""The device, precision and fellow processes of a training or evaluation run, alone or under torchrun."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor, distributed

from dataforge.core.errors import DataforgeError, UsageError
from dataforge.system.gpus import usable_gpus
from dataforge.system.machine import Device, usable_cores


@dataclasses.dataclass(frozen=True)
class Compute:
    """Where this process computes, and its place among the others."""

    device: torch.device
    dtype: torch.dtype  # of autocast
    rank: int
    world_size: int
    cores: int  # this process's share

    @property
    def leads(self) -> bool:
        """Whether this is the process that reports and writes."""
        return self.rank == 0

    @property
    def loader_workers(self) -> int:
        """On a CPU, the network needs nearly all cores itself."""
        return min(self.cores - 1, 16) if self.device.type == "cuda" else self.cores // 8

    def autocast(self) -> contextlib.AbstractContextManager[object]:
        """A context in which forward passes have the chosen precision."""
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)


def is_leader() -> bool:
    """Whether this is the first process, which alone reports and writes."""
    return (distributed.get_rank() if _joined() else int(os.environ.get("RANK", 0))) == 0


@contextlib.contextmanager
def computing(device: Device, precision: Literal["mixed", "float32"]) -> Iterator[Compute]:
    """Chooses the device and precision, and joins torchrun's other processes if there are any."""
    gpus, local_rank = usable_gpus(device), int(os.environ.get("LOCAL_RANK", 0))
    if gpus and local_rank >= gpus:
        raise UsageError(f"torchrun started more processes than this node's {gpus} GPUs. Lower --nproc-per-node.")
    where = torch.device("cuda", local_rank) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(where)
        mixed = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    else:
        mixed = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32  # else it is slower
    cores = max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    torch.set_num_threads(min(torch.get_num_threads(), cores))
    with contextlib.ExitStack() as stack:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if gpus else "gloo")
            stack.callback(distributed.destroy_process_group)
        rank, world_size = (distributed.get_rank(), distributed.get_world_size()) if _joined() else (0, 1)
        try:
            yield Compute(where, mixed if precision == "mixed" else torch.float32, rank, world_size, cores)
        except torch.OutOfMemoryError:
            raise DataforgeError(
                "The GPU is out of memory. To train, lower `crop` or `batch_size`. "
                "To score, give a smaller `window`, or `precision='mixed'`."
            ) from None


def summed(values: Tensor) -> Tensor:
    """Sums `values` over all processes, in place."""
    if _joined():
        distributed.all_reduce(values)
    return values


def average(tensors: Sequence[Tensor]) -> None:
    """Averages each of `tensors` over all processes, in place and in one message."""
    if _joined():
        flat = summed(torch.cat([tensor.flatten() for tensor in tensors])).div_(distributed.get_world_size())
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors])):
            tensor.copy_(part.view(tensor.shape))


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
