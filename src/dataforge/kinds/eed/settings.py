"""`kind='eed'`."""

import dataclasses
from typing import Any, Literal, NamedTuple

from dataforge.core.errors import UsageError
from dataforge.kinds.base import Context, Kind, Transform
from dataforge.settings import option


class Parameters(NamedTuple):
    """What a preset stands for. `docs/kinds.md` has the formulas."""

    kappa: float
    kernel_size: int
    sigma: float


# Those of Heinert et al. (2024), who reduce texture bias with EED. The Voronoi paper uses both.
PRESETS = {
    "mild": Parameters(kappa=1 / 15, kernel_size=5, sigma=5**0.5),
    "strong": Parameters(kappa=1 / 10, kernel_size=9, sigma=3.0),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EED(Kind):
    """Edge-enhancing diffusion: shape stays, texture goes.

    Example:
        dataforge.generate(dataforge.EED(preset="strong"), "cityscapes/", "out/eed")
    """

    name = "eed"
    worker_memory = 2 << 30

    preset: Literal["mild", "strong"] = option(
        "mild", "Set `kappa`, `kernel_size` and `sigma` as the Voronoi paper does under this name."
    )
    kappa: float | None = option(
        None, "Keep edges whose contrast is above this. Default: 1/15 if mild, 1/10 if strong.", low=1e-6
    )
    kernel_size: int | None = option(
        None,
        "Look for edges after a Gaussian blur of this odd width, in pixels. Default: 5 if mild, 9 if strong.",
        low=1,
        high=51,
    )
    sigma: float | None = option(
        None,
        "Look for edges after a Gaussian blur of this deviation, in pixels. Default: 2.236 if mild, 3 if strong.",
        low=1e-6,
    )
    steps: int = option(
        5792, "Smooth for this many time steps of 0.2. More steps remove more texture.", low=0, high=10_000_000
    )
    solver: Literal["fast", "explicit"] = option(
        "fast",
        "Solve the diffusion in this way. explicit takes every step, and fast reaches the same time in a fifth as "
        "many.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parameters.kernel_size % 2 == 0:
            raise UsageError(f"`kernel_size` must be odd, not {self.kernel_size}.")

    @property
    def parameters(self) -> Parameters:
        """The preset's, but for those that were given."""
        given = {name: getattr(self, name) for name in Parameters._fields if getattr(self, name) is not None}
        return PRESETS[self.preset]._replace(**given)

    @property
    def seconds_per_megapixel(self) -> float:
        return 0.03 + self.steps * (0.0012 if self.solver == "fast" else 0.006)

    @property
    def _preset(self) -> str:
        return next((name for name, preset in PRESETS.items() if preset == self.parameters), "custom")

    @property
    def variant(self) -> str:
        return f"eed-{self._preset}"

    def identity(self) -> dict[str, Any]:
        return self.values() | self.parameters._asdict() | {"preset": self._preset}

    def require_gpu_libraries(self) -> None:
        from dataforge.system.gpus import cupy_problem

        if problem := cupy_problem():
            raise UsageError(f"On a GPU, `kind='eed'` needs CuPy. {problem} Or use `device='cpu'`.")

    def load(self, context: Context) -> Transform:
        from dataforge.kinds.eed.transform import EEDTransform

        return EEDTransform(self.parameters, self.steps, self.solver, context)
