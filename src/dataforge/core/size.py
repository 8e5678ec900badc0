"""The size of an image. Everywhere but in the shapes of arrays, the width comes first."""

from typing import NamedTuple


class Size(NamedTuple):
    """Width and height, in pixels."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def fitted(size: Size, box: Size, factor: float = 1) -> Size:
    """`size` scaled to fit in `box`, whichever way up, times `factor`."""
    scale = factor * min(max(box) / max(size), min(box) / min(size))
    return Size(max(1, round(size.width * scale)), max(1, round(size.height * scale)))


def with_shorter_side(size: Size, side: int) -> Size:
    """`size` scaled so that its shorter side is `side`, rounded down."""
    return Size(size.width * side // min(size), size.height * side // min(size))
