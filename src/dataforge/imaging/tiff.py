"""The TIFFs of microscopes and satellites, which Pillow misreads: deep, planar, or with many bands or pages."""

import io
import itertools
import logging
from typing import IO, Any, NamedTuple

import numpy as np

from dataforge.core.errors import SampleError
from dataforge.core.size import Size

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # photometric interpretations
_ALPHAS = (1, 2)  # among the extra samples
_ORIENTATION_TAG = 274
_MOST_PAGES_COUNTED = 1000
_MOST_BANDS = 8  # with the extra ones, which are decoded before they are dropped

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it also raises, and remarks on GIS tags


class Header(NamedTuple):
    """What a TIFF says of its one picture."""

    size: Size
    orientation: int
    is_ordinary: bool  # Pillow reads it rightly
    white_level: int | None  # if it declares a depth between 8 and 16 bits


def is_tiff(data: bytes) -> bool:
    return data.startswith(_SIGNATURES)


def read_header(file: IO[bytes]) -> Header:
    """Raises `SampleError` for a file with several pages, or with bands that are not one picture."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="picture") as opened:
        page = _only_page(opened)
        bands = _colour_bands(page)
        orientation = page.tags.valueof(_ORIENTATION_TAG, 1)
        bits = int(np.max(page.bitspersample))
        is_simple = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
        is_planar = page.planarconfig != 1
        is_mislabelled = bands == 3 and page.photometric == _BLACK_IS_ZERO
        has_odd_extras = any(extra not in _ALPHAS for extra in page.extrasamples)
        is_unusual = bits > 8 or (bits == 8 and (is_planar or is_mislabelled or has_odd_extras))
        return Header(
            Size(page.imagewidth, page.imagelength),
            int(orientation) if orientation in range(1, 9) else 1,
            is_ordinary=not (is_simple and is_unusual),
            white_level=2**bits - 1 if 8 < bits < 16 else None,
        )


def read_image(data: bytes, *, is_mask: bool = False) -> np.ndarray:
    """The stored values of a file whose header is not ordinary, as H x W or H x W x 3."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as opened:
        page = _only_page(opened)
        # separate bands x depth x H x W x interleaved bands, of which one kind of bands is 1
        planes = page.asarray(squeeze=False, maxworkers=1).reshape(page.shaped)[:, 0]
        pixels = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        if page.photometric == _WHITE_IS_ZERO and pixels.dtype.kind == "u" and not is_mask:
            pixels = 2**page.bitspersample - 1 - pixels
        return pixels[..., 0] if _colour_bands(page) == 1 else pixels[..., :3]


def _only_page(opened: Any) -> Any:
    """Thumbnails, overviews and transparency masks are not counted as pages."""
    first, *others = itertools.islice(opened.pages, _MOST_PAGES_COUNTED)
    pages = first.imagedepth + sum(not (page.is_reduced or page.is_mask) for page in others)
    pages = max(pages, (opened.imagej_metadata or {}).get("images", 1))
    if pages > 1:
        raise SampleError(f"it is a stack of {pages} pages. Save each page as a file of its own")
    return first


def _colour_bands(page: Any) -> int:
    bands = page.samplesperpixel - sum(extra in _ALPHAS for extra in page.extrasamples)
    is_grey = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    if page.samplesperpixel > _MOST_BANDS or (is_grey and bands not in (1, 3)):
        raise SampleError(
            f"it has {page.samplesperpixel} bands, and does not say which are red, green and blue. "
            "Save one or three of them as a file of their own"
        )
    return bands
