"""Lays a batch of images out for `eed.cu`, and launches it. The caller owns the memory, and gives its addresses."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SOURCE = Path(__file__).with_name("eed.cu")
WARPS_PER_MULTIPROCESSOR = 8  # that its registers hold at once
_WARP = 32
_RIM_THREADS = 256


class Placement(NamedTuple):
    """Where one image lies in the state, as a strided array of 3 x height x width."""

    shape: tuple[int, int, int]
    strides: tuple[int, int, int]
    origin: int


class Layout(NamedTuple):
    """A batch of images of any sizes. `eed.cu` explains the three arrays."""

    length: int  # of a state, in floats
    placements: list[Placement]
    strips: Any  # int64, warps x the fields of `Strip`
    tables: Any  # float32
    rims: Any  # int64, 2 x pixels


def columns_per_lane(taps: int) -> int:
    """As many as fit in a lane's registers, and enough that half of a warp's columns are not halo."""
    return 4 if taps <= 5 else max(2, -(-taps // 8))


def compiler_options(taps: int) -> tuple[str, ...]:
    """What NVRTC compiles the kernel with, for a Gaussian of so many `taps`."""
    return f"-DTAPS={taps}", f"-DCOLUMNS={columns_per_lane(taps)}"


def lay_out(shapes: Sequence[tuple[int, int]], taps: np.ndarray, warps: int) -> Layout:
    """For images of these heights and widths, on a GPU that runs `warps` at once."""
    halo, columns = len(taps), columns_per_lane(len(taps))
    margin = math.ceil(halo / columns) * columns  # the rim to the left and right, in whole lanes
    useful = _WARP * columns - 2 * margin
    # A strip spends 2 x halo rows on its ends, so strips are as tall as they can be while they fill the GPU once.
    tallest = max(2 * halo, sum(height * math.ceil(width / useful) for height, width in shapes) // warps)
    while tallest < max(height for height, _ in shapes) and warps < sum(
        math.ceil(height / tallest) * math.ceil(width / useful) for height, width in shapes
    ):
        tallest += 1 + tallest // 32

    length, placements, strips, rims = 0, [], list[tuple[int, ...]](), []
    tables, table_length = [taps], len(taps)
    for height, width in shapes:
        pitch = math.ceil(width / columns) * columns + 2 * margin
        plane = (height + 2 * halo + 1) * pitch  # with a spare row, which is only prefetched
        if 3 * plane >= 2**31:
            raise MemoryError
        origin = length + halo * pitch + margin
        length += 3 * plane
        placements.append(Placement((3, height, width), (plane, pitch, 1), origin))
        rim = origin + _rim_offsets(height, width, pitch, halo, margin)
        rims += [rim + channel * plane for channel in range(3)]

        gather = _mirrored_taps(taps, width + 1, spread=False).ravel()
        spread = np.pad(_mirrored_taps(taps, height + 1, spread=True) / 4, ((halo + halo // 2,), (0,))).ravel()
        table_starts = table_length, table_length + len(gather)
        tables += gather, spread
        table_length += len(gather) + len(spread)
        strips += [
            (origin, plane, pitch, width, left, first, min(first + tallest, height), *table_starts)
            for first in range(0, height, tallest)
            for left in range(0, width, useful)
        ]
    return Layout(length, placements, np.array(strips, np.int64), np.hstack(tables, dtype=np.float32), np.hstack(rims))


def _rim_offsets(height: int, width: int, pitch: int, halo: int, margin: int) -> np.ndarray:
    """2 x pixels, from a plane's first pixel: each pixel of its rim, and the pixel that it mirrors."""
    rows = np.stack([np.arange(-halo, height + halo), np.pad(np.arange(height), halo, "symmetric")])
    ends = margin, pitch - margin - width
    columns = np.stack([np.arange(-margin, pitch - margin), np.pad(np.arange(width), ends, "symmetric")])
    rim_rows, rim_columns = rows[0] != rows[1], columns[0] != columns[1]
    above_and_below = rows[:, rim_rows, None] * pitch + columns[:, None]
    beside = rows[:, ~rim_rows, None] * pitch + columns[:, None, rim_columns]
    return np.hstack([above_and_below.reshape(2, -1), beside.reshape(2, -1)], dtype=np.int64)


def _mirrored_taps(taps: np.ndarray, length: int, spread: bool) -> np.ndarray:
    """length x taps: a blur with mirrored ends as a band, indexed by its output or, with `spread`, its input."""
    radius = len(taps) // 2
    inputs = np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(length), radius, "symmetric"), len(taps))
    outputs = np.arange(length)[:, None]
    band = np.zeros((length, len(taps)))
    rows, others = (inputs, outputs) if spread else (outputs, inputs)
    np.add.at(band, (rows, others - rows + radius), taps)
    return band


@functools.cache
def compiled(taps: int) -> Any:
    """The kernels for a Gaussian of so many `taps`. CuPy compiles them for each GPU when they are first used there."""
    import cupy

    return cupy.RawModule(code=SOURCE.read_text(), options=compiler_options(taps))


class _ForeignStream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@contextlib.contextmanager
def on_stream(device: int, handle: int) -> Iterator[None]:
    """Within, kernels are queued on another library's stream."""
    import cupy

    adopt = getattr(cupy.cuda.Stream, "from_external", None)  # since CuPy 14
    with cupy.cuda.Device(device), adopt(_ForeignStream(handle)) if adopt else cupy.cuda.ExternalStream(handle):
        yield


def diffuse(
    state: Any, spare: Any, layout: Layout, schedule: Iterable[tuple[float, float]], taps: int, kappa: float
) -> Any:
    """As `eed_cpu.diffuse`. Queues the steps, and returns whichever of `state` and `spare` will hold the result.

    Those two, and the layout's arrays, are on the GPU and have a `data_ptr`. `spare` may hold anything finite.
    """
    step, mirror = (compiled(taps).get_function(name) for name in ("eed_step", "mirror_rims"))
    strips, tables, rims = (np.uint64(array.data_ptr()) for array in (layout.strips, layout.tables, layout.rims))
    rim_pixels = layout.rims.shape[1]
    for rate, momentum in schedule:
        source, target = np.uint64(state.data_ptr()), np.uint64(spare.data_ptr())
        mirror((math.ceil(rim_pixels / _RIM_THREADS),), (_RIM_THREADS,), (source, rims, np.int64(rim_pixels)))
        numbers = np.float32(1 / kappa), np.float32(rate), np.float32(momentum)
        step((len(layout.strips),), (_WARP,), (source, target, strips, tables, *numbers))
        state, spare = spare, state
    return state
