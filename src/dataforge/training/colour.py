"""Colour changes on float tensors of grey levels, ... x 3 x H x W. Each result is clipped to 0..255."""

from torch import Tensor
from torchvision.transforms.v2 import functional as transforms


def brighten(image: Tensor, levels: float) -> Tensor:
    """Adds `levels` to every channel."""
    return (image + levels).clamp_(0, 255)


def scale_contrast(image: Tensor, factor: float) -> Tensor:
    """Multiplies every value, as the papers' code does."""
    return (image * factor).clamp_(0, 255)


def scale_saturation(image: Tensor, factor: float) -> Tensor:
    """Multiplies the S of HSV."""
    highest, lowest = image.amax(-3, keepdim=True), image.amin(-3, keepdim=True)
    factors = (highest / (highest - lowest).clamp_(min=1e-6)).clamp_(max=factor)
    return (highest - (highest - image) * factors).clamp_(0, 255)


def turn_hue(image: Tensor, turns: float) -> Tensor:
    """Turns the H of HSV by this share of the circle, from -0.5 to 0.5."""
    return transforms.adjust_hue(image / 255, turns).mul_(255)
