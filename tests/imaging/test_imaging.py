import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from dataforge import SampleError
from dataforge.imaging import png
from dataforge.imaging.decode import decode_image, decode_label
from dataforge.imaging.encode import encode_image
from dataforge.imaging.geometry import align, upright
from tests.helpers import distance, noise, photo


def encoded(picture, format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(buffer, format, **options)
    return buffer.getvalue()


def raw_png(width, height, bits, rows, interlaced=0):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, interlaced)
    return png.SIGNATURE + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@given(st.integers(1, 60), st.integers(1, 60), st.sampled_from([(), (3,)]))
def test_our_png_is_read_alike_by_pillow_and_by_the_fast_path(width, height, channels):
    pixels = noise(width, height, 0, channels)
    data = png.encode(pixels)
    assert np.array_equal(Image.open(io.BytesIO(data)), pixels)
    assert np.array_equal(png.decode_own(data, 10**6), pixels)


@pytest.mark.parametrize(("format", "error"), [("png", 0), ("webp", 0), ("jpg", 25)])
def test_formats_round_trip(format, error):
    assert distance(decode_image(encode_image(photo(50, 40), format)).pixels, photo(50, 40)) <= error


@pytest.mark.parametrize("mode", ["L", "LA", "1", "P", "RGBA", "CMYK"])
def test_any_mode_becomes_its_rgb(mode):
    picture = Image.fromarray(photo(21, 13)).convert(mode)
    for format in ["TIFF"] if mode == "CMYK" else ["PNG", "TIFF"]:
        assert np.array_equal(decode_image(encoded(picture, format)).pixels, picture.convert("RGB"))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_16_bits_are_scaled(format):
    grey = noise(9, 7, 0, ())
    assert np.array_equal(decode_image(encoded(grey.astype(np.uint16) * 257, format)).pixels, np.dstack([grey] * 3))
    assert np.array_equal(decode_image(imagecodecs.png_encode(noise(9, 7).astype(np.uint16) * 257)).pixels, noise(9, 7))


def test_an_interlaced_png():
    assert decode_image(raw_png(2, 2, 8, bytes([0, 1, 0, 2, 0, 3, 4]), 1)).pixels[..., 0].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(format, orientation):
    data = encoded(photo(24, 16), format, exif=turned(orientation), lossless=True)
    assert np.array_equal(upright(*decode_image(data)), ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


def test_a_label_follows_a_turned_image_or_the_doubt_is_named():
    stored = noise(6, 4)
    shown = np.rot90(stored, -1)
    image = decode_image(encoded(stored, exif=turned(6)))
    for label in (encoded(stored[..., 0]), encoded(shown[..., 0]), encoded(stored[..., 0], exif=turned(6))):
        pixels, ids, resized = align(image, decode_label(label))
        assert np.array_equal(pixels, shown)
        assert np.array_equal(ids, shown[..., 0])
        assert not resized
    with pytest.raises(SampleError, match="which way up"):
        align(decode_image(encoded(stored, exif=turned(3))), decode_label(encoded(stored[..., 0])))


@pytest.mark.parametrize("bits", [4, 8])
def test_labels_are_indices_never_colours_or_brightness(bits):
    ids = noise(8, 5, 0, (), 16)
    picture = Image.fromarray(ids).convert("P")
    picture.putpalette(noise(16, 1).tobytes())
    assert np.array_equal(decode_label(encoded(picture, bits=bits)).pixels, ids)
    assert decode_label(raw_png(2, 1, 4, b"\0\x3e")).pixels.tolist() == [[3, 14]]
    assert np.array_equal(decode_label(encoded(ids.astype(np.uint16) + 300)).pixels, ids.astype(int) + 300)


@pytest.mark.parametrize("data", [png.encode(noise(40, 30)), encoded(noise(40, 30))], ids=["ours", "pillow's"])
def test_damage_never_gives_other_pixels(data):
    for at in range(0, len(data) - 30, 37):
        flipped = data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]
        for damaged in (data[:at], flipped):
            with pytest.raises(SampleError):
                decode_image(damaged)


def test_an_image_over_the_limit_is_refused_from_its_header():
    with pytest.raises(SampleError, match="20000x5001 is over the limit of 100 MP"):
        decode_image(raw_png(20000, 5001, 8, b"\2"))


@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}, {"keep_rgb": True}])
def test_a_jpeg_has_pillows_pixels_with_or_without_a_trailer_and_is_refused_if_cut(options):
    data = encoded(photo(37, 29), "JPEG", **options)
    for whole in (data, data + b"a camera's trailer"):
        assert np.array_equal(decode_image(whole).pixels, Image.open(io.BytesIO(data)))
    for length in range(0, len(data) - 2, 23):
        with pytest.raises(SampleError):
            decode_image(data[:length])


def test_a_pngs_exif_counts_after_its_pixels_too():
    data = encoded(noise(6, 4), exif=turned(6))
    start, stop = (data.index(name) - 4 for name in (b"eXIf", b"IDAT"))
    assert decode_image(data[:start] + data[stop:-12] + data[start:stop] + data[-12:]).orientation == 6


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_damage_never_gives_another_mask(mode):
    data = encoded(Image.fromarray(noise(20, 9, high=4)).convert(mode), bits=8)
    assert np.array_equal(decode_label(data).pixels, Image.open(io.BytesIO(data)))
    for at in range(0, len(data) - 16, 7):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(SampleError):
                decode_label(damaged)
