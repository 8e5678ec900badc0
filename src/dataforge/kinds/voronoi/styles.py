"""Styles: a painting's channel means and deviations (float32, 2 x C), computed when first drawn."""

import contextlib
import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open

from dataforge.errors import SampleError
from dataforge.files import ASSETS, cache_folder, printable, written_whole
from dataforge.hashing import digest
from dataforge.kinds.base import Say
from dataforge.kinds.voronoi.paintings import Paintings

BUILT_IN = ASSETS / "compact-styles.safetensors"


class Styles:
    def __init__(self, names: Sequence[str], statistics: Callable[[int], np.ndarray | None]) -> None:
        self._names, self._statistics = names, statistics

    def draw(self, random: np.random.Generator) -> tuple[str, np.ndarray]:
        """Uniform over the usable paintings."""
        unusable: set[int] = set()
        while len(unusable) < len(self._names):
            index = int(random.integers(len(self._names)))
            if (style := self._statistics(index)) is not None:
                return printable(self._names[index]), style
            unusable.add(index)
        raise SampleError("no painting in --styles is usable")


def built_in_styles() -> Styles:
    with safe_open(BUILT_IN, "np") as file:
        return Styles(json.loads(file.metadata()["names"]), file.get_tensor("statistics").__getitem__)


def painted_styles(paintings: Paintings, measure: Callable[[np.ndarray], np.ndarray], model: str, warn: Say) -> Styles:
    """Cached on disk under `model`, one file per painting, which any number of runs may share."""
    cache = cache_folder("styles") / digest(model, paintings.side)[:16]

    def cache_file(painting: Path) -> Path:
        status = painting.stat()
        name = digest(str(painting), status.st_size, status.st_mtime_ns)
        return cache / name[:2] / f"{name[2:32]}.npy"

    @functools.lru_cache(maxsize=1 << 15)
    def statistics(index: int) -> np.ndarray | None:
        name = paintings.names[index]
        with contextlib.suppress(OSError, ValueError, EOFError):
            return np.load(cache_file(paintings.folder / name))
        try:
            pixels = paintings.read(name)
        except SampleError as error:
            warn(f"Painting {printable(name)} is left out, and others are drawn in its place: {error}.")
            return None
        style = measure(pixels)
        try:
            target = cache_file(paintings.folder / name)
            with written_whole(target, durable=False) as temporary, temporary.open("wb") as file:
                np.save(file, style)
        except OSError as error:
            warn(f"Styles cannot be cached in {cache}: {error.strerror}. Set DATAFORGE_CACHE to another folder.")
        return style

    return Styles(paintings.names, statistics)
