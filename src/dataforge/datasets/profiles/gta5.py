"""GTA5 (Richter et al., 2016), whose labels have Cityscapes' ids."""

from dataforge.core.size import Size
from dataforge.datasets.layouts import Labels, Layout, Palette
from dataforge.datasets.profiles.cityscapes import CITYSCAPES_IDS
from dataforge.datasets.profiles.profile import Profile
from dataforge.datasets.profiles.street import STREET, TRAIN_IDS

GTA5 = Profile(
    layout=Layout(
        name="gta5",
        classes=STREET,
        markers=(Palette("labels/[0-9][0-9][0-9][0-9][0-9].png", {7: STREET[0].colour}),),
        images=("images",),
        labels=(
            Labels("labels", ".png", CITYSCAPES_IDS),
            Labels("labels", "_labelTrainIds.png", TRAIN_IDS),
        ),
        splits={"train": ""},
    ),
    adaptation_size=Size(1280, 720),
)
