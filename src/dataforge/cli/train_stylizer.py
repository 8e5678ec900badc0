"""`dataforge train-stylizer`."""

import shlex
from typing import Any

from dataforge.cli.printing import is_first_process, show


def train_stylizer(**options: Any) -> None:
    """Train a stylizer for --kind voronoi. The same command resumes.

    \b
      dataforge train-stylizer --content photos/ --styles paintings/ --output runs/stylizer
      dataforge train-stylizer --content photos/ --styles paintings/ --encoder vgg19 --output runs/decoder
    """
    from dataforge.training import api

    weights = shlex.quote(str(api.train_stylizer(**options)))
    if is_first_process():
        show(
            f"Use it:  dataforge generate --kind voronoi --stylizer {weights} --styles {shlex.quote(options['styles'])}"
        )
