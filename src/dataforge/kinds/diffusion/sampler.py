"""Guided image-to-image DDIM on diffusers' models: one loop for all four controls."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import diffusers
import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from dataforge.hub import loading

if TYPE_CHECKING:
    from dataforge.kinds.diffusion import Diffusion

_FASTEST_FIRST = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


class Request(NamedTuple):
    image: np.ndarray  # uint8 H x W x 3, with sides that are multiples of 64
    guide: Tensor  # 3 x h x w: the depth model's input, or else the ControlNet's, in 0..1
    prompt: str
    seed: int


class Sampler:
    def __init__(self, settings: "Diffusion", device: torch.device, dtype: torch.dtype) -> None:
        assert settings.models, "resolve first"
        self._settings, self._device, self._dtype = settings, device, dtype
        model, controlnet, depth_model = settings.models.model, settings.models.controlnet, settings.models.depth_model
        library: Any = diffusers
        for logging in (diffusers.utils.logging, transformers.utils.logging):
            logging.disable_progress_bar()
        with loading(
            "the diffusion models", "Check --model and --controlnet, or download them with `dataforge fetch`."
        ):
            stock = library.StableDiffusionPipeline if controlnet else library.StableDiffusionDepth2ImgPipeline
            self._pipeline = stock.from_pretrained(model.path, dtype=dtype)
            self._controlnet = controlnet and library.ControlNetModel.from_pretrained(controlnet.path, dtype=dtype)
            self._depth: Any = None if controlnet else self._pipeline.depth_estimator
            self.depth_processor: Any = None if controlnet else self._pipeline.feature_extractor
            if depth_model:
                self._depth = transformers.AutoModelForDepthEstimation.from_pretrained(depth_model.path, dtype=dtype)
                self.depth_processor = transformers.AutoImageProcessor.from_pretrained(depth_model.path)
        parts = [*self._pipeline.components.values(), self._controlnet, self._depth]
        self._networks = nn.ModuleList(part for part in parts if isinstance(part, nn.Module)).eval()
        self._networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        self._scheduler = library.DDIMScheduler.from_config(self._pipeline.scheduler.config, clip_sample=False)
        self._scheduler.set_timesteps(settings.steps)
        self._timesteps = self._scheduler.timesteps[-int(settings.steps * settings.strength) :]
        self._embedding = functools.lru_cache(maxsize=256)(self._embed)
        self._compiled: Any = None

    def sample(self, requests: Sequence[Request], compiled: bool = False) -> Tensor:
        """float32 N x 3 x H x W, nominally in -1..1, for requests of one size."""
        if compiled and not self._compiled:
            self._compiled = torch.compile(self._predict_noise, dynamic=False)
        predict_noise = self._compiled if compiled else self._predict_noise
        vae, guidance = self._pipeline.vae, self._settings.guidance
        latents = torch.cat([self._noised_latent(request) for request in requests])
        branches = 2 if guidance > 1 else 1
        guide = self._guide(requests, latents).repeat(branches, 1, 1, 1)
        prompts = [""] * len(requests) * (branches - 1) + [request.prompt for request in requests]
        text = torch.cat([self._embedding(prompt, self._dtype) for prompt in prompts])
        with sdpa_kernel(_FASTEST_FIRST, set_priority=True):
            # The scheduler reads its timestep on the host, where that does not wait for the GPU.
            for timestep, on_device in zip(self._timesteps, self._timesteps.to(self._device)):
                noise = predict_noise(
                    latents.to(self._dtype).repeat(branches, 1, 1, 1), on_device.clone(), text, guide
                ).float()
                if guidance > 1:
                    noise = torch.lerp(*noise.chunk(2), guidance)  # type: ignore[call-overload]
                latents = self._scheduler.step(noise, timestep, latents).prev_sample
        # One at a time: an image fills the GPU by itself, and the decoder needs the most memory of all.
        scaled = (latents / vae.config.scaling_factor).to(self._dtype)
        return torch.cat([vae.decode(latent).sample.float() for latent in scaled.split(1)])

    def is_flagged(self, image: Tensor) -> bool:
        """Whether the model's safety checker, if it has one, would black out this 3 x H x W result."""
        if getattr(self._pipeline, "safety_checker", None) is None:
            return False
        return bool(self._pipeline.run_safety_checker(image[None].clone(), self._device, self._dtype)[1][0])

    def depth_input(self, image: np.ndarray) -> Tensor:
        return self.depth_processor(images=[Image.fromarray(image)], return_tensors="pt").pixel_values[0]

    @property
    def is_float32(self) -> bool:
        return self._dtype == torch.float32

    @contextlib.contextmanager
    def in_float32(self) -> Iterator[None]:
        """The way there and back is exact."""
        dtype = self._dtype
        try:
            self._networks.to(torch.float32)
            self._dtype = torch.float32
            yield
        finally:
            self._networks.to(dtype)
            self._dtype = dtype

    def _noised_latent(self, request: Request) -> Tensor:
        """Drawn on the host from the sample's own seed, in the order in which diffusers draws."""
        random = torch.Generator().manual_seed(request.seed)
        pixels = torch.from_numpy(request.image).to(self._device).permute(2, 0, 1)[None] / 127.5 - 1
        posterior = self._pipeline.vae.encode(pixels.to(self._dtype)).latent_dist
        spread, noise = (torch.randn(posterior.mean.shape, generator=random).to(self._device) for _ in range(2))
        latent = (posterior.mean + posterior.std * spread) * self._pipeline.vae.config.scaling_factor
        kept = float(self._scheduler.alphas_cumprod[self._timesteps[0]])
        return kept**0.5 * latent + (1 - kept) ** 0.5 * noise

    def _guide(self, requests: Sequence[Request], latents: Tensor) -> Tensor:
        guide = torch.stack([request.guide for request in requests]).to(self._device, self._dtype)
        if not self._depth:
            return guide
        with torch.autocast(self._device.type, self._dtype, enabled=not self.is_float32):
            depth = self._depth(guide).predicted_depth[:, None].float()
        size = requests[0].image.shape[:2] if self._controlnet else latents.shape[2:]
        depth = functional.interpolate(depth, size, mode="bicubic")
        farthest, nearest = depth.amin((2, 3), keepdim=True), depth.amax((2, 3), keepdim=True)
        depth = (depth - farthest) / (nearest - farthest).clamp(min=1e-30)  # a constant depth is no 0/0
        return (depth.expand(-1, 3, -1, -1) if self._controlnet else 2 * depth - 1).to(self._dtype)

    def _embed(self, prompt: str, dtype: torch.dtype) -> Tensor:
        return self._pipeline.encode_prompt(prompt, self._device, 1, False)[0].to(dtype)

    def _predict_noise(self, latents: Tensor, timestep: Tensor, text: Tensor, guide: Tensor) -> Tensor:
        if not self._controlnet:
            latents, residuals = torch.cat([latents, guide], 1), {}
        else:
            down, middle = self._controlnet(latents, timestep, text, guide, return_dict=False)
            residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
        latents = latents.contiguous(memory_format=torch.channels_last)
        return self._pipeline.unet(latents, timestep, text, return_dict=False, **residuals)[0]
