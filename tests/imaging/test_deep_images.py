"""Images of more than 8 bits, and TIFFs with planes, bands and pages."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from dataforge import SampleError
from dataforge.imaging.decode import decode_image, decode_mask, stored_size
from tests.datasets.builders import advice, refusal
from tests.helpers import generate, noise, read, save

RGB = noise(9, 7)
DEEP = RGB.astype(np.uint16) * 257


def tiff(pixels, **options):
    tifffile.imwrite(buffer := io.BytesIO(), pixels, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (DEEP, {"photometric": "rgb", "compression": "lzw", "byteorder": ">"}),
        (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        (RGB.transpose(2, 0, 1), {"photometric": "minisblack", "planarconfig": "separate"}),
        (RGB, {"photometric": "minisblack", "planarconfig": "contig", "bigtiff": True}),
        (np.dstack([DEEP, DEEP[..., 0]]), {"photometric": "rgb", "extrasamples": [0]}),
    ],
)
def test_a_tiffs_three_bands_are_its_colours(pixels, options):
    data = tiff(pixels, **options)
    assert np.array_equal(decode_image(data).pixels, RGB)
    assert stored_size(io.BytesIO(data)) == (9, 7)


def test_an_overview_is_no_page_and_a_deep_mask_keeps_its_values():
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(DEEP[..., 0]), writer.write(DEEP[::2, ::2, 0], subfiletype=1)
    assert np.array_equal(decode_image(buffer.getvalue()).pixels[..., 0], RGB[..., 0])
    assert np.array_equal(decode_mask(buffer.getvalue()).values, DEEP[..., 0])


@pytest.mark.parametrize("decode", [decode_image, decode_mask])
def test_pages_bands_and_frames_are_refused_by_their_cause(decode):
    Image.fromarray(RGB).save(gif := io.BytesIO(), "GIF", save_all=True, append_images=[Image.fromarray(~RGB)])
    for data, message in (
        (tiff(np.zeros((5, 7, 9), np.uint8), photometric="minisblack"), "5 pages"),
        (tiff(np.zeros((7, 9, 8), np.uint16), photometric="minisblack", planarconfig="contig"), "8 bands"),
        (tiff(DEEP)[:300], "damaged"),
        (gif.getvalue(), "frames"),
    ):
        with pytest.raises(SampleError, match=message):
            decode(data)


@pytest.mark.parametrize(("name", "white", "dtype"), [("a.png", 4095, np.uint16), ("a.tif", 1, np.float32)])
def test_an_image_that_would_be_black_asks_for_its_white_level(name, white, dtype):
    pixels = (np.uint8([[0, 51, 255]]) / 255 * white).astype(dtype)
    save(f"in/{name}", pixels)
    assert f"is {white}" in refusal()
    generate(input="in", **advice(refusal(), "white_level"))
    assert read()[name].image[0, :, 0].tolist() == [0, 51, 255]


def test_a_hot_pixel_does_not_hide_a_dark_image():
    data = tiff(np.uint16([[0, 4000, 65535]]))
    with pytest.raises(SampleError, match="brightest value is 4000"):
        decode_image(data)
    assert decode_image(data, 65535).pixels[0, :, 0].tolist() == [0, 16, 255]
