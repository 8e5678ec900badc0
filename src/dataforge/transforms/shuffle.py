"""Voronoi shuffling inside a training loop."""

from typing import Any, Unpack

from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from dataforge.core.errors import UsageError
from dataforge.core.keywords import ShuffleKeywords
from dataforge.core.seeding import generator
from dataforge.kinds.shuffle import settings
from dataforge.ops import shuffle
from dataforge.ops.staging import Staged
from dataforge.transforms.base import KindTransform
from dataforge.transforms.inputs import as_batch, like, shape_of, size_of


class Shuffle(KindTransform[settings.Shuffle]):
    """Lets each of `n` random cells show another part of the image, and moves masks with it.

    A mask is any other tensor or PIL image in the sample that has the image's height and width. Boxes are refused.

    Example:
        image, mask = dataforge.transforms.Shuffle(n=64)(image, mask)
    """

    kind_class = settings.Shuffle

    def __init__(self, **options: Unpack[ShuffleKeywords]) -> None:
        super().__init__(**options)

    def transform_leaves(self, leaves: list[Any], images: list[int], seeds: list[int]) -> list[Any]:
        image = leaves[images[0]]
        moving = [index for index, leaf in enumerate(leaves) if _moves_with(image, leaf)]
        plan = shuffle.plan([shuffle.draw(generator(seed), size_of(image), self.kind.n) for seed in seeds])
        twins = list(leaves)
        for index in moving:
            if 0 not in shape_of(leaves[index]):  # the instance masks of an image without objects have nothing to move
                batch = as_batch(leaves[index], len(seeds))
                twins[index] = like(leaves[index], shuffle.render(batch, Staged(plan, batch.device).upload()))
        return twins


def _moves_with(image: Tensor | Image.Image, leaf: Any) -> bool:
    """Raises `UsageError` for what should move and cannot, since leaving it would silently mislabel the image."""
    if isinstance(leaf, tv_tensors.TVTensor) and not isinstance(leaf, tv_tensors.Image | tv_tensors.Mask):
        raise UsageError(f"Shuffle tears objects apart, so it cannot move {type(leaf).__name__}. Give it masks.")
    if not hasattr(leaf, "shape") and not isinstance(leaf, Image.Image):
        return False
    *batch, _, height, width = shape_of(image)
    shape = shape_of(leaf)
    has_its_size = shape[-2:] == (height, width)
    if not has_its_size and not isinstance(leaf, tv_tensors.Mask | Image.Image):
        return False  # such as a class for each image
    if not isinstance(leaf, Tensor | Image.Image):
        raise UsageError(f"Shuffle moves masks that are tensors or PIL images, not {type(leaf).__name__}.")
    if not has_its_size or list(shape[:-2][: len(batch)]) != batch:
        raise UsageError(f"A mask of shape {shape} does not belong to an image of shape {shape_of(image)}.")
    return True
