"""Bytes to images and label ids, for files as users have them."""

import contextlib
import io
import logging
import re
import struct
import threading
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import imagecodecs
import numpy as np
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from dataforge.core.errors import SampleError
from dataforge.imaging import png

MAX_PIXELS = 100_000_000
UPRIGHT = 1  # the EXIF orientation of a picture that needs no turning
_LARGE_FILE = 128 << 20  # bytes
_JPEG_DAMAGE = re.compile(r"premature end|bad (Huffman|arithmetic) code|instead of RST", re.IGNORECASE)
_JPEG_UNREAD = re.compile(r"(\d+) extraneous bytes before marker 0x(d[0-79])")
_JPEG_SLACK = 16  # unread bytes that some cameras leave after intact data
_LIFTING_LIMIT = threading.Lock()

# Tried directly, because `Image.open` applies a pixel limit that can only be changed for the whole process.
_READERS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    TiffImagePlugin.TiffImageFile,
    BmpImagePlugin.BmpImageFile,
    PpmImagePlugin.PpmImageFile,
    GifImagePlugin.GifImageFile,
    Jpeg2KImagePlugin.Jpeg2KImageFile,
    WebPImagePlugin.WebPImageFile,
    AvifImagePlugin.AvifImageFile,
)

logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng remarks on harmless colour profiles


class Decoded(NamedTuple):
    pixels: np.ndarray  # as stored, not yet turned
    orientation: int = UPRIGHT


def open_picture(file: IO[bytes], max_pixels: int = MAX_PIXELS) -> ImageFile.ImageFile:
    """Reads the header alone."""
    for reader in _READERS:
        file.seek(0)
        with contextlib.suppress(SyntaxError, OSError, ValueError, RuntimeError, EOFError, struct.error):
            picture = _opened(reader, file)
            break
    else:
        empty = not file.seek(0, io.SEEK_END)
        raise SampleError(
            "the file is empty" if empty else "not a picture in a format that can be read, such as PNG or JPEG"
        )
    if picture.width * picture.height > max_pixels:
        raise SampleError(f"{picture.width}x{picture.height} is over the limit of {max_pixels // 10**6} MP")
    return picture


def _opened(reader: Callable[[IO[bytes]], ImageFile.ImageFile], file: IO[bytes]) -> ImageFile.ImageFile:
    """Some of Pillow's readers apply its pixel limit to the header itself. The caller applies its own."""
    try:
        return reader(file)
    except Image.DecompressionBombError:
        file.seek(0)
        with _LIFTING_LIMIT:
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            try:
                return reader(file)
            finally:
                Image.MAX_IMAGE_PIXELS = limit


def read_picture(file: IO[bytes]) -> bytes:
    """A file's bytes. A large one is read only if its header is a picture's, and within the limit."""
    if file.seek(0, io.SEEK_END) > _LARGE_FILE:
        open_picture(file)
    file.seek(0)
    return file.read()


def decode_image(data: bytes) -> Decoded:
    """uint8 H x W x 3. Alpha is dropped and 16 bits are scaled."""
    if (pixels := png.decode_own(data, MAX_PIXELS)) is not None:
        return Decoded(_as_rgb(pixels))
    picture = open_picture(io.BytesIO(data))
    if picture.format == "PNG" and not png.has_exif(data):
        with _damage_as_sample_error():
            return Decoded(_as_rgb(imagecodecs.png_decode(data)))  # 1.7 times as fast as Pillow
    if picture.format == "JPEG" and (pixels := _strict_jpeg(data, picture.mode)) is not None:
        return Decoded(pixels, _orientation(picture))
    return decode_picture(picture)


def _strict_jpeg(data: bytes, mode: str) -> np.ndarray | None:
    """Other decoders pass over libjpeg's warnings, and fill in with grey. None leaves the file to Pillow."""
    try:
        import simplejpeg

        pixels = simplejpeg.decode_jpeg(data, "CMYK" if mode == "CMYK" else "RGB", strict=True)
    except (ValueError, ImportError) as error:
        damaged = bool(_JPEG_DAMAGE.search(str(error)))
        # Damage in the middle mostly makes the picture end before its data does. Padding with zeros is harmless.
        if (unread := _JPEG_UNREAD.search(str(error))) and int(unread[1]) > _JPEG_SLACK:
            damaged = bytes(int(unread[1]) - _JPEG_SLACK) + bytes.fromhex(f"ff{unread[2]}") not in data
        if damaged:
            raise SampleError(f"the file is truncated or damaged ({error})") from None
        return None
    return None if mode == "CMYK" else pixels


def decode_picture(picture: Image.Image) -> Decoded:
    if picture.mode == "F":
        raise SampleError("floating-point pixels have no known range. Save it with 8 or 16 bits")
    with _damage_as_sample_error():
        direct = picture.mode == "RGB" or picture.mode.startswith("I")
        return Decoded(_as_rgb(np.array(picture if direct else picture.convert("RGB"))), _orientation(picture))


def decode_label(data: bytes) -> Decoded:
    """The stored values: H x W for grey and palette files (never a palette's colours), else H x W x 3."""
    if (values := png.decode_own(data, MAX_PIXELS)) is not None:
        return Decoded(values)
    picture = open_picture(io.BytesIO(data))
    if picture.format == "JPEG":
        raise SampleError("JPEG compression changes label ids. Save the label as PNG")
    is_png = picture.format == "PNG"
    bits = data[24] if is_png else 0
    with _damage_as_sample_error():
        # Pillow would keep only the high byte of 16-bit colours. imagecodecs would expand a palette.
        values = imagecodecs.png_decode(data) if is_png and bits >= 8 and picture.mode != "P" else np.array(picture)
        if values.ndim == 3:
            values = values[..., :3] if values.shape[2] > 2 else values[..., 0]
        if values.dtype == bool:
            values = values.astype(np.uint8)
        elif is_png and picture.mode == "L" and bits < 8:
            values //= 255 // (2**bits - 1)  # Pillow stretches 2 and 4 bits to 0..255
        return Decoded(values, UPRIGHT if is_png and not png.has_exif(data) else _orientation(picture))


def _orientation(picture: Image.Image) -> int:
    """Call after loading: Pillow turns a TIFF itself, and then drops the tag."""
    orientation = picture.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    return orientation if orientation in range(1, 9) else UPRIGHT


def _as_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype != np.uint8:
        if pixels.min() < 0 or pixels.max() > 65535:
            raise SampleError("its pixels exceed 16 bits. Save it with 8 or 16 bits")
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    pixels = np.atleast_3d(pixels)
    return np.ascontiguousarray(pixels[..., :3]) if pixels.shape[2] > 2 else pixels[..., :1].repeat(3, 2)


@contextlib.contextmanager
def _damage_as_sample_error() -> Iterator[None]:
    try:
        yield
    except (SampleError, MemoryError):
        raise
    except Exception as error:  # decoders raise nearly any type on a damaged file
        raise SampleError(f"the file is truncated or damaged ({error})") from None
