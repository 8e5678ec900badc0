"""PASTA (Chattopadhyay et al., 2023): each frequency's amplitude is jittered, and the high ones most."""

from __future__ import annotations

import dataclasses

import numpy as np

from dataforge import Context, Kind, Sample, Transform, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pasta(Kind):
    """The defaults are those of the authors' segmentation experiments."""

    name = "pasta"
    uses_gpu = False

    alpha: float = option(3.0, "How much the jitter grows with the frequency.", low=0)
    k: float = option(2.0, "The power with which it grows.", low=0)
    beta: float = option(0.25, "The jitter that every frequency has.", low=0)

    def load(self, context: Context) -> Transform:
        return PastaTransform(self, context)


@dataclasses.dataclass
class PastaTransform(Transform):
    settings: Pasta
    context: Context

    def prepare(self, sample: Sample) -> Sample:
        """Needs no GPU, so all the work is done here, on the decoding threads."""
        height, width, _ = sample.image.shape
        # Each frequency's distance from zero, in cycles per image: H x W.
        radius = np.hypot(np.fft.fftfreq(height)[:, None] * height, np.fft.fftfreq(width) * width)
        deviation = (self.settings.alpha * radius / max(radius.max(), 1)) ** self.settings.k + self.settings.beta
        factors = self.context.generator(sample, "pasta").normal(1, deviation[..., None], sample.image.shape)

        spectrum = np.fft.fft2(sample.image, axes=(0, 1))
        image = np.fft.ifft2(spectrum * factors, axes=(0, 1)).real
        return sample.replace(image=image.clip(0, 255).round().astype(np.uint8))
