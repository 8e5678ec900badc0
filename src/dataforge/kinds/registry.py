"""Which kinds there are: the built-in ones, and those of the entry-point group `dataforge.kinds`."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from dataforge.core.errors import UsageError, unknown, unknown_option
from dataforge.kinds.base import Kind
from dataforge.kinds.corrupt.settings import Corrupt
from dataforge.kinds.diffusion.settings import Diffusion
from dataforge.kinds.eed.settings import EED
from dataforge.kinds.original import Original
from dataforge.kinds.shuffle.settings import Shuffle
from dataforge.kinds.voronoi.settings import Voronoi
from dataforge.system.plugins import broken_plugin, load_plugin, plugin_names

GROUP = "dataforge.kinds"
KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Original, Voronoi, EED, Shuffle, Corrupt, Diffusion)}


def kind_names() -> list[str]:
    """The built-in kinds, and then the plug-ins. None of those is imported."""
    return list(dict.fromkeys([*KINDS, *plugin_names(GROUP)]))


def kind_named(name: str) -> type[Kind]:
    """Raises `UsageError` if there is none, or if it is a broken plug-in."""
    if name in KINDS:
        return KINDS[name]
    if name not in plugin_names(GROUP):
        raise unknown("`kind`", name, kind_names())
    return plugin_kind(name)


def plugin_kind(name: str) -> type[Kind]:
    """Imports and checks the kind that a package declares under `name`."""
    if name in KINDS:
        raise broken_plugin(GROUP, name, "a built-in kind has that name")
    kind = load_plugin(GROUP, name)
    if not (isinstance(kind, type) and issubclass(kind, Kind)):
        raise broken_plugin(GROUP, name, "it is no subclass of dataforge.Kind")
    if getattr(kind, "name", None) != name:
        raise broken_plugin(GROUP, name, f'its class needs name = "{name}"')
    if any(isinstance(value, dataclasses.Field) for value in vars(kind).values()):
        raise broken_plugin(GROUP, name, "its class needs @dataclasses.dataclass(frozen=True, kw_only=True)")
    try:
        kind.options()
    except UsageError as error:
        raise broken_plugin(GROUP, name, str(error).rstrip(".")) from None
    return kind


def usable_kinds() -> dict[str, type[Kind]]:
    """Every kind but the broken plug-ins. This imports them all."""
    kinds = {}
    for name in kind_names():
        with contextlib.suppress(UsageError):
            kinds[name] = kind_named(name)
    return kinds


def make_kind(kind: Kind | str, values: Mapping[str, Any]) -> Kind:
    """`kind` with the options in `values`. One that belongs to another kind is an error that says so."""
    settings = kind_named(kind) if isinstance(kind, str) else type(kind)
    for name in values:
        if name in settings.options():
            continue
        if owners := [other.name for other in usable_kinds().values() if name in other.options()]:
            raise UsageError(f"`{name}` is an option of `kind` {' and '.join(owners)}, not of {settings.name}.")
        raise unknown_option(name, settings.options())
    return settings.from_values(values) if isinstance(kind, str) else dataclasses.replace(kind, **values)
