"""Getting weights and other published files: by URL and hash, or from the Hugging Face hub."""

import contextlib
import http.client
import shutil
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from dataforge.core.errors import DataforgeError, UsageError
from dataforge.core.hashing import file_digest
from dataforge.system.messages import log
from dataforge.system.writing import written_whole

_TIMEOUT = 20  # seconds


def download(url: str, path: Path, sha256: str, remedy: str) -> Path:
    """Saves `url` as `path`, unless a file with that hash is there already. `remedy` follows the error if it fails."""
    if path.is_file() and file_digest(path) == sha256:
        return path
    log.info(f"Downloading {url}")
    try:
        with written_whole(path) as temporary:
            with urllib.request.urlopen(url, timeout=_TIMEOUT) as response, temporary.open("wb") as file:
                shutil.copyfileobj(response, file)
            if file_digest(temporary) != sha256:
                raise OSError("its SHA-256 is not the published file's")
    except (OSError, http.client.HTTPException) as error:
        raise UsageError(f"Could not download {url}: {error}. {remedy}") from None
    return path


@contextlib.contextmanager
def loading(what: str, remedy: str) -> Iterator[None]:
    """Turns a library's failure to find, download or read weights into one message."""
    try:
        yield
    except DataforgeError:
        raise
    except Exception as error:  # the hub's clients and the weight readers raise many types
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise UsageError(f"Cannot load {what}. {remedy}\n  {reason}") from error
