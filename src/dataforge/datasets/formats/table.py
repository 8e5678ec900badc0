"""The formats that a user's own dataset may have. A new one is a file in this folder, and an entry here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dataforge.datasets.exporter import Exporter, InPlaceExporter
from dataforge.datasets.formats import class_folders, coco, labelme, mask_folders, masks, parquet, tars, yolo
from dataforge.datasets.source import Dataset, Input


class Format(NamedTuple):
    """One way to store a dataset. Its key in `FORMATS` is its name for `layout`."""

    expected: str  # what it needs, for the user who has named it in vain
    find: Callable[[Input], Any]  # whatever `open` needs, or None if the input has another format
    open: Callable[[Input, Any], Dataset]
    exporter: type[Exporter] | None = None  # writes the source's own structure
    is_last_resort: bool = False  # any folder may look so, so it is tried only if no other format is found


FORMATS = {
    "coco": Format("a JSON file of images and annotations", coco.find, coco.open_coco, coco.CocoExporter),
    "yolo": Format("a YAML file, or a text file for each image", yolo.find, yolo.open_yolo, yolo.YoloExporter),
    "labelme": Format("a JSON file for each image", labelme.find, labelme.open_labelme, labelme.LabelMeExporter),
    "masks": Format("masks that are named like images", mask_folders.find_groups, masks.open_masks, masks.MaskExporter),
    "parquet": Format("parquet files", parquet.find, parquet.open_parquet),
    "webdataset": Format("tars", tars.find, tars.open_tars),
    "imagefolder": Format(
        "a folder of images for each class, and none outside them",
        class_folders.find,
        class_folders.open_class_folders,
        InPlaceExporter,
        is_last_resort=True,
    ),
}
ALIASES = {"cvat": "masks"}  # CVAT's masks are VOC's folders, with a labelmap.txt
