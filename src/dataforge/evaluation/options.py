"""The options of `dataforge eval`."""

import dataclasses
from typing import Literal

from dataforge.core.errors import UsageError
from dataforge.core.size import Size
from dataforge.settings import REQUIRED, Settings, option
from dataforge.system.machine import Device


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalOptions(Settings):
    model: tuple[str, ...] = option(
        (), "A run, a transformers model's id or folder, or module:factory.", metavar="MODEL"
    )
    predictions: tuple[str, ...] = option((), "Saved PNGs of train ids, named like the images.", metavar="FOLDER")
    data: tuple[str, ...] = option(REQUIRED, "Labelled shards.", metavar="DIR")
    output: str = option(REQUIRED, "The folder for report.json and report.html.", metavar="REPORT")
    shape: str | None = option(None, "The same samples after `kind='eed'`, for the shape bias.", metavar="DIR")
    texture: str | None = option(None, "The same samples after `kind='shuffle'`.", metavar="DIR")
    shape_norm: float | None = option(None, "CDSB's S, in percent. Default: the paper's for the dataset.", low=1e-6)
    texture_norm: float | None = option(None, "CDSB's T.", low=1e-6)
    corruptions: bool = option(False, "Score robustness, with the 44 corruptions applied in memory.")
    corrupted: str | None = option(None, "Score robustness on the output of `kind='corrupt'` instead.", metavar="DIR")
    fgsm: bool = option(False, "Score the untargeted and the least-likely FGSM attack.")
    window: Size | None = option(
        None, "Predict in windows of this size. Default: as the model was made to.", metavar="WxH"
    )
    stride: Size | None = option(None, "Between windows. Default: three quarters of `window`.", metavar="WxH")
    whole: bool = option(False, "Predict each image at once and at its own size, whatever the model's default.")
    ignore_class: tuple[str, ...] = option(
        (), "Leave out of the mIoU. For SYNTHIA-trained runs this is automatic.", metavar="NAME"
    )
    seed: int = option(0, "Of the corruptions' noise.", low=0)
    overwrite: bool = option(False, "Replace a report that has other scores, or that was edited.")
    device: Device = option("auto", "auto takes a GPU if there is one.")
    precision: Literal["float32", "mixed"] = option("float32", "mixed uses 16 bits where the hardware is fast at them.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.model and not self.predictions:
            raise UsageError("Give `model` or `predictions`.")
        if bool(self.shape) != bool(self.texture) or bool(self.shape_norm) != bool(self.texture_norm):
            raise UsageError("`shape` and `texture` go together, and so do `shape_norm` and `texture_norm`.")
        if self.shape_norm and not self.shape:
            raise UsageError("`shape_norm` needs `shape` and `texture`.")
        if self.predictions and (self.shape or self.corruptions or self.corrupted or self.fgsm):
            raise UsageError(
                "`shape`, `corruptions=True` and `fgsm=True` must run a model, so they cannot go with `predictions`."
            )
        if self.whole and self.window:
            raise UsageError("Give either `whole=True` or `window`.")
        if self.window and min(self.window) < 64:
            raise UsageError(f"`window` needs sides of 64 or more, not {self.window}.")
        if self.stride and (not self.window or any(step > side for step, side in zip(self.stride, self.window))):
            raise UsageError("`stride` needs a `window` that is at least as large.")
