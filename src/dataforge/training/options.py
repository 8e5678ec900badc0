"""The options of `dataforge train` and `dataforge train-stylizer`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, get_args

from dataforge.core.errors import UsageError, unknown
from dataforge.core.size import Size
from dataforge.kinds.registry import KINDS
from dataforge.models.names import MODEL_NAMES
from dataforge.settings import REQUIRED, Option, Settings, option
from dataforge.system.machine import Device

DEFAULT_MODEL = "deeplabv3plus-r50"

_LARGEST_SIDE = 8192
_MOST_PIXELS = 256_000_000  # in a batch, which is far more than any GPU holds


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoopOptions(Settings):
    """The options of the training loop, which both commands have."""

    steps: int | None = option(None, "Train for this many steps of the optimiser. Default: the paper's.", low=1)
    batch_size: int | None = option(
        None, "Take this many crops in each step of each process. Default: the paper's.", low=2, high=4096
    )
    crop: Size | None = option(None, "Train on crops of this size. Default: the paper's.", metavar="WxH")
    lr: float | None = option(None, "Start the learning rate's decay from this value. Default: the paper's.", low=1e-12)
    seed: int = option(0, "This decides the initial weights, the order and the augmentation.", low=0, high=2**53 - 1)
    device: Device = option("auto", "Train on this kind of device. auto takes a GPU if there is one.")
    precision: Literal["mixed", "float32"] = option(
        "mixed", "Compute in this precision. mixed uses 16 bits where the hardware is fast at them."
    )
    workers: int | None = option(
        None, "Load data in this many processes. By default, it follows from the number of cores.", low=0
    )
    checkpoint_every: int = option(
        2000, "Write a checkpoint after this many steps. One is also written every 5 minutes.", low=1
    )
    overwrite: bool = option(
        False, "Start afresh where there is another run. Its model stays until the new one is finished."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.crop and max(self.crop) > _LARGEST_SIDE:
            raise UsageError(f"`crop` may have sides of up to {_LARGEST_SIDE}, not {self.crop}.")
        if self.crop and self.crop.width * self.crop.height * (self.batch_size or 2) > _MOST_PIXELS:
            raise UsageError(f"A batch may have up to {_MOST_PIXELS // 10**6} MP. Lower `crop` or `batch_size`.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions):
    """The options of `dataforge train`."""

    data: tuple[str, ...] = option(REQUIRED, "Train on these labelled shards.", metavar="DIR")
    model: str | None = option(
        None,
        "Train this network: deeplabv3plus or deeplabv2 with -r18, -r50 or -r101, or segformer or daformer with "
        f"-b0 to -b5. Default: that of `init`, or {DEFAULT_MODEL}.",
        metavar="NAME",
    )
    output: str = option(REQUIRED, "Write the model, checkpoints and logs into this folder.", metavar="RUN")
    val: str | None = option(None, "Score the model on these shards, ten times during the run.", metavar="DIR")
    optimizer: Literal["sgd", "adamw"] | None = option(
        None,
        "Train with this optimiser and its schedule. adamw learns much faster in a short run. Default: the paper's.",
    )
    pretrained: bool | None = option(None, "Start from an ImageNet backbone. Default: only with `uda`.")
    compile: bool | None = option(
        None, "Speed the model up with torch.compile. By default, a GPU does so from 10,000 supervised steps."
    )
    target: tuple[str, ...] = option(
        (), "Adapt to the images in these shards. Their labels are never read.", metavar="DIR"
    )
    uda: Literal["dacs", "daformer", "hrda", "mic", "sepico", "source-only"] | None = option(
        None,
        "Adapt to `target` by this method of unsupervised domain adaptation. source-only is the baseline: it takes "
        "no target, and has the schedule and crop of dacs.",
    )
    masking: bool = option(False, "Add masked image consistency (MIC) to any `uda` method.")
    weight: tuple[float, ...] = option(
        (),
        "Give one weight for each `data`, which are then variants of one set. An epoch takes each image once, from "
        "a set that is drawn by these weights.",
        low=0,
    )
    init: str | None = option(None, "Start from the weights of this run, or of its model's file.", metavar="RUN")
    freeze_batch_norm: bool = option(
        False, "Keep BatchNorm's statistics as they are in `init`. That steadies training on a mix with twins."
    )
    augment: Literal["voronoi", "shuffle", "corrupt", "eed"] | None = option(
        None, "Make a fresh twin of some crops at every step. The kind's own options are then taken too."
    )
    augment_share: float | None = option(
        None, "Give each crop this chance to be changed by `augment`. Default: 0.5.", low=0, high=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and self.model not in MODEL_NAMES:
            raise unknown("`model`", self.model, MODEL_NAMES)
        adapts = self.uda not in (None, "source-only")
        if self.uda == "source-only" and self.target:
            raise UsageError("`uda='source-only'` never looks at a target. Leave out `target`.")
        if adapts != bool(self.target):
            raise UsageError("`uda` and `target` go together: one is the method, the other the images to adapt to.")
        if self.masking and not adapts:
            raise UsageError("`masking=True` needs `uda` and `target`.")
        if self.init and self.pretrained is not None:
            raise UsageError("`init` gives all the weights, so it cannot go with `pretrained`.")
        if self.freeze_batch_norm and not self.init:
            raise UsageError("`freeze_batch_norm=True` needs `init`, since a new head has no statistics to keep.")
        if self.freeze_batch_norm and adapts:
            raise UsageError(
                "`freeze_batch_norm=True` cannot go with `target`: a teacher uses each batch's statistics."
            )
        if self.augment_share is not None and not self.augment:
            raise UsageError("`augment_share` needs `augment`.")


AUGMENTING_KINDS = get_args(TrainOptions.options()["augment"].type)


def keyword_in_train(name: str) -> str:
    """What `train` calls a kind's option. One that `train` has itself, such as `steps`, gets a prefix."""
    return f"augment_{name}" if name in TrainOptions.options() else name


def augment_options(kind: str) -> dict[str, Option]:
    """A kind's options, under their names in `train`."""
    renamed = (dataclasses.replace(one, name=keyword_in_train(one.name)) for one in KINDS[kind].options().values())
    return {one.name: one for one in renamed}


def split_train_options(values: Mapping[str, Any]) -> tuple[TrainOptions, dict[str, Any]]:
    """The checked options of `train` itself, and those of its `augment` kind under the kind's own names."""
    of_kinds = {name for kind in AUGMENTING_KINDS for name in augment_options(kind)}
    options = TrainOptions.from_values({name: value for name, value in values.items() if name not in of_kinds})
    own_names = {keyword_in_train(name): name for name in KINDS[options.augment].options()} if options.augment else {}
    for name in values.keys() & of_kinds - own_names.keys():
        owners = " or ".join(kind for kind in AUGMENTING_KINDS if name in augment_options(kind))
        raise UsageError(f"`{name}` is an option of `augment` {owners}.")
    kind_values = {own_names[name]: value for name, value in values.items() if name in own_names}
    if options.augment:
        for name, spec in augment_options(options.augment).items():
            if name in values:
                spec.convert(values[name])  # so that an error has the name that the caller used
        KINDS[options.augment].from_values(kind_values)
    return options, kind_values


@dataclasses.dataclass(frozen=True, kw_only=True)
class StylizerOptions(LoopOptions):
    """The options of `dataforge train-stylizer`."""

    content: str = option(REQUIRED, "Learn to stylize the photographs in this folder.", metavar="FOLDER")
    styles: str = option(REQUIRED, "Learn from the paintings in this folder.", metavar="FOLDER")
    output: str = option(
        REQUIRED, "Write the run into this folder. Its stylizer.safetensors is what `stylizer` takes.", metavar="RUN"
    )
    encoder: str | None = option(
        None,
        "Keep this stylizer's encoder, and train a decoder for it. Default: train both.",
        metavar="vgg19|compact|PATH",
    )
    width: int | None = option(
        None, "Give a new encoder's first layer this many channels. Default: 16.", low=4, high=128
    )
    loss_network: str | None = option(
        None, "Compute a new encoder's losses with this timm ResNet. Default: resnet50.a1_in1k.", metavar="NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoder and (self.width or self.loss_network):
            raise UsageError("`width` and `loss_network` are for a new encoder, so they cannot go with `encoder`.")
        if self.crop and (min(self.crop) < 32 or self.crop.width % 16 or self.crop.height % 16):
            raise UsageError(f"`crop` needs sides that are multiples of 16, from 32 up, not {self.crop}.")
