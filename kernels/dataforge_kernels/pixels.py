"""Between pixels as they are stored and planes of floats, and looking values up in a table."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float32, int32, uint8

from dataforge_kernels.compiling import cached


@cached
def split_planes(pixels: np.ndarray, lowered: np.ndarray, planes: np.ndarray) -> None:
    """Fills `planes` (float32, N x 3 x P) from `pixels` (uint8, N x 3P). A value v becomes v - lowered[v]."""
    plain = not lowered.any()  # which spares a lookup that the CPU cannot do in vectors
    for image in range(len(pixels)):
        source, red, green, blue = pixels[image], planes[image, 0], planes[image, 1], planes[image, 2]
        if plain:
            for i in range(len(red)):
                red[i], green[i], blue[i] = source[3 * i], source[3 * i + 1], source[3 * i + 2]
        else:
            for i in range(len(red)):
                red[i] = float32(source[3 * i]) - lowered[source[3 * i]]
                green[i] = float32(source[3 * i + 1]) - lowered[source[3 * i + 1]]
                blue[i] = float32(source[3 * i + 2]) - lowered[source[3 * i + 2]]


@cached
def join_planes(planes: np.ndarray, margin: float32, pixels: np.ndarray) -> None:
    """Fills `pixels` (uint8, N x 3P) with `planes` (float32, N x 3 x P) plus `margin`, clipped and truncated."""
    for image in range(len(pixels)):
        target, red, green, blue = pixels[image], planes[image, 0], planes[image, 1], planes[image, 2]
        for i in range(len(red)):
            target[3 * i] = uint8(int32(min(max(red[i] + margin, float32(0)), float32(255))))
            target[3 * i + 1] = uint8(int32(min(max(green[i] + margin, float32(0)), float32(255))))
            target[3 * i + 2] = uint8(int32(min(max(blue[i] + margin, float32(0)), float32(255))))


def look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, for flat arrays and unsigned indices, which are not checked."""
    values = np.empty(len(indices), table.dtype)
    _compiled_look_up(table.dtype.name + indices.dtype.name)(table, indices, values)
    return values


def _look_up(table: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(indices)):
        values[i] = table[indices[i]]


@functools.cache
def _compiled_look_up(types: str) -> Callable[..., Any]:
    return cached(_look_up, types)
