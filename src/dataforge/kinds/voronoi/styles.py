"""Paintings, and their styles: the channel means and deviations of their features (float32, 2 x C).

A user's painting is read in bounded memory, and only when it is first drawn.
"""

import contextlib
import dataclasses
import functools
import json
import math
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
from PIL import Image
from safetensors import safe_open

from dataforge.core.errors import SampleError, UsageError
from dataforge.core.hashing import digest
from dataforge.core.size import Size, with_shorter_side
from dataforge.core.wording import printable
from dataforge.imaging.decode import MAX_PIXELS, decode_picture, open_picture
from dataforge.imaging.geometry import centre_crop, resize_image, size_of, upright
from dataforge.ops.adain import MIN_SIDE
from dataforge.system.listing import list_files
from dataforge.system.locations import ASSETS, cache_folder
from dataforge.system.machine import usable_cores
from dataforge.system.messages import log
from dataforge.system.reading import sha256_of, stamp_of, with_file
from dataforge.system.threads import map_ahead
from dataforge.system.writing import written_whole

BUILT_IN = ASSETS / "compact-styles.safetensors"

_LARGE = 24_000_000  # pixels. Larger JPEGs are decoded at a fraction of their size, and no style is larger


@dataclasses.dataclass(frozen=True)
class Paintings:
    """A user's folder of paintings, each to be read with its shorter `side` at that many pixels."""

    folder: Path
    names: tuple[str, ...] = dataclasses.field(repr=False)
    side: int
    identity: str  # of the names and sizes. A shard records the content of those that it uses
    stamp: str  # changes when any painting does

    @classmethod
    def find(cls, folder: str, side: int, option: str = "`styles`") -> Self:
        """Lists `folder`, and makes sure that one painting can be read. `option` names the folder in the error."""
        root = Path(folder).expanduser().absolute()
        if not root.is_dir():
            raise UsageError(f"{option} {folder} is not a folder.")
        names = tuple(list_files(root))
        stamps = [_stamp(f"{root}/{name}") for name in names]
        identity = f"{len(names)} paintings:{digest(names, [stamp[0] for stamp in stamps])[:16]}"
        paintings = cls(root, names, side, identity, digest(names, stamps))
        for name in names:
            try:
                paintings.read(name)
                return paintings
            except SampleError:
                continue
        raise UsageError(f"There is no readable picture in {option} {folder}.")

    def read(self, name: str) -> np.ndarray:
        """A painting as uint8 H x W x 3, at the style size. Raises `SampleError`."""

        def decoded(file: IO[bytes]) -> np.ndarray:
            picture = open_picture(file, max_pixels=20 * MAX_PIXELS)
            if min(picture.size) < MIN_SIDE:
                raise SampleError(f"at {picture.width}x{picture.height} it is too small")
            self._shrink_while_decoding(picture)
            return upright(*decode_picture(picture))

        try:
            pixels = with_file(self.folder / name, decoded)
        except OSError as error:
            raise SampleError(error.strerror) from None
        size = size_of(pixels)
        side = self.side or min(*size, math.isqrt(_LARGE))
        longest = min(size) * _LARGE // side**2  # a long scroll gives its middle
        pixels = centre_crop(pixels, Size(min(size.width, longest), min(size.height, longest)))
        return resize_image(pixels, with_shorter_side(size_of(pixels), side))

    def content_of(self, name: str) -> str:
        """A hash of the file, or "" if it cannot be opened."""
        try:
            return sha256_of(self.folder / name)[:16]
        except OSError:
            return ""

    def content(self) -> str:
        """A hash of all the files. It is cached until one of them is touched."""
        cached = cache_folder("contents") / digest(str(self.folder), self.stamp)
        with contextlib.suppress(OSError):
            return cached.read_text()
        content = digest(self.names, list(map_ahead(self.content_of, self.names, usable_cores())))[:16]
        with contextlib.suppress(OSError), written_whole(cached) as temporary:
            temporary.write_text(content)
        return content

    @staticmethod
    def _shrink_while_decoding(picture: Image.Image) -> None:
        if (excess := math.sqrt(picture.width * picture.height / _LARGE)) > 1:
            picture.draft(None, (math.ceil(picture.width / excess / 2), math.ceil(picture.height / excess / 2)))
        if picture.width * picture.height > MAX_PIXELS:
            raise SampleError(f"it is over the limit of {MAX_PIXELS // 10**6} MP. Save it as a JPEG")


def _stamp(path: str) -> tuple[int, ...]:
    try:
        return stamp_of(path)
    except OSError:  # reading it will fail, and say why
        return (0,)


class Measured(NamedTuple):
    """What became of one painting."""

    style: np.ndarray | None  # None if the painting cannot be used
    content: str | None = None  # a hash of its file. The built-in styles have none


class Styles:
    """Styles to draw from. `measured` gives the one of each index, and may compute it only then."""

    def __init__(self, names: Sequence[str], measured: Callable[[int], Measured]) -> None:
        self._names, self._measured = names, measured

    def draw(self, random: np.random.Generator, uses: dict[str, str]) -> tuple[str, np.ndarray]:
        """A name and its style, uniform over the usable paintings. Adds each file that decided the result to `uses`."""
        unusable: set[int] = set()
        while len(unusable) < len(self._names):
            index = int(random.integers(len(self._names)))
            style, content = self._measured(index)
            if content is not None:
                uses[self._names[index]] = content
            if style is not None:
                return printable(self._names[index]), style
            unusable.add(index)
        raise SampleError("no painting in `styles` is usable")


def built_in_styles() -> Styles:
    """The styles that come with dataforge. They fit only the compact stylizer."""
    with safe_open(BUILT_IN, "np") as file:
        statistics = file.get_tensor("statistics")
        return Styles(json.loads(file.metadata()["names"]), lambda index: Measured(statistics[index]))


def painted_styles(paintings: Paintings, measure: Callable[[np.ndarray], np.ndarray], model: str) -> Styles:
    """The styles of `paintings`, which `measure` computes from pixels when they are first drawn.

    They are cached on disk under `model`, in one file per painting, which any number of runs may share.
    """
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
            log.warning(f"Painting {printable(name)} is left out, and others are drawn in its place: {error}.")
            return Measured(None, content)
        style = measure(pixels)
        try:
            with written_whole(cache_file, durable=False) as temporary, temporary.open("wb") as file:
                np.savez(file, style=style, content=content)
        except OSError as error:
            log.warning(f"Styles cannot be cached in {cache}: {error.strerror}. Set DATAFORGE_CACHE to another folder.")
        return Measured(style, content)

    return Styles(paintings.names, measured)
