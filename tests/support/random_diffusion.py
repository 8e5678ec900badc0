"""Saves diffusion models with random weights: full-size for the benchmark, or tiny for the tests."""

import json
import string
import tempfile
from pathlib import Path

import diffusers
import torch
import transformers


def tokenizer() -> transformers.CLIPTokenizer:
    """Spells letter by letter, so its prompts reach the limit sooner than CLIP's."""
    letters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
        Path(folder, "merges.txt").write_text("#version: 0.2\n")
        return transformers.CLIPTokenizer.from_pretrained(folder, model_max_length=77)


def unet(channels: int, tiny: bool) -> diffusers.UNet2DConditionModel:
    if not tiny:
        return diffusers.UNet2DConditionModel(
            sample_size=64,
            in_channels=channels,
            attention_head_dim=(5, 10, 20, 20),
            cross_attention_dim=1024,
            use_linear_projection=True,
        )
    return diffusers.UNet2DConditionModel(
        sample_size=64,
        in_channels=channels,
        block_out_channels=(16, 32),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=16,
        attention_head_dim=2,
        norm_num_groups=4,
    )


def shared_parts(tiny: bool) -> dict[str, object]:
    width, layers, heads = (16, 1, 2) if tiny else (1024, 23, 16)
    text = transformers.CLIPTextConfig(
        vocab_size=256 if tiny else 49408,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        hidden_act="gelu",
        bos_token_id=0,
        eos_token_id=1,
    )
    return {
        "vae": diffusers.AutoencoderKL(
            block_out_channels=(8, 8, 8, 8) if tiny else (128, 256, 512, 512),
            layers_per_block=1 if tiny else 2,
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            norm_num_groups=4 if tiny else 32,
        ),
        "text_encoder": transformers.CLIPTextModel(text),
        "tokenizer": tokenizer(),
        "scheduler": diffusers.DDIMScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            clip_sample=False,
            set_alpha_to_one=False,
            steps_offset=1,
        ),
    }


def depth_parts(tiny: bool) -> tuple[transformers.DPTForDepthEstimation, transformers.DPTImageProcessor]:
    if tiny:
        config = transformers.DPTConfig(
            image_size=64,
            hidden_size=16,
            intermediate_size=32,
            num_hidden_layers=4,
            num_attention_heads=2,
            backbone_out_indices=[0, 1, 2, 3],
            neck_hidden_sizes=[8, 8, 16, 16],
            fusion_hidden_size=16,
            initializer_range=0.2,
        )
    else:
        config = transformers.DPTConfig(
            is_hybrid=True, neck_hidden_sizes=[256, 512, 768, 768], reassemble_factors=[1, 1, 1, 0.5]
        )
    network = transformers.DPTForDepthEstimation(config)
    # Weights of both signs would leave the last ReLU at 0 everywhere, and the depth constant.
    last = [module for module in network.head.modules() if isinstance(module, torch.nn.Conv2d)][-1]
    last.weight.data.abs_()
    return network, transformers.DPTImageProcessor(size={"height": config.image_size, "width": config.image_size})


def save_depth_to_image(folder: Path, tiny: bool, dtype: torch.dtype = torch.float32) -> Path:
    torch.manual_seed(0)
    estimator, processor = depth_parts(tiny)
    diffusers.StableDiffusionDepth2ImgPipeline(
        unet=unet(5, tiny), depth_estimator=estimator, feature_extractor=processor, **shared_parts(tiny)
    ).to(dtype=dtype).save_pretrained(folder)
    return folder


def save_tiny_controlnet(folder: Path) -> Path:
    """Writes `model`, `controlnet` and `depth`."""
    torch.manual_seed(1)
    base = unet(4, tiny=True)
    diffusers.StableDiffusionPipeline(
        unet=base, safety_checker=None, feature_extractor=None, requires_safety_checker=False, **shared_parts(True)
    ).save_pretrained(folder / "model")
    controlnet = diffusers.ControlNetModel.from_unet(base, conditioning_embedding_out_channels=(4, 4, 8, 8))
    for parameter in [
        *controlnet.controlnet_cond_embedding.parameters(),
        *controlnet.controlnet_down_blocks.parameters(),
    ]:
        torch.nn.init.normal_(parameter, std=0.25)  # a new ControlNet starts at zero, and would do nothing
    controlnet.save_pretrained(folder / "controlnet")
    for part in depth_parts(tiny=True):
        part.save_pretrained(folder / "depth")
    return folder
