"""`model.safetensors`: a segmenter's weights, with all that is needed to rebuild and to judge it."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from dataforge.errors import UsageError
from dataforge.files import written_whole
from dataforge.models.inference import Inference
from dataforge.models.segmenter import Architecture, Segmenter, make_segmenter
from dataforge.settings import Size

FILE = "model.safetensors"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class ModelCard:
    architecture: Architecture
    inference: Inference
    classes: list[str]
    trained_on: list[dict[str, Any]]  # of each labelled set: dataset, layout, split, variant and hash
    step: int
    steps: int


def save_model(path: Path, segmenter: Segmenter, card: ModelCard) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in segmenter.state_dict().items()}
    described = json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(card)})
    with written_whole(path) as temporary:
        temporary.write_bytes(save(tensors, {"dataforge": described}))


def load_model(path: Path) -> tuple[Segmenter, ModelCard]:
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})["dataforge"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError):
        raise UsageError(f"{path} is not a whole model from `dataforge train`.") from None
    if (version := fields.pop("format_version")) != FORMAT_VERSION:
        raise UsageError(f"{path} has model format {version}. Upgrade dataforge to read it.")
    built = fields.pop("architecture")
    architecture = Architecture(**built | {"rates": tuple(built["rates"])})
    inference = Inference(**{name: size and Size(*size) for name, size in fields.pop("inference").items()})
    segmenter = make_segmenter(architecture)
    segmenter.load_state_dict(tensors)
    return segmenter.eval(), ModelCard(architecture, inference, **fields)
