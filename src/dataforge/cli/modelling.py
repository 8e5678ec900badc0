"""`dataforge train`, `train-stylizer` and `eval`."""

import os
import shlex
from pathlib import Path
from typing import Any

import typer

from dataforge.cli.parameters import add_command, parameter
from dataforge.cli.printing import print_table, show
from dataforge.evaluation.options import EvalOptions
from dataforge.evaluation.table import summary_table
from dataforge.settings import REQUIRED
from dataforge.training.options import StylizerOptions, TrainOptions


def add_commands(app: typer.Typer) -> None:
    for name, function, options in (
        ("train", train, TrainOptions.options()),
        ("train-stylizer", train_stylizer, StylizerOptions.options()),
        ("eval", evaluate, EvalOptions.options()),
    ):
        required_first = sorted(
            options.values(), key=lambda spec: spec.default is not REQUIRED and spec.name != "model"
        )
        add_command(app, name, function, map(parameter, required_first))


def train(**options: Any) -> None:
    """Train a segmentation model on shards. The same command resumes. Runs under torchrun too.

    \b
      dataforge train --data out/voronoi --model deeplabv3plus-r50 --output runs/voronoi
      dataforge train --data out/gta5 --target out/diffusion --uda mic --model daformer-b5 --output runs/didex
      torchrun --nproc-per-node 4 -m dataforge train ...
    """
    TrainOptions.from_values(options)  # a wrong call is refused before PyTorch is imported
    from dataforge.training import api

    model = api.train(**options)
    if _leads():
        show(f"Wrote {model}")
        show(f"Score it:  dataforge eval --model {shlex.quote(str(model.parent))} --data DIR --output REPORT")


def train_stylizer(**options: Any) -> None:
    """Train a stylizer for --kind voronoi. The same command resumes.

    \b
      dataforge train-stylizer --content photos/ --styles paintings/ --output runs/stylizer
      dataforge train-stylizer --content photos/ --styles paintings/ --encoder vgg19 --output runs/decoder
    """
    StylizerOptions.from_values(options)
    from dataforge.training import api

    weights = shlex.quote(str(api.train_stylizer(**options)))
    if _leads():
        show(
            f"Use it:  dataforge generate --kind voronoi --stylizer {weights} --styles {shlex.quote(options['styles'])}"
        )


def evaluate(**options: Any) -> None:
    """Score models on shards, and write report.json and report.html.

    \b
      dataforge eval --model runs/a --model runs/b --data out/val --output report
      dataforge eval --model runs/a --data out/val --shape out/eed --texture out/shuffle --output report
      dataforge eval --model runs/a --data out/val --corruptions --fgsm --output report
      dataforge eval --predictions predicted/ --data out/val --output report
    """
    EvalOptions.from_values(options)
    from dataforge.evaluation import api

    report = api.evaluate(**options)
    if _leads():
        print_table(*summary_table(report), text_columns=2)
        for note in report["notes"]:
            show(note)
        show(f"\nWrote {Path(options['output']) / 'report.html'} and report.json")


def _leads() -> bool:
    return os.environ.get("RANK", "0") == "0"
