"""Whether a pretrained ResNet-50 scores alike on dataforge's corruptions and on those of `imagecorruptions-imaug`.

    python -m scripts.studies.imagenet_c photos/ --images 300

The photographs' names start with their ImageNet class, as `n01440764_tench.jpg` does. Each is scored once for each
corruption and program, with the severities taken in turn. The two programs draw independently, so a difference is
judged by its standard error, which comes from the photographs that only one of them gets right.
"""

import contextlib
from pathlib import Path
from typing import Annotated
from unittest import mock

import numpy as np
import timm
import torch
import typer
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo
from torchvision.transforms.functional import normalize

import dataforge
from dataforge.core.size import Size
from dataforge.imaging.decode import decode_image
from dataforge.ops.corruptions.imagenet_c.table import IMAGENET_C
from dataforge.ops.staging import channels_first, download
from dataforge.system.compute import Compute, computing
from dataforge.system.memory import tune_process
from scripts.benchmarks.imagenet_c import frost_folder, middle_square
from tests.oracles.imagenet_c import packages_own

SIZE = Size(224, 224)
_BATCH = 10


def main(
    photos: Path, images: int = 300, seed: int = 0, corruption: Annotated[list[str] | None, typer.Option()] = None
) -> None:
    tune_process()
    files = sorted(photos.glob("n*.jpg"))
    files = [files[index] for index in np.linspace(0, len(files) - 1, min(images, len(files))).round().astype(int)]
    classes = ImageNetInfo().label_names()
    labels = np.array([classes.index(file.name.split("_")[0]) for file in files])
    clean = [middle_square(decode_image(file.read_bytes()).pixels, SIZE.width) for file in files]
    with computing("auto", "mixed") as compute:
        network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
        network.to(compute.device, memory_format=torch.channels_last)
        print(f"Top-1 accuracy on {len(files)} photographs: dataforge, the package, the difference and its error")
        for name in corruption or IMAGENET_C.names(validation=True):
            ours, theirs = (predictions(network, made, compute) == labels for made in both_versions(clean, name, seed))
            difference = ours.astype(int) - theirs
            error = np.sqrt(np.count_nonzero(difference)) / len(files)
            print(
                f"{name:18} {ours.mean():6.1%} {theirs.mean():6.1%} {difference.mean():+6.1%} {error:6.1%}", flush=True
            )


def both_versions(clean: list[np.ndarray], corruption: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The images as dataforge corrupts them, and as the package does. Both are uint8, N x H x W x 3."""
    severities = [index % 5 + 1 for index in range(len(clean))]
    corruptor = dataforge.Corrupt(suite="imagenet-c", corruption=(corruption,), frost=frost_folder()).corruptor()
    generator = np.random.default_rng(seed)
    draws = [corruptor.draw(generator, SIZE, corruption, severity) for severity in severities]
    ours = download(corruptor.render(channels_first(torch.from_numpy(np.stack(clean))), draws))

    np.random.seed(seed)
    with five_frost_pictures() if corruption == "frost" else contextlib.nullcontext():
        theirs = [packages_own(image, corruption, severity) for image, severity in zip(clean, severities)]
    return ours, np.stack(theirs)


def five_frost_pictures() -> contextlib.AbstractContextManager[object]:
    """Keeps the fork from drawing the sixth picture, which the original package never does."""
    randint = np.random.randint
    return mock.patch.object(np.random, "randint", lambda *limits: randint(5) if limits == (6,) else randint(*limits))


@torch.inference_mode()
def predictions(network: torch.nn.Module, images: np.ndarray, compute: Compute) -> np.ndarray:
    """The most likely class of each image in a uint8 N x H x W x 3 array."""
    found = []
    for batch in torch.from_numpy(images).split(_BATCH):
        inputs = normalize(
            batch.to(compute.device).permute(0, 3, 1, 2) / 255, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
        )
        with compute.autocast():
            found.append(network(inputs).argmax(1).cpu())
    return torch.cat(found).numpy()


if __name__ == "__main__":
    typer.run(main)
