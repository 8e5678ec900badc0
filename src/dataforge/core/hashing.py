"""Stable hashes, and the random generators that derive from them."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(*parts: Any) -> str:
    """SHA-256, in hex, of any values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def content_digest(*files: bytes) -> str:
    """A short hash of one sample's files. It guards against mistakes, for which 64 bits are plenty."""
    checksum = hashlib.sha256()
    for data in files:
        checksum.update(len(data).to_bytes(8))
        checksum.update(data)
    return checksum.hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A file's SHA-256, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
