"""The keywords of the public functions, for editors and type checkers.

Written by `python -m scripts.assets.keywords`. Change the settings classes, and run that again.
"""

# fmt: off
from collections.abc import Sequence
from os import PathLike
from typing import Literal, Required, TypedDict

Text = str | PathLike[str]
Sides = str | tuple[int, int]  # "1024x512", or the width and the height


class GenerateKeywords(TypedDict, total=False):
    split: Text | None
    """The split to read, or all. Default: train, or the only split."""
    layout: Text | None
    """The dataset's layout or format, if its files do not tell."""
    labels: Text | None
    """A folder of masks that are named like the images."""
    classes: Text | None
    """A file with a class on each line, and its stored value or colour. It has the last word."""
    ignore: int | Text | Sequence[int | Text]
    """A stored value, a colour as R,G,B or the name of a class, which becomes "ignore"."""
    threshold: int | None
    """Read masks as two classes: stored values from this one up are class 1."""
    image_suffix: Text | None
    """Cut this from the end of an image's name before pairing it."""
    label_suffix: Text | None
    """Cut this from the end of a mask's name before pairing it."""
    white_level: float | None
    """The stored value that becomes 255, in images of more than 8 bits."""
    resize: int | None
    """Resize the shorter side to this, before the kind."""
    crop: Sides | None
    """Then crop the centre to this size."""
    seed: int
    """With a sample's key, decides all that is drawn for it."""
    limit: int | None
    """Make only this many samples, from all over the dataset."""
    subset_seed: int | None
    """Draw the samples of `limit` at random with this seed. A smaller limit gives a part of a larger one."""
    shard_size: int | None
    """Samples per shard. Default: from the input's size."""
    format: Literal["png", "jpg", "webp"]
    """Of the images. Only jpg is lossy."""
    overwrite: bool
    """Replace a set of other settings or input, once the new one is whole."""
    skip_bad: bool
    """Finish without unpaired files and failed samples, and list them."""
    device: Literal["auto", "cpu", "cuda"]
    """auto takes GPUs if there are any."""
    workers: int | None
    """Default: one per GPU, or as many as fit. 0 works without Ray."""
    address: Text | None
    """Join this Ray cluster. Default: a private local Ray."""
    part: Text | None
    """Make every N-th shard from I (0-based), for job arrays."""
    timeout: float
    """Seconds without progress before a worker counts as lost."""
    traceback: bool
    """Show the traceback of an unexpected error in a kind, also from a worker."""
    dry_run: bool
    """Estimate counts, disk and time from a few samples. Writes no shards."""
    n: int
    """voronoi: Cells per image. shuffle: Cells per image."""
    p: float
    """voronoi: The chance that a cell is stylized."""
    styles: Text | None
    """voronoi: A folder of paintings. Default: the built-in styles."""
    stylizer: Text | None
    """voronoi: The paper's model (default with `styles`), the built-in one (default without), or your own."""
    alpha: float
    """voronoi: The strength of the style."""
    style_size: int
    """voronoi: Paintings' shorter side; 0 keeps their size."""
    scale: int | float | None
    """voronoi: Stylize at this many times the size, then scale back. diffusion: Work at this size. Default: 0.5 above
    1,500 pixels wide, else 1."""
    precision: Literal["float32", "mixed"] | None
    """voronoi: mixed uses 16 bits where the hardware is fast at them. Default: mixed on a GPU, float32 on a CPU."""
    preset: Literal["mild", "strong"]
    """eed: Sets `kappa`, `kernel_size` and `sigma` as in the paper."""
    kappa: float | None
    """eed: The contrast above which edges stay: 1/15 if mild, 1/10 if strong."""
    kernel_size: int | None
    """eed: The Gaussian's odd width in pixels: 5 if mild, 9 if strong."""
    sigma: float | None
    """eed: The Gaussian's deviation in pixels: 2.236 if mild, 3 if strong."""
    steps: int
    """eed: The diffusion time, in the paper's steps of 0.2. diffusion: The steps of DDIM's schedule, of which the share
    `strength` is run."""
    solver: Literal["fast", "explicit"]
    """eed: fast reaches the same time in a fifth of the steps."""
    suite: Text
    """corrupt: The benchmark: geirhos has the Voronoi paper's 44 variants, and imagenet-c the 75 of ImageNet-C and
    Cityscapes-C. A plug-in may add others."""
    corruption: Text | Sequence[Text]
    """corrupt: Make only this corruption of the suite. geirhos has contrast, noise, noise-low-contrast, low-pass, high-
    pass, phase-noise. imagenet-c has gaussian-noise, shot-noise, impulse-noise, defocus-blur, glass-blur, motion-blur,
    zoom-blur, snow, frost, fog, brightness, contrast, elastic-transform, pixelate, jpeg-compression, speckle-noise,
    gaussian-blur, spatter, saturate. The last four are for validation, and are made only when they are asked for. A
    group such as blur, or validation, or all, stands for several."""
    severity: int | Sequence[int]
    """corrupt: Make only this severity of imagenet-c, from 1 to 5."""
    level: float | Sequence[float]
    """corrupt: Make a corruption of geirhos at this level, in place of the paper's levels."""
    mean: float | Sequence[float]
    """corrupt: The mean of red, green and blue, for low-pass and high-pass. By default it is Cityscapes' own, or
    measured."""
    frost: Text | None
    """corrupt: A folder of pictures for frost. By default, the five published ones are downloaded."""
    control: Literal["depth", "controlnet-depth", "controlnet-seg", "controlnet-canny"]
    """diffusion: What holds the scene in place."""
    model: Text | None
    """diffusion: Default: Stable Diffusion 2 depth, or 1.5 for a ControlNet."""
    controlnet: Text | None
    """diffusion: Default: the published one for `control`."""
    depth_model: Text | None
    """diffusion: For controlnet-depth. Default: MiDaS DPT-Hybrid."""
    strength: float
    """diffusion: How much of the image is replaced by noise."""
    guidance: float
    """diffusion: The scale of classifier-free guidance. 1 turns it off."""
    locations: Literal["base", "extended"]
    """diffusion: Europe and Germany, or also the USA, China and India."""
    conditions: bool
    """diffusion: End each prompt with a kind of weather, light or season."""
    rare_class: bool
    """diffusion: Add the class that has been named least to each prompt."""
    words: Text | None
    """diffusion: Your own word lists, as TOML."""
    keep_labels: bool
    """diffusion: Keep the source's labels, although objects may move or vanish."""
    compile: bool | None
    """diffusion: Use torch.compile. Default: on a GPU, from 500 images each."""


class VoronoiKeywords(TypedDict, total=False):
    n: int
    """Cells per image."""
    p: float
    """The chance that a cell is stylized."""
    styles: Text | None
    """A folder of paintings. Default: the built-in styles."""
    stylizer: Text | None
    """The paper's model (default with `styles`), the built-in one (default without), or your own."""
    alpha: float
    """The strength of the style."""
    style_size: int
    """Paintings' shorter side; 0 keeps their size."""
    scale: int
    """Stylize at this many times the size, then scale back."""
    precision: Literal["float32", "mixed"] | None
    """mixed uses 16 bits where the hardware is fast at them. Default: mixed on a GPU, float32 on a CPU."""


class ShuffleKeywords(TypedDict, total=False):
    n: int
    """Cells per image."""


class CorruptKeywords(TypedDict, total=False):
    suite: Text
    """The benchmark: geirhos has the Voronoi paper's 44 variants, and imagenet-c the 75 of ImageNet-C and Cityscapes-C.
    A plug-in may add others."""
    corruption: Text | Sequence[Text]
    """Make only this corruption of the suite. geirhos has contrast, noise, noise-low-contrast, low-pass, high-pass,
    phase-noise. imagenet-c has gaussian-noise, shot-noise, impulse-noise, defocus-blur, glass-blur, motion-blur, zoom-
    blur, snow, frost, fog, brightness, contrast, elastic-transform, pixelate, jpeg-compression, speckle-noise,
    gaussian-blur, spatter, saturate. The last four are for validation, and are made only when they are asked for. A
    group such as blur, or validation, or all, stands for several."""
    severity: int | Sequence[int]
    """Make only this severity of imagenet-c, from 1 to 5."""
    level: float | Sequence[float]
    """Make a corruption of geirhos at this level, in place of the paper's levels."""
    mean: float | Sequence[float]
    """The mean of red, green and blue, for low-pass and high-pass. By default it is Cityscapes' own, or measured."""
    frost: Text | None
    """A folder of pictures for frost. By default, the five published ones are downloaded."""


class EEDKeywords(TypedDict, total=False):
    preset: Literal["mild", "strong"]
    """Sets `kappa`, `kernel_size` and `sigma` as in the paper."""
    kappa: float | None
    """The contrast above which edges stay: 1/15 if mild, 1/10 if strong."""
    kernel_size: int | None
    """The Gaussian's odd width in pixels: 5 if mild, 9 if strong."""
    sigma: float | None
    """The Gaussian's deviation in pixels: 2.236 if mild, 3 if strong."""
    steps: int
    """The diffusion time, in the paper's steps of 0.2."""
    solver: Literal["fast", "explicit"]
    """fast reaches the same time in a fifth of the steps."""


class TrainKeywords(TypedDict, total=False):
    steps: int | None
    """How many steps the optimiser takes. Default: the paper's."""
    batch_size: int | None
    """The crops in each step of each process. Default: the paper's."""
    crop: Sides | None
    """The size of the training crops. Default: the paper's."""
    lr: float | None
    """The highest learning rate. Default: the paper's."""
    seed: int
    """Decides the initial weights, the order and the augmentation."""
    device: Literal["auto", "cpu", "cuda"]
    """auto takes a GPU if there is one."""
    precision: Literal["mixed", "float32"]
    """mixed uses 16 bits where the hardware is fast at them."""
    workers: int | None
    """Processes that load data. Default: from the cores."""
    checkpoint_every: int
    """Steps between checkpoints. One is also written every 5 minutes."""
    overwrite: bool
    """Start afresh where there is another run. Its model stays until the new one is finished."""
    data: Required[Text | Sequence[Text]]
    """Labelled shards."""
    model: Text | None
    """deeplabv3plus or deeplabv2 with -r18, -r50 or -r101; segformer or daformer with -b0 to -b5. Default: that of
    `init`, or deeplabv3plus-r50."""
    output: Required[Text]
    """The run's folder."""
    val: Text | None
    """Shards to score on, ten times during the run."""
    pretrained: bool | None
    """Start from an ImageNet backbone. Default: only with `uda`."""
    compile: bool | None
    """Use torch.compile. Default: on a GPU, from 10,000 supervised steps."""
    target: Text | Sequence[Text]
    """Shards to adapt to. Their labels are never read."""
    uda: Literal["dacs", "daformer", "hrda", "mic", "sepico", "source-only"] | None
    """How to adapt to `target`. source-only takes none: it is the baseline, with the schedule and crop of dacs."""
    masking: bool
    """Add MIC's masked consistency to any `uda` method."""
    weight: float | Sequence[float]
    """One for each `data`, which are then variants of one set: an epoch takes one of each image."""
    init: Text | None
    """Start from the weights of this run, or of its model's file."""
    augment: Literal["voronoi", "shuffle", "corrupt", "eed"] | None
    """Make a fresh twin of some crops at every step. The kind's own options are then taken too."""
    augment_share: float | None
    """The chance that a crop is augmented. Default: 0.5."""
    n: int
    """voronoi: Cells per image. shuffle: Cells per image."""
    p: float
    """voronoi: The chance that a cell is stylized."""
    styles: Text | None
    """voronoi: A folder of paintings. Default: the built-in styles."""
    stylizer: Text | None
    """voronoi: The paper's model (default with `styles`), the built-in one (default without), or your own."""
    alpha: float
    """voronoi: The strength of the style."""
    style_size: int
    """voronoi: Paintings' shorter side; 0 keeps their size."""
    scale: int
    """voronoi: Stylize at this many times the size, then scale back."""
    augment_precision: Literal["float32", "mixed"] | None
    """voronoi: mixed uses 16 bits where the hardware is fast at them. Default: mixed on a GPU, float32 on a CPU."""
    suite: Text
    """corrupt: The benchmark: geirhos has the Voronoi paper's 44 variants, and imagenet-c the 75 of ImageNet-C and
    Cityscapes-C. A plug-in may add others."""
    corruption: Text | Sequence[Text]
    """corrupt: Make only this corruption of the suite. geirhos has contrast, noise, noise-low-contrast, low-pass, high-
    pass, phase-noise. imagenet-c has gaussian-noise, shot-noise, impulse-noise, defocus-blur, glass-blur, motion-blur,
    zoom-blur, snow, frost, fog, brightness, contrast, elastic-transform, pixelate, jpeg-compression, speckle-noise,
    gaussian-blur, spatter, saturate. The last four are for validation, and are made only when they are asked for. A
    group such as blur, or validation, or all, stands for several."""
    severity: int | Sequence[int]
    """corrupt: Make only this severity of imagenet-c, from 1 to 5."""
    level: float | Sequence[float]
    """corrupt: Make a corruption of geirhos at this level, in place of the paper's levels."""
    mean: float | Sequence[float]
    """corrupt: The mean of red, green and blue, for low-pass and high-pass. By default it is Cityscapes' own, or
    measured."""
    frost: Text | None
    """corrupt: A folder of pictures for frost. By default, the five published ones are downloaded."""
    preset: Literal["mild", "strong"]
    """eed: Sets `kappa`, `kernel_size` and `sigma` as in the paper."""
    kappa: float | None
    """eed: The contrast above which edges stay: 1/15 if mild, 1/10 if strong."""
    kernel_size: int | None
    """eed: The Gaussian's odd width in pixels: 5 if mild, 9 if strong."""
    sigma: float | None
    """eed: The Gaussian's deviation in pixels: 2.236 if mild, 3 if strong."""
    augment_steps: int
    """eed: The diffusion time, in the paper's steps of 0.2."""
    solver: Literal["fast", "explicit"]
    """eed: fast reaches the same time in a fifth of the steps."""


class StylizerKeywords(TypedDict, total=False):
    steps: int | None
    """How many steps the optimiser takes. Default: the paper's."""
    batch_size: int | None
    """The crops in each step of each process. Default: the paper's."""
    crop: Sides | None
    """The size of the training crops. Default: the paper's."""
    lr: float | None
    """The highest learning rate. Default: the paper's."""
    seed: int
    """Decides the initial weights, the order and the augmentation."""
    device: Literal["auto", "cpu", "cuda"]
    """auto takes a GPU if there is one."""
    precision: Literal["mixed", "float32"]
    """mixed uses 16 bits where the hardware is fast at them."""
    workers: int | None
    """Processes that load data. Default: from the cores."""
    checkpoint_every: int
    """Steps between checkpoints. One is also written every 5 minutes."""
    overwrite: bool
    """Start afresh where there is another run. Its model stays until the new one is finished."""
    content: Required[Text]
    """A folder of photographs."""
    styles: Required[Text]
    """A folder of paintings."""
    output: Required[Text]
    """The run's folder. Its stylizer.safetensors is for `stylizer`."""
    encoder: Text | None
    """Keep this stylizer's encoder, and train a decoder for it. Default: train both."""
    width: int | None
    """Channels of a new encoder's first layer. Default: 16."""
    loss_network: Text | None
    """The timm ResNet that judges a new encoder. Default: resnet50.a1_in1k."""


class EvaluateKeywords(TypedDict, total=False):
    weights: Text | Sequence[Text]
    """Load this safetensors or PyTorch checkpoint into a function's network. Give one for each function, or several for
    a single function."""
    predictions: Text | Sequence[Text]
    """Score the PNG masks in this folder, which are named like the images."""
    name: Text | Sequence[Text]
    """Show the models, and then the predictions, under these names. Runs of one name are averaged."""
    data: Text | Sequence[Text]
    """Score on these labelled shards."""
    output: Text | None
    """Write the report into this folder."""
    join: Text | Sequence[Text]
    """Include the results of this earlier report, without scoring them again."""
    save_predictions: Text | None
    """Save each model's masks of `data` in this folder. The set needs no labels then."""
    prediction_ids: Literal["train", "stored"] | None
    """Masks hold train ids, which count from 0, or the values that are stored in the dataset's own label files. By
    default they are saved as train ids, and read as whichever they can be."""
    shape: Text | None
    """Score the shape bias, with this `kind='eed'` twin of `data`."""
    texture: Text | None
    """The shape bias also needs this `kind='shuffle'` twin."""
    shape_norm: float | None
    """CDSB's constant S, in percent. By default it is the paper's for the dataset."""
    texture_norm: float | None
    """CDSB's constant T, likewise."""
    calibrate: bool
    """Measure S and T, as the mean shape and texture mIoU of the report's models."""
    shape_oracle: Text | None
    """Measure S on the model of this name, which was trained on EED data."""
    texture_oracle: Text | None
    """Measure T on the model of this name, which was trained on shuffled data."""
    corruptions: bool
    """Score robustness, with the corruptions of `suite` applied in memory."""
    corrupted: Text | Sequence[Text]
    """Score robustness on this output of `kind='corrupt'`."""
    suite: Text | Sequence[Text]
    """Apply the corruptions of geirhos, which is the default, of imagenet-c, or of a plug-in."""
    corruption: Text | Sequence[Text]
    """Apply only this corruption or group. The word all adds those for validation."""
    severity: int | Sequence[int]
    """Apply only this severity of imagenet-c, from 1 to 5."""
    frost: Text | None
    """Take frost from the pictures in this folder, in place of the five published ones."""
    reference: Text | None
    """Give each model's corruption degradation (CD) against the model of this name."""
    seed: int
    """This decides all that is drawn for the corruptions in memory."""
    fgsm: bool
    """Score the untargeted and the least-likely FGSM attack."""
    resize: int | None
    """Scale each image's shorter side to this for the model, and score at the label's size."""
    window: Sides | None
    """Predict in windows of this size. By default, a model predicts as it was made to."""
    stride: Sides | None
    """Move the window by this much. By default it is three quarters of `window`."""
    whole: bool
    """Predict each image at once, whatever the model's default."""
    pad_to: int | None
    """Pad a network's input to multiples of this, and crop the result. By default, it is the least that works."""
    ignore_class: Text | Sequence[Text]
    """Leave this class out of the mIoU. For runs trained on SYNTHIA, that is automatic."""
    foreground: Text | Sequence[Text]
    """Count this class in a foreground mIoU, and the others in a background mIoU. PASCAL Context has its own."""
    overwrite: bool
    """Replace a report that has other scores or was edited, and other models' masks."""
    device: Literal["auto", "cpu", "cuda"]
    """Run the models here. auto takes a GPU if there is one."""
    precision: Literal["float32", "mixed"]
    """mixed uses 16 bits where the hardware is fast at them."""
