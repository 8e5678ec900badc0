"""BDD100K (Yu et al., 2020)."""

from dataforge.datasets.layouts import Labels, Layout
from dataforge.datasets.profiles.profile import Profile
from dataforge.datasets.profiles.street import STREET, TRAIN_IDS

BDD100K = Profile(
    layout=Layout(
        name="bdd100k",
        classes=STREET,
        markers=("images/10k", "labels/sem_seg", "seg/labels/*/*_train_id.png"),
        images=("images/10k/{split}", "seg/images/{split}"),
        labels=(
            Labels("labels/sem_seg/masks/{split}", ".png", TRAIN_IDS),
            Labels("seg/labels/{split}", "_train_id.png", TRAIN_IDS),
        ),
        exported=0,
        wrappers=("bdd100k",),
    ),
    in_dg_mean=True,
)
