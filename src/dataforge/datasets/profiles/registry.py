"""The known datasets."""

import dataclasses

from dataforge.core.sample import DatasetInfo
from dataforge.datasets.layouts import Layout
from dataforge.datasets.profiles.acdc import ACDC
from dataforge.datasets.profiles.ade20k import ADE20K
from dataforge.datasets.profiles.bdd100k import BDD100K
from dataforge.datasets.profiles.camvid import CAMVID
from dataforge.datasets.profiles.cityscapes import CITYSCAPES
from dataforge.datasets.profiles.gta5 import GTA5
from dataforge.datasets.profiles.mapillary import MAPILLARY
from dataforge.datasets.profiles.pascal import PASCAL_CONTEXT, PASCAL_CONTEXT_59, VOC
from dataforge.datasets.profiles.profile import Profile
from dataforge.datasets.profiles.synthia import SYNTHIA

_KNOWN = (CITYSCAPES, GTA5, SYNTHIA, BDD100K, MAPILLARY, ACDC, VOC, PASCAL_CONTEXT, PASCAL_CONTEXT_59, ADE20K, CAMVID)

PROFILES: dict[str, Profile] = {profile.layout.name: profile for profile in _KNOWN if profile.layout}
LAYOUTS: dict[str, Layout] = {profile.layout.name: profile.layout for profile in _KNOWN if profile.layout}


def profile_of(layout: str) -> Profile:
    """The profile for a manifest's `layout`, or the default one."""
    return PROFILES.get(layout, Profile())


def with_profile(dataset: DatasetInfo) -> DatasetInfo:
    """`dataset` with what the kinds need to know of its profile."""
    profile = profile_of(dataset.layout)
    return dataclasses.replace(dataset, channel_mean=profile.channel_mean, absent_classes=profile.absent_classes)
