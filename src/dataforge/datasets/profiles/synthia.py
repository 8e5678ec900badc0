"""SYNTHIA-RAND-CITYSCAPES (Ros et al., 2016)."""

from dataforge.core.size import Size
from dataforge.datasets.coding import in_order
from dataforge.datasets.layouts import Labels, Layout
from dataforge.datasets.profiles.profile import Profile
from dataforge.datasets.profiles.street import STREET, TRAIN_IDS

_STORED_IDS = {
    "road": 3,
    "sidewalk": 4,
    "building": 2,
    "wall": 21,
    "fence": 5,
    "pole": 7,
    "traffic light": 15,
    "traffic sign": 9,
    "vegetation": 6,
    "terrain": 16,
    "sky": 1,
    "person": 10,
    "rider": 17,
    "car": 8,
    "truck": 18,
    "bus": 19,
    "train": 20,
    "motorcycle": 12,
    "bicycle": 11,
}
SYNTHIA_IDS = in_order([_STORED_IDS[name] for name, _ in STREET], highest=22, void=0, red_channel=True)

SYNTHIA = Profile(
    layout=Layout(
        name="synthia",
        classes=STREET,
        markers=("GT/LABELS",),
        evidence=("RGB/000[0-9][0-9][0-9][0-9].png",),
        images=("RGB",),
        labels=(
            Labels("GT/LABELS", ".png", SYNTHIA_IDS),
            Labels("GT/LABELS", "_labelTrainIds.png", TRAIN_IDS),
        ),
        splits={"train": ""},
        wrappers=("RAND_CITYSCAPES",),
    ),
    absent_classes=("terrain", "truck", "train"),
    adaptation_size=Size(1280, 760),
)
