"""Draws each sample's cells and styles, and has them rendered in a precision and a size of pass that work."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from dataforge_kernels.blocks import BLOCK
from dataforge_kernels.cells import cell_map
from torch import Tensor

from dataforge.core.errors import SampleError
from dataforge.core.sample import Sample
from dataforge.core.seeding import generator
from dataforge.core.size import Size
from dataforge.imaging.decode import MAX_PIXELS
from dataforge.imaging.geometry import size_of
from dataforge.kinds.base import Context
from dataforge.kinds.checks import Check, small_picture
from dataforge.kinds.grouped import GroupedTransform, batch_size_for
from dataforge.kinds.streams import StreamPool
from dataforge.kinds.voronoi.styles import Paintings, built_in_styles, painted_styles
from dataforge.kinds.voronoi.weights import Weights
from dataforge.ops.adain.blocks import chunk_size, plan
from dataforge.ops.adain.draw import Draw, draw
from dataforge.ops.adain.network import adain, statistics
from dataforge.ops.adain.render import AdaIN, mixed_dtype
from dataforge.ops.staging import Staged, channels_first, download, stacked
from dataforge.system.messages import log

R = TypeVar("R")

_PIXELS_PER_BATCH = 2 << 20
_FEWEST_BLOCKS_PER_PASS = 64  # blocks in one pass through the network: see `ops.adain.blocks.Plan`
_OVERFLOWS_IN_A_ROW = 3  # after which 16 bits are given up
# The least PSNR against the CPU. Rounding scores far above it, and a wrong kernel far below.
_LEAST_DECIBELS = {torch.float32: 35, torch.float16: 35, torch.bfloat16: 25}


class Stylization(NamedTuple):
    """The options of `Voronoi` that its transform needs, with its files found."""

    weights: Weights
    paintings: Paintings | None  # None for the built-in styles
    n: int
    p: float
    alpha: float
    scale: int
    precision: str | None


class NamedDraw(NamedTuple):
    """A draw, with what a shard records of it."""

    draw: Draw
    paintings: list[str]  # each cell's, or "" if it is left alone
    uses: dict[str, str]  # see `Sample.uses`


class Prepared(NamedTuple):
    """A sample with its cells and their styles."""

    sample: Sample
    draw: Draw


class StagedGroup(NamedTuple):
    """Samples of one size that are ready for the device."""

    group: list[Prepared]
    blocks_per_pass: int  # that it was block_plan for
    arrays: Staged  # the images and their plan


class VoronoiTransform(GroupedTransform[Prepared, StagedGroup]):
    """Joins `ops.adain` to the settings, the styles and a device. There are two ways through it.

    Shards, from arrays on the host: `prepare` draws, `stage` plans a batch, and `apply_group` renders it.
    `dataforge.transforms.Voronoi`, from tensors on the device: `draw`, and then `render_on_device`.
    """

    def __init__(self, settings: Stylization, context: Context) -> None:
        self._settings, self.seed = settings, context.seed
        self._streams = StreamPool(context.device, context.threads)
        self._network = settings.weights.load()
        mixed = self._streams.on_gpu if settings.precision is None else settings.precision == "mixed"
        dtype = mixed_dtype(self._streams.device) if mixed else torch.float32
        if mixed and dtype == torch.float32:
            log.warning("This CPU is not fast at bfloat16, so `precision='mixed'` computes in float32.")
        # The first is used, and the last when that overflows. Only float16 does: bfloat16 has the range of float32.
        dtypes = [dtype, torch.float32] if dtype == torch.float16 else [dtype]
        self._stylizers = [AdaIN(self._network, self._streams.device, one) for one in dtypes]
        self._blocks_per_pass, self._overflows = self._stylizers[0].blocks_per_pass, 0
        if self._streams.on_gpu:
            self.batch_size = batch_size_for(context.size, _PIXELS_PER_BATCH // settings.scale**2)
        if settings.paintings:
            model = f"{settings.weights.identity} {dtype}"
            self._styles = painted_styles(settings.paintings, self.measure, model)
        else:
            self._styles = built_in_styles()

    def measure(self, painting: np.ndarray) -> np.ndarray:
        """The style of a uint8 H x W x 3 picture."""
        staged = Staged(painting[None], self._streams.device)

        def measured(stylizer: AdaIN) -> np.ndarray | None:
            styles, finite = stylizer.measure(channels_first(staged.upload()), self._blocks_per_pass)
            return styles[0].cpu().numpy() if finite else None

        return self._streams.run(self._with_fallbacks, measured)

    def draw(self, seed: int, key: str, size: Size) -> NamedDraw:
        """Draws the cells and styles for an image of `size`. They depend on `seed` and `key` alone."""
        settings = self._settings
        if size.width * size.height * settings.scale**2 > MAX_PIXELS:
            raise SampleError(f"at `scale` {settings.scale} it is over the limit of {MAX_PIXELS // 10**6} MP")
        names, uses = [""] * settings.n, dict[str, str]()

        def draw_style(cell: int) -> np.ndarray:
            # A generator per cell, so that a bad painting changes no other cell's draw.
            names[cell], style = self._styles.draw(generator(seed, key, "voronoi", cell), uses)
            return style

        return NamedDraw(draw(generator(seed, key, "voronoi"), size, settings.n, settings.p, draw_style), names, uses)

    def render_on_device(self, images: Tensor, draws: Sequence[Draw]) -> Tensor:
        """Stylizes uint8 N x 3 x H x W that are on the device already, in the caller's thread and stream."""
        size, scale = Size(images.shape[3], images.shape[2]), self._settings.scale

        def rendered(part: slice, stylizer: AdaIN) -> Tensor | None:
            block_plan = Staged(plan(draws[part], size, scale, self._blocks_per_pass), images.device).upload()
            result, finite = stylizer.render(images[part], block_plan, self._settings.alpha)
            return result if finite else None

        # As many as fill one pass of the encoder. With more, each would be cut into overlapping windows.
        blocks = math.prod(math.ceil(side * scale / BLOCK) for side in size)
        at_once = chunk_size(len(images), max(1, self._blocks_per_pass // blocks))
        parts = (slice(start, start + at_once) for start in range(0, len(images), at_once))
        return torch.cat([self._with_fallbacks(functools.partial(rendered, part)) for part in parts])

    def prepare(self, sample: Sample) -> Prepared:
        cells, names, uses = self.draw(self.seed, sample.key, size_of(sample.image))
        return Prepared(sample.replace(drawn={"sites": cells.sites.tolist(), "styles": names}, uses=uses), cells)

    def group_key(self, prepared: Prepared) -> Hashable:
        return prepared.sample.image.shape

    def stage(self, group: list[Prepared]) -> StagedGroup:
        images, blocks_per_pass = stacked([one.sample.image for one in group]), self._blocks_per_pass
        block_plan = plan([one.draw for one in group], size_of(images[0]), self._settings.scale, blocks_per_pass)
        return StagedGroup(group, blocks_per_pass, Staged((images, block_plan), self._streams.device))

    def apply_group(self, staged: StagedGroup, variants: Sequence[str]) -> Iterator[list[Sample]]:
        def rendered(stylizer: AdaIN) -> np.ndarray | None:
            # If memory has run out since the group was block_plan, it is block_plan again for smaller passes.
            arrays = (
                staged.arrays if staged.blocks_per_pass <= self._blocks_per_pass else self.stage(staged.group).arrays
            )
            return _upload_render_download(stylizer, arrays, self._settings.alpha)

        images = self._streams.run(self._with_fallbacks, rendered)
        yield [one.sample.replace(image=image) for one, image in zip(staged.group, images)]

    def _with_fallbacks(self, work: Callable[[AdaIN], R | None]) -> R:
        """Goes on in smaller passes when memory runs out, and in float32 when `work` overflows and so gives None."""
        first, last = self._stylizers[0], self._stylizers[-1]
        result = self._within_memory(functools.partial(work, first))
        self._overflows = self._overflows + 1 if result is None else 0
        if result is None and first is not last:
            log.warning("The stylizer overflows in 16 bits on some images, which are made in float32 instead.")
            if self._overflows >= _OVERFLOWS_IN_A_ROW:
                self._stylizers = [last]
            result = self._within_memory(functools.partial(work, last))
        if result is None:
            raise SampleError("the stylizer gives NaN or infinity for it, in float32 too. Check `stylizer`")
        return result

    def _within_memory(self, work: Callable[[], R | None]) -> R | None:
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                if self._blocks_per_pass <= _FEWEST_BLOCKS_PER_PASS:
                    raise
                self._blocks_per_pass //= 2

    def check(self) -> Iterator[Check]:
        """Compares with the plain network on the CPU. If only 16 bits fail, they are given up."""
        image, paintings = small_picture(), [small_picture(number, 32, 32) for number in (1, 2)]
        sites = np.array([[20.0, 20.0], [70.0, 50.0]])
        expected, styles = self._plain_stylization(image, sites, paintings)
        block_plan = plan([Draw(sites, dict(enumerate(styles)))], size_of(image), 1, self._blocks_per_pass)
        staged = Staged((image[None], block_plan), self._streams.device)
        while True:
            stylizer = self._stylizers[0]
            found = self._streams.run(_upload_render_download, stylizer, staged, 1.0)
            name, least = str(stylizer.dtype).replace("torch.", "AdaIN in "), _LEAST_DECIBELS[stylizer.dtype]
            check = Check(name, np.nan, least) if found is None else Check.compare(name, found[0], expected, least)
            if check.passed or len(self._stylizers) == 1:
                yield check
                return
            log.warning(f"{check}, so this GPU computes in float32.")
            self._stylizers = self._stylizers[1:]

    @torch.no_grad()
    def _plain_stylization(
        self, image: np.ndarray, sites: np.ndarray, paintings: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """By PyTorch's own layers on the CPU: the image with a painting in each cell, and the paintings' styles."""
        height, width = image.shape[:2]
        content, style = (
            self._network.encoder(channels_first(torch.from_numpy(pictures)) / 255)
            for pictures in (image[None], np.stack(paintings))
        )
        decoded = self._network.decoder(adain(content, style))[:, :, :height, :width]
        stylized = download((decoded.clamp(0, 1) * 255).round())  # paintings x H x W x 3
        pieced = np.take_along_axis(stylized, cell_map(sites, width, height)[None, :, :, None], 0)[0]
        return pieced, torch.stack(statistics(style), 1).flatten(2).numpy()


def _upload_render_download(stylizer: AdaIN, arrays: Staged, alpha: float) -> np.ndarray | None:
    images, block_plan = arrays.upload()
    result, finite = stylizer.render(channels_first(images), block_plan, alpha)
    pixels = download(result)
    return pixels if finite else None
