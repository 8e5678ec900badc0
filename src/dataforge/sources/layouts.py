"""The known datasets' folders, as data."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from dataforge.sample import Colour, LabelClass
from dataforge.sources import class_tables as tables
from dataforge.sources.coding import Coding, as_they_are, in_order


class Labels(NamedTuple):
    folder: str
    ending: str  # follows the name that the label shares with its image
    coding: Coding


class Palette(NamedTuple):
    """A marker for folder names that any dataset might have: a palette PNG with these entries."""

    pattern: str
    entries: Mapping[int, Colour] = {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """Paths are relative to the root or to one of `wrappers`. `{split}` stands for the split's folder name."""

    name: str
    classes: tuple[LabelClass, ...]
    markers: tuple[str | Palette, ...]  # glob patterns, of which any one names this layout
    images: tuple[str, ...]  # the first that exists is used
    labels: tuple[Labels, ...]  # the first that has the most files is used
    exported: int = -1  # which of `labels` `dataforge export` writes
    image_suffix: str = ""  # between the shared name and the extension
    splits: Mapping[str, str] = dataclasses.field(default_factory=lambda: {s: s for s in ("train", "val", "test")})
    unlabelled: tuple[str, ...] = ("test",)
    parts: tuple[str, ...] = ("",)  # subfolders that the image folder and the label folder both have
    lists: tuple[str, ...] = ()  # text files that name a split's images; `dataforge export` writes the last
    wrappers: tuple[str, ...] = ()  # folders that archives unpack into


_TRAIN_IDS = as_they_are(len(tables.STREET))
_LONG_SPLITS = {"train": "training", "val": "validation", "test": "testing"}

_CONTEXT_33 = Layout(
    name="pascal-context",
    classes=tables.CONTEXT_33,
    markers=("trainval/*.mat",),
    images=("JPEGImages",),
    labels=(
        Labels("trainval", ".mat", tables.CONTEXT_33_IDS),
        Labels("SegmentationClassContext33", ".png", as_they_are(33)),
    ),
    splits={"train": "train", "val": "val", "trainval": "trainval"},
    lists=("ImageSets/Main/{split}.txt", "ImageSets/SegmentationContext/{split}.txt"),
    wrappers=("VOCdevkit/VOC2010", "VOC2010", "VOCdevkit"),
)

_LAYOUTS = (
    Layout(
        name="cityscapes",
        classes=tables.STREET,
        markers=("leftImg8bit", "gtFine"),
        images=("leftImg8bit/{split}",),
        image_suffix="_leftImg8bit",
        labels=(
            Labels("gtFine/{split}", "_gtFine_labelIds.png", tables.CITYSCAPES_IDS),
            Labels("gtFine/{split}", "_gtFine_labelTrainIds.png", _TRAIN_IDS),
        ),
        wrappers=("leftImg8bit_trainvaltest", "gtFine_trainvaltest"),
    ),
    Layout(
        name="gta5",
        classes=tables.STREET,
        markers=(Palette("labels/[0-9][0-9][0-9][0-9][0-9].png", {7: tables.STREET[0].colour}),),
        images=("images",),
        labels=(
            Labels("labels", ".png", tables.CITYSCAPES_IDS),
            Labels("labels", "_labelTrainIds.png", _TRAIN_IDS),
        ),
        splits={"train": ""},
    ),
    Layout(
        name="synthia",
        classes=tables.STREET,
        markers=("GT/LABELS",),
        images=("RGB",),
        labels=(
            Labels("GT/LABELS", ".png", tables.SYNTHIA_IDS),
            Labels("GT/LABELS", "_labelTrainIds.png", _TRAIN_IDS),
        ),
        splits={"train": ""},
        wrappers=("RAND_CITYSCAPES",),
    ),
    Layout(
        name="bdd100k",
        classes=tables.STREET,
        markers=("images/10k", "labels/sem_seg", "seg/labels/*/*_train_id.png"),
        images=("images/10k/{split}", "seg/images/{split}"),
        labels=(
            Labels("labels/sem_seg/masks/{split}", ".png", _TRAIN_IDS),
            Labels("seg/labels/{split}", "_train_id.png", _TRAIN_IDS),
        ),
        exported=0,
        wrappers=("bdd100k",),
    ),
    Layout(
        name="mapillary",
        classes=tables.STREET,
        markers=(
            "*/v1.2",
            "config_v2.0.json",
            *(Palette(f"{s}/labels/*.png") for s in _LONG_SPLITS.values()),
        ),
        images=("{split}/images",),
        labels=(
            Labels("{split}/labels", ".png", tables.MAPILLARY_IDS),
            Labels("{split}/v1.2/labels", ".png", tables.MAPILLARY_IDS),
        ),
        splits=_LONG_SPLITS,
    ),
    Layout(
        name="acdc",
        classes=tables.STREET,
        markers=("rgb_anon",),
        images=("rgb_anon",),
        image_suffix="_rgb_anon",
        labels=(Labels("gt", "_gt_labelTrainIds.png", _TRAIN_IDS),),
        parts=("fog/{split}", "night/{split}", "rain/{split}", "snow/{split}", "{split}"),
        wrappers=("rgb_anon_trainvaltest", "gt_trainval"),
    ),
    Layout(
        name="voc",
        classes=tables.VOC,
        markers=("SegmentationClass", "SegmentationClassAug"),
        images=("JPEGImages",),
        labels=(
            Labels("SegmentationClass", ".png", as_they_are(21)),
            Labels("SegmentationClassAug", ".png", as_they_are(21)),
        ),
        exported=0,
        splits={name: name for name in ("train", "val", "trainval", "test", "train_aug", "trainaug", "aug")},
        lists=("ImageSets/Segmentation/{split}.txt",),
        wrappers=("VOCdevkit/VOC2012", "VOC2012"),
    ),
    _CONTEXT_33,
    dataclasses.replace(
        _CONTEXT_33,
        name="pascal-context-59",
        classes=tables.CONTEXT_59,
        markers=(),
        labels=(
            Labels("trainval", ".mat", tables.CONTEXT_59_IDS),
            Labels("SegmentationClassContext", ".png", in_order(range(1, 60), highest=59, void=0)),
        ),
    ),
    Layout(
        name="ade20k",
        classes=tables.ADE20K,
        markers=("objectInfo150.txt", "annotations/*/ADE_*.png"),
        images=("images/{split}",),
        labels=(Labels("annotations/{split}", ".png", in_order(range(1, 151), highest=150, void=0)),),
        splits=_LONG_SPLITS,
        wrappers=("ADEChallengeData2016",),
    ),
    Layout(
        name="camvid",
        classes=tables.CAMVID,
        markers=("trainannot", "valannot", "testannot"),
        images=("{split}",),
        labels=(Labels("{split}annot", ".png", in_order(range(11), highest=11, void=11)),),
        unlabelled=(),
        wrappers=("CamVid",),
    ),
)
LAYOUTS = {layout.name: layout for layout in _LAYOUTS}
