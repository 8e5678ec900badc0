"""ADE20K's scene parsing benchmark (Zhou et al., 2017)."""

from dataforge.core.classes import coloured
from dataforge.datasets.coding import in_order
from dataforge.datasets.layouts import LONG_SPLITS, Labels, Layout
from dataforge.datasets.profiles.profile import Profile
from dataforge.system.locations import ASSETS
from dataforge.system.reading import read_lines

ADE20K = Profile(
    layout=Layout(
        name="ade20k",
        classes=coloured(read_lines(ASSETS / "ade20k-classes.txt")),
        markers=("objectInfo150.txt", "annotations/*/ADE_*.png"),
        images=("images/{split}",),
        labels=(Labels("annotations/{split}", ".png", in_order(range(1, 151), highest=150, void=0)),),
        splits=LONG_SPLITS,
        wrappers=("ADEChallengeData2016",),
    )
)
