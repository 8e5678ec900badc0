"""PASCAL VOC 2012 (Everingham et al., 2010), and PASCAL Context (Mottaghi et al., 2014) with 33 or 59 classes."""

import dataclasses

from dataforge.core.classes import IGNORE, coloured
from dataforge.datasets.coding import as_they_are, in_order
from dataforge.datasets.layouts import Labels, Layout
from dataforge.datasets.profiles.profile import Profile, PublishedCDSB

# fmt: off
_CONTEXT_59 = {
    "aeroplane": 2, "bag": 9, "bed": 18, "bedclothes": 19, "bench": 22, "bicycle": 23, "bird": 25, "boat": 31,
    "book": 33, "bottle": 34, "building": 44, "bus": 45, "cabinet": 46, "car": 59, "cat": 65, "ceiling": 68,
    "chair": 72, "cloth": 80, "computer": 85, "cow": 98, "cup": 104, "curtain": 105, "dog": 113, "door": 115,
    "fence": 144, "floor": 158, "flower": 159, "food": 162, "grass": 187, "ground": 189, "horse": 207,
    "keyboard": 220, "light": 232, "motorbike": 258, "mountain": 259, "mouse": 260, "person": 284,
    "plate": 295, "platform": 296, "pottedplant": 308, "road": 324, "rock": 326, "sheep": 347, "shelves": 349,
    "sidewalk": 354, "sign": 355, "sky": 360, "snow": 366, "sofa": 368, "table": 397, "track": 415,
    "train": 416, "tree": 420, "truck": 424, "tvmonitor": 427, "wall": 440, "water": 445, "window": 454,
    "wood": 458,
}
_VOC_OBJECTS = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable",
    "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)
_CONTEXT_33 = (
    *_VOC_OBJECTS, "sky", "grass", "ground", "road", "building", "tree", "water", "mountain", "wall", "floor",
    "track", "keyboard", "ceiling",
)
# fmt: on

VOC_CLASSES = coloured(["background", *_VOC_OBJECTS])
CONTEXT_59 = coloured(_CONTEXT_59)
CONTEXT_59_IDS = in_order(list(_CONTEXT_59.values()), highest=459, void=0)
CONTEXT_33 = coloured(_CONTEXT_33)
CONTEXT_33_IDS = in_order([_CONTEXT_59[name.replace("dining", "")] for name in _CONTEXT_33], highest=459, void=0)

_LAYOUT_33 = Layout(
    name="pascal-context",
    classes=CONTEXT_33,
    markers=("trainval/*.mat",),
    images=("JPEGImages",),
    labels=(
        Labels("trainval", ".mat", CONTEXT_33_IDS),
        Labels("SegmentationClassContext33", ".png", as_they_are(33)),
    ),
    splits={"train": "train", "val": "val", "trainval": "trainval"},
    lists=("ImageSets/Main/{split}.txt", "ImageSets/SegmentationContext/{split}.txt"),
    wrappers=("VOCdevkit/VOC2010", "VOC2010", "VOCdevkit"),
)

VOC = Profile(
    layout=Layout(
        name="voc",
        classes=VOC_CLASSES,
        markers=("SegmentationClass", "SegmentationClassAug"),
        evidence=tuple(f"SegmentationClass*/{year}_0[01][0-9][0-9][0-9][0-9].png" for year in range(2007, 2013)),
        telling_ids=(20, IGNORE),
        is_common=True,
        images=("JPEGImages",),
        labels=(
            Labels("SegmentationClass", ".png", as_they_are(21)),
            Labels("SegmentationClassAug", ".png", as_they_are(21)),
        ),
        exported=0,
        splits={name: name for name in ("train", "val", "trainval", "test", "train_aug", "trainaug", "aug")},
        lists=("ImageSets/Segmentation/{split}.txt",),
        wrappers=("VOCdevkit/VOC2012", "VOC2012"),
    )
)
PASCAL_CONTEXT = Profile(
    layout=_LAYOUT_33,
    cdsb=PublishedCDSB(shape_norm=38.38, texture_norm=35.11, eed_steps=8191, cells=64),
    foreground=(*_VOC_OBJECTS, "keyboard"),  # the Voronoi paper, Appendix B
    schedule="pascal",
)
PASCAL_CONTEXT_59 = Profile(
    layout=dataclasses.replace(
        _LAYOUT_33,
        name="pascal-context-59",
        classes=CONTEXT_59,
        markers=(),
        labels=(
            Labels("trainval", ".mat", CONTEXT_59_IDS),
            Labels("SegmentationClassContext", ".png", in_order(range(1, 60), highest=59, void=0)),
        ),
    ),
    schedule="pascal",
)
