"""As much of the diffusion model as a CPU can check in a second."""

import copy
from typing import Any

import torch

from dataforge.kinds.checks import Check
from dataforge.kinds.diffusion.attention import fastest_attention


@torch.no_grad()
def check_block(block: Any, device: torch.device, dtype: torch.dtype) -> Check:
    """Runs a U-Net's first block on `device`, where it is, and on the CPU: convolutions, norms and attention."""
    first, attention = block.resnets[0], block.attentions[0].transformer_blocks[0].attn2
    shapes = (2, first.in_channels, 16, 16), (2, first.time_emb_proj.in_features), (2, 77, attention.to_k.in_features)
    random = torch.Generator().manual_seed(0)
    latents, time, text = (torch.randn(shape, generator=random) for shape in shapes)
    inputs = latents.contiguous(memory_format=torch.channels_last), time, text
    expected = copy.deepcopy(block).to("cpu", torch.float32)(*inputs)[0]
    with fastest_attention():
        found = block(*(values.to(device, dtype) for values in inputs))[0].float().cpu()
    return Check.compare("a block of the U-Net", found.numpy(), expected.numpy(), 35, peak=float(expected.std()))


def check_random_block(device: str) -> Check:
    """The same with random weights, for where no model is at hand."""
    from diffusers.models.unets.unet_2d_blocks import CrossAttnDownBlock2D

    dtype = torch.float32 if device == "cpu" else torch.float16
    block = CrossAttnDownBlock2D(128, 128, temb_channels=64, num_attention_heads=2, cross_attention_dim=64)
    block = block.eval().to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return check_block(block, torch.device(device), dtype)
