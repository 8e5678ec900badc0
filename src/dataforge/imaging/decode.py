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
from dataforge.core.size import Size
from dataforge.imaging import png, tiff
from dataforge.imaging.depth import to_8_bits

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
    """A picture's pixels as they are stored, and the EXIF orientation that would turn them upright."""

    pixels: np.ndarray
    orientation: int = UPRIGHT


class Mask(NamedTuple):
    """What a label file stores, before anything is known of its meaning."""

    values: np.ndarray  # integers: H x W for grey and palette files, else H x W x 3
    orientation: int = UPRIGHT
    palette: np.ndarray | None = None  # uint8, 256 x 3: the colour of each value


class UnclearMaskError(SampleError):
    """A mask is intact, but is stored in a way that leaves its values in doubt."""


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
    check_size(Size(*picture.size), max_pixels)
    return picture


def check_size(size: Size, max_pixels: int = MAX_PIXELS) -> Size:
    """Returns `size`, or raises `SampleError` if that is over the limit."""
    if size.width * size.height > max_pixels:
        raise SampleError(f"{size} is over the limit of {max_pixels // 10**6} MP")
    return size


def stored_size(file: IO[bytes]) -> Size:
    """A picture's size before it is turned, from its header."""
    if _starts_like_tiff(file):
        with _damage_as_sample_error():
            return check_size(tiff.read_header(file).size)
    return Size(*open_picture(file).size)


def upright_size(file: IO[bytes]) -> Size:
    """A picture's size once it is turned by its EXIF orientation."""
    size = stored_size(file)
    with _damage_as_sample_error():
        orientation = (
            tiff.read_header(file).orientation if _starts_like_tiff(file) else _orientation(open_picture(file))
        )
    return Size(size.height, size.width) if orientation >= 5 else size


def may_be_deep(file: IO[bytes]) -> bool:
    """Whether a picture may have more than 8 bits a channel, from its first bytes."""
    file.seek(0)
    start = file.read(32)
    return tiff.is_tiff(start) or png.bit_depth(start) == 16


def _starts_like_tiff(file: IO[bytes]) -> bool:
    file.seek(0)
    return tiff.is_tiff(file.read(4))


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
        stored_size(file)
    file.seek(0)
    return file.read()


def decode_image(data: bytes, white_level: float | None = None) -> Decoded:
    """A file's picture as uint8 H x W x 3, without its alpha. Deeper pixels are scaled as `to_8_bits` does."""
    if (pixels := png.decode_own(data, MAX_PIXELS)) is not None:
        return Decoded(_as_rgb(pixels))
    if (header := _tiff_header(data)) and not header.is_ordinary:
        with _damage_as_sample_error():
            return Decoded(_as_rgb(tiff.read_image(data), white_level or header.white_level), header.orientation)
    picture = _open_still(data)
    if picture.format == "PNG" and not png.has_exif(data):
        with _damage_as_sample_error():
            return Decoded(_as_rgb(imagecodecs.png_decode(data), white_level))  # 1.7 times as fast as Pillow
    if png.bit_depth(data) == 16:  # Pillow would keep only the high byte of a colour
        with _damage_as_sample_error():
            return Decoded(_as_rgb(imagecodecs.png_decode(data), white_level), _orientation(picture))
    if picture.format == "JPEG" and (pixels := _strict_jpeg(data, picture.mode)) is not None:
        return Decoded(pixels, _orientation(picture))
    return decode_picture(picture, white_level)


def _tiff_header(data: bytes) -> tiff.Header | None:
    """None for any other format."""
    if not tiff.is_tiff(data):
        return None
    with _damage_as_sample_error():
        header = tiff.read_header(io.BytesIO(data))
    check_size(header.size)
    return header


def _open_still(data: bytes) -> ImageFile.ImageFile:
    picture = open_picture(io.BytesIO(data))
    with _damage_as_sample_error():
        if picture.format != "TIFF" and getattr(picture, "is_animated", False):
            raise SampleError("it is an animation of several frames. Save each frame as a file of its own")
    return picture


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


def decode_picture(picture: Image.Image, white_level: float | None = None) -> Decoded:
    """Like `decode_image`, for a picture that Pillow has opened."""
    with _damage_as_sample_error():
        direct = picture.mode in ("RGB", "F") or picture.mode.startswith("I")
        pixels = np.array(picture if direct else picture.convert("RGB"))
        return Decoded(_as_rgb(pixels, white_level), _orientation(picture))


def decode_label(data: bytes) -> Decoded:
    """The values of `decode_mask`, for a label whose palette does not matter."""
    values, orientation, _ = decode_mask(data)
    return Decoded(values, orientation)


def decode_mask(data: bytes, *, accept_jpeg: bool = False) -> Mask:
    """A label file's stored values, exactly: a palette is never applied, and nothing is scaled."""
    if (values := png.decode_own(data, MAX_PIXELS)) is not None:
        return Mask(values)
    with _damage_as_sample_error():
        if plain := png.decode_plain(data, MAX_PIXELS):
            return Mask(_without_alpha(plain[0]), palette=_full_palette(plain[1]))
        if (header := _tiff_header(data)) and not header.is_ordinary:
            return Mask(_whole_numbers(tiff.read_image(data, is_mask=True)), header.orientation)
        picture = _open_still(data)
        if picture.format == "JPEG" and not accept_jpeg:
            raise UnclearMaskError(
                "JPEG compression changes a mask's values. If it has two classes, add `threshold=128`. "
                "Otherwise export the masks again, as PNG"
            )
        bits = png.bit_depth(data)
        # Pillow would keep only the high byte of 16-bit colours.
        values = imagecodecs.png_decode(data) if bits == 16 else np.array(picture)
        palette = bytes(picture.getpalette() or b"") if picture.mode == "P" else b""
        if picture.mode == "1":
            values, palette = values.astype(np.uint8), bytes([0, 0, 0, 255, 255, 255])
        elif picture.mode == "L" and bits in (2, 4):
            values //= 255 // (2**bits - 1)  # Pillow stretches them to 0..255
        return Mask(_whole_numbers(_without_alpha(values)), _orientation(picture), _full_palette(palette))


def _without_alpha(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 or values.shape[2] == 3:
        return values
    colours, alpha = values[..., :-1], values[..., -1]
    if alpha.min() != alpha.max() and (colours == colours[0, 0]).all():
        raise UnclearMaskError("it has one colour, and its shapes lie in the alpha channel. Save that as a grey PNG")
    return colours if colours.shape[2] == 3 else colours[..., 0]


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    """GIS programs store ids as floats."""
    if values.dtype.kind != "f":
        return values
    if not np.isfinite(values).all() or (values != np.rint(values)).any():
        raise UnclearMaskError("it holds fractions, not ids. Save it with whole numbers")
    return values.astype(np.int64)


def _full_palette(entries: bytes) -> np.ndarray | None:
    return np.frombuffer(entries[:768].ljust(768, b"\0"), np.uint8).reshape(256, 3) if entries else None


def _orientation(picture: Image.Image) -> int:
    """Call after loading: Pillow turns a TIFF itself, and then drops the tag."""
    orientation = picture.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    return orientation if orientation in range(1, 9) else UPRIGHT


def _as_rgb(pixels: np.ndarray, white_level: float | None = None) -> np.ndarray:
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] > 2:
        return np.ascontiguousarray(to_8_bits(pixels[..., :3], white_level))
    return to_8_bits(pixels[..., :1], white_level).repeat(3, 2)


@contextlib.contextmanager
def _damage_as_sample_error() -> Iterator[None]:
    try:
        yield
    except (SampleError, MemoryError):
        raise
    except Exception as error:  # decoders raise nearly any type on a damaged file
        raise SampleError(f"the file is truncated or damaged ({error})") from None
