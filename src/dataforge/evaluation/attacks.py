"""The fast gradient sign method, untargeted and towards the least likely class."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from dataforge.core.classes import IGNORE

STRENGTHS = (2, 4, 8, 16, 32)  # grey levels
ATTACKS = ("untargeted", "least_likely")


def attacked(logits_of: Callable[[Tensor], Tensor], image: Tensor, label: Tensor) -> Iterator[Tensor]:
    """`image` (float, 3 x H x W) under each of `ATTACKS` at each of `STRENGTHS`, neither clipped nor rounded."""
    with torch.enable_grad():
        leaf = image[None].clone().requires_grad_()
        logits = logits_of(leaf)
        # Sums, since the gradient of a mean over millions of pixels would underflow in 16 bits.
        wrong = functional.cross_entropy(logits, label[None].long(), ignore_index=IGNORE, reduction="sum")
        least_likely = -functional.cross_entropy(logits, logits.min(1).indices, reduction="sum")
        directions = [
            torch.autograd.grad(loss, leaf, retain_graph=loss is wrong)[0][0].sign() for loss in (wrong, least_likely)
        ]
    return (image + strength * direction for direction in directions for strength in STRENGTHS)
