"""From pixels to pixels, through the kernel of either device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from dataforge_kernels import eed_cuda
from torch import Tensor

from dataforge.core.size import Size

# States are centred, so that no flat region lies at 0, where it would fill with slow denormal numbers.
CENTRE = 127.5


class Plan(NamedTuple):
    """For a batch of images, which may differ in size."""

    steps: Sequence[tuple[float, float]]  # from `schedule`
    taps: tuple[float, ...]  # of the Gaussian
    kappa: float
    layout: eed_cuda.Layout | None  # on a GPU


class Result(NamedTuple):
    """The diffused images, each uint8 3 x H x W, and whether they can be trusted."""

    images: list[Tensor]
    finite: Tensor  # a bool on the device. If it is false, an image has not converged


def plan(
    sizes: Sequence[Size],
    device: torch.device,
    steps: Sequence[tuple[float, float]],
    kappa: float,
    kernel_size: int,
    sigma: float,
) -> Plan:
    """Plans the diffusion of images of these `sizes`, with a Gaussian of `kernel_size` taps."""
    taps = np.exp(-0.5 * ((np.arange(kernel_size) - kernel_size // 2) / sigma) ** 2)
    taps /= taps.sum()
    layout = None
    if device.type == "cuda":
        warps = eed_cuda.WARPS_PER_MULTIPROCESSOR * torch.cuda.get_device_properties(device).multi_processor_count
        layout = eed_cuda.lay_out([(size.height, size.width) for size in sizes], taps, warps)
    return Plan(steps, tuple(taps.tolist()), kappa, layout)


def render(images: Sequence[Tensor], plan: Plan) -> Result:
    """Diffuses each image, which is uint8, 3 x H x W."""
    states = diffuse(images, plan)
    finite = torch.stack([state.sum() for state in states]).isfinite().all()
    return Result(list(map(_finish, images, states)), finite)


def diffuse(images: Sequence[Tensor], plan: Plan) -> list[Tensor]:
    """The float32 states after the last step, less `CENTRE`."""
    if plan.layout is None:
        from dataforge_kernels import eed_cpu

        arguments = plan.steps, np.array(plan.taps), plan.kappa, torch.get_num_threads()
        starts = (image.contiguous().float().sub_(CENTRE).numpy() for image in images)
        return [torch.from_numpy(eed_cpu.diffuse(start, *arguments)) for start in starts]

    state, spare = (images[0].new_zeros(plan.layout.length, dtype=torch.float32) for _ in range(2))
    for image, placement in zip(images, plan.layout.placements):
        state.as_strided(*placement).copy_(image).sub_(CENTRE)
    with eed_cuda.on_stream(state.device.index, torch.cuda.current_stream(state.device).cuda_stream):
        state = eed_cuda.diffuse(state, spare, plan.layout, plan.steps, len(plan.taps), plan.kappa)
    return [state.as_strided(*placement) for placement in plan.layout.placements]


def _finish(image: Tensor, state: Tensor) -> Tensor:
    """Clips, stretches the overall minimum and maximum to 0 and 255, and truncates. One flat colour stays as it is."""
    values = (state + CENTRE).clamp_(0, 255)
    low, high = torch.aminmax(values)
    stretched = (values - low).div_(high - low).mul_(255)
    # What has diffused to one grey holds only rounding errors, which a stretch would turn into a picture.
    result = torch.where(high - low > 0.01, stretched, values.round_()).to(torch.uint8)
    return torch.where((image == image[:, :1, :1]).all(), image, result)
