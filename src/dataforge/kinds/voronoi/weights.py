"""A stylizer's weights: finding or downloading them, knowing them by content, and loading them.

PyTorch is imported only to load, so that the driver of a job with the built-in weights need not wait for it.
"""

import dataclasses
import hashlib
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from dataforge.core.errors import UsageError
from dataforge.core.hashing import digest, file_digest
from dataforge.system.downloads import download
from dataforge.system.locations import ASSETS, cache_folder
from dataforge.system.writing import written_whole

if TYPE_CHECKING:
    from torch import Tensor

    from dataforge.ops.adain.network import Stylizer

COMPACT = ASSETS / "compact-stylizer.safetensors"

# The paper's weights, as naoto0804/pytorch-AdaIN publishes them: the encoder and the decoder, with their SHA-256.
VGG19_URL = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"
VGG19_FILES = {
    "vgg_normalised.pth": "804ca2835ecf7539f0cd2a7ac3c18ce81e6f8468969ae7117ac0c148d286bb4a",
    "decoder.pth": "379ca41d59f3a37eed3599bbbc2560c19da5c458870a5ffd3a9dd41aa88f9472",
}
_VGG19_WIDTH = 64


@dataclasses.dataclass(frozen=True)
class Weights:
    """Where a stylizer's weights are, and a name for their content."""

    files: tuple[Path, ...]  # one safetensors file, or encoder and decoder; none for the built-in model
    identity: str

    def load(self) -> "Stylizer":
        return load_stylizer(self.files or (COMPACT,))


def find_weights(stylizer: str) -> Weights:
    """The weights that the option `stylizer` names: `compact`, `vgg19`, a file, or a folder with the paper's two."""
    if stylizer == "compact":
        return Weights((), _identity([file_digest(COMPACT)]))
    if stylizer == "vgg19":
        files = tuple(_safetensors_copy(_download(name)) for name in VGG19_FILES)
        return Weights(files, _identity(list(VGG19_FILES.values())))
    path = Path(stylizer).expanduser().absolute()
    files = tuple(path / name for name in VGG19_FILES) if path.is_dir() else (path,)
    if missing := [file for file in files if not file.is_file()]:
        raise UsageError(
            f"{missing[0]} does not exist. `stylizer` takes vgg19, compact, a safetensors file, "
            f"or a folder with {' and '.join(VGG19_FILES)}."
        )
    weights = Weights(files, _identity([file_digest(file) for file in files]))
    weights.load()  # refuses other networks before any work
    return weights


def load_stylizer(files: tuple[Path, ...]) -> "Stylizer":
    """The frozen network, as wide as its weights are. Raises `UsageError` if they are another network's."""
    import torch

    from dataforge.ops.adain.network import Stylizer

    if len(files) == 1:
        state = _read(files[0])
    else:
        parts = zip(("encoder", "decoder"), files)
        state = {f"{part}.{key}": value for part, file in parts for key, value in _read(file).items()}
    first_layer = state.get("encoder.2.weight")
    width = len(first_layer) if first_layer is not None and first_layer.ndim == 4 else _VGG19_WIDTH
    with torch.device("meta"):
        network = Stylizer(width)
    for key, wanted in network.state_dict().items():
        if key not in state or state[key].shape != wanted.shape or not state[key].isfinite().all():
            part, _, layer = key.partition(".")
            raise UsageError(
                f"{files[0 if part == 'encoder' else -1]} is not an AdaIN {part}: it has no finite {layer} of shape "
                f"{tuple(wanted.shape)}. Are encoder and decoder swapped? torchvision's VGG-19 is another network."
            )
    network.load_state_dict({key: state[key].float() for key in network.state_dict()}, assign=True)
    return network.eval().requires_grad_(False)


def _identity(hashes: list[str]) -> str:
    """Names weights by their files' hashes, so that they are the same job wherever they lie."""
    known = {(file_digest(COMPACT),): "compact", tuple(VGG19_FILES.values()): "vgg19"}
    return f"{known.get(tuple(hashes), 'custom')}:{digest(hashes)[:16]}"


def _download(name: str) -> Path:
    folder = cache_folder("vgg19")
    remedy = (
        f"Give `stylizer` a folder with {' and '.join(VGG19_FILES)}, use the built-in `stylizer='compact'`, "
        f"or run `dataforge fetch` where there is a network and copy them to {folder}."
    )
    url = f"{os.environ.get('DATAFORGE_VGG19_URL', VGG19_URL)}/{name}"
    return download(url, folder / name, VGG19_FILES[name], remedy)


def _safetensors_copy(published: Path) -> Path:
    """A copy that workers read without unpickling. Its name holds its own hash, so a damaged one is made again."""
    for copy in published.parent.glob(f"{published.stem}-*.safetensors"):
        if copy.stem == f"{published.stem}-{file_digest(copy)[:16]}":
            return copy
    from safetensors.torch import save

    data = save({key: value.contiguous().clone() for key, value in _read(published).items()})
    copy = published.with_name(f"{published.stem}-{hashlib.sha256(data).hexdigest()[:16]}.safetensors")
    try:
        with written_whole(copy) as temporary:
            temporary.write_bytes(data)
    except OSError:  # a shared cache may be read-only
        return published
    return copy


def _read(file: Path) -> "dict[str, Tensor]":
    import torch
    from safetensors.torch import load_file

    try:
        if file.suffix == ".pth":
            # The published files have a format that newer PyTorch reads only by running it. They alone are trusted.
            data = file.read_bytes()
            is_published = hashlib.sha256(data).hexdigest() in VGG19_FILES.values()
            state = torch.load(io.BytesIO(data), "cpu", weights_only=not is_published)
        else:
            state = load_file(file)
        return {key: value for key, value in state.items() if isinstance(value, torch.Tensor)}
    except Exception:  # unpickling arbitrary bytes raises nearly any type
        with file.open("rb") as opened:
            has_old_format = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little") in opened.read(32)
    if has_old_format:
        raise UsageError(
            f"{file} is not the published file, and has PyTorch's format from before 1.6, which PyTorch "
            f"{torch.__version__} did not read safely. If you trust it, save it in today's format: "
            "torch.save(torch.load(FILE, weights_only=False), FILE). Else download it again."
        )
    raise UsageError(f"{file} holds no weights. If it is a saved web page or was cut short, download it again.")
