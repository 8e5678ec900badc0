"""CamVid (Brostow et al., 2009), with SegNet's 11 classes."""

from dataforge.core.classes import LabelClass
from dataforge.datasets.coding import in_order
from dataforge.datasets.layouts import Labels, Layout
from dataforge.datasets.profiles.profile import Profile

_CLASSES = (
    LabelClass("sky", (128, 128, 128)),
    LabelClass("building", (128, 0, 0)),
    LabelClass("pole", (192, 192, 128)),
    LabelClass("road", (128, 64, 128)),
    LabelClass("pavement", (60, 40, 222)),
    LabelClass("tree", (128, 128, 0)),
    LabelClass("sign", (192, 128, 128)),
    LabelClass("fence", (64, 64, 128)),
    LabelClass("car", (64, 0, 128)),
    LabelClass("pedestrian", (64, 64, 0)),
    LabelClass("bicyclist", (0, 128, 192)),
)

CAMVID = Profile(
    layout=Layout(
        name="camvid",
        classes=_CLASSES,
        markers=("trainannot", "valannot", "testannot"),
        evidence=tuple(f"*annot/{video}_*" for video in ("0001TP", "0006R0", "0016E5", "Seq05VD")),
        telling_ids=(11,),
        images=("{split}",),
        labels=(Labels("{split}annot", ".png", in_order(range(11), highest=11, void=11)),),
        unlabelled=(),
        wrappers=("CamVid",),
    )
)
