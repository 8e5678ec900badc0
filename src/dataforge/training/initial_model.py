"""The option `init`: another run's weights to start from."""

import dataclasses
from pathlib import Path
from typing import Self

from torch import Tensor

from dataforge.core.errors import UsageError
from dataforge.core.hashing import file_digest
from dataforge.models import checkpoint
from dataforge.models.segmenter import Segmenter
from dataforge.system.messages import log


@dataclasses.dataclass(frozen=True)
class InitialModel:
    """A model that has been read, and found to fit the new run."""

    name: str
    weights: dict[str, Tensor]
    content: str  # a hash of its file, for the new run's settings

    @classmethod
    def read(cls, location: str, model: str | None, classes: list[str]) -> Self:
        """From a run's folder or its model's file. Raises `UsageError` unless it is such a `model` for `classes`."""
        path = Path(location).expanduser()
        path = path / checkpoint.FILE if path.is_dir() else path
        if not path.is_file():
            raise UsageError(f"`init` needs a run of `dataforge train`, but there is no {path}.")
        segmenter, card = checkpoint.load_model(path)
        if model not in (None, card.architecture.name):
            raise UsageError(f"`init` {location} is a {card.architecture.name}, not a {model}. Leave out `model`.")
        if card.classes != classes:
            raise UsageError(f"`init` {location} was trained on other classes than `data` has.")
        return cls(card.architecture.name, segmenter.state_dict(), file_digest(path)[:16])

    def load_into(self, segmenter: Segmenter) -> None:
        """Parts that only one of the two has, such as HRDA's attention, are left out or keep their new weights."""
        missing, unused = segmenter.load_state_dict(self.weights, strict=False)
        if parts := sorted({name.partition(".")[0] for name in missing}):
            log.warning(f"`init` lacks some weights of the {' and '.join(parts)}, which start afresh.")
        if any(name.startswith("head.") for name in unused):
            log.warning("The head of `init` has more branches than this method's, which are left out.")
