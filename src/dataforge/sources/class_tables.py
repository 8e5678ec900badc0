"""The classes of the known datasets, in train-id order, with the ids that their files store."""

from dataforge.files import ASSETS, read_lines
from dataforge.sample import LabelClass, coloured
from dataforge.sources.coding import Coding, in_order

_STREET = (
    # name, colour, then the stored ids in Cityscapes and GTA5, in SYNTHIA, and in Mapillary Vistas 1.2
    ("road", (128, 64, 128), 7, 3, (13, 24, 41)),
    ("sidewalk", (244, 35, 232), 8, 4, (15, 2)),
    ("building", (70, 70, 70), 11, 2, (17,)),
    ("wall", (102, 102, 156), 12, 21, (6,)),
    ("fence", (190, 153, 153), 13, 5, (3,)),
    ("pole", (153, 153, 153), 17, 7, (45, 47)),
    ("traffic light", (250, 170, 30), 19, 15, (48,)),
    ("traffic sign", (220, 220, 0), 20, 9, (50,)),
    ("vegetation", (107, 142, 35), 21, 6, (30,)),
    ("terrain", (152, 251, 152), 22, 16, (29,)),
    ("sky", (70, 130, 180), 23, 1, (27,)),
    ("person", (220, 20, 60), 24, 10, (19,)),
    ("rider", (255, 0, 0), 25, 17, (20, 21, 22)),
    ("car", (0, 0, 142), 26, 8, (55,)),
    ("truck", (0, 0, 70), 27, 18, (61,)),
    ("bus", (0, 60, 100), 28, 19, (54,)),
    ("train", (0, 80, 100), 31, 20, (58,)),
    ("motorcycle", (0, 0, 230), 32, 12, (57,)),
    ("bicycle", (119, 11, 32), 33, 11, (52,)),
)
STREET = tuple(LabelClass(row[0], row[1]) for row in _STREET)
CITYSCAPES_IDS = in_order([row[2] for row in _STREET], highest=34, void=0)
SYNTHIA_IDS = in_order([row[3] for row in _STREET], highest=22, void=0, red_channel=True)
MAPILLARY_IDS = Coding({stored: i for i, row in enumerate(_STREET) for stored in row[4]}, highest=65, void=65)

CAMVID = (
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

VOC = coloured(["background", *_VOC_OBJECTS])
CONTEXT_59 = coloured(_CONTEXT_59)
CONTEXT_59_IDS = in_order(list(_CONTEXT_59.values()), highest=459, void=0)
CONTEXT_33 = coloured(_CONTEXT_33)
CONTEXT_33_IDS = in_order([_CONTEXT_59[name.replace("dining", "")] for name in _CONTEXT_33], highest=459, void=0)

ADE20K = coloured(read_lines(ASSETS / "ade20k-classes.txt"))
