"""Running PyTorch work on a worker's device."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import numpy as np
import torch

from dataforge.errors import SampleError

P = ParamSpec("P")
R = TypeVar("R")


class Lanes:
    """On a GPU, a few lasting threads with a CUDA stream each, so that one's copies hide behind another's work.

    They last because PyTorch caches memory per stream and cuDNN's plans per thread. On a CPU, work runs in
    the calling threads, one at a time.
    """

    def __init__(self, device: str, threads: int, count: int = 2) -> None:
        self.device = torch.device(device)
        self.on_gpu = self.device.type == "cuda"
        if threads < torch.get_num_threads():
            torch.set_num_threads(threads)
        self._turn = threading.Lock()
        self._pool = ThreadPoolExecutor(count, initializer=self._take_stream) if self.on_gpu else None

    def run(self, work: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """`work` must return host memory, which also makes it wait for its stream."""
        work = torch.no_grad()(work)
        try:
            if self._pool:
                return self._pool.submit(work, *args, **kwargs).result()
            with self._turn:
                return work(*args, **kwargs)
        except torch.OutOfMemoryError:
            raise SampleError("it does not fit in the GPU's memory. Use --resize, or --device cpu") from None

    def _take_stream(self) -> None:
        torch.cuda.synchronize(self.device)  # weights were copied on the default stream
        torch.cuda.set_stream(torch.cuda.Stream(self.device))


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Does not wait for the work that is queued on the stream."""
    return torch.from_numpy(array).to(device, non_blocking=True)
