"""A user's folder of paintings: listing it, and reading one in bounded memory."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from dataforge.errors import SampleError, UsageError
from dataforge.files import list_files
from dataforge.hashing import digest
from dataforge.imaging.decode import MAX_PIXELS, decode_picture, open_picture
from dataforge.imaging.geometry import centre_crop, resize_image, size_of, upright, with_shorter_side
from dataforge.ops.adain import MIN_SIDE
from dataforge.settings import Size

_LARGE = 24_000_000  # pixels. Larger JPEGs are decoded at a fraction of their size, and no style is larger


@dataclasses.dataclass(frozen=True)
class Paintings:
    folder: Path
    names: tuple[str, ...] = dataclasses.field(repr=False)
    side: int
    identity: str

    @classmethod
    def find(cls, folder: str, side: int, option: str = "--styles") -> Self:
        root = Path(folder).expanduser().absolute()
        if not root.is_dir():
            raise UsageError(f"{option} {folder} is not a folder.")
        names = tuple(list_files(root))
        sizes = [os.path.getsize(path) if os.path.exists(path := f"{root}/{name}") else 0 for name in names]  # noqa: PTH110, PTH202
        paintings = cls(root, names, side, f"{len(names)} paintings:{digest(names, sizes)[:16]}")
        for name in names:
            try:
                paintings.read(name)
                return paintings
            except SampleError:
                continue
        raise UsageError(f"There is no readable picture in {option} {folder}.")

    def read(self, name: str) -> np.ndarray:
        """uint8 H x W x 3, at the style size."""
        try:
            with (self.folder / name).open("rb") as file:
                picture = open_picture(file, max_pixels=20 * MAX_PIXELS)
                if min(picture.size) < MIN_SIDE:
                    raise SampleError(f"at {picture.width}x{picture.height} it is too small")
                self._shrink_while_decoding(picture)
                pixels = upright(*decode_picture(picture))
        except OSError as error:
            raise SampleError(error.strerror) from None
        size = size_of(pixels)
        side = self.side or min(*size, math.isqrt(_LARGE))
        longest = min(size) * _LARGE // side**2  # a long scroll gives its middle
        pixels = centre_crop(pixels, Size(min(size.width, longest), min(size.height, longest)))
        return resize_image(pixels, with_shorter_side(size_of(pixels), side))

    @staticmethod
    def _shrink_while_decoding(picture: Image.Image) -> None:
        if (excess := math.sqrt(picture.width * picture.height / _LARGE)) > 1:
            picture.draft(None, (math.ceil(picture.width / excess / 2), math.ceil(picture.height / excess / 2)))
        if picture.width * picture.height > MAX_PIXELS:
            raise SampleError(f"it is over the limit of {MAX_PIXELS // 10**6} MP. Save it as a JPEG")
