"""From logits to masks."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dataforge.ops.resizing import resized

_WORTH_THE_KERNEL = 1 << 20  # logits; fewer would not repay loading Numba


def most_likely_classes(logits: Tensor, size: Sequence[int]) -> np.ndarray | None:
    """Upsamples float32 logits (N x C x h x w) bilinearly to `size` (H, W), and takes each pixel's largest.

    Returns uint8, N x H x W, on the host, or None if there is a NaN.
    """
    if logits.device.type == "cpu" and math.prod([*logits.shape[:2], *size]) >= _WORTH_THE_KERNEL:
        from dataforge_kernels.argmax import upsampled_argmax

        return upsampled_argmax(logits.numpy(), size[0], size[1], torch.get_num_threads())
    largest, ids = resized(logits, size).max(1)
    masks = ids.byte().cpu().numpy()
    return None if largest.isnan().any() else masks
