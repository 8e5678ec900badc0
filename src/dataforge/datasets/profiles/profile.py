"""What can be particular to a dataset."""

import dataclasses
from typing import Literal, NamedTuple

from dataforge.core.size import Size
from dataforge.datasets.layouts import Layout


class PublishedCDSB(NamedTuple):
    """The Voronoi paper's constants of the shape bias for a dataset, and the twins that they were measured on."""

    shape_norm: float
    texture_norm: float
    eed_steps: int
    cells: int


class Margins(NamedTuple):
    """Where pseudo-labels are distrusted, as in DAFormer and HRDA: at artefacts of rectification, and on the bonnet."""

    top: int  # rows, of the frame as the method scales it
    bottom: int
    side: float  # a share of the width, at two resolutions only


@dataclasses.dataclass(frozen=True, kw_only=True)
class Profile:
    """A known dataset. The defaults are what holds for any other."""

    layout: Layout | None = None
    channel_mean: tuple[float, ...] = ()  # in 0..1, which the Voronoi paper's filters keep
    absent_classes: tuple[str, ...] = ()  # never named in a prompt, nor scored for a model that was trained here
    foreground: tuple[str, ...] = ()  # the classes of the foreground mIoU; the others are background
    cdsb: PublishedCDSB | None = None
    in_dg_mean: bool = False  # one of the three over which DIDEX averages its domain generalization
    halved_for_attacks: Size | None = None  # frames of this size are halved before FGSM
    schedule: Literal["cityscapes", "pascal"] = "cityscapes"  # which of the Voronoi paper's two trains a DeepLab here
    adaptation_size: Size | None = None  # what DAFormer scales a source image to
    margins: Margins | None = None  # as a target of adaptation
