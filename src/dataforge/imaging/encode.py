"""Images to bytes, in the formats that shards may hold."""

import io
from typing import Any, Literal

import numpy as np
from PIL import Image

from dataforge.core.errors import SampleError
from dataforge.imaging import png

ImageFormat = Literal["png", "jpg", "webp"]

_PILLOW_OPTIONS: dict[str, dict[str, Any]] = {
    "jpg": {"format": "JPEG", "quality": 95, "subsampling": 0},
    "webp": {"format": "WEBP", "lossless": True, "quality": 0, "method": 0},
}
_MOST_EXACT: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 100, "subsampling": 0},
    "WEBP": {"lossless": True, "quality": 0, "method": 0},
    "AVIF": {"quality": 100, "subsampling": "4:4:4"},
}
_LONGEST_SIDE = {"jpg": 65500, "webp": 16383}


def encode_image(image: np.ndarray, format: ImageFormat) -> bytes:
    """A uint8 H x W x 3 image as a file's bytes."""
    if format == "png":
        return png.encode(image)
    if max(image.shape) > _LONGEST_SIDE[format]:
        raise SampleError(f"{format} holds at most {_LONGEST_SIDE[format]} pixels a side. Use `format='png'`.")
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, **_PILLOW_OPTIONS[format])
    return buffer.getvalue()


def encode_as_named(image: np.ndarray, name: str) -> bytes:
    """A uint8 H x W x 3 image in the format that the extension of `name` stands for, as exactly as that can hold it."""
    format = format_of_name(name)
    if format == "PNG":
        return png.encode(image)
    buffer = io.BytesIO()
    try:
        Image.fromarray(image).save(buffer, format, **_MOST_EXACT.get(format or "", {}))
    except (OSError, KeyError, ValueError):
        raise SampleError(f"{name} cannot be written in the format that its name says") from None
    return buffer.getvalue()


def format_of_name(name: str) -> str | None:
    """Pillow's name for the format that a file's extension stands for."""
    return Image.registered_extensions().get(name[name.rfind(".") :].lower())
