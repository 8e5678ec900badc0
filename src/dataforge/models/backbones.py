"""Backbones from timm and transformers. Each maps a normalised image to the features of its four stages."""

import math

from torch import Tensor, nn

from dataforge.hub import loading
from dataforge.models.names import MIT_DEPTHS, RESNETS

_REMEDY = "Run `dataforge fetch --backbone` where there is a network, or train from scratch with --no-pretrained."


class ResNet(nn.Module):
    """R50 and R101 are the papers' dilated V1c networks. R18 stops at stride 16, a third of the work."""

    def __init__(self, name: str, pretrained: bool) -> None:
        import timm

        super().__init__()
        self.stride = 16 if name == "r18" else 8
        with loading(f"timm/{RESNETS[name]}", _REMEDY):
            self.net = timm.create_model(
                RESNETS[name], pretrained, features_only=True, out_indices=(1, 2, 3, 4), output_stride=self.stride
            )
        self.channels: list[int] = self.net.feature_info.channels()  # type: ignore[operator, union-attr]

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.net(image)


class MixTransformer(nn.Module):
    def __init__(self, name: str, pretrained: bool) -> None:
        from transformers import SegformerConfig, SegformerModel

        super().__init__()
        self.channels = [32, 64, 160, 256] if name == "b0" else [64, 128, 320, 512]
        config = SegformerConfig(depths=list(MIT_DEPTHS[name]), hidden_sizes=self.channels, drop_path_rate=0.1)
        with loading(f"nvidia/mit-{name}", _REMEDY):
            self.net = (
                SegformerModel.from_pretrained(f"nvidia/mit-{name}", config=config)
                if pretrained
                else SegformerModel(config)
            )
        for module_name, module in self.net.named_modules():
            if isinstance(module, nn.Conv2d) and not pretrained:  # as MiT's authors do; transformers uses 0.02 for all
                fan_out = math.prod(module.kernel_size) * module.out_channels // module.groups
                nn.init.normal_(module.weight, std=math.sqrt(2 / fan_out))
            # The published blocks and stage ends use 1e-6; transformers leaves every norm at 1e-5.
            if isinstance(module, nn.LayerNorm) and not (
                "patch_embeddings" in module_name or "reduction" in module_name
            ):
                module.eps = 1e-6

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [image]
        for stage in self.net.stages:
            features.append(stage(features[-1]))
        return features[1:]


def make_backbone(name: str, pretrained: bool) -> ResNet | MixTransformer:
    return (ResNet if name in RESNETS else MixTransformer)(name, pretrained)
