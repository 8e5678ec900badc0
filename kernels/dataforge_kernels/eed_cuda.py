"""Launches `eed.cu`."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

SOURCE = Path(__file__).with_name("eed.cu")
_WARPS = 2048  # that fill a large GPU


def columns_per_lane(taps: int) -> int:
    """As many as fit in a lane's registers, and enough that half of a warp's columns are not halo."""
    return 4 if taps <= 5 else max(2, -(-taps // 8))


def compiler_options(taps: int) -> tuple[str, ...]:
    return f"-DTAPS={taps}", f"-DCOLUMNS={columns_per_lane(taps)}"


@functools.cache
def compiled_kernel(taps: int) -> Callable[..., None]:
    import cupy

    kernel = cupy.RawKernel(SOURCE.read_text(), "eed_step", options=compiler_options(taps))
    kernel.compile()
    return kernel


def diffuse(
    images: Any,
    schedule: Iterable[tuple[float, float]],
    taps: np.ndarray,
    kappa: float,
    xp: Any,
    kernel: Callable[..., None],
) -> Any:
    """As `eed_cpu.diffuse`, for float32 N x 3 x H x W of the array module `xp`, which it overwrites."""
    count, _, height, width = images.shape
    across = -(-width // (32 * columns_per_lane(len(taps)) - 2 * len(taps)))
    # Short strips give more warps, but each spends 2 x taps rows on its halo.
    strip = min(128, max(2 * len(taps), count * across * height // _WARPS))
    tables = taps, _mirrored_taps(taps, width + 1, spread=False), _mirrored_taps(taps, height + 1, spread=True)
    constants = (
        *(xp.asarray(table, dtype=np.float32) for table in tables),
        *map(np.int32, (height, width, strip)),
        np.float32(1 / kappa),
    )
    grid = across, -(-height // strip), count
    current, other = images, images.copy()
    for rate, momentum in schedule:
        kernel(grid, (32,), (current, other, *constants, np.float32(rate), np.float32(momentum)))
        current, other = other, current
    return current


def _mirrored_taps(taps: np.ndarray, length: int, spread: bool) -> np.ndarray:
    """length x taps: a blur with mirrored ends as a band, indexed by its output or, with `spread`, its input."""
    radius = len(taps) // 2
    inputs = np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(length), radius, "symmetric"), len(taps))
    outputs = np.arange(length)[:, None]
    band = np.zeros((length, len(taps)))
    rows, others = (inputs, outputs) if spread else (outputs, inputs)
    np.add.at(band, (rows, others - rows + radius), taps)
    return band
