"""The Mix Transformer (MiT) of SegFormer (Xie et al., 2021, section 3.1).

The names and the order of the modules here are part of the checkpoint format, and must not change.
"""

import math
import re
from collections.abc import Mapping, Sequence

from torch import Tensor, nn
from torch.nn import functional

# By stage, from the paper's table of sizes. They are the same for all of B0 to B5.
_HEADS = (1, 2, 5, 8)
_REDUCTIONS = (8, 4, 2, 1)  # of each side, for the keys and values
_PATCHES = ((7, 4), (3, 2), (3, 2), (3, 2))  # size and stride
_EXPANSION = 4
# From the authors' code:
_DEEPEST_DROP_RATE = 0.1  # of stochastic depth, which grows from 0 in the first block
_BLOCK_NORM_EPSILON = 1e-6  # the norms after a convolution keep PyTorch's 1e-5

# From the names in the files that NVIDIA publishes as nvidia/mit-b*, to those here.
_PUBLISHED_NAMES = {
    r"^(segformer\.)?encoder\.patch_embeddings\.(\d+)": r"stages.\2.patch_embeddings",
    r"^(segformer\.)?encoder\.block\.(\d+)": r"stages.\2.blocks",
    r"^(segformer\.)?encoder\.layer_norm\.(\d+)": r"stages.\2.layer_norm",
    r"self\.(q)uery|self\.(k)ey|self\.(v)alue|(o)utput\.dense": r"\1\2\3\4_proj",
    r"self\.sr": "sequence_reduction.sequence_reduction",
    r"self\.layer_norm": "sequence_reduction.layer_norm",
    r"mlp\.dense": "mlp.fc",
    r"layer_norm_1": "layernorm_before",
    r"layer_norm_2": "layernorm_after",
}


def _channels_last(maps: Tensor) -> Tensor:
    """N x C x H x W to N x H x W x C, the layout of every tensor between the blocks."""
    return maps.permute(0, 2, 3, 1)


def _channels_first(tokens: Tensor) -> Tensor:
    return tokens.permute(0, 3, 1, 2)


class _Attention(nn.Module):
    """Self-attention in which every pixel asks, but only a coarser grid answers."""

    def __init__(self, channels: int, heads: int, reduction: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj = nn.Linear(channels, channels)
        self.k_proj = nn.Linear(channels, channels)
        self.v_proj = nn.Linear(channels, channels)
        self.o_proj = nn.Linear(channels, channels)
        self.sequence_reduction = nn.ModuleDict()
        if reduction > 1:
            self.sequence_reduction["sequence_reduction"] = nn.Conv2d(channels, channels, reduction, reduction)
            self.sequence_reduction["layer_norm"] = nn.LayerNorm(channels)

    def forward(self, tokens: Tensor) -> Tensor:
        coarse = tokens
        if self.sequence_reduction:
            convolution, norm = self.sequence_reduction.values()
            coarse = norm(_channels_last(convolution(_channels_first(tokens))))
        queries, keys, values = map(self._by_head, (self.q_proj(tokens), self.k_proj(coarse), self.v_proj(coarse)))
        answers = functional.scaled_dot_product_attention(queries, keys, values)
        return self.o_proj(answers.transpose(1, 2).reshape(tokens.shape))

    def _by_head(self, tokens: Tensor) -> Tensor:
        """N x H x W x C to N x heads x HW x C / heads."""
        return tokens.flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)


class _MixFFN(nn.Module):
    """The feed-forward layers, with a depthwise 3x3 that stands in for a positional encoding."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = _EXPANSION * channels
        self.fc1 = nn.Linear(channels, hidden)
        self.dwconv = nn.ModuleDict({"dwconv": nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)})
        self.fc2 = nn.Linear(hidden, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.dwconv["dwconv"](_channels_first(self.fc1(tokens)))
        return self.fc2(functional.gelu(_channels_last(mixed)))


class _Block(nn.Module):
    def __init__(self, channels: int, heads: int, reduction: int, drop_rate: float) -> None:
        super().__init__()
        self.layernorm_before = nn.LayerNorm(channels, _BLOCK_NORM_EPSILON)
        self.attention = _Attention(channels, heads, reduction)
        self.layernorm_after = nn.LayerNorm(channels, _BLOCK_NORM_EPSILON)
        self.mlp = _MixFFN(channels)
        self.drop_rate = drop_rate

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self._dropped(self.attention(self.layernorm_before(tokens)))
        return tokens + self._dropped(self.mlp(self.layernorm_after(tokens)))

    def _dropped(self, branch: Tensor) -> Tensor:
        """Stochastic depth: in training, each image loses the whole branch with the chance `drop_rate`."""
        if not self.training or not self.drop_rate:
            return branch
        return branch * functional.dropout(branch.new_ones(len(branch), 1, 1, 1), self.drop_rate)


class _Stage(nn.Module):
    def __init__(self, index: int, before: int, channels: int, drop_rates: Sequence[float]) -> None:
        super().__init__()
        size, stride = _PATCHES[index]
        self.patch_embeddings = nn.ModuleDict(
            {"proj": nn.Conv2d(before, channels, size, stride, size // 2), "layer_norm": nn.LayerNorm(channels)}
        )
        self.blocks = nn.Sequential(*(_Block(channels, _HEADS[index], _REDUCTIONS[index], rate) for rate in drop_rates))
        self.layer_norm = nn.LayerNorm(channels, _BLOCK_NORM_EPSILON)

    def forward(self, maps: Tensor) -> Tensor:
        convolution, norm = self.patch_embeddings.values()
        tokens = norm(_channels_last(convolution(maps)))
        return _channels_first(self.layer_norm(self.blocks(tokens)))


class MiT(nn.Module):
    """Maps N x 3 x H x W to the features of its four stages, at strides 4, 8, 16 and 32."""

    def __init__(self, channels: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        drop_rates = [_DEEPEST_DROP_RATE * block / (sum(depths) - 1) for block in range(sum(depths))]
        self.stages = nn.ModuleList()
        for index, before in enumerate([3, *channels[:-1]]):
            first = sum(depths[:index])
            self.stages.append(_Stage(index, before, channels[index], drop_rates[first : first + depths[index]]))
        self.apply(_initialise)

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [image]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]

    def load_published(self, state: Mapping[str, Tensor]) -> None:
        """Takes the weights of nvidia/mit-b*, without their ImageNet classifier."""
        renamed = {}
        for name, tensor in state.items():
            for pattern, replacement in _PUBLISHED_NAMES.items():
                name = re.sub(pattern, replacement, name)
            if not name.startswith("classifier."):
                renamed[name] = tensor
        self.load_state_dict(renamed)


def _initialise(module: nn.Module) -> None:
    """As the authors' code does."""
    if isinstance(module, nn.Linear):
        nn.init.trunc_normal_(module.weight, std=0.02)
    elif isinstance(module, nn.Conv2d):
        fan_out = math.prod(module.kernel_size) * module.out_channels // module.groups
        nn.init.normal_(module.weight, std=math.sqrt(2 / fan_out))
    else:
        return
    nn.init.zeros_(module.get_parameter("bias"))
