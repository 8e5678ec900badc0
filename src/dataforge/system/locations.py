"""Where dataforge keeps its own files."""

import os
from pathlib import Path

import platformdirs

ASSETS = Path(__file__).parents[1] / "assets"
STATE_FOLDER = ".dataforge"


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("DATAFORGE_CACHE") or platformdirs.user_cache_dir("dataforge")) / name
