"""`dataforge train`."""

import shlex
from typing import Any

from dataforge.cli.printing import is_first_process, show


def train(**options: Any) -> None:
    """Train a segmentation model on shards. The same command resumes. Runs under torchrun too.

    \b
      dataforge train --data out/voronoi --model deeplabv3plus-r50 --output runs/voronoi
      dataforge train --data out/gta5 --target out/diffusion --uda mic --model daformer-b5 --output runs/didex
      torchrun --nproc-per-node 4 -m dataforge train ...
    """
    from dataforge.training import api

    model = api.train(**options)
    if is_first_process():
        show(f"Wrote {model}")
        show(f"Score it:  dataforge eval --model {shlex.quote(str(model.parent))} --data DIR --output REPORT")
