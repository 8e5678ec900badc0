"""Guided image-to-image DDIM on diffusers' models: one loop for all four controls."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import diffusers
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from dataforge.kinds.checks import Check
from dataforge.kinds.diffusion.attention import fastest_attention
from dataforge.kinds.diffusion.checks import check_block
from dataforge.kinds.diffusion.loading import load_networks
from dataforge.kinds.diffusion.sampling import Sampling
from dataforge.ops.staging import Staged


class Request(NamedTuple):
    """One image to repaint, with all that was drawn for it."""

    image: np.ndarray  # uint8 H x W x 3, with sides that are multiples of 64
    guide: np.ndarray  # float32 3 x h x w: the depth model's input, or else the ControlNet's, in 0..1
    prompt: str
    seed: int
    arrays: Staged  # the image, the guide and the noise


class _Steps(NamedTuple):
    """The parts that can be compiled."""

    encode: Callable[..., Tensor]
    predict_noise: Callable[..., Tensor]
    decode: Callable[..., Tensor]


class Sampler:
    """The models on one device, and the loop that denoises with them."""

    def __init__(self, settings: Sampling, device: torch.device, dtype: torch.dtype) -> None:
        self._settings, self._device, self._dtype = settings, device, dtype
        self._pipeline, self._controlnet, self._depth, self._depth_processor = load_networks(settings.models, dtype)
        parts = [*self._pipeline.components.values(), self._controlnet, self._depth]
        self._networks = nn.ModuleList(part for part in parts if isinstance(part, nn.Module)).eval()
        # Tensor cores want channels last. A CPU's float32 kernels are slower with it.
        self._layout = torch.channels_last if device.type == "cuda" else torch.contiguous_format
        self._networks.to(device, memory_format=self._layout)  # type: ignore[call-overload]

        self._scheduler = diffusers.DDIMScheduler.from_config(self._pipeline.scheduler.config, clip_sample=False)
        self._scheduler.set_timesteps(settings.steps)
        self._timesteps = self._scheduler.timesteps[-int(settings.steps * settings.strength) :]
        self._signal_kept = float(self._scheduler.alphas_cumprod[self._timesteps[0]])
        self._timesteps_on_device = self._timesteps.to(device)
        self._no_prompt = functools.cache(lambda dtype: self._embed([""]).to(dtype))
        self._eager = _Steps(self._encode, self._predict_noise, self._decode)

    def request(self, image: np.ndarray, guide: np.ndarray, prompt: str, seed: int) -> Request:
        """Draws the noise on the host, in the order in which diffusers draws: the VAE's, and then the scheduler's."""
        random, factor = torch.Generator().manual_seed(seed), self._pipeline.vae_scale_factor
        shape = 1, self._pipeline.vae.config.latent_channels, image.shape[0] // factor, image.shape[1] // factor
        noise = torch.cat([torch.randn(shape, generator=random) for _ in range(2)]).numpy()
        return Request(image, guide, prompt, seed, Staged((image, guide, noise), self._device))

    @functools.cached_property
    def _compiled(self) -> _Steps:
        return _Steps(*(torch.compile(step, dynamic=False) for step in self._eager))

    def sample(self, requests: Sequence[Request], compiled: bool = False) -> Tensor:
        """float32 N x 3 x H x W, nominally in -1..1, for requests of one size."""
        encode, predict_noise, decode = self._compiled if compiled else self._eager
        guidance = self._settings.guidance
        branches = 2 if guidance > 1 else 1
        text = self._embed([request.prompt for request in requests])
        text = torch.cat([self._no_prompt(self._dtype).expand_as(text)] * (branches - 1) + [text])
        images, guides, noises = zip(*(request.arrays.upload() for request in requests))
        # The VAE takes one image at a time: that fills the GPU by itself, and needs the most memory of all.
        latents = torch.cat([encode(image.clone(), noise.clone()) for image, noise in zip(images, noises)])
        guide = self._guide(torch.stack(guides), images[0].shape[:2], latents).repeat(branches, 1, 1, 1)
        with fastest_attention():
            # The scheduler reads its timestep on the host, where that does not wait for the GPU.
            for timestep, on_device in zip(self._timesteps, self._timesteps_on_device):
                noise = predict_noise(
                    latents.to(self._dtype).repeat(branches, 1, 1, 1), on_device.clone(), text, guide
                ).float()
                if guidance > 1:
                    noise = torch.lerp(*noise.chunk(2), guidance)  # type: ignore[call-overload]
                latents = self._scheduler.step(noise, timestep, latents).prev_sample
        return torch.cat([decode(latent.clone()) for latent in latents.split(1)])

    def check(self) -> Check:
        return check_block(self._pipeline.unet.down_blocks[0], self._device, self._dtype)

    def is_flagged(self, image: Tensor) -> bool:
        """Whether the model's safety checker, if it has one, would black out this 3 x H x W result."""
        if getattr(self._pipeline, "safety_checker", None) is None:
            return False
        return bool(self._pipeline.run_safety_checker(image[None].clone(), self._device, self._dtype)[1][0])

    def depth_input(self, image: np.ndarray) -> np.ndarray:
        """A uint8 H x W x 3 image as the depth model takes it: float32, 3 x h x w."""
        return self._depth_processor(images=[Image.fromarray(image)], return_tensors="pt").pixel_values[0].numpy()

    @property
    def is_float32(self) -> bool:
        return self._dtype == torch.float32

    @contextlib.contextmanager
    def in_float32(self) -> Iterator[None]:
        """Computes in float32 for a while. The way there and back is exact."""
        dtype = self._dtype
        try:
            self._networks.to(torch.float32)
            self._dtype = torch.float32
            yield
        finally:
            self._networks.to(dtype)
            self._dtype = dtype

    def _encode(self, image: Tensor, noise: Tensor) -> Tensor:
        """uint8 H x W x 3 to a latent, 1 x C x h x w, with as much noise as the first step expects."""
        vae, (spread, added) = self._pipeline.vae, noise
        posterior = vae.encode((image.permute(2, 0, 1)[None] / 127.5 - 1).to(self._dtype)).latent_dist
        latent = (posterior.mean + posterior.std * spread) * vae.config.scaling_factor
        return self._signal_kept**0.5 * latent + (1 - self._signal_kept) ** 0.5 * added

    def _decode(self, latent: Tensor) -> Tensor:
        vae = self._pipeline.vae
        return vae.decode((latent / vae.config.scaling_factor).to(self._dtype), return_dict=False)[0].float()

    def _guide(self, guide: Tensor, image_size: Sequence[int], latents: Tensor) -> Tensor:
        guide = guide.to(self._dtype)
        if not self._depth:
            return guide
        with torch.autocast(self._device.type, self._dtype, enabled=not self.is_float32):
            depth = self._depth(guide).predicted_depth[:, None].float()
        size = image_size if self._controlnet else latents.shape[2:]
        depth = functional.interpolate(depth, size, mode="bicubic")
        farthest, nearest = depth.amin((2, 3), keepdim=True), depth.amax((2, 3), keepdim=True)
        depth = (depth - farthest) / (nearest - farthest).clamp(min=1e-30)  # a constant depth is no 0/0
        return (depth.expand(-1, 3, -1, -1) if self._controlnet else 2 * depth - 1).to(self._dtype)

    def _embed(self, prompts: list[str]) -> Tensor:
        return self._pipeline.encode_prompt(prompts, self._device, 1, False)[0].to(self._dtype)

    def _predict_noise(self, latents: Tensor, timestep: Tensor, text: Tensor, guide: Tensor) -> Tensor:
        if not self._controlnet:
            latents, residuals = torch.cat([latents, guide], 1), {}
        else:
            down, middle = self._controlnet(latents, timestep, text, guide, return_dict=False)
            residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
        latents = latents.contiguous(memory_format=self._layout)
        return self._pipeline.unet(latents, timestep, text, return_dict=False, **residuals)[0]
