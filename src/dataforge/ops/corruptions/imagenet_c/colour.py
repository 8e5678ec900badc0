"""Brightness, contrast and saturation. Changes in HSV are worked out in RGB, since the hue stays as it is."""

import torch
from torch import Tensor

from dataforge.ops.corruptions.batch import Batch, Draws
from dataforge.ops.corruptions.imagenet_c.pixels import to_planes, truncated


def brightness(batch: Batch, draws: Draws, increase: float) -> Tensor:
    """Raises the value of HSV."""
    value, shares = batch.shared(_value_and_shares)
    return truncated(shares * (value + 255 * increase).clamp_(max=255))


def _value_and_shares(batch: Batch) -> tuple[Tensor, Tensor]:
    """HSV's value, as N x 1 x H x W, and each channel's share of it. Black has the shares of a grey."""
    planes = to_planes(batch.images)
    value = planes.amax(1, keepdim=True)
    return value, planes.div_(value).nan_to_num_(1)


def contrast(batch: Batch, draws: Draws, factor: float) -> Tensor:
    """Scales each value's distance from its channel's mean over the image."""
    planes, means = batch.shared(_planes_and_means)
    return truncated(torch.add(means * (1 - factor), planes, alpha=factor))


def _planes_and_means(batch: Batch) -> tuple[Tensor, Tensor]:
    planes = to_planes(batch.images)
    # Rows sum to whole numbers that float32 holds, so the means depend on no device's order of adding.
    sums = planes.sum(3, keepdim=True).sum(2, keepdim=True, dtype=torch.float64)
    return planes, (sums / planes[0, 0].numel()).float()


def saturate(batch: Batch, draws: Draws, factor: float, increase: float) -> Tensor:
    """Scales and then raises the saturation of HSV."""
    value, saturation, lacks = batch.shared(_value_saturation_and_lacks)
    chroma = (saturation * factor).add_(increase).clamp_(max=1).mul_(value)
    return truncated(torch.addcmul(value, lacks, chroma, value=-1))


def _value_saturation_and_lacks(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """HSV's value and saturation, and the hue as what each channel lacks: 0 for the largest and 1 for the smallest.

    A grey has the hue of red, so raising its saturation tints it.
    """
    planes = to_planes(batch.images)
    value = planes.amax(1, keepdim=True)
    chroma = value - planes.amin(1, keepdim=True)
    lacks = planes.neg_().add_(value).div_(chroma)
    lacks[:, :1].nan_to_num_(0)
    lacks[:, 1:].nan_to_num_(1)
    return value, chroma.div_(value).nan_to_num_(0), lacks
