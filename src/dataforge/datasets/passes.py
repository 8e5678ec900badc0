"""A pass over all of a dataset's label files, whose findings are kept until those files change."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dataforge.core.hashing import digest
from dataforge.core.version import __version__
from dataforge.system.locations import cache_folder
from dataforge.system.machine import usable_cores
from dataforge.system.progress import Progress
from dataforge.system.threads import map_ahead
from dataforge.system.writing import written_whole

T = TypeVar("T")


def cached_pass(
    examine: Callable[[Sequence[T]], Any],
    items: Sequence[T],
    stamp: Callable[[T], Any],
    *,
    subject: Any,
    unit: str,
    progress: Progress,
    batch_size: int = 64,
) -> list[Any]:
    """What `examine` finds in each batch of `items`, as JSON holds it.

    A batch is examined again only if the `stamp` of one of its items has changed. `subject` tells this pass from all
    others in the cache, and `unit` names the items in the progress line.
    """
    batches = [items[start : start + batch_size] for start in range(0, len(items), batch_size)]
    keys = [digest([stamp(item) for item in batch])[:32] for batch in batches]
    path = cache_folder("passes") / f"{digest(__version__, unit, subject)[:32]}.json"
    findings: dict[str, Any] = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        findings |= json.loads(path.read_bytes())
    if missing := {key: batch for key, batch in zip(keys, batches) if key not in findings}:
        progress.begin(sum(map(len, missing.values())), unit)
        done = 0
        with contextlib.closing(map_ahead(examine, missing.values(), usable_cores())) as examined:
            for (key, batch), found in zip(missing.items(), examined):
                findings[key] = json.loads(json.dumps(found))
                done += len(batch)
                progress.update(done, "Reading")
        progress.end()
        # Without a cache that can be written, the pass is only slower.
        with contextlib.suppress(OSError), written_whole(path, durable=False) as temporary:
            temporary.write_text(json.dumps({key: findings[key] for key in keys}))
    return [findings[key] for key in keys]
