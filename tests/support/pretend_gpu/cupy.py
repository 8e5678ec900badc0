"""The little of CuPy that dataforge uses, over `cuda_on_cpu.cpp`."""

import contextlib
import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np

__version__ = "pretend"
cuda = SimpleNamespace(
    Device=contextlib.nullcontext,
    Stream=SimpleNamespace(from_external=lambda stream: contextlib.nullcontext(stream.__cuda_stream__())),
    nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
)


class RawModule:
    def __init__(self, code: str, options: Sequence[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernels.cu").write_text(code)
            sources = f"-I{folder}", Path(__file__).with_name("cuda_on_cpu.cpp")
            # Misaligned vectors stop a GPU, so they stop this too.
            checks = "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-fno-strict-aliasing"
            library = f"{folder}/kernels.so"
            subprocess.run(["g++", "-O1", "-shared", "-fPIC", *checks, *options, *sources, "-o", library], check=True)
            self._library = ctypes.PyDLL(library)  # holds the GIL: there is one emulated warp

    def get_function(self, name: str) -> Callable[..., None]:
        def launch(grid: tuple[int], block: tuple[int], arguments: Sequence[np.generic]) -> None:
            values = (np.ctypeslib.as_ctypes_type(argument.dtype)(argument) for argument in arguments)
            getattr(self._library, f"launch_{name}")(*grid, *block, *values)

        return launch
