"""The PNG that dataforge writes: 8 bits, every row filtered with Up, one IDAT chunk, deflated by ISA-L.

Any PNG reader opens it. Its regular shape also lets us read it back with one inflate and one running sum.
"""

import struct
from collections.abc import Iterator

import numpy as np
from isal import isal_zlib
from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE = 0, 2, 3  # colour types
_PILLOW_MODES = {_GREY: "L", _RGB: "RGB", _PALETTE: "L", 4: "LA", 6: "RGBA"}  # a palette's indices are kept as greys
_UP = 2
# Levels 1 and 2 are barely faster, and their bytes depend on where their state lies in memory: about one
# address in 5,000 gives another stream for the same pixels.
_LEVEL = 3
_HEADER = struct.Struct(">IIBBBBB")
_DATA_START = 41  # signature, IHDR chunk, and IDAT's length and name
_DATA_END = -16  # IDAT's CRC, and the IEND chunk


def encode(pixels: np.ndarray) -> bytes:
    """`pixels` is uint8, H x W (grey) or H x W x 3 (RGB)."""
    height, width = pixels.shape[:2]
    rows = pixels.reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    data = isal_zlib.compress(filtered.data, _LEVEL)
    return b"".join([*_start(width, height, pixels.ndim == 3), *_chunk(b"IDAT", data), *_chunk(b"IEND", b"")])


def decode_own(data: bytes, max_pixels: int) -> np.ndarray | None:
    """The pixels of an intact file shaped like those of `encode`; None for anything else."""
    if len(data) < _DATA_START - _DATA_END:
        return None
    width, height, _, colour, *_ = _HEADER.unpack_from(data, 16)
    channels = 3 if colour == _RGB else 1
    stream = memoryview(data)[_DATA_START:_DATA_END]
    start = b"".join([*_start(width, height, channels == 3), struct.pack(">I", len(stream)), b"IDAT"])
    if not data.startswith(start) or not 0 < width * height <= max_pixels:
        return None
    size = height * (1 + width * channels)
    try:
        if isal_zlib.decompressobj().decompress(stream, 1) != bytes([_UP]):
            return None
        inflated = isal_zlib.decompress(stream, bufsize=size)  # checks the stream's Adler-32
    except isal_zlib.error:  # type: ignore[misc]
        return None
    if len(inflated) != size:
        return None
    filtered = np.frombuffer(inflated, np.uint8).reshape(height, -1)
    if (filtered[:, 0] != _UP).any():
        return None
    rows = filtered[:, 1:].copy()
    for above, row in zip(rows, rows[1:]):  # np.cumsum walks down the columns, which is far slower
        row += above
    return rows.reshape((height, width, 3) if channels == 3 else (height, width))


def decode_plain(data: bytes, max_pixels: int) -> tuple[np.ndarray, bytes] | None:
    """The stored values and the palette of any still 8-bit PNG without EXIF; None for anything else.

    Masks are read by the thousand before any work. Pillow's decoder inflates them twice as fast as libpng does, but
    its `open` takes longer than that for a small one. Raises `ValueError` for a damaged file.
    """
    if bit_depth(data) != 8 or len(data) < _DATA_START:
        return None
    width, height, _, colour, _, _, interlaced = _HEADER.unpack_from(data, 16)
    chunks = list(_chunks(data))
    if not 0 < width * height <= max_pixels or interlaced or any(name in (b"eXIf", b"acTL") for name, _ in chunks):
        return None
    bodies: dict[bytes, list[memoryview]] = {b"PLTE": [], b"IDAT": []}
    for name, chunk in chunks:
        is_critical = name[:1].isupper()
        if is_critical and isal_zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise ValueError("a chunk has the wrong checksum")
        if name in bodies:
            bodies[name].append(chunk[8:-4])
    mode = _PILLOW_MODES[colour]
    picture = Image.frombytes(mode, (width, height), b"".join(bodies[b"IDAT"]), "zip", mode)
    return np.array(picture), b"".join(bodies[b"PLTE"]) if colour == _PALETTE else b""


def bit_depth(data: bytes) -> int:
    """The bits a channel of any PNG, from its first 25 bytes. It is 0 for another format."""
    return data[24] if data.startswith(SIGNATURE) and len(data) > 24 else 0


def has_exif(data: bytes) -> bool:
    """For any PNG. The chunk may follow the pixels, so Pillow would decode them all to tell."""
    return any(name == b"eXIf" for name, _ in _chunks(data))


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's name, and the whole chunk with its length and checksum."""
    at, name = len(SIGNATURE), b""
    while name != b"IEND" and (head := data[at : at + 8]):
        name, end = head[4:], at + 12 + int.from_bytes(head[:4])
        yield name, memoryview(data)[at:end]
        at = end


def _start(width: int, height: int, rgb: bool) -> list[bytes]:
    return [SIGNATURE, *_chunk(b"IHDR", _HEADER.pack(width, height, 8, _RGB if rgb else _GREY, 0, 0, 0))]


def _chunk(name: bytes, data: bytes) -> list[bytes]:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(name))
    return [struct.pack(">I", len(data)), name, data, struct.pack(">I", checksum)]
