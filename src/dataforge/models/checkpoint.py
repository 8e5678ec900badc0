"""`model.safetensors`: a segmenter's weights, with all that is needed to rebuild and to judge it."""

import dataclasses
import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dataforge.core.errors import UsageError
from dataforge.core.size import Size
from dataforge.models.inference import Inference
from dataforge.models.segmenter import Architecture, Segmenter, make_segmenter

FILE = "model.safetensors"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class ModelCard:
    """What a model's file says besides its weights."""

    architecture: Architecture
    inference: Inference
    classes: list[str]
    trained_on: list[dict[str, Any]]  # of each labelled set: dataset, layout, split, variant and hash
    step: int
    steps: int


def model_file(segmenter: Segmenter, card: ModelCard) -> bytes:
    """The bytes of `model.safetensors`."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in segmenter.state_dict().items()}
    fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(card), "checksum": _checksum(tensors)}
    return save(tensors, {"dataforge": json.dumps(fields)})


def _checksum(tensors: dict[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def load_model(path: Path) -> tuple[Segmenter, ModelCard]:
    """The segmenter, in eval mode, and its card. Raises `UsageError` if the file is damaged or is no such model."""
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})["dataforge"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError):
        raise UsageError(f"{path} is not a whole model from `dataforge train`.") from None
    if (version := fields.pop("format_version")) != FORMAT_VERSION:
        raise UsageError(f"{path} has model format {version}. Upgrade dataforge to read it.")
    if (checksum := fields.pop("checksum", None)) is not None and checksum != _checksum(tensors):
        raise UsageError(f"{path} is damaged. Copy it again, or run the command that made it with `overwrite=True`.")
    built = fields.pop("architecture")
    architecture = Architecture(**built | {"rates": tuple(built["rates"])})
    inference = Inference(**{name: size and Size(*size) for name, size in fields.pop("inference").items()})
    segmenter = make_segmenter(architecture)
    segmenter.load_state_dict(tensors)
    return segmenter.eval(), ModelCard(architecture, inference, **fields)
