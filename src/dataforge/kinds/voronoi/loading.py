"""Weight files to a `Stylizer`, refusing any other network."""

import hashlib
import io
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from dataforge.errors import UsageError
from dataforge.kinds.voronoi.published import VGG19_FILES
from dataforge.ops.adain.network import Stylizer

_OLD_FORMAT_MARK = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")


def load_stylizer(files: tuple[Path, ...]) -> Stylizer:
    """The width is read from the weights."""
    if len(files) == 1:
        state = _read(files[0])
    else:
        parts = zip(("encoder", "decoder"), files)
        state = {f"{part}.{key}": value for part, file in parts for key, value in _read(file).items()}
    first = state.get("encoder.2.weight")
    with torch.device("meta"):
        network = Stylizer(len(first) if first is not None and first.ndim == 4 else 64)
    for key, wanted in network.state_dict().items():
        if key not in state or state[key].shape != wanted.shape or not state[key].isfinite().all():
            part, _, layer = key.partition(".")
            raise UsageError(
                f"{files[0 if part == 'encoder' else -1]} is not an AdaIN {part}: it has no finite {layer} of shape "
                f"{tuple(wanted.shape)}. Are encoder and decoder swapped? torchvision's VGG-19 is another network."
            )
    network.load_state_dict({key: state[key].float() for key in network.state_dict()}, assign=True)
    return network.eval().requires_grad_(False)


def _read(file: Path) -> dict[str, torch.Tensor]:
    try:
        state = _unpickle(file.read_bytes()) if file.suffix == ".pth" else load_file(file)
        return {key: value for key, value in state.items() if isinstance(value, torch.Tensor)}
    except Exception:  # unpickling arbitrary bytes raises nearly any type
        with file.open("rb") as opened:
            if _OLD_FORMAT_MARK in opened.read(32):
                raise UsageError(
                    f"{file} is not the published file, and has PyTorch's format from before 1.6, which PyTorch "
                    f"{torch.__version__} did not read safely. If you trust it, save it in today's format: "
                    "torch.save(torch.load(FILE, weights_only=False), FILE). Else download it again."
                ) from None
        raise UsageError(
            f"{file} holds no weights. If it is a saved web page or was cut short, download it again."
        ) from None


def _unpickle(data: bytes) -> dict[str, Any]:
    """The published files have a format that newer PyTorch reads only by running it. Their bytes alone are trusted."""
    published = hashlib.sha256(data).hexdigest() in VGG19_FILES.values()
    return torch.load(io.BytesIO(data), "cpu", weights_only=not published)


def as_safetensors(file: Path) -> bytes:
    return save({key: value.contiguous().clone() for key, value in _read(file).items()})
