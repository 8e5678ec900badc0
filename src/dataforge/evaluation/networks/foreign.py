"""Networks that dataforge did not train: feeding them, finding their logits, and reporting their errors."""

import contextlib
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dataforge.core.errors import DataforgeError, UsageError
from dataforge.models.segmenter import Normalise
from dataforge.ops.resizing import resized

_PLUMBING = (str(Path(__file__).parents[2]), str(Path(nn.__file__).parent / "modules/module.py"), contextlib.__file__)


class ModelError(UsageError):
    """An error that arose in the user's own code."""


@contextlib.contextmanager
def in_users_code(what: str) -> Iterator[None]:
    """Reports an error as the user's, with the part of its traceback that is theirs. `what` starts the message."""
    try:
        yield
    except (DataforgeError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith((*_PLUMBING, "<frozen"))]
        lines = traceback.format_list(theirs) + traceback.format_exception_only(error)
        raise ModelError(f"{what} The error is in the model's own code:\n{''.join(lines).rstrip()}") from error


class ForeignNetwork(nn.Module):
    """Takes N x 3 x H x W grey levels, normalises them for `network`, and returns that network's logits."""

    def __init__(self, name: str, network: nn.Module, normalise: Normalise) -> None:
        super().__init__()
        self.name, self.network, self.normalise = name, network, normalise

    def forward(self, image: Tensor) -> Tensor:
        # In planes, which any network takes, and in which this arithmetic is several times as fast.
        normalised = (image.contiguous() - self.normalise.mean).div_(self.normalise.deviation)
        with in_users_code(f"{self.name} failed on an input of {' x '.join(map(str, image.shape))}."):
            output = self.network(normalised)
        if hasattr(output, "masks_queries_logits"):
            return _logits_from_queries(output, image)
        if isinstance(output, Mapping):
            output = output.get("logits", output.get("out", output))
        if isinstance(output, list | tuple):
            # Which of several maps is the main one differs from network to network.
            maps = [one for one in output if isinstance(one, Tensor) and one.ndim == 4]
            output = maps[0] if len(maps) == 1 else output
        if not isinstance(output, Tensor) or output.ndim != 4 or not output.is_floating_point():
            raise UsageError(
                f'{self.name} must return N x classes x H x W logits, alone or under "logits" or "out", but it returns '
                f"{_described(output)}."
            )
        return output


def _logits_from_queries(output: Any, image: Tensor) -> Tensor:
    """For MaskFormer and its successors, whose queries each have a mask and a class."""
    classes = output.class_queries_logits.softmax(-1)[..., :-1]  # N x queries x classes, without "no object"
    masks = resized(output.masks_queries_logits, image.shape[2:]).sigmoid()  # in this order, as published
    return torch.einsum("nqc,nqhw->nchw", classes, masks).float().clamp(min=torch.finfo().tiny).log()


def _described(output: Any) -> str:
    if isinstance(output, Tensor):
        return f"{output.dtype} of the shape {tuple(output.shape)}"
    if isinstance(output, Mapping):
        return f"the keys {', '.join(map(str, output))}"
    return f"a {type(output).__name__}" + (f" of {len(output)}" if isinstance(output, list | tuple) else "")
