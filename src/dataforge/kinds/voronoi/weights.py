"""Finding, downloading and identifying a stylizer's weights. The built-in ones need no PyTorch for that."""

import dataclasses
import http.client
import os
import shutil
import urllib.request
from pathlib import Path
from typing import TYPE_CHECKING

from dataforge.errors import UsageError
from dataforge.files import ASSETS, cache_folder, written_whole
from dataforge.hashing import digest, file_digest
from dataforge.kinds.base import Say

if TYPE_CHECKING:
    from dataforge.kinds.voronoi.network import Stylizer

VGG19_URL = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"
VGG19_FILES = {
    "vgg_normalised.pth": "804ca2835ecf7539f0cd2a7ac3c18ce81e6f8468969ae7117ac0c148d286bb4a",
    "decoder.pth": "379ca41d59f3a37eed3599bbbc2560c19da5c458870a5ffd3a9dd41aa88f9472",
}
COMPACT = ASSETS / "compact-stylizer.safetensors"


@dataclasses.dataclass(frozen=True)
class Weights:
    files: tuple[Path, ...]  # one safetensors file, or encoder and decoder; none for the built-in model
    identity: str

    def load(self) -> "Stylizer":
        from dataforge.kinds.voronoi.loading import load_stylizer

        return load_stylizer(self.files or (COMPACT,))


def find_weights(stylizer: str, say: Say) -> Weights:
    files: tuple[Path, ...]
    if stylizer == "compact":
        return Weights((), _identity((COMPACT,)))
    if stylizer == "vgg19":
        files = tuple(_download(name, sha256, say) for name, sha256 in VGG19_FILES.items())
    else:
        path = Path(stylizer).expanduser().absolute()
        files = tuple(path / name for name in VGG19_FILES) if path.is_dir() else (path,)
    if missing := [file for file in files if not file.is_file()]:
        raise UsageError(
            f"{missing[0]} does not exist. --stylizer takes vgg19, compact, a safetensors file, "
            f"or a folder with {' and '.join(VGG19_FILES)}."
        )
    weights = Weights(files, _identity(files))
    weights.load()  # refuses other networks before any work
    return weights


def _identity(files: tuple[Path, ...]) -> str:
    """By content, so that the same weights are the same job wherever they lie."""
    hashes = [file_digest(file) for file in files]
    name = {(file_digest(COMPACT),): "compact", tuple(VGG19_FILES.values()): "vgg19"}.get(tuple(hashes), "custom")
    return f"{name}:{digest(hashes)[:16]}"


def _download(name: str, sha256: str, say: Say) -> Path:
    path = cache_folder("vgg19") / name
    if path.is_file() and file_digest(path) == sha256:
        return path
    url = f"{os.environ.get('DATAFORGE_VGG19_URL', VGG19_URL)}/{name}"
    say(f"Downloading {url}")
    try:
        with written_whole(path) as temporary:
            with urllib.request.urlopen(url, timeout=20) as response, temporary.open("wb") as file:
                shutil.copyfileobj(response, file)
            if file_digest(temporary) != sha256:
                raise OSError("its SHA-256 is not the published file's")
    except (OSError, http.client.HTTPException) as error:
        raise UsageError(
            f"Could not download {url}: {error}. Give --stylizer a folder with {' and '.join(VGG19_FILES)}, use the "
            "built-in --stylizer compact, or run `dataforge fetch` where there is a network and copy them to "
            f"{path.parent}."
        ) from None
    return path
