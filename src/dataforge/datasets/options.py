"""The options that say which dataset to read, and how."""

import dataclasses
import numbers

from dataforge.settings import Settings, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputOptions(Settings):
    """Where a dataset is, and whatever its files do not tell about it."""

    input: str | None = option(
        None, "A dataset's root or zip, a folder of images, or shards. Default: the built-in sample.", metavar="PATH"
    )
    split: str | None = option(None, "The split to read, or all. Default: train, or the only split.", metavar="NAME")
    layout: str | None = option(None, "The dataset's layout or format, if its files do not tell.", metavar="NAME")
    labels: str | None = option(None, "A folder of masks that are named like the images.", metavar="DIR")
    classes: str | None = option(
        None, "A file with a class on each line, and its stored value or colour. It has the last word.", metavar="FILE"
    )
    ignore: tuple[str, ...] = option(
        (), 'A stored value, a colour as R,G,B or the name of a class, which becomes "ignore".', metavar="X"
    )
    threshold: int | None = option(
        None, "Read masks as two classes: stored values from this one up are class 1.", low=1, high=65535
    )
    image_suffix: str | None = option(None, "Cut this from the end of an image's name before pairing it.")
    label_suffix: str | None = option(None, "Cut this from the end of a mask's name before pairing it.")
    white_level: float | None = option(
        None, "The stored value that becomes 255, in images of more than 8 bits.", low=1e-6, metavar="N"
    )

    def __post_init__(self) -> None:
        # Python and recipes give stored values as numbers, and the command line gives them as text.
        given = self.ignore if isinstance(self.ignore, list | tuple) else [self.ignore]
        as_text = [str(one) if isinstance(one, numbers.Integral) else one for one in given if one is not None]
        object.__setattr__(self, "ignore", as_text)
        super().__post_init__()
