"""Cityscapes (Cordts et al., 2016)."""

from dataforge.core.size import Size
from dataforge.datasets.coding import in_order
from dataforge.datasets.layouts import Labels, Layout
from dataforge.datasets.profiles.profile import Margins, Profile, PublishedCDSB
from dataforge.datasets.profiles.street import STREET, TRAIN_IDS

_STORED_IDS = {
    "road": 7,
    "sidewalk": 8,
    "building": 11,
    "wall": 12,
    "fence": 13,
    "pole": 17,
    "traffic light": 19,
    "traffic sign": 20,
    "vegetation": 21,
    "terrain": 22,
    "sky": 23,
    "person": 24,
    "rider": 25,
    "car": 26,
    "truck": 27,
    "bus": 28,
    "train": 31,
    "motorcycle": 32,
    "bicycle": 33,
}
# fmt: off
_CITIES = (
    "aachen", "berlin", "bielefeld", "bochum", "bonn", "bremen", "cologne", "darmstadt", "dusseldorf", "erfurt",
    "frankfurt", "hamburg", "hanover", "jena", "krefeld", "leverkusen", "lindau", "mainz", "monchengladbach", "munich",
    "munster", "strasbourg", "stuttgart", "tubingen", "ulm", "weimar", "zurich",
)
# fmt: on
CITYSCAPES_IDS = in_order([_STORED_IDS[name] for name, _ in STREET], highest=34, void=0)

CITYSCAPES = Profile(
    layout=Layout(
        name="cityscapes",
        classes=STREET,
        markers=("leftImg8bit", "gtFine"),
        evidence=tuple(f"leftImg8bit/*/{city}" for city in _CITIES),
        telling_ids=(_STORED_IDS["road"],),
        images=("leftImg8bit/{split}",),
        image_suffix="_leftImg8bit",
        labels=(
            Labels("gtFine/{split}", "_gtFine_labelIds.png", CITYSCAPES_IDS),
            Labels("gtFine/{split}", "_gtFine_labelTrainIds.png", TRAIN_IDS),
        ),
        wrappers=("leftImg8bit_trainvaltest", "gtFine_trainvaltest"),
    ),
    channel_mean=(0.2945, 0.3334, 0.2949),
    cdsb=PublishedCDSB(shape_norm=25.99, texture_norm=36.43, eed_steps=5792, cells=128),
    in_dg_mean=True,
    halved_for_attacks=Size(2048, 1024),
    adaptation_size=Size(1024, 512),
    margins=Margins(top=15, bottom=120, side=30 / 2048),
)
