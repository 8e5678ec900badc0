"""Whether one set is another's twin: made from the same pictures, by the same steps and then one more."""

import json
from collections.abc import Sequence
from typing import Any

from dataforge.core.errors import UsageError
from dataforge.core.wording import listed
from dataforge.shards.reader import ShardSet, open_labelled


def open_twin(location: str, option: str, kind: str, among: Sequence[ShardSet]) -> tuple[ShardSet, ShardSet]:
    """Opens a twin of `kind`. Returns it, and the first of `among` that it was made from."""
    twin = open_labelled(location, option)
    last = twin.manifest.kinds[-1]
    if last["kind"] != kind or last.get("preset", "mild") != "mild":
        preset = " with `preset='mild'`" if kind == "eed" else ""
        raise UsageError(f"{option} needs shards of `kind='{kind}'`{preset}, but {location} holds {last['variant']}.")
    reasons = []
    for data in among:
        if not (reason := mismatch(twin, data)):
            return twin, data
        reasons.append(f"{data.store}: {reason}")
    raise UsageError(
        f"{option} {location} is no twin of `data`. Make it with `input` set to those shards, or from the same input "
        f"with the same `split`, `limit`, `resize` and `crop`.{listed(reasons)}"
    )


def mismatch(twin: ShardSet, data: ShardSet) -> str | None:
    """Why `twin` was not made from what `data` holds, or None if it was."""
    *earlier, last = twin.manifest.kinds
    steps, wanted = _steps([*earlier, last | {"kind": "original"}]), _steps(data.manifest.kinds)
    if steps != wanted:
        made, holds = _described(steps), _described(wanted)
        return f"it was made from {made}" + (" with other settings" if made == holds else f", not from {holds}")
    entries = [[shards.locate(index)[1] for index in range(len(shards))] for shards in (twin, data)]
    samples = [[(entry.key, tuple(entry.size)) for entry in one] for one in entries]
    if samples[0] != samples[1] or twin.manifest.class_names != data.manifest.class_names:
        return "it has other samples or classes"
    if twin.manifest.origin and data.manifest.origin:
        same = twin.manifest.origin == data.manifest.origin
        return None if same else "it was made from other files of the same names"
    # Without a record of the files, the labels are the evidence. Only shuffling moves them.
    counts = [[dict(entry.pixels) for entry in one] for one in entries]
    if last["kind"] == "shuffle":
        same = all(moved.keys() <= still.keys() for moved, still in zip(*counts))
    else:
        same = counts[0] == counts[1]
    return None if same else "it has other labels"


def _steps(kinds: Sequence[dict[str, Any]]) -> list[tuple[str, str]]:
    """What has changed the pictures, in order: a name, and the settings. The format that they are stored in has not."""
    steps: list[tuple[str, str]] = []
    for kind in kinds:
        if kind["resize"] or kind["crop"]:
            sizing = " ".join(f"`{name}` {kind[name]}" for name in ("resize", "crop") if kind[name])
            if steps[-1:] != [(sizing, "")]:  # the same sizing again changes nothing
                steps.append((sizing, ""))
        if kind["kind"] != "original":
            settings = {name: value for name, value in kind.items() if name not in ("resize", "crop", "format")}
            steps.append((kind["variant"], json.dumps(settings, sort_keys=True)))
    return steps


def _described(steps: list[tuple[str, str]]) -> str:
    return ", ".join(name for name, _ in steps) or "the input as it is"
