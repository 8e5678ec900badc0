"""The backbones: timm's ResNets, and MiT. Each maps a normalised image to the features of its four stages."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from dataforge.models.mix_transformer import MiT
from dataforge.models.names import MIT_DEPTHS, RESNETS
from dataforge.system.downloads import loading

_REMEDY = "Run `dataforge fetch --backbone` where there is a network, or train from scratch with `pretrained=False`."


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
    """SegFormer's backbones B0 to B5."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.channels = [32, 64, 160, 256] if name == "b0" else [64, 128, 320, 512]
        self.net = MiT(self.channels, MIT_DEPTHS[name])
        if pretrained:
            with loading(f"nvidia/mit-{name}", _REMEDY):
                self.net.load_published(_hub_weights(f"nvidia/mit-{name}"))

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.net(image)


def _hub_weights(repository: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except EntryNotFoundError:  # most of them were published before safetensors
        return torch.load(hf_hub_download(repository, "pytorch_model.bin"), "cpu", weights_only=True)


def make_backbone(name: str, pretrained: bool) -> ResNet | MixTransformer:
    """One of `BACKBONE_NAMES`. With `pretrained`, its ImageNet weights are downloaded from the hub."""
    return (ResNet if name in RESNETS else MixTransformer)(name, pretrained)
