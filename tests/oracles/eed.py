"""Edge-enhancing diffusion, formula by formula, in plain PyTorch. The tests' oracle and the benchmark's baseline."""

import numpy as np
import torch
from torch import Tensor

TAU, ALPHA = 0.2, 0.49


def mirrored(planes: Tensor, rim: int) -> Tensor:
    rows, columns = (np.pad(np.arange(length), rim, "symmetric") for length in planes.shape[1:])
    return planes[:, rows][:, :, columns]


def blurred(planes: Tensor, taps: Tensor) -> Tensor:
    """Without padding, so the result is smaller."""
    height, width = (length - len(taps) + 1 for length in planes.shape[1:])
    planes = sum(tap * planes[:, i : i + height] for i, tap in enumerate(taps))
    return sum(tap * planes[:, :, i : i + width] for i, tap in enumerate(taps))


def plain_step(u: Tensor, kappa: float, size: int, sigma: float) -> Tensor:
    """`u` is 3 x H x W, in 0..255."""
    taps = torch.exp(-((torch.arange(size).to(u) - size // 2) ** 2) / (2 * sigma**2))
    taps /= taps.sum()
    v = blurred(mirrored(u, size // 2 + 1), taps)
    p, q, r, s = v[:, :-1, :-1], v[:, :-1, 1:], v[:, 1:, :-1], v[:, 1:, 1:]
    x1, x2, y1, y2 = q - p, s - r, r - p, s - q
    tensor = [
        (1 - ALPHA) * (x1**2 + x2**2) / 2 + ALPHA * x1 * x2,
        (x1 + x2) * (y1 + y2) / 4,
        (1 - ALPHA) * (y1**2 + y2**2) / 2 + ALPHA * y1 * y2,
    ]
    xx, xy, yy = blurred(mirrored(torch.stack([entry.sum(0) for entry in tensor]), size // 2), taps)

    gap = torch.sqrt(4 * xy**2 + (xx - yy) ** 2)
    low, high = (1 / torch.sqrt(1 + ((xx + yy + sign * gap) / 2 / kappa) ** 2) for sign in (-1, 1))
    mean, slope, isotropic = (high + low) / 2, (high - low) / gap, gap < 1e-6
    a = torch.where(isotropic, 1, mean + slope * (xx - yy) / 2)
    b = torch.where(isotropic, 0, slope * xy)
    c = torch.where(isotropic, 1, mean - slope * (xx - yy) / 2)

    falling, rising = ALPHA * (a + c) + b, ALPHA * (a + c) - b
    across, down = (1 - ALPHA) * a - ALPHA * c, (1 - ALPHA) * c - ALPHA * a
    weights = {
        (0, 0): falling[:-1, :-1],
        (2, 2): falling[1:, 1:],
        (0, 2): rising[:-1, 1:],
        (2, 0): rising[1:, :-1],
        (1, 0): across[:-1, :-1] + across[1:, :-1],
        (1, 2): across[:-1, 1:] + across[1:, 1:],
        (0, 1): down[:-1, :-1] + down[:-1, 1:],
        (2, 1): down[1:, :-1] + down[1:, 1:],
    }
    padded, (height, width) = mirrored(u, 1), u.shape[1:]
    return u + TAU * sum(w * (padded[:, y : y + height, x : x + width] - u) for (y, x), w in weights.items())
