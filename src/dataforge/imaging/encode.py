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
_LONGEST_SIDE = {"jpg": 65500, "webp": 16383}


def encode_image(image: np.ndarray, format: ImageFormat) -> bytes:
    if format == "png":
        return png.encode(image)
    if max(image.shape) > _LONGEST_SIDE[format]:
        raise SampleError(f"{format} holds at most {_LONGEST_SIDE[format]} pixels a side. Use `format='png'`.")
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, **_PILLOW_OPTIONS[format])
    return buffer.getvalue()
