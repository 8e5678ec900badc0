"""Where dataforge keeps its own files."""

import os
from pathlib import Path

import platformdirs

ASSETS = Path(__file__).parents[1] / "assets"
STATE_FOLDER = ".dataforge"


def cache_folder(name: str) -> Path:
    """The subfolder `name` of DATAFORGE_CACHE, or of the user's cache. It is not created."""
    return Path(os.environ.get("DATAFORGE_CACHE") or platformdirs.user_cache_dir("dataforge")) / name
