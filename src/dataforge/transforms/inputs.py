"""From whatever a trainer passes to batches of N x C x H x W, and back to the types that it passed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from dataforge.core.errors import UsageError
from dataforge.core.size import Size


def find_images(leaves: Sequence[Any]) -> list[int]:
    """Which of a sample's `leaves` are its images: those marked as `tv_tensors.Image`, or else one that looks like it.

    Raises `UsageError` if there is none, or if one is not RGB of a type that has a known range.
    """
    found = [index for index, leaf in enumerate(leaves) if isinstance(leaf, tv_tensors.Image)]
    if not found:
        candidates = [index for index, leaf in enumerate(leaves) if _could_be_image(leaf)]
        # Labels of a batch of three have the shape of one image, but the batch's images have an axis more.
        found = sorted(candidates, key=lambda index: -len(shape_of(leaves[index])))[:1]
    if not found or not all(_could_be_image(leaves[index]) for index in found):
        given = ", ".join(_described(leaf) for leaf in leaves)
        raise UsageError(
            "This transform needs an RGB image: a PIL image, or a tensor of ... x 3 x H x W that is uint8 or floats in "
            f"0..1. It was given: {given}."
        )
    if len({shape_of(leaves[index]) for index in found}) > 1:
        raise UsageError("The images of one sample share a draw, so they need one shape. Give a call each, or a batch.")
    return found


def _could_be_image(leaf: Any) -> bool:
    if isinstance(leaf, Image.Image):
        return leaf.mode == "RGB"
    if not isinstance(leaf, Tensor) or (
        isinstance(leaf, tv_tensors.TVTensor) and not isinstance(leaf, tv_tensors.Image)
    ):
        return False
    return leaf.ndim >= 3 and leaf.shape[-3] == 3 and (leaf.dtype == torch.uint8 or leaf.is_floating_point())


def _described(leaf: Any) -> str:
    if isinstance(leaf, Image.Image):
        return f"a PIL image of mode {leaf.mode}"
    if isinstance(leaf, Tensor | np.ndarray):
        return f"{type(leaf).__name__} of {leaf.dtype} and shape {tuple(leaf.shape)}"
    return type(leaf).__name__


def shape_of(leaf: Tensor | Image.Image) -> tuple[int, ...]:
    """A tensor's shape, or C x H x W for a PIL image."""
    return (len(leaf.getbands()), leaf.height, leaf.width) if isinstance(leaf, Image.Image) else tuple(leaf.shape)


def size_of(leaf: Tensor | Image.Image) -> Size:
    *_, height, width = shape_of(leaf)
    return Size(width, height)


def as_batch(leaf: Tensor | Image.Image, count: int) -> Tensor:
    """An image or a mask as a plain tensor of `count` x C x H x W. A tensor is not copied."""
    if isinstance(leaf, Image.Image):
        return torch.from_numpy(np.atleast_3d(np.array(leaf))).permute(2, 0, 1)[None]
    return leaf.detach().as_subclass(Tensor).reshape(count, -1, *leaf.shape[-2:])


def like(original: Tensor | Image.Image, batch: Tensor) -> Any:
    """The inverse of `as_batch`: `batch` with the type and the shape of `original`."""
    if isinstance(original, Image.Image):
        pixels = batch[0].permute(1, 2, 0).squeeze(2).contiguous().numpy()
        result = original.copy()  # keeps the mode and any palette
        result.frombytes(Image.fromarray(pixels).tobytes() if original.mode == "1" else pixels.tobytes())
        return result
    # Laid out in memory as the original is, since a model's speed and a `view` depend on that.
    plain = batch.reshape(original.shape)
    if plain.stride() != original.stride():
        plain = torch.empty_like(original.as_subclass(Tensor)).copy_(plain)
    return tv_tensors.wrap(plain, like=original) if isinstance(original, tv_tensors.TVTensor) else plain
