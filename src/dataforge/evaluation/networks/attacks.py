"""The fast gradient sign method, untargeted and towards the least likely class."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dataforge.core.classes import IGNORE
from dataforge.core.errors import DataforgeError
from dataforge.datasets.profiles.registry import profile_of
from dataforge.evaluation.variants import CLEAN, Inputs, RunningModel, Variants
from dataforge.imaging.geometry import size_of
from dataforge.ops.resizing import resized
from dataforge.ops.staging import channels_first
from dataforge.shards.reader import ShardSet


def attack_directions(logits_of: Callable[[Tensor], Tensor], images: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """By attack, the sign in which it moves each value of `images` (float, N x 3 x H x W). `labels` is N x H x W."""
    with torch.enable_grad():
        leaf = images.clone().requires_grad_()
        logits = logits_of(leaf)
        if not logits.requires_grad:
            raise DataforgeError("`fgsm=True` needs the model's gradient, but its forward pass turns gradients off.")
        # Sums, since the gradient of a mean over millions of pixels would underflow in 16 bits.
        from_label = functional.cross_entropy(logits, labels.long(), ignore_index=IGNORE, reduction="sum")
        from_least_likely = functional.cross_entropy(logits, logits.min(1).indices, reduction="sum")
        (away,) = torch.autograd.grad(from_label, leaf, retain_graph=True)
        (towards,) = torch.autograd.grad(-from_least_likely, leaf)
    return {"untargeted": away.sign(), "least_likely": towards.sign()}


class AttackedVariants(Variants):
    """Each image without an attack, and then under `attacks`: by name, each attack and its strength in grey levels.

    As in the Voronoi paper's code, images are neither clipped nor rounded, and full Cityscapes frames are halved.
    """

    def __init__(self, data: ShardSet, attacks: dict[str, tuple[str, int]]) -> None:
        self.data, self.names, self._attacks = data, [CLEAN, *attacks], attacks

    def identity(self) -> Any:
        return [self.data.manifest.content, self._attacks]

    def read(self, indices: Sequence[int], names: Sequence[str], model: RunningModel) -> Inputs:
        samples = [self.data.sample(index) for index in indices]
        labels = np.stack([np.asarray(sample.label) for sample in samples])
        if size_of(labels[0]) == profile_of(self.data.manifest.layout).halved_for_attacks:
            labels = np.ascontiguousarray(labels[:, ::2, ::2])
        stored = channels_first(torch.from_numpy(np.stack([sample.image for sample in samples])))

        def batches() -> Iterator[Tensor]:
            device = model.compute.device
            images = resized(stored.to(device).float(), labels.shape[1:])
            directions = attack_directions(model.logits, images, torch.from_numpy(labels).to(device))
            for name in names:
                if name == CLEAN:
                    yield images
                else:
                    attack, strength = self._attacks[name]
                    yield images + strength * directions[attack]

        return Inputs(labels, batches())
