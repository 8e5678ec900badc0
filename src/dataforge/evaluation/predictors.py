"""What can be scored: our own runs, transformers models, and users' factories."""

import dataclasses
import importlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dataforge.core.errors import UsageError
from dataforge.datasets.profiles.registry import profile_of
from dataforge.models import checkpoint
from dataforge.models.inference import Inference
from dataforge.models.segmenter import Normalise, Segmenter
from dataforge.ops.resizing import resized
from dataforge.shards.reader import ShardSet
from dataforge.system.downloads import loading
from dataforge.system.messages import log


@dataclasses.dataclass(frozen=True)
class Predictor:
    name: str
    network: nn.Module  # N x 3 x H x W grey levels to logits
    classes: list[str] | None  # None if they have no names
    inference: Inference = Inference()
    unscored: frozenset[int] = frozenset()  # left out of the mIoU
    strict: bool = True  # whether its class names must equal the data's to the letter

    def logits(self, image: Tensor) -> Tensor:
        return self.inference.logits(self.network, image.float())


def load_predictor(name: str) -> Predictor:
    path = Path(name).expanduser()
    if path.is_file() or ((path / checkpoint.FILE).is_file() and not (path / "config.json").exists()):
        segmenter, card = checkpoint.load_model(path if path.is_file() else path / checkpoint.FILE)
        if card.step < card.steps:
            log.warning(f"{name} is unfinished: this is step {card.step} of {card.steps}.")
        return run_predictor(name, segmenter, card)
    if not path.exists() and re.fullmatch(r"[\w.]+:\w+", name):
        return _from_factory(name)
    if path.is_dir() and not (path / "config.json").exists():
        raise UsageError(f"`model` {name} holds neither a run's {checkpoint.FILE} nor a transformers config.json.")
    return _from_transformers(name)


def run_predictor(name: str, segmenter: Segmenter, card: checkpoint.ModelCard) -> Predictor:
    absent = [profile_of(data["layout"]).absent_classes for data in card.trained_on]
    unscored = frozenset(id for id, label in enumerate(card.classes) if all(label in names for names in absent))
    return Predictor(name, segmenter, card.classes, card.inference, unscored)


class _Foreign(nn.Module):
    """Normalises the input, and finds the logits in whatever the network returns."""

    def __init__(self, network: nn.Module, normalise: Normalise) -> None:
        super().__init__()
        self.network, self.normalise = network, normalise

    def forward(self, image: Tensor) -> Tensor:
        output = self.network(self.normalise(image).contiguous())
        if hasattr(output, "masks_queries_logits"):  # MaskFormer and its successors
            classes = output.class_queries_logits.softmax(-1)[..., :-1]
            masks = resized(output.masks_queries_logits, image.shape[2:]).sigmoid()  # in this order, as published
            return torch.einsum("nqc,nqhw->nchw", classes, masks).float().clamp(min=torch.finfo().tiny).log()
        logits = output.get("logits", output.get("out")) if isinstance(output, dict) else output
        if not isinstance(logits, Tensor) or logits.ndim != 4:
            raise UsageError('The model must return N x classes x H x W logits, alone or under "logits" or "out".')
        return logits


def _from_factory(name: str) -> Predictor:
    module, _, function = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        factory = getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"Cannot import `model` {name}: {error}.") from None
    if not isinstance(network := factory(), nn.Module):
        raise UsageError(f"`model` {name} must return a torch.nn.Module, not {type(network).__name__}.")
    classes: Any = getattr(network, "classes", None)
    named = isinstance(classes, list | tuple)
    return Predictor(name, _Foreign(network, Normalise()).eval(), list(classes) if named else None, strict=False)


def _from_transformers(name: str) -> Predictor:
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_FOR_UNIVERSAL_SEGMENTATION_MAPPING_NAMES as UNIVERSAL

    with loading(
        f"`model` {name}", "It is no run, no folder and no segmentation model on the hub that can be reached."
    ):
        universal = transformers.AutoConfig.from_pretrained(name).model_type in UNIVERSAL
        auto = (
            transformers.AutoModelForUniversalSegmentation
            if universal
            else transformers.AutoModelForSemanticSegmentation
        )
        network, report = auto.from_pretrained(name, output_loading_info=True, dtype=torch.float32)
    if report["missing_keys"]:
        raise UsageError(f"`model` {name} lacks weights such as {min(report['missing_keys'])}. Is it only a backbone?")
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        mean, deviation = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0] * 3, [1] * 3)
        normalise = Normalise(tuple(255.0 * value for value in mean), tuple(255.0 * value for value in deviation))
    except (OSError, AttributeError):
        log.warning(f"{name} does not say how to normalise images, so ImageNet's mean and deviation are used.")
        normalise = Normalise()
    names = [network.config.id2label[id] for id in range(network.config.num_labels)]
    return Predictor(name, _Foreign(network, normalise).eval(), None if names[0] == "LABEL_0" else names, strict=False)


def check_classes(model: str, classes: Sequence[str], data: ShardSet, *, strict: bool = True) -> None:
    theirs = data.manifest.class_names
    if data.manifest.has_unnamed_classes:
        agree = len(classes) >= len(theirs)
    elif strict or len(classes) != len(theirs):
        agree = list(classes) == theirs
    else:
        # Others spell a few names their own way ("tv", "motorbike"), but a name in another place is another order.
        ours, plain = (
            [re.sub(r"[\W_]+", "", name.split(",")[0].lower()) for name in names] for names in (classes, theirs)
        )
        differing = [name for name, other in zip(ours, plain) if name != other]
        agree = len(differing) <= len(ours) / 5 and not set(differing) & set(plain)
    if not agree:
        raise UsageError(
            f"{model} has other classes than {data.store}, so it cannot be scored there.\n"
            f"  model ({len(classes)}): {', '.join(classes[:20])}\n  data ({len(theirs)}): {', '.join(theirs[:20])}"
        )
