"""Styles: a painting's channel means and deviations (float32, 2 x C), computed when first drawn."""

import contextlib
import functools
import json
import zipfile
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from safetensors import safe_open

from dataforge.errors import SampleError
from dataforge.files import ASSETS, cache_folder, printable, stamp_of, written_whole
from dataforge.hashing import digest
from dataforge.kinds.base import Say
from dataforge.kinds.voronoi.paintings import Paintings

BUILT_IN = ASSETS / "compact-styles.safetensors"


class Measured(NamedTuple):
    style: np.ndarray | None  # None if the painting cannot be used
    content: str | None = None  # a hash of its file. The built-in styles have none


class Styles:
    def __init__(self, names: Sequence[str], measured: Callable[[int], Measured]) -> None:
        self._names, self._measured = names, measured

    def draw(self, random: np.random.Generator, uses: dict[str, str]) -> tuple[str, np.ndarray]:
        """Uniform over the usable paintings. Adds each file that decided the result to `uses`."""
        unusable: set[int] = set()
        while len(unusable) < len(self._names):
            index = int(random.integers(len(self._names)))
            style, content = self._measured(index)
            if content is not None:
                uses[self._names[index]] = content
            if style is not None:
                return printable(self._names[index]), style
            unusable.add(index)
        raise SampleError("no painting in --styles is usable")


def built_in_styles() -> Styles:
    with safe_open(BUILT_IN, "np") as file:
        statistics = file.get_tensor("statistics")
        return Styles(json.loads(file.metadata()["names"]), lambda index: Measured(statistics[index]))


def painted_styles(paintings: Paintings, measure: Callable[[np.ndarray], np.ndarray], model: str, warn: Say) -> Styles:
    """Cached on disk under `model`, one file per painting, which any number of runs may share."""
    cache = cache_folder("styles") / digest(model, paintings.side)[:16]

    @functools.lru_cache(maxsize=1 << 15)
    def measured(index: int) -> Measured:
        name = paintings.names[index]
        try:
            key = digest(path := f"{paintings.folder}/{name}", stamp_of(path))
        except OSError:
            key = digest(name)  # reading it will fail, and say why
        cache_file = cache / key[:2] / f"{key[2:32]}.npz"
        with (
            contextlib.suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
            np.load(cache_file) as stored,
        ):
            return Measured(stored["style"], str(stored["content"]))  # a zip has checksums
        content = paintings.content_of(name)
        try:
            pixels = paintings.read(name)
        except SampleError as error:
            warn(f"Painting {printable(name)} is left out, and others are drawn in its place: {error}.")
            return Measured(None, content)
        style = measure(pixels)
        try:
            with written_whole(cache_file, durable=False) as temporary, temporary.open("wb") as file:
                np.savez(file, style=style, content=content)
        except OSError as error:
            warn(f"Styles cannot be cached in {cache}: {error.strerror}. Set DATAFORGE_CACHE to another folder.")
        return Measured(style, content)

    return Styles(paintings.names, measured)
