"""The methods, as choices of parts, and their sizes for a given crop."""

import dataclasses
from collections.abc import Sequence

from dataforge.core.size import Size, fitted
from dataforge.datasets.profiles.registry import profile_of
from dataforge.models.inference import Inference
from dataforge.shards.reader import ShardSet
from dataforge.training.augmentation import Augmentation
from dataforge.training.hyperparameters import Hyperparameters, choose_crop, typical_size
from dataforge.training.options import TrainOptions


@dataclasses.dataclass(frozen=True)
class Method:
    """Every method has a teacher and ClassMix. The rest are switches."""

    ema_decay: float = 0.99  # of the teacher's weights
    rare_classes: bool = False  # rare-class sampling
    feature_distance: bool = False
    margins: bool = False  # distrust pseudo-labels in the margins that the target's profile has
    two_resolutions: bool = False
    masking: bool = False
    contrast: bool = False  # SePiCo's losses, its augmented source, and its choice of target crops
    crop: int = 512
    rates: tuple[int, ...] = (6, 12)  # of a DeepLabV2 head


# Each as its authors' code has it for GTA5 to Cityscapes.
DACS = Method()  # Tranheden et al., 2021
DAFORMER = dataclasses.replace(  # Hoyer et al., CVPR 2022
    DACS, ema_decay=0.999, rare_classes=True, feature_distance=True, margins=True
)
HRDA = dataclasses.replace(DAFORMER, two_resolutions=True, crop=1024)  # Hoyer et al., ECCV 2022
MIC = dataclasses.replace(HRDA, masking=True)  # Hoyer et al., 2023
SEPICO = dataclasses.replace(  # Xie et al., 2023
    DAFORMER, feature_distance=False, contrast=True, crop=640, rates=(6, 12, 18, 24)
)
# For `source-only`: the sizes and the optimiser of all the methods, but none of their parts.
SOURCE_ONLY = Method()
METHODS = {"source-only": SOURCE_ONLY, "dacs": DACS, "daformer": DAFORMER, "hrda": HRDA, "mic": MIC, "sepico": SEPICO}


def choose_method(options: TrainOptions) -> Method | None:
    """The method that `uda` and `masking` ask for, or None for supervised training."""
    if not options.uda:
        return None
    return dataclasses.replace(METHODS[options.uda], masking=METHODS[options.uda].masking or options.masking)


def adaptation_hyperparameters(
    method: Method, options: TrainOptions, sources: Sequence[ShardSet], targets: Sequence[ShardSet]
) -> tuple[Hyperparameters, Augmentation]:
    """The hyperparameters, and the target's augmentation.

    For the papers' datasets, images are scaled as in the papers, in proportion to the crop. Others keep their size.
    """
    made = sources[0].manifest
    was_resized = any(kind["resize"] or kind["crop"] for kind in made.kinds)
    papers = None if was_resized else profile_of(made.layout).adaptation_size
    papers_crop = Size(method.crop, method.crop)
    largest = papers_crop if papers else typical_size(sources)
    crop = choose_crop(options.crop, papers_crop, largest, multiple=16 if method.two_resolutions else 1)
    source_box = target_box = None
    if papers:
        scale = crop.height / method.crop * (2 if method.two_resolutions else 1)
        source_box = Size(*(round(side * scale) for side in papers))
        target_box = Size(2 * crop.height, crop.height)
    target_crop = crop
    if method.contrast:  # its crop is chosen later, from the teacher's view of the whole image
        size = typical_size(targets)
        target_crop = Size(*map(max, fitted(size, target_box or size), crop))
    inference = Inference(target_box) if crop == papers_crop else Inference.in_windows(crop, target_box)
    if method.two_resolutions:
        inference = Inference(target_box, crop, Size(crop.width // 2, crop.height // 2))
    hyperparameters = Hyperparameters(  # DAFormer's, which DIDEX keeps for every method
        steps=40_000,
        batch_size=2,
        optimizer="adamw",
        lr=6e-5,
        weight_decay=0.01,
        augmentation=Augmentation(crop, source_box),
        inference=inference,
    )
    return hyperparameters.overridden(options), Augmentation(target_crop, target_box, balanced=False)
