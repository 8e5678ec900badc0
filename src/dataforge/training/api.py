"""`dataforge.train` and `dataforge.train_stylizer`. A wrong call is refused before PyTorch is imported."""

from pathlib import Path
from typing import Unpack

from dataforge.core.keywords import StylizerKeywords, TrainKeywords
from dataforge.system.extras import require_extra
from dataforge.training.options import StylizerOptions, split_train_options


def train(*, quiet: bool = False, **options: Unpack[TrainKeywords]) -> Path:
    """Trains a segmentation model on shards, or resumes doing so. Returns the model's file.

    The options are those of `dataforge train`, with underscores. `quiet` hides the progress.

    Example:
        dataforge.train(data="out/voronoi", model="deeplabv3plus-r18", steps=200, output="runs/first")
    """
    checked, augment_values = split_train_options(options)
    require_extra("train", "Training")
    from dataforge.training.run import run_training

    return run_training(checked, augment_values, quiet)


def train_stylizer(*, quiet: bool = False, **options: Unpack[StylizerKeywords]) -> Path:
    """Trains a stylizer for the kind `voronoi`, or resumes doing so. Returns the file for its option `stylizer`.

    The options are those of `dataforge train-stylizer`, with underscores. `quiet` hides the progress.

    Example:
        weights = dataforge.train_stylizer(content="photos/", styles="paintings/", output="runs/stylizer")
        dataforge.generate("voronoi", stylizer=weights, styles="paintings/")
    """
    checked = StylizerOptions.from_values(options)
    require_extra("train", "Training")
    from dataforge.training.run import run_stylizer_training

    return run_stylizer_training(checked, quiet)
