"""Random crops of photographs and paintings."""

import dataclasses

import numpy as np
import torch
from torch import Tensor

from dataforge.core.errors import SampleError
from dataforge.core.seeding import generator
from dataforge.core.size import Size
from dataforge.kinds.voronoi.styles import Paintings
from dataforge.training import colour


@dataclasses.dataclass(frozen=True)
class PictureCrops:
    """Gives float 3 x H x W in 0..1 under `name`. A picture that cannot be read is drawn again."""

    name: str
    pictures: Paintings
    crop: Size
    seed: int
    recoloured_share: float = 0

    def __call__(self, number: int) -> dict[str, Tensor]:
        random = generator(self.seed, self.name, number)
        while True:  # `Paintings.find` has made sure that one can be read
            try:
                pixels = self.pictures.read(self.pictures.names[random.integers(len(self.pictures.names))])
                break
            except SampleError:
                continue
        top, left = random.integers((pixels.shape[0] - self.crop.height + 1, pixels.shape[1] - self.crop.width + 1))
        image = (
            torch.from_numpy(pixels[top : top + self.crop.height, left : left + self.crop.width])
            .permute(2, 0, 1)
            .float()
        )
        return {self.name: (_recoloured(image, random) if random.random() < self.recoloured_share else image) / 255}


def _recoloured(image: Tensor, random: np.random.Generator) -> Tensor:
    """Paintings are mostly brown. Without this, a narrow encoder learns a single axis of colour."""
    image = colour.scale_saturation(image[random.permutation(3).tolist()], random.uniform(0.5, 2))
    cast = torch.from_numpy(random.uniform(-25, 25, (3, 1, 1))).float()
    return colour.scale_contrast(image + cast, random.uniform(0.7, 1.4))
