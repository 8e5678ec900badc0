"""The optional parts of an installation, and the message for one that is missing."""

import importlib.util

from dataforge.core.errors import UsageError

# The modules that each extra in pyproject.toml brings.
EXTRAS = {
    "diffusion": ("accelerate", "diffusers", "transformers"),
    "train": ("jinja2", "matplotlib", "tensorboard", "timm", "transformers"),
    "s3": ("s3fs",),
    "gs": ("gcsfs",),
}


def missing_modules(extra: str) -> list[str]:
    """Those of the extra's modules that are not installed. None is imported."""
    return [module for module in EXTRAS[extra] if importlib.util.find_spec(module) is None]


def how_to_install(extra: str) -> str:
    """The remedy for a missing extra, to end a message. pip keeps the installed dataforge, wherever it came from."""
    return f'Run: pip install "dataforge-vision[{extra}]"'


def require_extra(extra: str, needed_by: str) -> None:
    """Raises `UsageError` with what to install, unless `extra` is there."""
    if missing := missing_modules(extra):
        raise UsageError(
            f"{needed_by} needs the extra '{extra}', of which this lacks {', '.join(missing)}. {how_to_install(extra)}"
        )
