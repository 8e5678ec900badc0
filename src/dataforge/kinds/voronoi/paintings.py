"""A user's folder of paintings: listing it, and reading one in bounded memory."""

import contextlib
import dataclasses
import hashlib
import math
from pathlib import Path
from typing import IO, Self

import numpy as np
from PIL import Image

from dataforge.errors import SampleError, UsageError
from dataforge.files import cache_folder, list_files, stamp_of, with_file, written_whole
from dataforge.hashing import digest
from dataforge.imaging.decode import MAX_PIXELS, decode_picture, open_picture
from dataforge.imaging.geometry import centre_crop, resize_image, size_of, upright, with_shorter_side
from dataforge.machine import usable_cores
from dataforge.ops.adain import MIN_SIDE
from dataforge.settings import Size
from dataforge.threads import map_ahead

_LARGE = 24_000_000  # pixels. Larger JPEGs are decoded at a fraction of their size, and no style is larger


@dataclasses.dataclass(frozen=True)
class Paintings:
    folder: Path
    names: tuple[str, ...] = dataclasses.field(repr=False)
    side: int
    identity: str  # of the names and sizes. A shard records the content of those that it uses
    stamp: str  # changes when any painting does

    @classmethod
    def find(cls, folder: str, side: int, option: str = "--styles") -> Self:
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
        """uint8 H x W x 3, at the style size."""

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
            return with_file(self.folder / name, lambda file: hashlib.file_digest(file, "sha256").hexdigest()[:16])  # type: ignore[call-overload]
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
