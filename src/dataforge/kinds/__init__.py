"""One module or folder per `--kind`. A kind knows nothing of Ray or of tars."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from dataforge.errors import UsageError, unknown
from dataforge.kinds.base import Kind
from dataforge.kinds.corrupt import Corrupt
from dataforge.kinds.diffusion import Diffusion
from dataforge.kinds.eed import EED
from dataforge.kinds.original import Original
from dataforge.kinds.shuffle import Shuffle
from dataforge.kinds.voronoi import Voronoi
from dataforge.settings import flag

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Original, Voronoi, EED, Shuffle, Corrupt, Diffusion)}


def kind_named(name: str) -> type[Kind]:
    if name not in KINDS:
        raise unknown("--kind", name, KINDS)
    return KINDS[name]


def make_kind(kind: Kind | str, values: Mapping[str, Any]) -> Kind:
    """`kind` with the options in `values`. One that belongs to another kind is an error that says so."""
    settings = kind_named(kind) if isinstance(kind, str) else type(kind)
    for name in values.keys() - settings.options().keys():
        if owners := [other for other in KINDS if name in KINDS[other].options()]:
            raise UsageError(f"{flag(name)} is an option of --kind {' and '.join(owners)}, not of {settings.name}.")
        raise unknown("option", flag(name), map(flag, settings.options()))
    return settings(**values) if isinstance(kind, str) else dataclasses.replace(kind, **values)
