"""Putting a network on a device for a while, without changing it for its owner."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn


@contextlib.contextmanager
def placed(network: nn.Module, device: torch.device, *, channels_last: bool) -> Iterator[None]:
    """Meanwhile `network` is in evaluation mode, in float32 and on `device`.

    Its parameters and buffers are set aside and then put back, where `network.to` would change them in place. So an
    optimiser, the gradients and the running statistics notice nothing.
    """

    def moved(tensor: Tensor) -> Tensor:
        layout = torch.channels_last if channels_last and tensor.ndim == 4 else torch.preserve_format
        dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
        return tensor.detach().to(device, dtype, memory_format=layout)

    with contextlib.ExitStack() as restore:
        for module in list(network.modules()):
            restore.callback(setattr, module, "training", getattr(module, "training", False))
            for name, parameter in list(module.named_parameters(recurse=False, remove_duplicate=False)):
                restore.callback(setattr, module, name, parameter)
                setattr(module, name, nn.Parameter(moved(parameter), requires_grad=False))
            for name, buffer in list(module.named_buffers(recurse=False, remove_duplicate=False)):
                restore.callback(setattr, module, name, buffer)
                setattr(module, name, moved(buffer).clone())  # a forward pass may write to it
        network.eval()
        yield
