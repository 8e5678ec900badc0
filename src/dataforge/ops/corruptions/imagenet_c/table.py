"""The suite `imagenet-c`. Its constants are those of bethgelab/imagecorruptions (Michaelis et al., 2019).

Lengths are in pixels, angles in degrees, and values in 0..1.
"""

from dataforge.ops.corruptions.suite import Corruption, Suite

_HERE = "dataforge.ops.corruptions.imagenet_c"

IMAGENET_C = Suite(
    "imagenet-c",
    [
        Corruption(
            "gaussian-noise",
            f"{_HERE}.noises:gaussian_noise",
            {"deviation": (0.08, 0.12, 0.18, 0.26, 0.38)},
            group="noise",
        ),
        Corruption(
            "shot-noise",
            f"{_HERE}.noises:shot_noise",
            {"photons": (60, 25, 12, 5, 3)},
            group="noise",
        ),
        Corruption(
            "impulse-noise",
            f"{_HERE}.noises:impulse_noise",
            {"share": (0.03, 0.06, 0.09, 0.17, 0.27)},
            group="noise",
        ),
        Corruption(
            "defocus-blur",
            f"{_HERE}.blurs:defocus_blur",
            {"radius": (3, 4, 6, 8, 10), "softness": (0.1, 0.5, 0.5, 0.5, 0.5)},
            random=False,
            group="blur",
        ),
        Corruption(
            "glass-blur",
            f"{_HERE}.glass:glass_blur",
            {"sigma": (0.7, 0.9, 1, 1.1, 1.5), "reach": (1, 2, 2, 3, 4), "passes": (2, 1, 3, 2, 2)},
            group="blur",
        ),
        Corruption(
            "motion-blur",
            f"{_HERE}.blurs:motion_blur",
            {"radius": (10, 15, 15, 15, 20), "sigma": (3, 5, 8, 12, 15)},
            choices={"angle": (-45, 45)},
            group="blur",
        ),
        Corruption(
            "zoom-blur",
            f"{_HERE}.blurs:zoom_blur",
            {"step": (0.01, 0.01, 0.02, 0.02, 0.03), "count": (12, 16, 11, 13, 11)},
            random=False,
            group="blur",
        ),
        Corruption(
            "snow",
            f"{_HERE}.weather:snow",
            {
                "mean": (0.1, 0.2, 0.55, 0.55, 0.55),
                "zoom": (3, 2, 4, 4.5, 2.5),
                "threshold": (0.5, 0.5, 0.9, 0.85, 0.85),
                "radius": (10, 12, 12, 12, 12),
                "sigma": (4, 4, 8, 8, 12),
                "kept": (0.8, 0.7, 0.7, 0.65, 0.55),
            },
            choices={"angle": (-135, -45)},
            group="weather",
        ),
        Corruption(
            "frost",
            f"{_HERE}.weather:frost",
            {"image_weight": (1, 0.8, 0.7, 0.65, 0.6), "frost_weight": (0.4, 0.6, 0.7, 0.7, 0.75)},
            choices={"picture": (0, 1), "top": (0, 1), "left": (0, 1)},  # each as a share of what there is to choose
            needs="frost",
            group="weather",
        ),
        Corruption(
            "fog",
            f"{_HERE}.weather:fog",
            {"thickness": (1.5, 2, 2.5, 2.5, 3), "decay": (2, 2, 1.7, 1.5, 1.4)},
            group="weather",
        ),
        Corruption(
            "brightness",
            f"{_HERE}.colour:brightness",
            {"increase": (0.1, 0.2, 0.3, 0.4, 0.5)},
            random=False,
            group="weather",
        ),
        Corruption(
            "contrast",
            f"{_HERE}.colour:contrast",
            {"factor": (0.4, 0.3, 0.2, 0.1, 0.05)},
            random=False,
            group="digital",
        ),
        Corruption(
            "elastic-transform",
            f"{_HERE}.elastic:elastic_transform",
            {"gain": (12.5, 16.25, 21.25, 25, 30)},
            group="digital",
        ),
        Corruption(
            "pixelate",
            f"{_HERE}.pixelation:pixelate",
            {"scale": (0.6, 0.5, 0.4, 0.3, 0.25)},
            random=False,
            group="digital",
        ),
        Corruption(
            "jpeg-compression",
            f"{_HERE}.jpeg:jpeg_compression",
            {"quality": (25, 18, 15, 10, 7)},
            random=False,
            group="digital",
        ),
        Corruption(
            "speckle-noise",
            f"{_HERE}.noises:speckle_noise",
            {"deviation": (0.15, 0.2, 0.35, 0.45, 0.6)},
            group="noise",
            validation=True,
        ),
        Corruption(
            "gaussian-blur",
            f"{_HERE}.blurs:gaussian_blur",
            {"sigma": (1, 2, 3, 4, 6)},
            random=False,
            group="blur",
            validation=True,
        ),
        Corruption(
            "spatter",
            f"{_HERE}.spatter:spatter",
            {
                "mean": (0.65, 0.65, 0.65, 0.65, 0.67),
                "deviation": (0.3, 0.3, 0.3, 0.3, 0.4),
                "sigma": (4, 3, 2, 1, 1),
                "threshold": (0.69, 0.68, 0.68, 0.65, 0.65),
                "strength": (0.6, 0.6, 0.5, 1.5, 1.5),
                "liquid": ("water", "water", "water", "mud", "mud"),
            },
            group="weather",
            validation=True,
        ),
        Corruption(
            "saturate",
            f"{_HERE}.colour:saturate",
            {"factor": (0.3, 0.1, 2, 5, 20), "increase": (0, 0, 0, 0.1, 0.2)},
            random=False,
            group="digital",
            validation=True,
        ),
    ],
    shortest_side=32,
)
