"""How images are sampled: the options of `Diffusion` that its transform needs, with its models found."""

from typing import TYPE_CHECKING, NamedTuple

from dataforge.core.size import Size

if TYPE_CHECKING:
    from dataforge.kinds.diffusion.models import Models

_HALVED_ABOVE = 1500  # pixels of width. DIDEX halves GTA5's 1914x1052, and takes SYNTHIA's 1280x760 as they are


class Sampling(NamedTuple):
    """Each field is the option of that name."""

    models: "Models"
    control: str
    steps: int
    strength: float
    guidance: float
    scale: float | None
    compile: bool | None

    def working_size(self, size: Size) -> Size:
        """The size at which an image of `size` goes through the model, before padding."""
        scale = self.scale or (0.5 if size.width > _HALVED_ABOVE else 1)
        return Size(max(1, round(size.width * scale)), max(1, round(size.height * scale)))
