"""`--kind diffusion` through the whole command, beside the stock pipeline, on full-size models with random weights.

python scripts/benchmark_diffusion.py                                       # on a GPU
python scripts/benchmark_diffusion.py --size 384x256 --steps 5 --samples 2  # on a CPU
"""

import diffusers
import torch
import typer
from benchmarking import make_input, parse_size, seconds, time_generate, workspace
from PIL import Image
from random_diffusion import save_depth_to_image

TERAFLOP = 95  # of one image at 960x576 and 22 steps
H100_SECONDS = 0.12


def main(samples: int = 1024, size: str = "960x576", steps: int = 25) -> None:
    on_gpu = torch.cuda.is_available()
    with workspace() as folder:
        model = save_depth_to_image(folder / "model", tiny=False)
        data = make_input(folder / "data", None, 2 * samples, [parse_size(size)])
        dtype = torch.float16 if on_gpu else torch.float32
        stock = diffusers.StableDiffusionDepth2ImgPipeline.from_pretrained(model, dtype=dtype).to(
            "cuda" if on_gpu else "cpu"
        )
        stock.set_progress_bar_config(disable=True)

        def stock_seconds(pipeline: diffusers.DiffusionPipeline, batch: int) -> float:
            def call() -> None:
                images = [Image.open(folder / "data/images/0.png").convert("RGB") for _ in range(batch)]
                options = {"strength": 0.9, "num_inference_steps": steps, "guidance_scale": 9}
                for image in pipeline(["A high quality photo; Europe"] * batch, images, **options).images:
                    image.save(folder / "stock.png")

            return seconds(call, repeats=2) / batch

        baselines = {batch: stock_seconds(stock, batch) for batch in ((1, 4, 8, 16) if on_gpu else (1,))}
        del stock
        torch.cuda.empty_cache()

        # Loading and compiling are the same for both lengths, so the difference is the work itself.
        options = "--kind", "diffusion", "--model", model, "--steps", steps, "--scale", 1, *data
        if on_gpu:
            time_generate(*options, "--compile", "--limit", 64, "--shard-size", 64)  # fills the compiler's cache
        short, long = (time_generate(*options, "--limit", count) for count in (samples, 2 * samples))
        each, best = (long.seconds - short.seconds) / samples, min(baselines, key=baselines.__getitem__)
        print(f"dataforge: {each:.3g} s an image, start-up {short.seconds - samples * each:.0f} s")
        print(f"stock, one image a call: {baselines[1]:.3g} s, so {baselines[1] / each:.2f}x")
        print(f"stock at its best batch size, {best}: {baselines[best]:.3g} s, so {baselines[best] / each:.2f}x")
        if on_gpu and (size, steps) == ("960x576", 25):
            print(f"{TERAFLOP / each:.0f} TFLOP/s, {each / H100_SECONDS:.2f}x an H100's floor of {H100_SECONDS} s")


if __name__ == "__main__":
    typer.run(main)
