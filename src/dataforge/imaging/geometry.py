"""Turning, resizing and cropping, such that an image and its label stay aligned."""

import numpy as np
from PIL import Image

from dataforge.core.errors import SampleError
from dataforge.core.size import Size
from dataforge.imaging.decode import MAX_PIXELS, UPRIGHT, Decoded

SIZE_TOLERANCE = 0.01


def size_of(pixels: np.ndarray) -> Size:
    return Size(pixels.shape[1], pixels.shape[0])


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an EXIF orientation."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::down, ::across])


def align(image: Decoded, label: Decoded) -> tuple[np.ndarray, np.ndarray, bool]:
    """The upright image, its label at the same size, and whether the label had to be resized."""
    pixels, ids = upright(*image), upright(*label)
    if image.orientation != UPRIGHT and label.orientation == UPRIGHT:
        # The label was drawn on the stored or on the displayed picture. Only its shape can tell which.
        turned = upright(ids, image.orientation)
        if _about_equal(turned, pixels) and _about_equal(ids, pixels):
            raise SampleError(
                f"the image has EXIF orientation {image.orientation} and its label has none, so it is unknown "
                "which way up the label is. Save both the same way up, without the tag"
            )
        if _about_equal(turned, pixels):
            ids = turned
    if not _about_equal(ids, pixels):
        raise SampleError(f"the image is {size_of(pixels)} but its label is {size_of(ids)}")
    return pixels, resize_label(ids, size_of(pixels)), size_of(ids) != size_of(pixels)


def _about_equal(label: np.ndarray, image: np.ndarray) -> bool:
    return all(abs(a - b) <= SIZE_TOLERANCE * b for a, b in zip(size_of(label), size_of(image)))


def resize_image(image: np.ndarray, size: Size, method: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
    """`image` at another size. Shrinking averages over all the pixels, so that nothing aliases."""
    if size == size_of(image):
        return image
    if size.width * size.height > MAX_PIXELS:
        raise SampleError(f"resized to {size} it would be over the limit of {MAX_PIXELS // 10**6} MP")
    return np.array(Image.fromarray(image).resize(size, method))


def resize_label(label: np.ndarray, size: Size) -> np.ndarray:
    """`label` at another size, with the id of the nearest pixel."""
    return resize_image(label, size, Image.Resampling.NEAREST)


def centre_crop(pixels: np.ndarray, size: Size) -> np.ndarray:
    """The middle of an image or a label. Raises `SampleError` if that is smaller than `size`."""
    left, top = (pixels.shape[1] - size.width) // 2, (pixels.shape[0] - size.height) // 2
    if min(left, top) < 0:
        raise SampleError(f"the image is {size_of(pixels)}, smaller than `crop` {size}. Add `resize`")
    return np.ascontiguousarray(pixels[top : top + size.height, left : left + size.width])
