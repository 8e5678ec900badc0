"""Finding, downloading and identifying a stylizer's weights. The built-in ones need no PyTorch for that."""

import dataclasses
import hashlib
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
from dataforge.kinds.voronoi.published import VGG19_FILES, VGG19_URL

if TYPE_CHECKING:
    from dataforge.ops.adain.network import Stylizer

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
        return Weights((), _identity([file_digest(COMPACT)]))
    if stylizer == "vgg19":
        files = tuple(_as_safetensors(_download(name, sha256, say)) for name, sha256 in VGG19_FILES.items())
        return Weights(files, _identity(list(VGG19_FILES.values())))
    path = Path(stylizer).expanduser().absolute()
    files = tuple(path / name for name in VGG19_FILES) if path.is_dir() else (path,)
    if missing := [file for file in files if not file.is_file()]:
        raise UsageError(
            f"{missing[0]} does not exist. --stylizer takes vgg19, compact, a safetensors file, "
            f"or a folder with {' and '.join(VGG19_FILES)}."
        )
    weights = Weights(files, _identity([file_digest(file) for file in files]))
    weights.load()  # refuses other networks before any work
    return weights


def _identity(hashes: list[str]) -> str:
    """By content, so that the same weights are the same job wherever they lie."""
    name = {(file_digest(COMPACT),): "compact", tuple(VGG19_FILES.values()): "vgg19"}.get(tuple(hashes), "custom")
    return f"{name}:{digest(hashes)[:16]}"


def _as_safetensors(published: Path) -> Path:
    """A copy that workers read without unpickling. Its name holds its own hash, so a damaged one is made again."""
    for copy in published.parent.glob(f"{published.stem}-*.safetensors"):
        if copy.stem == f"{published.stem}-{file_digest(copy)[:16]}":
            return copy
    from dataforge.kinds.voronoi.loading import as_safetensors

    data = as_safetensors(published)
    copy = published.with_name(f"{published.stem}-{hashlib.sha256(data).hexdigest()[:16]}.safetensors")
    try:
        with written_whole(copy) as temporary:
            temporary.write_bytes(data)
    except OSError:  # a shared cache may be read-only
        return published
    return copy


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
