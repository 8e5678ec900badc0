"""The command line: parse, call, print. Heavy imports wait until a command runs."""

import io
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Annotated

import typer

from dataforge.cli import doctor, generating, looking, modelling
from dataforge.errors import DataforgeError
from dataforge.memory import tune_process
from dataforge.progress import as_text
from dataforge.version import __version__

_HELP = """Robustness datasets for semantic segmentation, as WebDataset shards.

Try it offline, on the built-in sample:

  dataforge generate --kind voronoi --n 16 --p 0.5

  dataforge preview dataforge-out/sample-train-voronoi-16-50 --output sheet.png
"""


def build_app(arguments: Sequence[str]) -> typer.Typer:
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

    generating.add_commands(app, arguments)
    looking.add_commands(app)
    modelling.add_commands(app)
    app.command()(doctor.doctor)
    return app


def main() -> None:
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
        build_app(sys.argv[1:])(prog_name="dataforge")
    except BaseException as error:
        if caught:
            resumes = sys.argv[1:2] in (["generate"], ["train"], ["train-stylizer"])
            _leave(
                128 + caught[0],
                "Stopped." + resumes * " Finished work is kept, and the same command resumes.",
            )
        if isinstance(error, DataforgeError):
            _leave(error.exit_status, f"Error: {error}")
        if isinstance(error, OSError) and error.strerror:
            _leave(1, f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}.")
        raise


def _leave(status: int, message: str) -> None:
    print(as_text(message), file=sys.stderr)
    raise SystemExit(status)
