"""The list of commands, and how errors and signals end one."""

import io
import logging
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Annotated

import typer

from dataforge.cli.doctor import doctor
from dataforge.cli.eval import evaluate
from dataforge.cli.export import export
from dataforge.cli.fetch import FetchOptions, fetch
from dataforge.cli.flags import with_flags
from dataforge.cli.generate import generate
from dataforge.cli.inspect import InspectOptions, inspect
from dataforge.cli.kind_parameters import kind_parameters
from dataforge.cli.parameters import StrictCommand, add_command, input_parameters, parameters_of
from dataforge.cli.preview import PreviewOptions, preview
from dataforge.cli.preview_kind import add_preview_kind, previews_a_kind
from dataforge.cli.printing import is_first_process
from dataforge.cli.train import train, train_parameters
from dataforge.cli.train_stylizer import train_stylizer
from dataforge.core.errors import DataforgeError
from dataforge.core.version import __version__
from dataforge.core.wording import as_text
from dataforge.engine.options import JobOptions, RunOptions
from dataforge.evaluation.options import EvalOptions
from dataforge.system.memory import tune_process
from dataforge.system.messages import StandardError, handled_by
from dataforge.training.options import StylizerOptions

_HELP = """Robustness datasets for semantic segmentation, as WebDataset shards.

Try it offline, on the built-in sample:

  dataforge generate --kind voronoi --n 16 --p 0.5

  dataforge preview dataforge-out/sample-train-voronoi-16-50 --output sheet.png
"""


def build_app(arguments: Sequence[str]) -> typer.Typer:
    """The commands. Which options `generate` shows depends on the `--kind` among `arguments`."""
    app = typer.Typer(
        help=_HELP,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    def show_version(wanted: bool) -> None:
        if wanted:
            print(f"dataforge {__version__}")
            raise typer.Exit

    @app.callback()
    def root(
        version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=show_version)] = False,
    ) -> None:
        pass

    common = parameters_of(JobOptions, RunOptions)
    add_command(app, "generate", generate, kind_parameters("generate", arguments) + common)
    add_command(app, "fetch", fetch, kind_parameters("fetch", arguments) + parameters_of(FetchOptions))
    add_command(app, "inspect", inspect, input_parameters() + parameters_of(InspectOptions))
    if previews_a_kind(arguments):
        add_preview_kind(app, arguments)
    else:
        add_command(app, "preview", preview, input_parameters() + parameters_of(PreviewOptions))
    app.command(cls=StrictCommand)(export)
    add_command(app, "train", train, train_parameters(arguments))
    add_command(app, "train-stylizer", train_stylizer, parameters_of(StylizerOptions))
    add_command(app, "eval", evaluate, parameters_of(EvalOptions))
    app.command()(doctor)
    return app


def main() -> None:
    """Runs the command in `sys.argv`, and exits. A user's mistake ends in one message, without a traceback."""
    caught: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        if not caught:  # a second signal must not cut the cleaning up short
            caught.append(number)
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error is, for names that the locale lacks
    try:
        with handled_by(StandardError(with_flags) if is_first_process() else logging.NullHandler()):
            build_app(sys.argv[1:])(prog_name="dataforge")
    except BaseException as error:
        if caught:
            resumes = sys.argv[1:2] in (["generate"], ["train"], ["train-stylizer"], ["eval"])
            advice = " Finished work is kept, and the same command resumes." if resumes else ""
            _leave(128 + caught[0], f"Stopped.{advice}")
        if isinstance(error, DataforgeError):
            _leave(error.exit_status, f"Error: {with_flags(str(error))}")
        if isinstance(error, OSError) and error.strerror:
            _leave(1, f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}.")
        raise


def _leave(status: int, message: str) -> None:
    print(as_text(message), file=sys.stderr)
    raise SystemExit(status)
