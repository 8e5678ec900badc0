"""`--kind diffusion` beside the stock pipeline, from PNG to PNG in one process, on full-size random weights.

python -m scripts.benchmarks.diffusion                           # on a GPU
python -m scripts.benchmarks.diffusion --size 320x192 --steps 5  # on a CPU
"""

import io
import time

import diffusers
import torch
import typer
from PIL import Image

import dataforge
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.imaging import png
from dataforge.imaging.decode import decode_image
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context
from dataforge.kinds.diffusion.loading import dtype_keyword
from dataforge.system.machine import usable_cores
from scripts.benchmarks.timing import make_input, parse_size, seconds, workspace
from tests.support.random_diffusion import save_depth_to_image

TERAFLOP = 95  # of one image at 960x576 and 22 steps
PROMPT = "A high quality photo; Europe"


def main(size: str = "960x576", steps: int = 25, tiny: bool = False) -> None:
    on_gpu = torch.cuda.is_available()
    device, dtype = ("cuda", torch.float16) if on_gpu else ("cpu", torch.float32)
    with workspace() as folder:
        with torch.device(device):  # a billion random numbers take a CPU long
            model = save_depth_to_image(folder / "model", tiny=tiny, dtype=dtype)
        make_input(folder / "data", None, 1, [parse_size(size)])
        file = folder / "data/images/0.png"
        precision = {dtype_keyword(diffusers.DiffusionPipeline): dtype}
        stock = diffusers.StableDiffusionDepth2ImgPipeline.from_pretrained(model, **precision).to(device)
        stock.set_progress_bar_config(disable=True)

        def stock_call(pipeline: diffusers.DiffusionPipeline, batch: int, steps: int) -> None:
            images = [Image.open(file).convert("RGB") for _ in range(batch)]
            options = {"strength": 0.9, "num_inference_steps": steps, "guidance_scale": 9}
            for image in pipeline([PROMPT] * batch, images, **options).images:
                image.save(io.BytesIO(), "PNG")

        baselines = {}
        for batch in (1, 8) if on_gpu else (1,):
            stock_call(stock, batch, 2)  # prepares each shape
            began = time.perf_counter()
            stock_call(stock, batch, steps)
            baselines[batch] = (time.perf_counter() - began) / batch
            print(f"stock, in batches of {batch}: {baselines[batch]:.3g} s an image", flush=True)
        del stock
        torch.cuda.empty_cache()

        kind = dataforge.Diffusion(model=str(model), steps=steps, scale=1)
        kind = kind.resolve(DatasetInfo("benchmark", "folder", "all", False, ()))

        def time_ours(name: str, job_size: int) -> None:
            transform = lifecycle.load(kind, Context(0, device, usable_cores(), (), job_size, parse_size(size)))

            def call() -> None:
                """A worker would hide the codecs and the preparing behind the device. Here they count."""
                samples = [
                    Sample(str(key), decode_image(file.read_bytes()).pixels, planned=f"{PROMPT} {key}")
                    for key in range(transform.batch_size)
                ]
                for twin in transform.apply(transform.collate(list(map(transform.prepare, samples))), [kind.variant]):
                    png.encode(twin.image)

            first, each = seconds(call), seconds(call) / transform.batch_size
            rate = f", {TERAFLOP / each:.0f} TFLOP/s" if (size, steps, tiny) == ("960x576", 25, False) else ""
            print(
                f"dataforge, {name}: {each:.3g} s an image{rate}, {baselines[1] / each:.2f}x stock and "
                f"{min(baselines.values()) / each:.2f}x its best batch; the first batch took {first:.0f} s",
                flush=True,
            )

        time_ours("as in a short job", 1)
        if on_gpu:
            time_ours("compiled, as in a long job", 10_000)
            print(f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB of GPU memory at most, stock included")


if __name__ == "__main__":
    typer.run(main)
