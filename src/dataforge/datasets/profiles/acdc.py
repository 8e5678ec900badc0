"""ACDC (Sakaridis et al., 2021): streets in fog, night, rain and snow."""

from dataforge.datasets.layouts import Labels, Layout
from dataforge.datasets.profiles.profile import Profile
from dataforge.datasets.profiles.street import STREET, TRAIN_IDS

ACDC = Profile(
    layout=Layout(
        name="acdc",
        classes=STREET,
        markers=("rgb_anon",),
        images=("rgb_anon",),
        image_suffix="_rgb_anon",
        labels=(Labels("gt", "_gt_labelTrainIds.png", TRAIN_IDS),),
        parts=("fog/{split}", "night/{split}", "rain/{split}", "snow/{split}", "{split}"),
        wrappers=("rgb_anon_trainvaltest", "gt_trainval"),
    )
)
