"""How this process allocates and frees memory."""

import atexit
import contextlib
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path


def tune_process() -> None:
    """Makes allocating and collecting cheaper. This is only for processes that are dataforge's alone."""
    _keep_freed_memory()
    # Walking PyTorch's and timm's objects takes half a second while they are imported, and a second at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would report each of its objects as a leak
        gc.freeze()


def _keep_freed_memory() -> None:
    """glibc hands image-sized buffers back to the kernel at once, and faulting them in again can take longer
    than the work done on them.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold, arenas = -1, -2, -3, -8
        # One arena, because those of further threads never keep a buffer of over 64 MB.
        values = {trim_threshold: 512 << 20, top_pad: 64 << 20, mmap_threshold: 256 << 20, arenas: 1}
        for setting, value in values.items():
            ctypes.CDLL(None).mallopt(setting, value)
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # PyTorch then asks for huge pages, as NumPy does


def return_freed_memory() -> None:
    """Hands back to the system what `tune_process` makes glibc keep. This is for work whose buffers are very large."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_memory() -> None:
    """Frees what the last job held. PyTorch keeps freed GPU memory by stream, and the next job has other streams."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection while millions of records are built. They hold no cycles to collect."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
