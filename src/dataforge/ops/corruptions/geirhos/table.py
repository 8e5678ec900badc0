"""The suite `geirhos`. Its 44 levels are those of the Voronoi style transfer paper."""

from dataforge.ops.corruptions.suite import Corruption, Suite

_FUNCTIONS = "dataforge.ops.corruptions.geirhos.functions"
_NOISE_WIDTHS = (0, 0.03, 0.05, 0.1, 0.2, 0.35, 0.6, 0.9)

GEIRHOS = Suite(
    "geirhos",
    [
        Corruption(
            "contrast",
            f"{_FUNCTIONS}:contrast",
            {"factor": (1, 0.5, 0.3, 0.15, 0.1, 0.05, 0.03, 0.01)},
            random=False,
            limits=(0, 1),
        ),
        Corruption(
            "noise",
            f"{_FUNCTIONS}:noise",
            {"width": _NOISE_WIDTHS},
            limits=(0, 10),
        ),
        Corruption(
            "noise-low-contrast",
            f"{_FUNCTIONS}:noise_low_contrast",
            {"width": _NOISE_WIDTHS},
            limits=(0, 10),
        ),
        Corruption(
            "low-pass",
            f"{_FUNCTIONS}:low_pass",
            {"sigma": (1, 3, 7, 10, 15, 40)},
            random=False,
            limits=(0.01, 1000),
            needs="mean",
        ),
        Corruption(
            "high-pass",
            f"{_FUNCTIONS}:high_pass",
            {"sigma": (3, 1.5, 1, 0.7, 0.55, 0.45, 0.4)},
            random=False,
            limits=(0.01, 1000),
            needs="mean",
        ),
        Corruption(
            "phase-noise",
            f"{_FUNCTIONS}:phase_noise",
            {"degrees": (0, 30, 60, 90, 120, 150, 180)},
            limits=(0, 180),
        ),
    ],
)
