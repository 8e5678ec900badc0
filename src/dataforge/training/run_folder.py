"""A run's folder: its product, its settings, the state to resume from, and its logs.

A run that replaces another keeps its state in a hidden staging folder, and touches the other's files only at its end.
"""

import contextlib
import io
import json
import pickle
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from dataforge.core.errors import DataforgeError, UsageError
from dataforge.core.wording import differences
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.owned import OwnedFiles
from dataforge.system.writing import output_folder, remove_leftovers, written_whole
from dataforge.training.events import EventLog

_STATE = "state.pt"
_SETTINGS = "settings.json"
_STAGING = ".next"
_FORMAT_VERSION = 1

State = dict[str, Any]


class RunFolder:
    """The folder of one run. `product` names the file that users take from it, and only a process that `leads` writes.

    `settings` is all that decides the result. A state that was saved with others is not resumed. Its
    `"hashes"` has a hash of the content for each other setting that names data.
    """

    def __init__(self, path: str, product: str, settings: Mapping[str, Any], overwrite: bool, leads: bool) -> None:
        self.path, self._product = output_folder(path), product
        self._settings, self._leads = json.loads(json.dumps(settings)), leads
        self._state = _read_state(self.path / _STATE, overwrite)
        self._owned = OwnedFiles(DiskStore(self.path), overwrite=overwrite, recognise=self._recognise)
        self._had_state = self._state is not None
        if self._state and (changes := self._changes_since(self._state)):
            if not overwrite:
                raise UsageError(
                    f"{self.path} holds a run with other settings or data. Choose another `output`, or start afresh "
                    f"with `overwrite=True`.{changes}"
                )
            self._state = None
        if leads:
            self._owned.check(_SETTINGS)
            self._owned.check(product)
            for folder in (self.path, self.path / _STAGING):
                remove_leftovers(folder)
        # In this order, since another process writes the state first.
        self._replaces = self._state is None and (self.path / product).exists()
        if self._replaces and not overwrite and not (self.path / _STATE).exists():
            raise UsageError(
                f"{self.path} holds a {product} already. Choose another `output`, or add `overwrite=True`."
            )
        if self._replaces:
            staged = _read_state(self.path / _STAGING / _STATE, overwrite=True)
            self._state = staged if staged and not self._changes_since(staged) else None

    @property
    def resumes(self) -> bool:
        """Whether there is a state to go on from."""
        return self._state is not None

    def restore(self, stateful: Mapping[str, Any]) -> int:
        """Loads the saved state into each of `stateful`, and returns how many steps are done."""
        state, self._state = self._state, None
        if not state:
            return 0
        for name, part in stateful.items():
            if state[name]:  # a scaler that was off has saved nothing
                part.load_state_dict(state[name])
        return state["step"]

    def save(self, stateful: Mapping[str, Any], step: int, product: bytes, *, finished: bool) -> None:
        """Writes a checkpoint. A run that replaces another writes its product only when it is `finished`."""
        state = {name: part.state_dict() for name, part in stateful.items()}
        # In memory first: on a full disk, PyTorch's own writer hides the cause behind an error of its own.
        torch.save(
            {"format_version": _FORMAT_VERSION, "settings": self._settings, "step": step, **state}, data := io.BytesIO()
        )
        with self._writing():
            with written_whole((self.path / _STAGING if self._replaces else self.path) / _STATE) as temporary:
                temporary.write_bytes(data.getbuffer())
            if finished or not self._replaces:
                self.export(product)

    def export(self, product: bytes) -> None:
        """Writes the product, and with it completes the replacement of any earlier run."""
        with self._writing():
            self._owned.write(self._product, product)
            if self._replaces:
                self._write_settings()
                (self.path / _STAGING / _STATE).replace(self.path / _STATE)
                with contextlib.suppress(OSError):
                    (self.path / _STAGING).rmdir()

    @contextlib.contextmanager
    def logging(self, first: int) -> Iterator[Callable[[int, Mapping[str, float]], None]]:
        """Yields a function that logs values at a step. What an earlier attempt logged after `first` is hidden."""
        if not self._leads:
            yield lambda step, values: None
            return
        with self._writing():
            if not self._replaces:
                self._write_settings()
            events = EventLog(self.path / "logs", first + 1)

        def log(step: int, values: Mapping[str, float]) -> None:
            with self._writing():
                events.add(step, values)

        yield log

    def _write_settings(self) -> None:
        self._owned.write(_SETTINGS, json.dumps(self._settings, indent=1).encode() + b"\n")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataforgeError(
                f"Cannot write to {self.path}: {error.strerror}. The last checkpoint is kept: once that is put right, "
                "the same command resumes."
            ) from error

    def _changes_since(self, state: State) -> str:
        """Data are compared by content, whatever their folders are called. Version 0.1 recorded only their names."""
        old, new = dict(state["settings"]), dict(self._settings)
        new_contents, old_contents = new.pop("hashes"), old.pop("hashes", None)
        if old_contents is not None:
            for name in new_contents:
                old[name], new[name] = (f"content {contents.get(name)}" for contents in (old_contents, new_contents))
        return differences(old, new)

    def _recognise(self, name: str, data: bytes) -> bool:
        """Without a ledger, a run's files are known by the state that lies beside them."""
        if name == _SETTINGS:
            with contextlib.suppress(ValueError, AttributeError):
                return {"seed", "processes", "steps"} <= json.loads(data).keys()
            return False
        return self._had_state


def _read_state(path: Path, overwrite: bool) -> State | None:
    if not path.is_file():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # PyTorch writes checksums, but does not look at them
                raise zipfile.BadZipFile
        state = torch.load(path, "cpu", weights_only=True)
        version = state["format_version"]
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        RuntimeError,
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
    ):
        if overwrite:
            return None
        raise UsageError(
            f"{path} is damaged, so the run cannot resume. Its model is as it was. "
            "To start afresh, add `overwrite=True`."
        ) from None
    if version != _FORMAT_VERSION:
        raise UsageError(f"{path} has format {version}. Upgrade dataforge to resume it.")
    return _with_todays_names(state)


def _with_todays_names(state: State) -> State:
    """Migrates a state of release 0.1, which had other names for the EMA decay and for the loss network."""
    method = state["settings"].get("method") or {}
    if "teacher_memory" in method:
        method["ema_decay"] = method.pop("teacher_memory")
    for name in [name for name in state["objective"] if name.startswith("judge.")]:
        state["objective"][name.replace("judge", "loss_network", 1)] = state["objective"].pop(name)
    return state
