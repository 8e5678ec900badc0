"""The option `augment`: some crops of each batch become twins, on the device that trains."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dataforge import transforms
from dataforge.kinds.registry import KINDS

_DEFAULT_SHARE = 0.5


class FreshTwins:
    """Replaces each crop, with the chance `share`, by its twin of `kind` with the options in `values`."""

    def __init__(self, kind: str, values: Mapping[str, Any], share: float | None) -> None:
        self._transform = getattr(transforms, KINDS[kind].__name__)(**values)
        self._share = _DEFAULT_SHARE if share is None else share

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the twins, for the run's settings."""
        kind = self._transform.kind
        identity = {"kind": kind.name, "share": self._share, "variants": [one.identity() for one in kind.variants()]}
        if paintings := getattr(kind, "paintings", None):
            identity["paintings"] = paintings.content()
        return identity

    def __call__(self, images: Tensor, labels: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Takes and gives uint8 N x 3 x H x W and N x H x W. The draws follow PyTorch's seed, which each step sets."""
        chosen = np.flatnonzero(random.random(len(images)) < self._share)
        if not len(chosen):
            return images, labels
        index = torch.from_numpy(chosen).to(images.device)
        twins, twin_labels = self._transform(images[index], labels[index])
        return images.index_copy(0, index, twins), labels.index_copy(0, index, twin_labels)
