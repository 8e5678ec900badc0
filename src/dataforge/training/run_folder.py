"""A run's folder: its settings, the state to resume from, and its logs."""

import contextlib
import json
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from dataforge.errors import UsageError, differences
from dataforge.files import output_folder, written_whole

_STATE = "state.pt"
_FORMAT_VERSION = 1


class RunFolder:
    """`settings` is all that decides the result. A state that was saved with others is not resumed."""

    def __init__(self, path: str, product: str, settings: Mapping[str, Any], overwrite: bool, leads: bool) -> None:
        self.path = output_folder(path)
        self._settings, self._leads = json.loads(json.dumps(settings)), leads
        self._state = self._read_state(overwrite)
        if self._state and self._state["settings"] != self._settings:
            if not overwrite:
                raise UsageError(
                    f"{self.path} holds a run with other settings. Choose another --output, or start afresh with "
                    f"--overwrite.{differences(self._state['settings'], self._settings)}"
                )
            self._state = None
        # In this order, since another process writes the state first.
        if not overwrite and (self.path / product).exists() and not (self.path / _STATE).exists():
            raise UsageError(f"{self.path} holds a {product} already. Choose another --output, or add --overwrite.")

    @property
    def resumes(self) -> bool:
        return self._state is not None

    def restore(self, stateful: Mapping[str, Any]) -> int:
        """Returns how many steps are done."""
        state, self._state = self._state, None
        if not state:
            return 0
        for name, part in stateful.items():
            if state[name]:  # a scaler that was off has saved nothing
                part.load_state_dict(state[name])
        return state["step"]

    def save(self, stateful: Mapping[str, Any], step: int) -> None:
        state = {name: part.state_dict() for name, part in stateful.items()}
        with written_whole(self.path / _STATE) as temporary, temporary.open("wb") as file:
            torch.save({"format_version": _FORMAT_VERSION, "settings": self._settings, "step": step, **state}, file)

    @contextlib.contextmanager
    def logging(self, first: int) -> Iterator[Callable[[int, Mapping[str, float]], None]]:
        """TensorBoard hides whatever an earlier attempt logged after step `first`."""
        if not self._leads:
            yield lambda step, values: None
            return
        from torch.utils.tensorboard import SummaryWriter

        with written_whole(self.path / "settings.json") as temporary:
            temporary.write_text(json.dumps(self._settings, indent=1) + "\n")
        with SummaryWriter(self.path / "logs", purge_step=first + 1, flush_secs=20) as writer:

            def log(step: int, values: Mapping[str, float]) -> None:
                for name, value in values.items():
                    writer.add_scalar(name, value, step)

            yield log

    def _read_state(self, overwrite: bool) -> dict[str, Any] | None:
        path = self.path / _STATE
        if not path.is_file():
            return None
        try:
            state = torch.load(path, "cpu", weights_only=True)
            version = state["format_version"]
        except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, KeyError, TypeError):
            if overwrite:
                return None
            raise UsageError(f"{path} is damaged, so the run cannot resume. Start afresh with --overwrite.") from None
        if version != _FORMAT_VERSION:
            raise UsageError(f"{path} has format {version}. Upgrade dataforge to resume it.")
        return state
