"""Segmentation models in the format of transformers, from a folder or from the Hugging Face hub."""

from torch import nn

from dataforge.core.errors import UsageError
from dataforge.models.segmenter import Normalise
from dataforge.system.downloads import loading
from dataforge.system.messages import log


def load_pretrained(name: str) -> tuple[nn.Module, Normalise]:
    """The network, and the normalisation that its image processor has."""
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_FOR_UNIVERSAL_SEGMENTATION_MAPPING_NAMES as UNIVERSAL

    remedy = "It is no run, no folder and no segmentation model on the hub that can be reached."
    with loading(f"`model` {name}", remedy):
        if transformers.AutoConfig.from_pretrained(name).model_type in UNIVERSAL:
            load = transformers.AutoModelForUniversalSegmentation.from_pretrained
        else:
            load = transformers.AutoModelForSemanticSegmentation.from_pretrained
        network, report = load(name, output_loading_info=True)
    if report["missing_keys"]:
        raise UsageError(f"`model` {name} lacks weights such as {min(report['missing_keys'])}. Is it only a backbone?")
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        mean, deviation = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0] * 3, [1] * 3)
    except (OSError, AttributeError):
        log.warning(f"{name} does not say how to normalise images, so ImageNet's mean and deviation are used.")
        return network, Normalise()
    return network, Normalise(tuple(255.0 * value for value in mean), tuple(255.0 * value for value in deviation))
