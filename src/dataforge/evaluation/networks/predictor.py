"""A network as something to score: how it is fed, and how its logits become masks."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dataforge.core.classes import IGNORE
from dataforge.core.errors import DataforgeError, UsageError
from dataforge.core.size import Size, fitted, with_shorter_side
from dataforge.evaluation.counts import Counts
from dataforge.evaluation.metrics import Runs
from dataforge.evaluation.networks.argmax import most_likely_classes
from dataforge.evaluation.networks.classes import check_classes
from dataforge.evaluation.networks.fingerprint import code_digest, weights_digest
from dataforge.evaluation.networks.placement import placed
from dataforge.evaluation.networks.probing import Needs, noise_image, probe
from dataforge.evaluation.passes import Counted, Group, Prediction, Predictor
from dataforge.evaluation.variants import Inputs, Variants
from dataforge.models.inference import Inference, padded
from dataforge.ops.resizing import resized
from dataforge.ops.staging import download
from dataforge.shards.reader import ShardSet
from dataforge.system.compute import Compute
from dataforge.system.threads import map_ahead

_PIXELS_PER_BATCH = {"cpu": 1 << 18, "cuda": 1 << 20}
_MOST_READERS = 4


@dataclasses.dataclass(eq=False)
class NetworkPredictor(Predictor):
    """A network from N x 3 x H x W grey levels to logits, with the way in which it is applied to an image."""

    name: str
    network: nn.Module
    classes: list[str] | None  # None if they have no names
    inference: Inference = Inference()
    unscored: frozenset[int] = frozenset()
    is_run: bool = False  # from `dataforge train`: it takes any size, and its class names are the data's to the letter
    resize: int | None = None  # the shorter side of its input
    pad_to: int | None = None  # as the user has chosen it
    weights_file: str | None = None
    compute: Compute = dataclasses.field(init=False)  # while it is running
    _needs: Needs | None = dataclasses.field(init=False, default=None)

    @contextlib.contextmanager
    def running(self, compute: Compute | None) -> Iterator[None]:
        assert compute is not None
        self.compute = compute
        if self._needs is None:
            self._needs = Needs(self.pad_to or 1) if self.is_run else probe(self.network, compute, self.pad_to)
        with placed(self.network, compute.device, channels_last=self._needs.channels_last), torch.no_grad():
            yield

    def check(self, variants: Variants) -> None:
        data = variants.data
        if self.classes and data.manifest.labelled:
            check_classes(self.name, self.classes, data, strict=self.is_run)
        if self._needs and self._needs.outputs:
            self._check_outputs(self._needs.outputs, data)
        if self._needs and self._needs.outputs == 1:
            self._refuse_probabilities(data)

    def settings(self, data: ShardSet) -> dict[str, Any]:
        sizes = {name: size and str(size) for name, size in vars(self.inference).items()}
        return sizes | {
            "resize": self.resize,
            "pad_to": self._multiple,
            "precision": str(self.compute.dtype).removeprefix("torch."),
            "device": self.compute.device.type,
            "torch": str(torch.__version__),
            "weights": self._weights_digest,
            "weights_file": self.weights_file,
        }

    def identity(self, variants: Variants) -> Any:
        return [self.settings(variants.data), code_digest(self.network)]

    def group_size(self, size: Size) -> int:
        pixels = max(math.prod(size), math.prod(self._input_size(size)))
        return _PIXELS_PER_BATCH[self.compute.device.type] // pixels

    def count(self, variants: Variants, groups: Sequence[Group]) -> Generator[Counted, None, None]:
        classes = len(variants.data.manifest.classes)

        def read(group: Group) -> Inputs:
            return variants.read(group, variants.names, self)

        with contextlib.closing(map_ahead(read, groups, min(_MOST_READERS, self.compute.cores - 1))) as all_inputs:
            for group, inputs in zip(groups, all_inputs):
                first_masks, counts = list[np.ndarray](), []
                for masks in self._masks(inputs.batches, variants.data):
                    first_masks = first_masks or list(masks)
                    counts.append(Counts.of(group, Runs.of(inputs.labels, masks), classes))
                yield Counted(Counts.of_variants(counts), first_masks)

    def predict(self, variants: Variants, variant: str, index: int) -> Prediction:
        (label,), (images,) = variants.read([index], [variant], self)
        (masks,) = self._masks(iter([images]), variants.data)
        return Prediction(download(images[0]), label, masks[0])

    def logits(self, images: Tensor) -> Tensor:
        """N x classes x H x W, for N x 3 x H x W grey levels on the device. It is differentiable."""
        return resized(_with_background(self._raw_logits(images)), images.shape[2:])

    def _masks(self, batches: Iterator[Tensor], data: ShardSet) -> Iterator[np.ndarray]:
        """For each batch, its masks: uint8, N x H x W. Small batches go through the network together."""
        for first in batches:
            images_at_once = self.group_size(Size(first.shape[3], first.shape[2]))
            together = [first, *itertools.islice(batches, max(0, images_at_once // len(first) - 1))]
            images = torch.cat(together) if len(together) > 1 else first
            logits = self._raw_logits(images.to(self.compute.device))
            self._check_outputs(logits.shape[1], data)
            masks = most_likely_classes(_with_background(logits), images.shape[2:])
            if masks is None:
                raise DataforgeError(f"{self.name or 'The model'} gives NaN on {data.store}, so it has no score.")
            yield from np.split(masks, len(together))

    def _raw_logits(self, images: Tensor) -> Tensor:
        """The network's own outputs in float32, at whatever resolution it gives them."""
        images = images.to(torch.float32, memory_format=torch.contiguous_format)
        if self.resize:
            width, height = self._input_size(Size(images.shape[3], images.shape[2]))
            images = functional.interpolate(images, (height, width), mode="bilinear", antialias=True)
        with self.compute.autocast():
            return self.inference.coarse_logits(padded(self.network, self._multiple), images)

    def _input_size(self, size: Size) -> Size:
        """What an image of `size` is scaled to."""
        if self.resize:
            return with_shorter_side(size, self.resize)
        return fitted(size, self.inference.box) if self.inference.box else size

    @property
    def _multiple(self) -> int:
        return self._needs.multiple if self._needs else 1

    @functools.cached_property
    def _weights_digest(self) -> str:
        return weights_digest(self.network)

    def _check_outputs(self, outputs: int, data: ShardSet) -> None:
        """A set whose classes have no names may happen to lack the last ones, which a model can still predict."""
        found, wanted = max(2, outputs), len(data.manifest.classes)
        if found > IGNORE:
            raise UsageError(f"{self.name} predicts {found} classes, and a mask holds {IGNORE} at most.")
        if data.manifest.labelled and (found < wanted or (found > wanted and not data.manifest.has_unnamed_classes)):
            predicted = "one logit, for two classes" if outputs == 1 else f"{found} classes"
            raise UsageError(f"{self.name} predicts {predicted}, but {data.store} has {wanted}.")

    def _refuse_probabilities(self, data: ShardSet) -> None:
        """A sigmoid's output is always over 0, so every pixel would be taken for foreground."""
        first = torch.from_numpy(data.sample(0, with_label=False).image).permute(2, 0, 1)[None]
        for images in (noise_image(Size(64, 64)), first):
            outputs = self._raw_logits(images.to(self.compute.device))
            if outputs.min() < 0 or outputs.max() > 1:
                return
        raise UsageError(
            f"The one output of {self.name} stays within 0 and 1, like a probability. It is scored at 0, so make the "
            "model return its logit, without the sigmoid."
        )


def _with_background(logits: Tensor) -> Tensor:
    """A binary model's one logit becomes class 1, beside a logit of 0 for class 0."""
    return torch.cat([torch.zeros_like(logits), logits], dim=1) if logits.shape[1] == 1 else logits
