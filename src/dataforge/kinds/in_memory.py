"""A kind applied to one array, without shards or Ray."""

import dataclasses
import functools
import numbers
import secrets
from typing import Any

import numpy as np

from dataforge.core.classes import LabelClass, coloured
from dataforge.core.errors import UsageError
from dataforge.core.hashing import content_digest
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.kinds.corrupt.settings import Corrupt
from dataforge.kinds.registry import make_kind
from dataforge.system.gpus import usable_gpus
from dataforge.system.machine import Device, usable_cores


def apply(
    kind: Kind | str,
    image: Any,
    label: Any = None,
    *,
    key: str | None = None,
    seed: int | None = 0,
    device: Device = "auto",
    classes: tuple[str, ...] = (),
    **options: Any,
) -> Sample:
    """Makes the twin of one `image` (uint8, H x W x 3) and its `label` (uint8, H x W), without shards or Ray.

    The draws depend on `seed` and `key` alone, so a sample's key gives the same twin as in its shards. Without a key, a
    hash of the image stands for it. With `seed=None`, every call draws afresh. Weights stay loaded between calls.

    Example:
        twin = dataforge.apply("shuffle", image, label, n=64)
        twin.image, twin.label, twin.drawn["sites"]
    """
    if seed is not None and (isinstance(seed, bool) or not isinstance(seed, numbers.Integral)):
        raise UsageError(f"The seed must be a whole number or None, not {seed!r}.")
    seed = secrets.randbits(53) if seed is None else int(seed)
    image, label = np.array(image, order="C"), None if label is None else np.array(label, order="C")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise UsageError(f"The image must be uint8, H x W x 3, not {image.dtype} of shape {image.shape}.")
    if label is not None and (label.dtype != np.uint8 or label.shape != image.shape[:2]):
        raise UsageError(f"The label must be uint8 of shape {image.shape[:2]}, not {label.dtype} of {label.shape}.")
    dataset = DatasetInfo("array", "folder", "all", label is not None, coloured(classes))
    settings = _resolved(make_kind(kind, options), dataset)
    if len(settings.variants()) > 1:
        raise UsageError(f"These settings make {len(settings.variants())} variants. Choose one.")
    if key is not None and settings.surveys == "images" and isinstance(settings, Corrupt):
        raise UsageError(
            "The filters depend on a whole set's mean. For the twin that its shards hold, give mean= as their "
            "manifest has it. Without key=, this image's own mean is used."
        )
    if key is None:
        key = content_digest(str(image.shape).encode(), image.tobytes())
    sample = Sample(key, image, label)
    settings, planned = lifecycle.planned(settings, dataset, seed, lambda: {key: settings.survey(sample)})
    sample = sample.replace(planned=planned.get(key))
    transform = _transform_for(settings, seed, device, dataset.classes)
    (twin,) = transform.apply(transform.collate([transform.prepare(sample)]), [settings.variant])
    return lifecycle.checked(settings, twin, key, label is not None)


@functools.lru_cache(maxsize=8)
def _resolved(kind: Kind, dataset: DatasetInfo) -> Kind:
    return kind.resolve(dataset)


@dataclasses.dataclass
class _Loaded:
    """The transform that was last loaded for some settings, and the seed that it was loaded with."""

    transform: Transform | None = None
    seed: int = 0


@functools.lru_cache(maxsize=2)
def _loaded(kind: Kind, device: Device, classes: tuple[LabelClass, ...]) -> _Loaded:
    return _Loaded()


def _transform_for(kind: Kind, seed: int, device: Device, classes: tuple[LabelClass, ...]) -> Transform:
    """Loads the kind only if no earlier call's transform will serve."""
    last = _loaded(kind, device, classes)
    if last.transform and (transform := last.transform if last.seed == seed else last.transform.with_seed(seed)):
        return transform
    chosen = "cuda" if kind.uses_gpu and usable_gpus(device) else "cpu"
    transform = lifecycle.load(kind, Context(seed, chosen, usable_cores(), classes))
    last.transform, last.seed = transform, seed
    return transform
