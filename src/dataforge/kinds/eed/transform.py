"""Edge-enhancing diffusion of uint8 images, on either device."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
from dataforge_kernels import eed_cuda

from dataforge.errors import SampleError, UsageError
from dataforge.kinds.base import Context, Transform, in_groups
from dataforge.kinds.eed.schedule import schedule
from dataforge.sample import Sample

if TYPE_CHECKING:
    from dataforge.kinds.eed import EED

# States are centred, so that no flat region lies at 0, where it would fill with slow denormal numbers.
CENTRE = 127.5
_PIXELS_PER_BATCH = 8 << 20


def gaussian(size: int, sigma: float) -> np.ndarray:
    taps = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return taps / taps.sum()


def to_state(image: Any) -> Any:
    """From uint8 ... x H x W x 3 to float32 ... x 3 x H x W, in NumPy or CuPy."""
    return image.swapaxes(-1, -2).swapaxes(-2, -3).astype(np.float32, order="C") - np.float32(CENTRE)


def finish(state: Any) -> Any:
    """Clips, stretches the overall minimum and maximum to 0 and 255, and truncates to uint8 H x W x 3."""
    values = (state + np.float32(CENTRE)).clip(0, 255)
    low, high = values.min(), values.max()
    if np.isnan(span := float(high - low)):
        raise SampleError("the diffusion does not converge. Use --solver explicit, or a larger --kappa")
    # What has diffused to one grey holds only rounding errors, which a stretch would turn into a picture.
    values = (values - low) / (high - low) * 255 if span > 0.01 else values.round()
    return values.transpose(1, 2, 0).astype(np.uint8, order="C")


class _EED(Transform):
    def __init__(self, settings: "EED", context: Context) -> None:
        kappa, size, sigma = settings.parameters
        self._arguments = schedule(settings.steps, settings.solver), gaussian(size, sigma), kappa
        self._threads = context.threads

    def prepare(self, sample: Sample) -> tuple[Sample, bool]:
        """Also whether it has one colour only, and so stays as it is."""
        image = sample.image
        return sample, bool((image[0] == image[0, 0]).all() and (image == image[0]).all())


class CpuEED(_EED):
    def apply_one(self, prepared: tuple[Sample, bool]) -> Sample:
        from dataforge_kernels.eed_cpu import diffuse

        sample, constant = prepared
        if constant:
            return sample
        return sample.replace(image=finish(diffuse(to_state(sample.image), *self._arguments, self._threads)))


class CudaEED(_EED):
    def __init__(self, settings: "EED", context: Context) -> None:
        super().__init__(settings, context)
        try:
            import cupy
        except ImportError:
            raise UsageError(
                'On a GPU, --kind eed needs CuPy. Install the extra for your CUDA, pip install ".[cuda12]" or '
                '".[cuda13]", or use --device cpu.'
            ) from None
        self._cupy = cupy
        self._kernel = eed_cuda.compiled_kernel(settings.parameters.kernel_size)
        self.batch_size = max(1, min(64, _PIXELS_PER_BATCH // (context.size.width * context.size.height)))
        # Two lasting streams: one's copies hide behind the other's steps, and each keeps its memory pool.
        self._lanes = ThreadPoolExecutor(2, initializer=lambda: cupy.cuda.Stream(non_blocking=True).use())

    def apply(self, batch: Sequence[tuple[Sample, bool]], variants: Sequence[str]) -> Iterator[Sample]:
        def diffused(group: list[tuple[Sample, bool]]) -> list[Sample]:
            samples, constant = [sample for sample, _ in group], group[0][1]
            if constant:
                return samples
            images = self._lanes.submit(self._diffuse, [sample.image for sample in samples]).result()
            return [sample.replace(image=image) for sample, image in zip(samples, images)]

        return in_groups(batch, lambda prepared: (prepared[0].image.shape, prepared[1]), diffused)

    def _diffuse(self, images: list[np.ndarray]) -> list[np.ndarray]:
        """Running out of memory is a `MemoryError`, on which the engine tries the images one by one."""
        states = to_state(self._cupy.stack([self._cupy.asarray(image) for image in images]))
        states = eed_cuda.diffuse(states, *self._arguments, self._cupy, self._kernel)
        return [self._cupy.asnumpy(finish(state)) for state in states]
