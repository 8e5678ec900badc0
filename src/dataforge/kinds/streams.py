"""Running PyTorch work on a worker's device."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import torch

from dataforge.core.errors import SampleError
from dataforge.system.gpus import usable_gpus

P = ParamSpec("P")
R = TypeVar("R")


class StreamPool:
    """On a GPU, a few lasting threads with a CUDA stream each, so that one's copies hide behind another's work.

    They last because PyTorch caches memory per stream and cuDNN's plans per thread. On a CPU, work runs in
    the calling threads, one at a time.
    """

    def __init__(self, device: str, threads: int, count: int = 2) -> None:
        self.device = torch.device(device)
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu:
            usable_gpus("cuda")  # a cluster's node may have cards that its PyTorch cannot use
        if threads < torch.get_num_threads():
            torch.set_num_threads(threads)
        self._turn = threading.Lock()
        self._pool = (
            ThreadPoolExecutor(count, initializer=_take_stream, initargs=(self.device,)) if self.on_gpu else None
        )

    def run(self, work: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """`work` must return host memory, which also makes it wait for its stream."""
        work = torch.no_grad()(work)
        try:
            if self._pool:
                return self._pool.submit(work, *args, **kwargs).result()
            with self._turn:
                return work(*args, **kwargs)
        except torch.OutOfMemoryError:
            raise SampleError("it does not fit in the GPU's memory. Use `resize`, or `device='cpu'`") from None


def _take_stream(device: torch.device) -> None:
    """Is no method, or the threads would hold their own pool, and so outlive the job."""
    torch.cuda.synchronize(device)  # weights were prepared on the default stream
    torch.cuda.set_stream(torch.cuda.Stream(device))
