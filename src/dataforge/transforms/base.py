"""What the transforms share: finding the image in a sample, a generator for each, and loading in each process."""

import math
import os
import threading
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, distributed
from torch.utils import _pytree
from torch.utils.data import get_worker_info
from torchvision.transforms import v2

from dataforge.core.errors import UsageError
from dataforge.core.sample import DatasetInfo
from dataforge.core.seeding import generator
from dataforge.kinds.base import Kind
from dataforge.transforms.inputs import as_batch, find_images, like, shape_of

K = TypeVar("K", bound=Kind)

ANY_DATASET = DatasetInfo(name="tensors", layout="folder", split="all", labelled=False, classes=())

_OVERSHOOT = 0.25  # beyond 0..1, as bicubic resizing leaves it. A normalised image lies much further out
_CHECKED_CALLS = 8  # on a GPU, where looking at the values waits for it. A wrong range shows in the first batches


class KindTransform(Generic[K], v2.Transform):
    """A kind that changes images and leaves all else in a sample alone. A subclass writes `render`."""

    kind_class: ClassVar[type[Kind]]
    leaves_parts_alone = False  # if so, those parts of a float image keep their exact values

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.kind: K = self.kind_class.from_values(options).resolve(ANY_DATASET)  # type: ignore[assignment]
        self._per_process = _PerProcess()

    def render(self, images: Tensor, seeds: list[int]) -> Tensor:
        """uint8 N x 3 x H x W to the same, on the same device. Each image's draw follows from its seed."""
        raise NotImplementedError

    def forward(self, *inputs: Any) -> Any:
        """Transforms an image or a batch, alone or within tuples, lists and dicts, and returns the same structure."""
        leaves, structure = _pytree.tree_flatten(inputs if len(inputs) > 1 else inputs[0])
        images = find_images(leaves)
        shape = shape_of(leaves[images[0]])
        if math.prod(shape):
            seeds = fresh_seeds(math.prod(shape[:-3]))
            with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
                leaves = self.transform_leaves(leaves, images, seeds)
        return _pytree.tree_unflatten(leaves, structure)

    def transform_leaves(self, leaves: list[Any], images: list[int], seeds: list[int]) -> list[Any]:
        """The sample's `leaves`, of which those at the indices `images` are replaced by their twins."""
        if sum(isinstance(leaf, Image.Image) and leaf.mode == "RGB" for leaf in leaves) > 1:
            raise UsageError(
                "This sample has several RGB PIL images, of which one might be a mask. "
                "Mark the images with v2.functional.to_image, and any masks as tv_tensors.Mask."
            )
        twins = list(leaves)
        for index in images:
            twins[index] = like(leaves[index], self._twin(as_batch(leaves[index], len(seeds)), seeds))
        return twins

    def _twin(self, images: Tensor, seeds: list[int]) -> Tensor:
        if images.device.type not in ("cpu", "cuda"):  # the kernels are for those two
            return self._twin(images.cpu(), seeds).to(images.device)
        state = self._per_process.current()
        with state.lock:  # a CPU's stylizer has one set of buffers
            state.calls += 1
            if images.dtype == torch.uint8:
                return self.render(images, seeds)
            if not images.is_cuda or state.calls <= _CHECKED_CALLS:
                _check_range(images)
            levels = images.to(torch.float32).mul(255).add_(0.5).clamp_(0, 255).to(torch.uint8)
            twins = self.render(levels, seeds)
        result = torch.empty_like(images).copy_(twins).div_(255)
        return torch.where(twins == levels, images, result, out=result) if self.leaves_parts_alone else result

    @property
    def loaded(self) -> dict[torch.device, Any]:
        """Where `render` may keep what it has loaded for each device. That is no part of the module or its pickle."""
        return self._per_process.current().loaded

    def extra_repr(self) -> str:
        defaults = {name: option.default for name, option in self.kind.options().items()}
        return ", ".join(f"{name}={value!r}" for name, value in self.kind.values().items() if value != defaults[name])


class _PerProcess:
    """State that a forked, spawned or copied transform starts afresh."""

    def __init__(self) -> None:
        self.process, self.lock, self.calls = os.getpid(), threading.Lock(), 0
        self.loaded: dict[torch.device, Any] = {}

    def current(self) -> "_PerProcess":
        if self.process != os.getpid():
            vars(self).update(vars(_PerProcess()))
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _PerProcess, ()


def fresh_seeds(count: int) -> list[int]:
    """A seed for each of `count` samples. They come from PyTorch's generator, which `torch.manual_seed` repeats.

    Trainers often give every rank one seed, and some every loader worker too, so those two are mixed in.
    """
    joined = distributed.is_available() and distributed.is_initialized()
    rank = distributed.get_rank() if joined else int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0)))
    worker = get_worker_info()
    random: np.random.Generator = generator(int(torch.randint(2**62, (), device="cpu")), rank, worker and worker.id)
    return random.integers(2**53, size=count).tolist()


def _check_range(images: Tensor) -> None:
    low, high = (value.item() for value in torch.aminmax(images))
    if not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
        raise UsageError(
            f"A float image must lie in 0..1, and this one goes from {low:.3g} to {high:.3g}. "
            "Put this transform before Normalize, or give it uint8."
        )
