"""Knowing a network by its weights and its code."""

import contextlib
import hashlib
import inspect
from pathlib import Path

import torch
from torch import Tensor, nn

from dataforge.core.hashing import digest, file_digest


def weights_digest(network: nn.Module) -> str:
    """A hash of its parameters and buffers, which is the same on any device and in any file format."""
    checksum = hashlib.sha256()
    for tensor in network.state_dict().values():
        if isinstance(tensor, Tensor):
            checksum.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return checksum.hexdigest()[:16]


def code_digest(network: nn.Module) -> str:
    """A hash of its layers' plain settings, and of the files that define them."""
    files, settings = set(), []
    for module in network.modules():
        plain = {name: value for name, value in vars(module).items() if isinstance(value, int | float | str | tuple)}
        settings.append(f"{type(module).__name__} {plain}")
        with contextlib.suppress(TypeError, OSError):  # a class from a notebook has no file
            files.add(inspect.getfile(type(module)))
    return digest(settings, [file_digest(Path(file)) for file in sorted(files) if Path(file).is_file()])[:16]
