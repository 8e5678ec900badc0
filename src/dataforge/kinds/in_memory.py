"""A kind applied to one array, without shards or Ray."""

import functools
import logging
from typing import Any

import numpy as np

from dataforge.errors import UsageError
from dataforge.gpus import usable_gpus
from dataforge.kinds import lifecycle, make_kind
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.machine import Device, usable_cores
from dataforge.sample import DatasetInfo, Sample, coloured

_log = logging.getLogger("dataforge")


def apply(
    kind: Kind | str,
    image: Any,
    label: Any = None,
    *,
    key: str = "",
    seed: int = 0,
    device: Device = "auto",
    classes: tuple[str, ...] = (),
    **options: Any,
) -> Sample:
    """The twin of `image` (uint8, H x W x 3) and `label` (uint8, H x W), with what was drawn for it.

    The draws depend on `seed` and `key` alone, so a sample's key gives the same twin as in its shards.
    """
    image, label = np.array(image, order="C"), None if label is None else np.array(label, order="C")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise UsageError(f"The image must be uint8, H x W x 3, not {image.dtype} of shape {image.shape}.")
    if label is not None and (label.dtype != np.uint8 or label.shape != image.shape[:2]):
        raise UsageError(f"The label must be uint8 of shape {image.shape[:2]}, not {label.dtype} of {label.shape}.")
    dataset = DatasetInfo("array", "folder", "all", label is not None, coloured(classes))
    settings = _resolved(make_kind(kind, options), dataset)
    if len(settings.variants()) > 1:
        raise UsageError(f"These settings make {len(settings.variants())} variants. Choose one.")
    sample = Sample(key, image, label)
    settings, planned = lifecycle.planned(settings, dataset, seed, lambda: {key: settings.survey(sample)})
    sample = sample.replace(planned=planned.get(key))
    transform = _loaded(settings, seed, device, dataset.classes)
    (twin,) = transform.apply(transform.collate([transform.prepare(sample)]), [settings.variant])
    return twin if settings.keeps_labels else twin.replace(label=None)


@functools.lru_cache(maxsize=8)
def _resolved(kind: Kind, dataset: DatasetInfo) -> Kind:
    return kind.resolve(dataset, _log.info)


@functools.lru_cache(maxsize=2)
def _loaded(kind: Kind, seed: int, device: Device, classes: Any) -> Transform:
    chosen = "cuda" if kind.uses_gpu and usable_gpus(device, _log.warning) else "cpu"
    return lifecycle.load(kind, Context(seed, chosen, usable_cores(), classes, _log.warning))
