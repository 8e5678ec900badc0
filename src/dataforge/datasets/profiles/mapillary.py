"""Mapillary Vistas 1.2 (Neuhold et al., 2017), mapped to the street classes by RobustNet's table."""

from dataforge.datasets.coding import Coding
from dataforge.datasets.layouts import LONG_SPLITS, Labels, Layout, Palette
from dataforge.datasets.profiles.profile import Profile
from dataforge.datasets.profiles.street import STREET

_STORED_IDS: dict[str, tuple[int, ...]] = {
    "road": (13, 24, 41),
    "sidewalk": (15, 2),
    "building": (17,),
    "wall": (6,),
    "fence": (3,),
    "pole": (45, 47),
    "traffic light": (48,),
    "traffic sign": (50,),
    "vegetation": (30,),
    "terrain": (29,),
    "sky": (27,),
    "person": (19,),
    "rider": (20, 21, 22),
    "car": (55,),
    "truck": (61,),
    "bus": (54,),
    "train": (58,),
    "motorcycle": (57,),
    "bicycle": (52,),
}
_TRAIN_ID_OF = {stored: id for id, (name, _) in enumerate(STREET) for stored in _STORED_IDS[name]}
_OLD_LABELS = [f"{split}/labels/*.png" for split in LONG_SPLITS.values()]
MAPILLARY_IDS = Coding(_TRAIN_ID_OF, highest=65, void=65)

MAPILLARY = Profile(
    layout=Layout(
        name="mapillary",
        classes=STREET,
        markers=("*/v1.2", "config_v2.0.json", *(Palette(pattern) for pattern in _OLD_LABELS)),
        evidence=("*/v1.2", "config_v2.0.json", *(Palette(one, {13: STREET[0].colour}) for one in _OLD_LABELS)),
        telling_ids=(65,),
        is_common=True,
        images=("{split}/images",),
        labels=(
            Labels("{split}/labels", ".png", MAPILLARY_IDS),
            Labels("{split}/v1.2/labels", ".png", MAPILLARY_IDS),
        ),
        splits=LONG_SPLITS,
    ),
    in_dg_mean=True,
)
