"""Whether a model's classes are a set's."""

import re
from collections.abc import Sequence

from dataforge.core.errors import UsageError
from dataforge.shards.reader import ShardSet


def check_classes(model: str, classes: Sequence[str], data: ShardSet, *, strict: bool = True) -> None:
    """Raises `UsageError` unless they are. Without `strict`, a few names may be spelled in another way."""
    theirs = data.manifest.class_names
    if data.manifest.has_unnamed_classes:
        agree = len(classes) >= len(theirs)
    elif strict or len(classes) != len(theirs):
        agree = list(classes) == theirs
    else:
        # Others spell a few names their own way ("tv", "motorbike"), but a name in another place is another order.
        of_model, of_data = [_plain(name) for name in classes], [_plain(name) for name in theirs]
        differing = [name for name, other in zip(of_model, of_data) if name != other]
        agree = len(differing) <= len(classes) / 5 and set(differing).isdisjoint(of_data)
    if not agree:
        raise UsageError(
            f"{model} has other classes than {data.store}, so it cannot be scored there.\n"
            f"  model ({len(classes)}): {', '.join(classes[:20])}\n  data ({len(theirs)}): {', '.join(theirs[:20])}"
        )


def _plain(name: str) -> str:
    """The first of a class's synonyms, in lower-case letters and digits alone."""
    return re.sub(r"[\W_]+", "", name.split(",")[0].lower())
