"""Results on standard output. Whatever came from a user is shown as text, never as markup."""

import os
from collections.abc import Iterable, Sequence

from dataforge.core.wording import as_text


def show(line: str) -> None:
    """Prints a line of results."""
    print(as_text(line))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Prints aligned columns, of which the first `text_columns` are flush left. No value is ever cut short."""
    cells = [[as_text(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        padded = [c.ljust(w) if i < text_columns else c.rjust(w) for i, (c, w) in enumerate(zip(row, widths))]
        print("  ".join(padded).rstrip())


def is_first_process() -> bool:
    """Under torchrun, only the first process prints."""
    return os.environ.get("RANK", "0") == "0"
