"""The corruptions in SciPy and float64. The tests' oracle and the benchmark's baseline."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage


def plain_corruption(
    image: np.ndarray, name: str, level: float, mean: Sequence[float], random: np.random.Generator
) -> np.ndarray:
    """uint8 H x W x 3 to the same."""
    values = image / 255
    if name in ("contrast", "noise-low-contrast"):
        factor = level if name == "contrast" else 0.3
        values = (1 - factor) / 2 + factor * values
    if name.startswith("noise"):
        values = values + random.uniform(-level, level, values.shape)
    if name.endswith("pass"):
        planes = [ndimage.gaussian_filter(values[..., i], level, mode="constant", cval=mean[i]) for i in range(3)]
        low = np.stack(planes, axis=2)
        values = low if name == "low-pass" else values - low - (values - low).mean(axis=(0, 1)) + mean
    if name == "phase-noise":
        shifts = np.radians(random.uniform(-level, level, values.shape))
        order = np.arange(shifts.size).reshape(shifts.shape)
        opposite = np.roll(order[::-1, ::-1], (1, 1), axis=(0, 1))
        shifts = np.where(order < opposite, shifts, -shifts.ravel()[opposite]) * (order != opposite)
        values = fft.ifft2(fft.fft2(values, axes=(0, 1)) * np.exp(1j * shifts), axes=(0, 1)).real
    return (values.clip(0, 1) * 255).round().astype(np.uint8)
