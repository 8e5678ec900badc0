"""The steps of a kind's life that shards, `apply` and `eval` share. `base` gives their order."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dataforge.core.errors import DataforgeError, SampleError, UsageError
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.kinds.base import Context, Kind, Transform


def planned(
    kind: Kind, dataset: DatasetInfo, seed: int, findings: Callable[[], Mapping[str, Any]]
) -> tuple[Kind, dict[str, Any]]:
    """A resolved kind's final settings, and `Sample.planned` by key.

    `findings` gives `kind.survey` of every sample, by key. It is called only if the kind surveys.
    """
    return kind.plan(findings(), seed, dataset) if kind.surveys else (kind, {})


def load(kind: Kind, context: Context) -> Transform:
    """Raises `DataforgeError` if a GPU does not give what the CPU gives."""
    if context.device != "cpu":
        kind.require_gpu_libraries()
    transform = kind.load(context)
    if type(transform).apply is Transform.apply and len(kind.variants()) > 1:
        raise UsageError(f"The kind {kind.name} has several variants, so its transform must have its own apply method.")
    if context.device != "cpu":
        for check in transform.check():
            if not check.passed:
                raise DataforgeError(
                    f"This GPU fails the check of `kind` {kind.name}, so nothing was made on it: {check}. "
                    "Use `device='cpu'`, and report it with the output of `dataforge doctor`."
                )
    return transform


def checked(kind: Kind, result: object, key: str, labelled: bool) -> Sample:
    """What the kind made of the sample `key`, as it will be stored. Raises `SampleError` if that is no sample."""

    def wrong(what: str) -> SampleError:
        return SampleError(f"`kind` {kind.name} gave {what}")

    def described(value: object) -> str:
        return f"{value.dtype} of shape {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__

    if not isinstance(result, Sample):
        raise wrong(f"{described(result)}, not a Sample")
    if result.key != key:
        raise wrong(f"the sample {result.key!r} in its place")
    image, label = result.image, result.label if kind.keeps_labels else None
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise wrong(f"an image that is {described(image)}, not uint8 H x W x 3")
    if (label is not None) != (labelled and kind.keeps_labels):
        raise wrong("no label, although it keeps labels" if label is None else "a label, although the source has none")
    if label is not None and (
        not isinstance(label, np.ndarray) or (label.dtype, label.shape) != (np.uint8, image.shape[:2])
    ):
        raise wrong(f"a label that is {described(label)}, not uint8 of its image's shape, {image.shape[:2]}")
    return result if label is result.label else result.replace(label=None)
