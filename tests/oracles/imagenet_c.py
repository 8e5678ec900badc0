"""ImageNet-C's oracle is `imagecorruptions-imaug` itself. This module makes it use dataforge's draws."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from imagecorruptions import corrupt, corruptions

from dataforge.ops.corruptions.batch import Draws
from dataforge.ops.corruptions.corruptor import Draw
from dataforge.ops.corruptions.imagenet_c.table import IMAGENET_C

FROST = Path(corruptions.__file__).with_name("frost")


def packages_own(image: np.ndarray, corruption: str, severity: int, **options: int) -> np.ndarray:
    """The package's result with draws of its own. uint8 H x W x 3 to the same."""
    return corrupt(image, severity, corruption.replace("-", "_"), **options)


def packages_with(image: np.ndarray, draw: Draw) -> np.ndarray:
    """The package's result with the random numbers of `draw`. It is not for the four noises."""
    draws = Draws(torch.from_numpy(draw.state[None]), [draw.choices])
    with contextlib.ExitStack() as stack:
        for owner, name, replacement in _replacements(draw, draws, *image.shape[:2]):
            stack.enter_context(mock.patch.object(owner, name, replacement))
        return packages_own(image, draw.corruption, draw.level)


def _replacements(draw: Draw, draws: Draws, height: int, width: int) -> Iterator[tuple[object, str, object]]:
    """Each random function that the package calls for this corruption, and what stands in for it."""
    parameters = IMAGENET_C[draw.corruption].parameters_at(draw.level)
    if "angle" in draw.choices:
        yield np.random, "uniform", lambda low, high: draw.choices["angle"]
    if draw.corruption in ("snow", "spatter"):  # snow reads only the middle of its plane
        rows, columns = (math.ceil(side / parameters.get("zoom", 1)) for side in (height, width))
        top, left = (height - rows) // 2, (width - columns) // 2
        plane = np.full((height, width), np.nan)
        plane[top : top + rows, left : left + columns] = draws.normal(rows, columns)[0].numpy()
        yield np.random, "normal", lambda size, loc, scale: loc + scale * plane
    if draw.corruption == "elastic-transform":
        planes = iter(draws.uniform(2, height, width)[0].double().numpy())
        yield np.random, "uniform", lambda low, high, size: high * next(planes)
    if draw.corruption == "fog":
        numbers = iter(draws.uniform(4 ** math.ceil(math.log2(max(height, width))))[0, 1:].double().numpy())
        yield (
            np.random,
            "uniform",
            lambda low, high, size: high * np.fromiter(numbers, float, math.prod(size)).reshape(size),
        )
    if draw.corruption == "frost":  # the fork would draw from six pictures
        shares = iter([draw.choices["top"], draw.choices["left"]])
        picture = int(5 * draw.choices["picture"])
        yield np.random, "randint", lambda low, high=None: picture if high is None else int(next(shares) * high)
    if draw.corruption == "glass-blur":
        reach = parameters["reach"]
        bits = draws.bits(parameters["passes"], height - 2 * reach, width - 2 * reach)[0].numpy().view(np.uint16)
        neighbours = (bits[:, ::-1, ::-1].ravel().astype(int) * (2 * reach) ** 2) >> 16  # in the order of the walk
        offsets = iter(np.stack(np.divmod(neighbours, 2 * reach)[::-1], 1) - reach)  # each is x and y
        yield corruptions, "_shuffle_pixels_njit_glass_blur", corruptions._shuffle_pixels_njit_glass_blur.py_func
        yield np.random, "seed", lambda seed: None
        yield np.random, "randint", lambda low, high, size: next(offsets)
