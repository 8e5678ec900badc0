"""The options of `dataforge eval`."""

import dataclasses
from pathlib import Path
from typing import Literal

from dataforge.core.errors import UsageError
from dataforge.core.size import Size
from dataforge.core.wording import counted
from dataforge.settings import Settings, option
from dataforge.system.machine import Device

PredictionIds = Literal["train", "stored"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalOptions(Settings):
    """What is scored, on which sets, by which benchmarks, and where the report goes."""

    model: tuple[str, ...] = option(
        (),
        "Score a run, a transformers model's id or folder, or the network that a function returns, given as "
        "net.py:build or module:build.",
        metavar="MODEL",
    )
    weights: tuple[str, ...] = option(
        (),
        "Load this safetensors or PyTorch checkpoint into a function's network. Give one for each function, or several "
        "for a single function.",
        metavar="FILE",
    )
    predictions: tuple[str, ...] = option(
        (), "Score the PNG masks in this folder, which are named like the images.", metavar="FOLDER"
    )
    name: tuple[str, ...] = option(
        (),
        "Show the models, and then the predictions, under these names. Runs of one name are averaged.",
        metavar="NAME",
    )
    data: tuple[str, ...] = option((), "Score on these labelled shards.", metavar="DIR")
    output: str | None = option(None, "Write the report into this folder.", metavar="REPORT")
    join: tuple[str, ...] = option(
        (), "Include the results of this earlier report, without scoring them again.", metavar="REPORT"
    )
    save_predictions: str | None = option(
        None, "Save each model's masks of `data` in this folder. The set needs no labels then.", metavar="FOLDER"
    )
    prediction_ids: PredictionIds | None = option(
        None,
        "Masks hold train ids, which count from 0, or the values that are stored in the dataset's own label files. By "
        "default they are saved as train ids, and read as whichever they can be.",
    )

    shape: str | None = option(
        None, "Score the shape bias (CDSB), with this twin of `data` that `kind='eed'` made.", metavar="DIR"
    )
    texture: str | None = option(
        None, "Score the shape bias with this twin of `data` too, which `kind='shuffle'` made.", metavar="DIR"
    )
    shape_norm: float | None = option(
        None,
        "Divide the mIoU on `shape` by this, in percent, for the shape bias. By default, it is the Voronoi paper's "
        "constant for the dataset.",
        low=1e-6,
    )
    texture_norm: float | None = option(
        None,
        "Divide the mIoU on `texture` by this, in percent, for the shape bias. By default, it is the Voronoi "
        "paper's constant for the dataset.",
        low=1e-6,
    )
    calibrate: bool = option(False, "Measure `shape_norm` and `texture_norm`, as the means over the report's models.")
    shape_oracle: str | None = option(
        None,
        "Measure `shape_norm` on the model of this name, which was trained on edge-enhancing diffusion (EED) twins.",
        metavar="NAME",
    )
    texture_oracle: str | None = option(
        None, "Measure `texture_norm` on the model of this name, which was trained on shuffled twins.", metavar="NAME"
    )

    corruptions: bool = option(False, "Score robustness, with the corruptions of `suite` applied in memory.")
    corrupted: tuple[str, ...] = option((), "Score robustness on this output of `kind='corrupt'`.", metavar="DIR")
    suite: tuple[str, ...] = option(
        (), "Apply the corruptions of geirhos, which is the default, of imagenet-c, or of a plug-in.", metavar="NAME"
    )
    corruption: tuple[str, ...] = option(
        (), "Apply only this corruption or group. The word all adds those for validation.", metavar="NAME"
    )
    severity: tuple[int, ...] = option((), "Apply only this severity of imagenet-c, from 1 to 5.")
    frost: Path | None = option(
        None, "Take frost from the pictures in this folder, in place of the five published ones.", metavar="FOLDER"
    )
    reference: str | None = option(
        None, "Give each model's corruption degradation (CD) against the model of this name.", metavar="NAME"
    )
    seed: int = option(0, "This decides all that is drawn for the corruptions in memory.", low=0)
    fgsm: bool = option(
        False, "Score attacks by the fast gradient sign method: untargeted, and towards the least likely class."
    )

    resize: int | None = option(
        None,
        "Scale each image's shorter side to this for the model, and score at the label's size.",
        low=1,
        high=10_000,
    )
    window: Size | None = option(
        None, "Predict in windows of this size. By default, a model predicts as it was made to.", metavar="WxH"
    )
    stride: Size | None = option(
        None, "Move the window by this much. By default it is three quarters of `window`.", metavar="WxH"
    )
    whole: bool = option(False, "Predict each image at once, whatever the model's default.")
    pad_to: int | None = option(
        None,
        "Pad a network's input to multiples of this, and crop the result. By default, it is the least that works.",
        low=1,
        high=1024,
    )
    ignore_class: tuple[str, ...] = option(
        (), "Leave this class out of the mIoU. For runs trained on SYNTHIA, that is automatic.", metavar="NAME"
    )
    foreground: tuple[str, ...] = option(
        (),
        "Count this class in a foreground mIoU, and the others in a background mIoU. PASCAL Context has its own.",
        metavar="NAME",
    )
    overwrite: bool = option(False, "Replace a report that has other scores or was edited, and other models' masks.")
    device: Device = option("auto", "Run the models here. auto takes a GPU if there is one.")
    precision: Literal["float32", "mixed"] = option(
        "float32", "Compute in this precision. mixed uses 16 bits where the hardware is fast at them."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_models()
        self._check_shape_bias()
        self._check_corruptions()
        self._check_windows()

    @property
    def oracles(self) -> tuple[str, ...]:
        """The names of the models that S and T are measured on, if there are any."""
        return tuple(name for name in (self.shape_oracle, self.texture_oracle) if name)

    def names_for(self, count: int, what: str) -> list[str | None]:
        """The display name of each of `count` models or reports. A single name is given to all."""
        if len(self.name) not in (0, 1, count):
            raise UsageError(
                f"`name` is given {len(self.name)} times, for {counted(count, what)}. Give it once, or once for each."
            )
        return list(self.name) if len(self.name) == count else [next(iter(self.name), None)] * count

    def _check_models(self) -> None:
        scores_something = bool(self.model or self.predictions)
        if not scores_something and not self.join:
            raise UsageError("Give `model` or `predictions`, or reports to `join`.")
        if scores_something and not self.data:
            raise UsageError("`data` is required. Give the labelled shards to score on.")
        if not self.output and (not self.save_predictions or self.predictions or self.join):
            raise UsageError("`output` is required. Give a folder for the report.")
        for name in ("weights", "save_predictions", "resize", "pad_to", "corruptions", "fgsm"):
            if getattr(self, name) and not self.model:
                hint = " Saved predictions are scored with `corrupted`." if name == "corruptions" else ""
                raise UsageError(f"`{name}` needs a `model` to run.{hint}")
        for name in ("data", "shape", "corrupted", "ignore_class", "foreground"):
            if getattr(self, name) and not scores_something:
                raise UsageError(f"`{name}` needs `model` or `predictions`. Joined results stay as they were scored.")
        if self.predictions and (self.corruptions or self.fgsm):
            raise UsageError(
                "`corruptions=True` and `fgsm=True` must run a model, so they cannot go with `predictions`. "
                "Score those apart, and `join` the reports."
            )

    def _check_shape_bias(self) -> None:
        for one, other in (("shape", "texture"), ("shape_norm", "texture_norm"), ("shape_oracle", "texture_oracle")):
            if bool(getattr(self, one)) != bool(getattr(self, other)):
                raise UsageError(f"`{one}` and `{other}` go together.")
        sources = [name for name in ("shape_norm", "calibrate", "shape_oracle") if getattr(self, name)]
        if len(sources) > 1:
            raise UsageError(f"`{sources[0]}` and `{sources[1]}` both set CDSB's constants. Give only one.")
        if sources and not self.shape and not self.join:
            raise UsageError(f"`{sources[0]}` needs `shape` and `texture`.")

    def _check_corruptions(self) -> None:
        for name in ("corruption", "severity", "frost"):
            if getattr(self, name) and not self.corruptions:
                raise UsageError(f"`{name}` is for the corruptions in memory, so it needs `corruptions=True`.")
        if self.suite and not (self.corruptions or self.corrupted):
            raise UsageError("`suite` needs `corruptions=True`, or `corrupted`.")
        if self.reference and not (self.corruptions or self.corrupted or self.join):
            raise UsageError("`reference` needs `corruptions=True`, or `corrupted`.")

    def _check_windows(self) -> None:
        if self.whole and self.window:
            raise UsageError("Give either `whole=True` or `window`.")
        if self.window and min(self.window) < 64:
            raise UsageError(f"`window` needs sides of 64 or more, not {self.window}.")
        if self.stride and (not self.window or any(step > side for step, side in zip(self.stride, self.window))):
            raise UsageError("`stride` needs a `window` that is at least as large.")
