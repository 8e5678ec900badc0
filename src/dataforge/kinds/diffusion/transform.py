"""Sizes, batches and checks around the sampler."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from dataforge.core.classes import Colour, paint_label
from dataforge.core.errors import SampleError
from dataforge.core.sample import Sample
from dataforge.core.seeding import generator
from dataforge.core.size import Size
from dataforge.imaging.geometry import resize_image, resize_label, size_of
from dataforge.kinds.base import Context
from dataforge.kinds.checks import Check
from dataforge.kinds.diffusion.edges import canny
from dataforge.kinds.diffusion.sampler import Request, Sampler
from dataforge.kinds.diffusion.sampling import Sampling
from dataforge.kinds.grouped import GroupedTransform, batch_size_for
from dataforge.kinds.streams import StreamPool

_MULTIPLE = 64
_MOST_PIXELS = 2560 * 2560
_PIXELS_PER_BATCH = 8 * 960 * 576
_SAMPLES_THAT_REPAY_COMPILING = 500
_LARGEST_BATCH = 32
_DRAWS = 3  # of noise, while the safety checker flags the result


class Prepared(NamedTuple):
    """A sample, and its request to the sampler."""

    sample: Sample
    request: Request
    size: Size  # of the image within the padded one


class DiffusionTransform(GroupedTransform[Prepared, list[Prepared]]):
    """Scales and pads each sample, has it repainted, and checks and restores the result."""

    def __init__(self, settings: Sampling, colours: list[Colour], context: Context) -> None:
        self._settings, self.seed = settings, context.seed
        self._streams = StreamPool(context.device, context.threads, count=1)
        on_gpu = self._streams.on_gpu
        self._sampler = Sampler(settings, self._streams.device, torch.float16 if on_gpu else torch.float32)
        self._colours = colours  # by train id, as the ControlNet knows each class
        fitting = min(_LARGEST_BATCH, batch_size_for(settings.working_size(context.size), _PIXELS_PER_BATCH))
        self.batch_size = self._at_once = fitting if on_gpu else 1  # on a CPU, one image already keeps the cores busy
        repays = on_gpu and context.samples >= _SAMPLES_THAT_REPAY_COMPILING
        self._compiles = repays if settings.compile is None else settings.compile
        self._compiled_for: tuple[int, ...] | None = None

    def prepare(self, sample: Sample) -> Prepared:
        size = self._settings.working_size(size_of(sample.image))
        if math.prod(size) > _MOST_PIXELS:
            raise SampleError(
                f"at {size} it is over the limit of {_MOST_PIXELS / 1e6:.1f} MP for diffusion. Lower `scale`"
            )
        rim = (0, -size.height % _MULTIPLE), (0, -size.width % _MULTIPLE), (0, 0)
        image = np.pad(resize_image(sample.image, size, Image.Resampling.BICUBIC), rim, "edge")
        if self._settings.control == "controlnet-seg":
            painted = np.pad(paint_label(resize_label(np.asarray(sample.label), size), self._colours), rim, "edge")
            guide = painted.transpose(2, 0, 1) / np.float32(255)
        elif self._settings.control == "controlnet-canny":
            guide = np.stack([canny(image)] * 3, dtype=np.float32)
        else:
            guide = self._sampler.depth_input(image)
        seed = int(generator(self.seed, sample.key, "diffusion", "noise").integers(2**53 - _DRAWS))
        return Prepared(sample, self._sampler.request(image, guide, sample.planned, seed), size)

    def group_key(self, prepared: Prepared) -> Hashable:
        return prepared.request.image.shape, prepared.request.guide.shape

    def stage(self, group: list[Prepared]) -> list[Prepared]:
        """Each request is staged by itself, since a batch may have to shrink."""
        return group

    def apply_group(self, staged: list[Prepared], variants: Sequence[str]) -> Iterator[list[Sample]]:
        yield list(self._imagine(staged))

    def check(self) -> Iterator[Check]:
        yield self._streams.run(self._sampler.check)

    def _imagine(self, group: list[Prepared]) -> Iterator[Sample]:
        results = self._streams.run(self._sample_in_parts, [one.request for one in group])
        for (sample, request, size), (pixels, seed) in zip(group, results):
            image = resize_image(pixels[: size.height, : size.width], size_of(sample.image), Image.Resampling.BICUBIC)
            yield sample.replace(image=image, drawn={"prompt": request.prompt, "noise_seed": seed})

    def _sample_in_parts(self, requests: list[Request]) -> list[tuple[np.ndarray, int]]:
        """Batches shrink for good when memory runs out."""
        results: list[tuple[np.ndarray, int]] = []
        while part := requests[len(results) : len(results) + self._at_once]:
            try:
                # Where nobody asked for it, a machine that lacks a C compiler works without compiling.
                with torch._dynamo.config.patch(suppress_errors=self._settings.compile is None):
                    images = self._sampler.sample(part, self._is_compiled_for(part))
                results += list(map(self._checked, part, images))
            except torch.OutOfMemoryError:
                if len(part) == 1:
                    raise
                self._at_once, self._compiled_for = len(part) // 2, None
        return results

    def _is_compiled_for(self, part: list[Request]) -> bool:
        """Only the first full batch's shape is compiled, so that mixed sizes do not cost a compile each."""
        shape = len(part), *part[0].image.shape
        if self._compiles and not self._compiled_for and len(part) == self._at_once:
            self._compiled_for = shape
        return shape == self._compiled_for

    def _checked(self, request: Request, image: torch.Tensor) -> tuple[np.ndarray, int]:
        """uint8 H x W x 3, and the seed that gave it."""
        for draw in range(_DRAWS):
            if draw:
                request = self._sampler.request(request.image, request.guide, request.prompt, request.seed + 1)
                image = self._sampler.sample([request])[0]
            if not image.isfinite().all() and not self._sampler.is_float32:
                with self._sampler.in_float32():
                    image = self._sampler.sample([request])[0]
            if not image.isfinite().all():
                raise SampleError("the diffusion model gives NaN or infinity for it, in float32 too. Check `model`")
            if not self._sampler.is_flagged(image):
                pixels = (image * 127.5 + 127.5).clamp(0, 255).round().byte().permute(1, 2, 0)
                return pixels.contiguous().cpu().numpy(), request.seed
        raise SampleError(f"the model's safety checker flagged all {_DRAWS} images that were drawn for it")
