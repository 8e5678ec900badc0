"""Loading a user's checkpoint into their network, without running any code that it holds."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from dataforge.core.errors import UsageError
from dataforge.core.wording import counted, listed
from dataforge.system.downloads import loading
from dataforge.system.messages import log

_CONTAINERS = ("state_dict", "model", "model_state_dict")  # of Lightning and mmengine, torchvision, and the tutorials
_COMPILED = "_orig_mod."  # what `torch.compile` puts into each key


class _Skipped:
    """Stands in for any class or function that a checkpoint names, such as that of its optimiser's settings."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def load_weights(network: nn.Module, file: str, model: str) -> None:
    """Fills `network`, which is called `model`. Raises `UsageError` unless the file has all its weights."""
    stored = _tensors_in(_read(Path(file).expanduser()), file)
    own = network.state_dict()
    wanted = {name.replace(_COMPILED, ""): name for name in own}
    prefix = _prefix(stored, list(wanted), file)
    offered = {name.removeprefix(prefix): tensor for name, tensor in stored.items() if name.startswith(prefix)}
    found = {wanted[name]: tensor for name, tensor in offered.items() if name in wanted}

    filled = {own[name].data_ptr() for name in found}  # a file holds tied weights once
    problems = [
        f"it lacks {name}"
        for name, tensor in own.items()
        if isinstance(tensor, Tensor) and tensor.data_ptr() not in filled and not name.endswith("num_batches_tracked")
    ]
    problems += [
        f"{name} is {tuple(tensor.shape)} there, and {tuple(own[name].shape)} in the model"
        for name, tensor in found.items()
        if tensor.shape != own[name].shape
    ]
    # A whole part that the model lacks, such as an auxiliary head, is harmless. More layers within a part are not.
    parts = {name.partition(".")[0] for name in wanted}
    extra = [name for name in offered if name not in wanted]
    harmless = [name for name in extra if name.partition(".")[0] not in parts and not name[0].isdigit()]
    problems += [f"the model has no {name}" for name in extra if name not in harmless]
    if problems:
        raise UsageError(f"`weights` {file} does not fit {model}:{listed(problems, 5)}")
    if harmless:
        log.warning(f"{model} has no use for {counted(len(harmless), 'tensor')} of {file}, such as {harmless[0]}.")
    network.load_state_dict(found, strict=False)


def _read(path: Path) -> Any:
    if not path.is_file():
        raise UsageError(f"`weights` {path} is not a file.")
    with loading(f"`weights` {path}", "Give a safetensors file, or what torch.save wrote of a state_dict."):
        with path.open("rb") as file:
            start = file.read(9)
        if start[8:] == b"{":  # safetensors starts with the length of its JSON header
            return load_file(path)
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path) if start.startswith(b"PK") else []
        with torch.serialization.safe_globals([(_Skipped, name) for name in named]):
            try:
                return torch.load(path, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError:  # whose message advises loading it unsafely
                raise ValueError("It is no checkpoint, or it cannot be read without running its code.") from None


def _tensors_in(checkpoint: Any, file: str) -> dict[str, Tensor]:
    """The state dict, whether it is the whole checkpoint or lies under one of the usual keys."""
    if not isinstance(checkpoint, Mapping):
        raise UsageError(
            f"`weights` {file} holds no state_dict. If it is a whole pickled model, loading it could run any code: "
            "save it again with torch.save(model.state_dict(), FILE)."
        )
    for key in _CONTAINERS:
        if key in checkpoint and isinstance(checkpoint[key], Mapping | _Skipped):
            return _tensors_in(checkpoint[key], file)
    tensors = {str(name).replace(_COMPILED, ""): one for name, one in checkpoint.items() if isinstance(one, Tensor)}
    if not tensors:
        raise UsageError(
            f"`weights` {file} has no tensors of its own, nor under {' or '.join(_CONTAINERS)}. "
            f"Its keys are: {', '.join(map(str, list(checkpoint)[:10]))}."
        )
    return tensors


def _prefix(stored: Mapping[str, Tensor], wanted: list[str], file: str) -> str:
    """What the trainer has put before each name, such as DDP's "module." or a LightningModule's attribute."""
    candidates = {""}
    for name in stored:
        candidates.update(name.removesuffix(one) for one in wanted[:3] if name.endswith(f".{one}"))
    matches = {prefix: sum(prefix + name in stored for name in wanted) for prefix in sorted(candidates)}
    best = [prefix for prefix, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and "" not in best:
        raise UsageError(
            f"`weights` {file} holds the model {len(best)} times, under {' and '.join(best)} "
            "Save the one that you want as a file of its own."
        )
    return best[0]
