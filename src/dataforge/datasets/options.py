"""The options that say which dataset to read, and how."""

import dataclasses
import numbers

from dataforge.settings import Settings, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputOptions(Settings):
    """Where a dataset is, and whatever its files do not tell about it."""

    input: str | None = option(
        None,
        "Read this dataset's root or zip, folder of images, or set of shards. Default: the built-in sample.",
        metavar="PATH",
    )
    split: str | None = option(
        None, "Read this split, or with the word all, every one. Default: train, or the only split.", metavar="NAME"
    )
    layout: str | None = option(
        None,
        "Read the input in this layout or format, such as coco or cityscapes, if its files do not tell.",
        metavar="NAME",
    )
    labels: str | None = option(
        None, "Take the labels from this folder of masks, which are named like the images.", metavar="DIR"
    )
    classes: str | None = option(
        None,
        "Take the classes from this file, whatever the dataset says. Each line has a name, and its stored value or "
        "colour.",
        metavar="FILE",
    )
    ignore: tuple[str, ...] = option(
        (),
        "Leave these pixels out of training and scores. Give a stored value, a colour as R,G,B, or a class's name.",
        metavar="X",
    )
    threshold: int | None = option(
        None, "Read masks as two classes: stored values from this one up are class 1.", low=1, high=65535
    )
    image_suffix: str | None = option(None, "Cut this from the end of an image's name before pairing it.")
    label_suffix: str | None = option(None, "Cut this from the end of a mask's name before pairing it.")
    white_level: float | None = option(
        None, "In images of more than 8 bits, scale this stored value to 255.", low=1e-6, metavar="N"
    )

    def __post_init__(self) -> None:
        # Python and recipes give stored values as numbers, and the command line gives them as text.
        given = self.ignore if isinstance(self.ignore, list | tuple) else [self.ignore]
        as_text = [str(one) if isinstance(one, numbers.Integral) else one for one in given if one is not None]
        object.__setattr__(self, "ignore", as_text)
        super().__post_init__()
