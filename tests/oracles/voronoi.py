"""Voronoi AdaIN as the paper states it: stylize the whole image once per cell, then mask.

The tests' oracle and the benchmark's baseline.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from dataforge.ops.adain import MIN_SIDE
from dataforge.ops.adain.network import Stylizer, adain


def nearest_site(sites: Sequence[Sequence[float]], width: int, height: int) -> np.ndarray:
    y, x = np.ogrid[:height, :width]
    return np.argmin([(x - site_x) ** 2 + (y - site_y) ** 2 for site_x, site_y in sites], axis=0)


@torch.no_grad()
def plain_loop(
    network: Stylizer,
    image: np.ndarray,
    cells: np.ndarray,
    paintings: Sequence[np.ndarray | None],
    alpha: float = 1.0,
    scale: int = 1,
) -> np.ndarray:
    """`paintings[i]` is cell i's style, or None to leave it alone. Pictures are uint8 H x W x 3."""
    device = next(network.parameters()).device

    def as_batch(picture: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(picture).to(device).permute(2, 0, 1)[None].contiguous() / 255

    content = functional.interpolate(as_batch(image), scale_factor=scale, mode="bilinear")
    height, width = content.shape[2:]
    content = functional.pad(content, (0, max(0, MIN_SIDE - width), 0, max(0, MIN_SIDE - height)), "replicate")
    result = image.copy()
    for cell, painting in enumerate(paintings):
        if painting is None:
            continue
        features = network.encoder(content)
        mixed = alpha * adain(features, network.encoder(as_batch(painting))) + (1 - alpha) * features
        stylized = functional.avg_pool2d(network.decoder(mixed)[..., :height, :width].clamp(0, 1), scale)
        pixels = (stylized[0] * 255).round().byte().permute(1, 2, 0).cpu().numpy()
        result[cells == cell] = pixels[cells == cell]
    return result


def random_stylizer(width: int, seed: int = 0) -> Stylizer:
    """Random weights whose activations are scaled like the published ones, and whose output spans 0..1."""
    torch.manual_seed(seed)
    network = Stylizer(width).requires_grad_(False)
    network.encoder[0].weight.copy_(255 * torch.eye(3).flip(0)[..., None, None])
    network.encoder[0].bias.copy_(torch.tensor([-103.9, -116.8, -123.7]))
    signal = functional.interpolate(torch.rand(1, 3, 16, 16), scale_factor=4, mode="bilinear")
    for module in [*network.encoder, *network.decoder]:
        if isinstance(module, torch.nn.Conv2d) and module.kernel_size == (3, 3):
            spread, centre = (0.2, 0.5) if module is network.decoder[-1] else (1, 0.3)
            module.weight.mul_(spread / module(signal).std(dim=(0, 2, 3))[:, None, None, None])
            module.bias.add_(centre - module(signal).mean(dim=(0, 2, 3)))
        signal = module(signal)
    return network.eval()
