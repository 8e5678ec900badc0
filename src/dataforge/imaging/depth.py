"""Pixels of more than 8 bits, scaled to 0..255."""

import numpy as np

from dataforge.core.errors import SampleError

FULL_16_BITS = 65535
_FULL_14_BITS = 16383  # sensors of 10 to 14 bits store their values unscaled in 16


class UnknownWhiteError(SampleError):
    """Nothing tells which stored value of a deep image is white."""

    def __init__(self, brightest: float, is_float: bool) -> None:
        self.brightest = brightest
        likely = 1 if brightest <= 1 else 2 ** int(np.ceil(brightest)).bit_length() - 1
        remedy = f"Say which value is white, such as `white_level={likely}`"
        if is_float or brightest > _FULL_14_BITS:
            super().__init__(f"its pixels have no known range, and its brightest is {brightest:g}. {remedy}")
        else:
            super().__init__(
                f"it has 16 bits, but its brightest value is {brightest:g}, so it would come out nearly black. "
                f"{remedy}, or `white_level={FULL_16_BITS}` if it is meant to be dark"
            )


def to_8_bits(pixels: np.ndarray, white_level: float | None) -> np.ndarray:
    """Scales 0..`white_level` to uint8, and clips the rest. Pixels that are uint8 already stay as they are.

    Without `white_level`, only 16-bit pixels that use their range are scaled. Others raise `UnknownWhiteError`.
    """
    if pixels.dtype == np.uint8:
        return pixels
    if white_level is None:
        _check_full_range(pixels)
        white_level = FULL_16_BITS
    scaled = np.nan_to_num(pixels.astype(np.float32), copy=False).clip(0, white_level) * np.float32(255 / white_level)
    return np.rint(scaled).astype(np.uint8)


def _check_full_range(pixels: np.ndarray) -> None:
    if pixels.dtype.kind == "f":
        raise UnknownWhiteError(float(pixels.max(where=np.isfinite(pixels), initial=0)), is_float=True)
    # 65535 is left out, since it also marks hot pixels and places without data.
    brightest = int(pixels.max(where=pixels != FULL_16_BITS, initial=0))
    if 0 < brightest <= _FULL_14_BITS or brightest > FULL_16_BITS or pixels.min() < 0:
        raise UnknownWhiteError(brightest, is_float=False)
