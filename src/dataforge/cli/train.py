"""`dataforge train`."""

import inspect
import shlex
from collections.abc import Sequence
from typing import Any

from dataforge.cli.flags import value_after
from dataforge.cli.parameters import parameter, parameters_of
from dataforge.cli.printing import is_first_process, show
from dataforge.training.options import AUGMENTING_KINDS, TrainOptions, augment_options


def train_parameters(arguments: Sequence[str]) -> list[inspect.Parameter]:
    """The options of `train`, and those of the kinds. Only the kind that `arguments` augment with is shown."""
    chosen = value_after("--augment", arguments)
    shown = augment_options(chosen) if chosen in AUGMENTING_KINDS else {}
    others = {name: option for kind in AUGMENTING_KINDS for name, option in augment_options(kind).items()}
    hidden = [parameter(option, hidden=True) for name, option in others.items() if name not in shown]
    return [*parameters_of(TrainOptions), *map(parameter, shown.values()), *hidden]


def train(**options: Any) -> None:
    """Train a segmentation model on shards. The same command resumes. Runs under torchrun too.

    \b
      dataforge train --data out/voronoi --model deeplabv3plus-r50 --output runs/voronoi
      dataforge train --data out/gta5 --target out/diffusion --uda mic --model daformer-b5 --output runs/didex
      dataforge train --data out/train --init runs/clean --augment voronoi --p 0.5 --output runs/mixed
      torchrun --nproc-per-node 4 -m dataforge train ...
    """
    from dataforge.training import api

    model = api.train(**options)
    if is_first_process():
        show(f"Wrote {model}")
        show(f"Score it:  dataforge eval --model {shlex.quote(str(model.parent))} --data DIR --output REPORT")
