"""Canny's edges as OpenCV finds them, which is what the published ControlNet was trained on."""

import numpy as np
from scipy import ndimage

_LOW, _HIGH = 100, 200  # the thresholds in the published ControlNet's example


def canny(image: np.ndarray) -> np.ndarray:
    """bool H x W, from uint8 H x W x 3."""
    padded = np.pad(image.astype(np.int16), ((1, 1), (1, 1), (0, 0)), "edge")
    # Sobel's gradients, of whichever channel has the strongest.
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    gradients = across[:-2] + 2 * across[1:-1] + across[2:], down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    strongest = (abs(gradients[0]) + abs(gradients[1])).argmax(2, keepdims=True)
    dx, dy = (np.take_along_axis(gradient, strongest, 2)[..., 0] for gradient in gradients)
    strength = abs(dx) + abs(dy)

    # A pixel is a peak if it beats both its neighbours along the gradient, rounded to 45 degrees.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(strength, 1), (3, 3))

    def beats(y: int, x: int, *, ties: bool) -> np.ndarray:
        """Both neighbours along a direction. With `ties`, it may equal the later one."""
        return (strength > around[..., 1 - y, 1 - x]) & (strength + ties > around[..., 1 + y, 1 + x])

    peak = np.select(
        [abs(dy) < abs(dx) * np.tan(np.pi / 8), abs(dy) > abs(dx) * np.tan(3 * np.pi / 8), (dx < 0) == (dy < 0)],
        [beats(0, 1, ties=True), beats(1, 0, ties=True), beats(1, 1, ties=False)],
        beats(1, -1, ties=False),
    )

    # Hysteresis: a line of weak peaks stays if it holds a strong one.
    lines, _ = ndimage.label(peak & (strength > _LOW), np.ones((3, 3)))
    return np.isin(lines, lines[peak & (strength > _HIGH)])
