"""The two ways to train a stylizer: a decoder for a frozen encoder, or a narrow pair together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import l1_loss, mse_loss

from dataforge.core.size import Size
from dataforge.kinds.voronoi.styles import Paintings
from dataforge.kinds.voronoi.weights import find_weights
from dataforge.ops.adain.network import Stylizer, adain, statistics
from dataforge.training.loop import Batch, Losses, Objective
from dataforge.training.options import StylizerOptions
from dataforge.training.samples import JoinedSamples
from dataforge.training.stylizer.loss_network import LossNetwork
from dataforge.training.stylizer.pictures import PictureCrops

FILE = "stylizer.safetensors"


class _Defaults(NamedTuple):
    steps: int
    crop: Size
    lr: float
    zoom: float  # a picture's shorter side, in crops
    recoloured_share: float


class StylizerObjective(Objective):
    """What both ways share: the crops, and the settings. `origin` names the frozen network."""

    defaults: _Defaults

    def __init__(self, network: Stylizer, options: StylizerOptions, origin: str) -> None:
        super().__init__()
        self.network = network
        self.steps, self.batch_size = options.steps or self.defaults.steps, options.batch_size or 8
        self._lr, crop = options.lr or self.defaults.lr, options.crop or self.defaults.crop
        side = round(max(crop) * self.defaults.zoom)
        content, styles = Paintings.find(options.content, side, "`content`"), Paintings.find(options.styles, side)
        self.samples = JoinedSamples(
            PictureCrops("content", content, crop, options.seed),
            PictureCrops("style", styles, crop, options.seed, self.defaults.recoloured_share),
        )
        self.settings: dict[str, Any] = {"from": origin, "width": network.width, "crop": crop, "lr": self._lr}
        self.settings |= {"steps": self.steps, "batch_size": self.batch_size}
        self.settings |= {"content": content.identity, "styles": styles.identity}
        self.settings["hashes"] = {"content": content.content(), "styles": styles.content()}

    def export(self, step: int) -> bytes:
        return save({name: tensor.contiguous() for name, tensor in self.network.state_dict().items()})


class DecoderOnly(StylizerObjective):
    """Huang and Belongie's losses: ||f(g(t)) - t||, and the style's statistics at four depths of f."""

    # As naoto0804/pytorch-AdaIN trains the published decoder, with the style's weight and the rate's decay below.
    defaults = _Defaults(steps=160_000, crop=Size(256, 256), lr=1e-4, zoom=2, recoloured_share=0)
    _TAP_ENDS = (0, 4, 11, 18, 31)  # after relu1_1, relu2_1, relu3_1 and relu4_1

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network.decoder.parameters(), self._lr)

    def rate_factor(self, step: int) -> float:
        return 1 / (1 + 5e-5 * step)

    def losses(self, batch: Batch, step: int, random: np.random.Generator) -> Iterator[Losses]:
        style = self._taps(batch["style"])
        mixed = adain(self.network.encoder(batch["content"]), style[-1])
        result = self._taps(self.network.decoder(mixed))
        yield {
            "content": mse_loss(result[-1].float(), mixed),
            "style": 10 * _sum(map(_statistics_error, result, style)),
        }

    def _taps(self, image: Tensor) -> list[Tensor]:
        taps = [image]
        for start, stop in zip(self._TAP_ENDS, self._TAP_ENDS[1:]):
            taps.append(self.network.encoder[start:stop](taps[-1]))
        return taps[1:]


class EncoderAndDecoder(StylizerObjective):
    """How the compact stylizer was trained. `docs/training.md` explains each loss."""

    defaults = _Defaults(steps=20_000, crop=Size(192, 192), lr=1e-3, zoom=1.5, recoloured_share=0.7)
    gradient_limit = 1.0
    _CALIBRATION_SAMPLES = 32

    def __init__(self, network: Stylizer, options: StylizerOptions, origin: str) -> None:
        super().__init__(network, options, origin)
        self.loss_network = LossNetwork(origin)

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network.parameters(), self._lr, betas=(0.9, 0.99))

    def rate_factor(self, step: int) -> float:
        return min(1, (step + 1) / min(100, self.steps / 10)) * (1 - step / self.steps)

    def losses(self, batch: Batch, step: int, random: np.random.Generator) -> Iterator[Losses]:
        content, style = batch["content"], batch["style"]
        if step == 0:
            crops = [crop for number in range(self._CALIBRATION_SAMPLES) for crop in self.samples[number].values()]
            self.loss_network.calibrate(torch.stack(crops).to(content.device))
        features = self.network.encoder(content)
        stylized = self.network.decoder(adain(features, self.network.encoder(style))).float()
        rebuilt = self.network.decoder(features).float()
        wanted, found = self.loss_network(style), self.loss_network(stylized)
        errors = [weight * _statistics_error(*taps) for weight, *taps in zip((8, 1, 1, 1, 1), found, wanted)]
        errors += [0.5 * _covariance_error(*taps) for taps in zip(found[:4], wanted)]
        overshoot = (stylized - stylized.clamp(0, 1)).abs().mean()
        yield {
            "content": mse_loss(found[-1], adain(self.loss_network(content)[-1], wanted[-1])),
            "style": 3 * _sum(errors),
            "reconstruction": 2 * (l1_loss(rebuilt, content) + 4 * overshoot),
        }


def make_objective(options: StylizerOptions) -> StylizerObjective:
    """Trains only a decoder if `options` name an encoder, and otherwise both."""
    if not options.encoder:
        return EncoderAndDecoder(_new(options.width or 16), options, options.loss_network or "resnet50.a1_in1k")
    weights = find_weights(options.encoder)
    frozen = weights.load()
    network = _new(frozen.width)
    network.encoder = frozen.encoder
    return DecoderOnly(network, options, weights.identity)


def _new(width: int) -> Stylizer:
    network = Stylizer(width)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
            nn.init.zeros_(module.get_parameter("bias"))
    # Start near a mid grey, or the first steps go into undoing an output far outside 0..1.
    with torch.no_grad():
        network.decoder[-1].get_parameter("weight").mul_(0.05)
        network.decoder[-1].get_parameter("bias").fill_(0.5)
    return network


def _statistics_error(found: Tensor, wanted: Tensor) -> Tensor:
    return _sum(map(mse_loss, statistics(found), statistics(wanted)))


def _covariance_error(found: Tensor, wanted: Tensor) -> Tensor:
    def covariance(tap: Tensor) -> Tensor:
        centred = (tap - tap.mean((2, 3), keepdim=True)).flatten(2) / (tap.shape[2] * tap.shape[3]) ** 0.5
        return (centred @ centred.mT).float()

    return (mse_loss(covariance(found), covariance(wanted)) + 1e-12).sqrt()


def _sum(losses: Any) -> Tensor:
    return torch.stack(list(losses)).sum()
