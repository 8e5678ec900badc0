"""Weight files to a `Stylizer`, refusing any other network."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from dataforge.errors import UsageError
from dataforge.kinds.voronoi.network import Stylizer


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
        state = torch.load(file, "cpu", weights_only=True) if file.suffix == ".pth" else load_file(file)
        return {key: value for key, value in state.items() if isinstance(value, torch.Tensor)}
    except Exception:  # unpickling arbitrary bytes raises nearly any type
        raise UsageError(
            f"{file} holds no weights. If it is a saved web page or was cut short, download it again."
        ) from None
