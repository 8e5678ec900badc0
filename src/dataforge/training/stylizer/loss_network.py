"""The frozen network that judges style and content when a stylizer's encoder is itself being trained."""

import torch
from torch import Tensor, nn

from dataforge.core.errors import UsageError
from dataforge.models.segmenter import Normalise
from dataforge.system.compute import average
from dataforge.system.downloads import loading


class LossNetwork(nn.Module):
    """Five taps of a ResNet at twice its usual resolution: pixels, stem, layers 1 and 2, and two blocks of 3."""

    def __init__(self, name: str) -> None:
        import timm

        super().__init__()
        with loading(f"the loss network {name}", "Run it once where there is a network, or give `encoder`."):
            resnet = timm.create_model(name, pretrained=True)
        if not isinstance(resnet, timm.models.ResNet) or not isinstance(resnet.conv1, nn.Conv2d):
            raise UsageError(f"`loss_network` {name} is not a plain timm ResNet, such as resnet50.a1_in1k.")
        resnet.conv1.stride = (1, 1)
        self.stages = nn.ModuleList(
            [
                nn.Identity(),
                nn.Sequential(Normalise(), *map(resnet.get_submodule, ("conv1", "bn1", "act1"))),
                nn.Sequential(nn.AvgPool2d(2), resnet.get_submodule("layer1")),
                resnet.get_submodule("layer2"),
                nn.Sequential(*list(resnet.get_submodule("layer3").children())[:2]),
            ]
        ).eval()
        widths = [tap.shape[1] for tap in self._raw_taps(torch.zeros(1, 3, 32, 32))]
        self.scales = nn.ParameterList(torch.ones(width, 1, 1) for width in widths)
        self.requires_grad_(False)

    def train(self, mode: bool = True) -> "LossNetwork":
        """Stays in eval mode, since it is frozen."""
        return super().train(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        """`image` is in 0..1. Each channel has an RMS of about 1 over the data."""
        return [tap.float() / scale for tap, scale in zip(self._raw_taps(image), self.scales)]

    @torch.no_grad()
    def calibrate(self, images: Tensor) -> None:
        """Measures each channel's RMS on N x 3 x H x W `images` in 0..1."""
        squares = [[tap.float().square().mean((0, 2, 3)) for tap in self._raw_taps(part)] for part in images.split(8)]
        for scale, parts in zip(self.scales, zip(*squares)):
            rms = torch.stack(parts).mean(0).sqrt()
            scale.copy_((rms + 0.1 * rms.mean() + 1e-6).view_as(scale))
        average(list(self.scales))

    def _raw_taps(self, image: Tensor) -> list[Tensor]:
        taps = [image * 255]
        for stage in self.stages:
            taps.append(stage(taps[-1]))
        return taps[1:]
