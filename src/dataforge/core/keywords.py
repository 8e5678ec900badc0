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
    """Read this split, or with the word all, every one. Default: train, or the only split."""
    layout: Text | None
    """Read the input in this layout or format, such as coco or cityscapes, if its files do not tell."""
    labels: Text | None
    """Take the labels from this folder of masks, which are named like the images."""
    classes: Text | None
    """Take the classes from this file, whatever the dataset says. Each line has a name, and its stored value or
    colour."""
    ignore: int | Text | Sequence[int | Text]
    """Leave these pixels out of training and scores. Give a stored value, a colour as R,G,B, or a class's name."""
    threshold: int | None
    """Read masks as two classes: stored values from this one up are class 1."""
    image_suffix: Text | None
    """Cut this from the end of an image's name before pairing it."""
    label_suffix: Text | None
    """Cut this from the end of a mask's name before pairing it."""
    white_level: float | None
    """In images of more than 8 bits, scale this stored value to 255."""
    resize: int | None
    """First scale each image so that its shorter side has this many pixels."""
    crop: Sides | None
    """Cut each image's centre to this size, after any `resize`."""
    seed: int
    """This and a sample's name decide all that is random about its twin."""
    limit: int | None
    """Make only this many samples, from all over the dataset."""
    subset_seed: int | None
    """Draw the samples of `limit` at random with this seed. A smaller limit gives a part of a larger one."""
    shard_size: int | None
    """Put this many samples into each shard. By default, it follows from the input's size."""
    format: Literal["png", "jpg", "webp"]
    """Store the images in this format. Only jpg is lossy."""
    overwrite: bool
    """Replace a set of other settings or input, once the new one is whole."""
    skip_bad: bool
    """Finish without unpaired files and failed samples, and list them."""
    device: Literal["auto", "cpu", "cuda"]
    """Work on this kind of device. auto takes GPUs if there are any."""
    workers: int | None
    """Start this many worker processes. 0 works in this process, without Ray. By default, there is one for each GPU, or
    as many as fit."""
    address: Text | None
    """Join the Ray cluster at this address. By default, a private local Ray is started."""
    part: Text | None
    """Make only every N-th shard, from number I, which counts from 0. This is for job arrays."""
    timeout: float
    """Count a worker as lost after this many seconds without progress."""
    traceback: bool
    """Show the traceback of an unexpected error in a kind, also from a worker."""
    dry_run: bool
    """Estimate counts, disk and time from a few samples, and write no shards."""
    n: int
    """voronoi: Divide each image into this many cells. shuffle: Divide each image into this many cells."""
    p: float
    """voronoi: Stylize each cell with this chance, and leave it as it is otherwise."""
    styles: Text | None
    """voronoi: Take the styles from this folder of paintings. Default: the built-in styles."""
    stylizer: Text | None
    """voronoi: Stylize with the Voronoi paper's network, the small built-in one, or your own. Default: vgg19 with
    `styles`, and compact without."""
    alpha: float
    """voronoi: Apply each style at this strength, from 0 to 1."""
    style_size: int
    """voronoi: Scale each painting's shorter side to this many pixels. 0 keeps its size."""
    scale: int | float | None
    """voronoi: Stylize at this many times the image's size, and scale back. It keeps small objects from dissolving.
    diffusion: Work at this many times the image's size. Default: 0.5 above 1,500 pixels wide, else 1."""
    precision: Literal["float32", "mixed"] | None
    """voronoi: Compute in this precision. mixed uses 16 bits where the hardware is fast at them. Default: mixed on a
    GPU, float32 on a CPU."""
    preset: Literal["mild", "strong"]
    """eed: Set `kappa`, `kernel_size` and `sigma` as the Voronoi paper does under this name."""
    kappa: float | None
    """eed: Keep edges whose contrast is above this. Default: 1/15 if mild, 1/10 if strong."""
    kernel_size: int | None
    """eed: Look for edges after a Gaussian blur of this odd width, in pixels. Default: 5 if mild, 9 if strong."""
    sigma: float | None
    """eed: Look for edges after a Gaussian blur of this deviation, in pixels. Default: 2.236 if mild, 3 if strong."""
    steps: int
    """eed: Smooth for this many time steps of 0.2. More steps remove more texture. diffusion: Divide the denoising into
    this many steps, of which the share `strength` is run."""
    solver: Literal["fast", "explicit"]
    """eed: Solve the diffusion in this way. explicit takes every step, and fast reaches the same time in a fifth as
    many."""
    suite: Text
    """corrupt: Make this benchmark's corruptions. geirhos has the Voronoi paper's 44 variants, and imagenet-c the 75 of
    ImageNet-C and Cityscapes-C. A plug-in may add others."""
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
    """corrupt: Give low-pass and high-pass this mean of red, green and blue, as three values from 0 to 1. By default,
    it is Cityscapes' own, or measured."""
    frost: Text | None
    """corrupt: Cut frost from the pictures in this folder. By default, the five published ones are downloaded."""
    control: Literal["depth", "controlnet-depth", "controlnet-seg", "controlnet-canny"]
    """diffusion: Hold the scene in place by its depth, its label or its edges."""
    model: Text | None
    """diffusion: Paint with this hub model or folder. Default: Stable Diffusion 2 depth, or 1.5 for a ControlNet."""
    controlnet: Text | None
    """diffusion: Use this ControlNet, from the hub or a folder. Default: the published one for `control`."""
    depth_model: Text | None
    """diffusion: Estimate the depth for controlnet-depth with this model. Default: MiDaS DPT-Hybrid."""
    strength: float
    """diffusion: Replace this much of the image by noise, from 0 to 1, before it is repainted."""
    guidance: float
    """diffusion: Follow the prompt this strongly, by classifier-free guidance. 1 turns that off."""
    locations: Literal["base", "extended"]
    """diffusion: Name these places in the prompts. base has Europe and Germany, and extended adds the USA, China and
    India."""
    conditions: bool
    """diffusion: End each prompt with a kind of weather, light or season."""
    rare_class: bool
    """diffusion: Add the class that has been named least to each prompt."""
    words: Text | None
    """diffusion: Take the prompts' words from this TOML file."""
    keep_labels: bool
    """diffusion: Keep the source's labels, although objects may move or vanish."""
    compile: bool | None
    """diffusion: Speed the model up with torch.compile. By default, a GPU does so if it has 500 images or more to
    make."""


class VoronoiKeywords(TypedDict, total=False):
    n: int
    """Divide each image into this many cells."""
    p: float
    """Stylize each cell with this chance, and leave it as it is otherwise."""
    styles: Text | None
    """Take the styles from this folder of paintings. Default: the built-in styles."""
    stylizer: Text | None
    """Stylize with the Voronoi paper's network, the small built-in one, or your own. Default: vgg19 with `styles`, and
    compact without."""
    alpha: float
    """Apply each style at this strength, from 0 to 1."""
    style_size: int
    """Scale each painting's shorter side to this many pixels. 0 keeps its size."""
    scale: int
    """Stylize at this many times the image's size, and scale back. It keeps small objects from dissolving."""
    precision: Literal["float32", "mixed"] | None
    """Compute in this precision. mixed uses 16 bits where the hardware is fast at them. Default: mixed on a GPU,
    float32 on a CPU."""


class ShuffleKeywords(TypedDict, total=False):
    n: int
    """Divide each image into this many cells."""


class CorruptKeywords(TypedDict, total=False):
    suite: Text
    """Make this benchmark's corruptions. geirhos has the Voronoi paper's 44 variants, and imagenet-c the 75 of
    ImageNet-C and Cityscapes-C. A plug-in may add others."""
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
    """Give low-pass and high-pass this mean of red, green and blue, as three values from 0 to 1. By default, it is
    Cityscapes' own, or measured."""
    frost: Text | None
    """Cut frost from the pictures in this folder. By default, the five published ones are downloaded."""


class EEDKeywords(TypedDict, total=False):
    preset: Literal["mild", "strong"]
    """Set `kappa`, `kernel_size` and `sigma` as the Voronoi paper does under this name."""
    kappa: float | None
    """Keep edges whose contrast is above this. Default: 1/15 if mild, 1/10 if strong."""
    kernel_size: int | None
    """Look for edges after a Gaussian blur of this odd width, in pixels. Default: 5 if mild, 9 if strong."""
    sigma: float | None
    """Look for edges after a Gaussian blur of this deviation, in pixels. Default: 2.236 if mild, 3 if strong."""
    steps: int
    """Smooth for this many time steps of 0.2. More steps remove more texture."""
    solver: Literal["fast", "explicit"]
    """Solve the diffusion in this way. explicit takes every step, and fast reaches the same time in a fifth as many."""


class TrainKeywords(TypedDict, total=False):
    steps: int | None
    """Train for this many steps of the optimiser. Default: the paper's."""
    batch_size: int | None
    """Take this many crops in each step of each process. Default: the paper's."""
    crop: Sides | None
    """Train on crops of this size. Default: the paper's."""
    lr: float | None
    """Start the learning rate's decay from this value. Default: the paper's."""
    seed: int
    """This decides the initial weights, the order and the augmentation."""
    device: Literal["auto", "cpu", "cuda"]
    """Train on this kind of device. auto takes a GPU if there is one."""
    precision: Literal["mixed", "float32"]
    """Compute in this precision. mixed uses 16 bits where the hardware is fast at them."""
    workers: int | None
    """Load data in this many processes. By default, it follows from the number of cores."""
    checkpoint_every: int
    """Write a checkpoint after this many steps. One is also written every 5 minutes."""
    overwrite: bool
    """Start afresh where there is another run. Its model stays until the new one is finished."""
    data: Required[Text | Sequence[Text]]
    """Train on these labelled shards."""
    model: Text | None
    """Train this network: deeplabv3plus or deeplabv2 with -r18, -r50 or -r101, or segformer or daformer with -b0 to
    -b5. Default: that of `init`, or deeplabv3plus-r50."""
    output: Required[Text]
    """Write the model, checkpoints and logs into this folder."""
    val: Text | None
    """Score the model on these shards, ten times during the run."""
    optimizer: Literal["sgd", "adamw"] | None
    """Train with this optimiser and its schedule. adamw learns much faster in a short run. Default: the paper's."""
    pretrained: bool | None
    """Start from an ImageNet backbone. Default: only with `uda`."""
    compile: bool | None
    """Speed the model up with torch.compile. By default, a GPU does so from 10,000 supervised steps."""
    target: Text | Sequence[Text]
    """Adapt to the images in these shards. Their labels are never read."""
    uda: Literal["dacs", "daformer", "hrda", "mic", "sepico", "source-only"] | None
    """Adapt to `target` by this method of unsupervised domain adaptation. source-only is the baseline: it takes no
    target, and has the schedule and crop of dacs."""
    masking: bool
    """Add masked image consistency (MIC) to any `uda` method."""
    weight: float | Sequence[float]
    """Give one weight for each `data`, which are then variants of one set. An epoch takes each image once, from a set
    that is drawn by these weights."""
    init: Text | None
    """Start from the weights of this run, or of its model's file."""
    freeze_batch_norm: bool
    """Keep BatchNorm's statistics as they are in `init`. That steadies training on a mix with twins."""
    augment: Literal["voronoi", "shuffle", "corrupt", "eed"] | None
    """Make a fresh twin of some crops at every step. The kind's own options are then taken too."""
    augment_share: float | None
    """Give each crop this chance to be changed by `augment`. Default: 0.5."""
    n: int
    """voronoi: Divide each image into this many cells. shuffle: Divide each image into this many cells."""
    p: float
    """voronoi: Stylize each cell with this chance, and leave it as it is otherwise."""
    styles: Text | None
    """voronoi: Take the styles from this folder of paintings. Default: the built-in styles."""
    stylizer: Text | None
    """voronoi: Stylize with the Voronoi paper's network, the small built-in one, or your own. Default: vgg19 with
    `styles`, and compact without."""
    alpha: float
    """voronoi: Apply each style at this strength, from 0 to 1."""
    style_size: int
    """voronoi: Scale each painting's shorter side to this many pixels. 0 keeps its size."""
    scale: int
    """voronoi: Stylize at this many times the image's size, and scale back. It keeps small objects from dissolving."""
    augment_precision: Literal["float32", "mixed"] | None
    """voronoi: Compute in this precision. mixed uses 16 bits where the hardware is fast at them. Default: mixed on a
    GPU, float32 on a CPU."""
    suite: Text
    """corrupt: Make this benchmark's corruptions. geirhos has the Voronoi paper's 44 variants, and imagenet-c the 75 of
    ImageNet-C and Cityscapes-C. A plug-in may add others."""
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
    """corrupt: Give low-pass and high-pass this mean of red, green and blue, as three values from 0 to 1. By default,
    it is Cityscapes' own, or measured."""
    frost: Text | None
    """corrupt: Cut frost from the pictures in this folder. By default, the five published ones are downloaded."""
    preset: Literal["mild", "strong"]
    """eed: Set `kappa`, `kernel_size` and `sigma` as the Voronoi paper does under this name."""
    kappa: float | None
    """eed: Keep edges whose contrast is above this. Default: 1/15 if mild, 1/10 if strong."""
    kernel_size: int | None
    """eed: Look for edges after a Gaussian blur of this odd width, in pixels. Default: 5 if mild, 9 if strong."""
    sigma: float | None
    """eed: Look for edges after a Gaussian blur of this deviation, in pixels. Default: 2.236 if mild, 3 if strong."""
    augment_steps: int
    """eed: Smooth for this many time steps of 0.2. More steps remove more texture."""
    solver: Literal["fast", "explicit"]
    """eed: Solve the diffusion in this way. explicit takes every step, and fast reaches the same time in a fifth as
    many."""


class StylizerKeywords(TypedDict, total=False):
    steps: int | None
    """Train for this many steps of the optimiser. Default: the paper's."""
    batch_size: int | None
    """Take this many crops in each step of each process. Default: the paper's."""
    crop: Sides | None
    """Train on crops of this size. Default: the paper's."""
    lr: float | None
    """Start the learning rate's decay from this value. Default: the paper's."""
    seed: int
    """This decides the initial weights, the order and the augmentation."""
    device: Literal["auto", "cpu", "cuda"]
    """Train on this kind of device. auto takes a GPU if there is one."""
    precision: Literal["mixed", "float32"]
    """Compute in this precision. mixed uses 16 bits where the hardware is fast at them."""
    workers: int | None
    """Load data in this many processes. By default, it follows from the number of cores."""
    checkpoint_every: int
    """Write a checkpoint after this many steps. One is also written every 5 minutes."""
    overwrite: bool
    """Start afresh where there is another run. Its model stays until the new one is finished."""
    content: Required[Text]
    """Learn to stylize the photographs in this folder."""
    styles: Required[Text]
    """Learn from the paintings in this folder."""
    output: Required[Text]
    """Write the run into this folder. Its stylizer.safetensors is what `stylizer` takes."""
    encoder: Text | None
    """Keep this stylizer's encoder, and train a decoder for it. Default: train both."""
    width: int | None
    """Give a new encoder's first layer this many channels. Default: 16."""
    loss_network: Text | None
    """Compute a new encoder's losses with this timm ResNet. Default: resnet50.a1_in1k."""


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
    """Score the shape bias (CDSB), with this twin of `data` that `kind='eed'` made."""
    texture: Text | None
    """Score the shape bias with this twin of `data` too, which `kind='shuffle'` made."""
    shape_norm: float | None
    """Divide the mIoU on `shape` by this, in percent, for the shape bias. By default, it is the Voronoi paper's
    constant for the dataset."""
    texture_norm: float | None
    """Divide the mIoU on `texture` by this, in percent, for the shape bias. By default, it is the Voronoi paper's
    constant for the dataset."""
    calibrate: bool
    """Measure `shape_norm` and `texture_norm`, as the means over the report's models."""
    shape_oracle: Text | None
    """Measure `shape_norm` on the model of this name, which was trained on edge-enhancing diffusion (EED) twins."""
    texture_oracle: Text | None
    """Measure `texture_norm` on the model of this name, which was trained on shuffled twins."""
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
    """Score attacks by the fast gradient sign method: untargeted, and towards the least likely class."""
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
    """Compute in this precision. mixed uses 16 bits where the hardware is fast at them."""
