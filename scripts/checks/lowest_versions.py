"""Runs the tests with the lowest version of each library that pyproject.toml allows. It needs uv and the network.

    python -m scripts.checks.lowest_versions [--environment FOLDER] [-- PYTEST'S ARGUMENTS]

Those versions are installed first, as in a trainer's environment. Installing dataforge must then change none of them.
"""

import contextlib
import re
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import Annotated

import typer

ROOT = Path(__file__).parents[2]
LOWEST_PRIVATE_RAY = "ray==2.54.*"  # the tests of the scheduler need one that can be kept off the network


def lowest_pins() -> list[str]:
    """Such as numpy==1.26.*, for the base package and the extras that add commands."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = {*project["dependencies"], *extras["diffusion"], *extras["train"]}
    return sorted(re.sub(r">=([\d.]+).*", r"==\1.*", requirement) for requirement in requirements)


def main(arguments: Annotated[list[str] | None, typer.Argument()] = None, environment: Path | None = None) -> None:
    with contextlib.ExitStack() as stack:
        folder = environment or Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def pip(*words: str) -> set[str]:
            command = ["uv", "pip", *words, "--python", folder]
            return set(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.split())

        subprocess.run(["uv", "venv", "--allow-existing", folder], check=True)
        pip("install", "--compile-bytecode", *lowest_pins())
        before = {line for line in pip("freeze") if "==" in line}
        pip("install", "--editable", ".[all]")
        if changed := before - pip("freeze"):
            raise SystemExit(f"Installing dataforge has replaced {', '.join(sorted(changed))}.")
        with tempfile.TemporaryDirectory() as output:  # with the lowest Ray, this works in its own process
            subprocess.run([folder / "bin/dataforge", "generate", "--kind=shuffle", "--output", output], check=True)
        pins = [LOWEST_PRIVATE_RAY if pin.startswith("ray=") else pin for pin in lowest_pins()]
        pip("install", "--compile-bytecode", "--editable", ".[dev]", *pins)
        raise SystemExit(
            subprocess.run([folder / "bin/python", "-m", "pytest", *(arguments or [])], cwd=ROOT).returncode
        )


if __name__ == "__main__":
    typer.run(main)
