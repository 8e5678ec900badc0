"""Loads the networks that `models` has found."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import diffusers
import torch
import transformers

from dataforge.kinds.diffusion.models import Folder, Models
from dataforge.system.downloads import loading


class Networks(NamedTuple):
    """The loaded models. Which of them there are depends on the control."""

    pipeline: Any
    controlnet: Any  # or None
    depth: Any  # or None
    depth_processor: Any


def load_networks(models: Models, dtype: torch.dtype) -> Networks:
    """Loads them on the CPU, in `dtype`."""
    for logging in (diffusers.utils.logging, transformers.utils.logging):
        logging.disable_progress_bar()
    library: Any = diffusers

    def load(network: Any, folder: Folder) -> Any:
        return network.from_pretrained(folder.path, variant=folder.variant, **{dtype_keyword(network): dtype})

    remedy = "Check `model` and `controlnet`, or download them with `dataforge fetch`."
    with loading("the diffusion models", remedy), _old_processor_names():
        if not models.controlnet:
            pipeline = load(library.StableDiffusionDepth2ImgPipeline, models.model)
            return Networks(pipeline, None, pipeline.depth_estimator, pipeline.feature_extractor)
        pipeline = load(library.StableDiffusionPipeline, models.model)
        controlnet = load(library.ControlNetModel, models.controlnet)
        if not models.depth_model:
            return Networks(pipeline, controlnet, None, None)
        depth = load(transformers.AutoModelForDepthEstimation, models.depth_model)
        return Networks(
            pipeline, controlnet, depth, transformers.AutoImageProcessor.from_pretrained(models.depth_model.path)
        )


def dtype_keyword(network: type) -> str:
    """What `from_pretrained` calls the precision. Both libraries renamed it, and diffusers ignores the other name."""
    library, renamed_in = (
        (diffusers, (0, 44)) if network.__module__.startswith("diffusers") else (transformers, (4, 56))
    )
    version = tuple(int(part) for part in library.__version__.split(".")[:2])
    return "dtype" if version >= renamed_in else "torch_dtype"


@contextlib.contextmanager
def _old_processor_names() -> Iterator[None]:
    """An older pipeline names a `FeatureExtractor`, which diffusers looks up and transformers no longer has."""
    renamed: dict[str, Any] = {
        "DPTFeatureExtractor": transformers.DPTImageProcessor,
        "CLIPFeatureExtractor": transformers.CLIPImageProcessor,
    }
    with mock.patch.multiple("transformers", create=True, **renamed):
        yield
