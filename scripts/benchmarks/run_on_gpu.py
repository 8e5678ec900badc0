"""Runs the GPU tests and every GPU benchmark beside its baseline, most important first, within a time limit.

    python -m scripts.benchmarks.run_on_gpu [--minutes 9] [--only voronoi --only eed] | tee gpu.log
    python -m scripts.benchmarks.run_on_gpu --rehearse     # small sizes, to try the script itself on a CPU

Each line is printed as it comes. A step that fails or overruns is reported, and the next one starts.
"""

import contextlib
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import psutil
import typer

ROOT = Path(__file__).parents[2]
# Only the files that have GPU tests: the others import libraries that a GPU machine need not have.
_GPU_TESTS = [
    str(path.relative_to(ROOT))
    for path in sorted(ROOT.glob("tests/*/test_*.py"))
    if re.search(r"mark\.gpu|DEVICES", path.read_text())
]
_TESTS = f"-m pytest -q --tb=short -p no:cacheprovider {' '.join(_GPU_TESTS)}"
_KINDS = "-m scripts.benchmarks.kinds --no-apply"


class Step(NamedTuple):
    name: str
    seconds: float  # at most
    arguments: str  # of Python
    rehearsal: str  # takes their place with --rehearse


STEPS = [
    Step("doctor", 60, "-m dataforge doctor", "-m dataforge doctor"),
    Step(
        "tests",
        90,
        f"{_TESTS} -m 'gpu and not real_gpu'",
        f"{_TESTS} -p tests.support.pretend_gpu -m 'gpu and not real_gpu'",
    ),
    Step(
        "voronoi",
        90,
        "-m scripts.benchmarks.voronoi --samples 1024",
        "-m scripts.benchmarks.voronoi --samples 16 --size 256x128",
    ),
    Step("eed", 50, f"{_KINDS} --inputs frames --kinds eed --more 128", f"{_KINDS} --inputs tiles --kinds eed"),
    Step(
        "diffusion",
        170,
        "-m scripts.benchmarks.diffusion",
        "-m scripts.benchmarks.diffusion --tiny --size 64x64 --steps 3",
    ),
    Step(
        "corrupt", 45, f"{_KINDS} --inputs frames --kinds corrupt --more 8", f"{_KINDS} --inputs tiles --kinds corrupt"
    ),
    Step("transforms", 40, "-m scripts.benchmarks.transforms", "-m scripts.benchmarks.transforms"),
    Step(
        "imagenet-c",
        45,
        "-m scripts.benchmarks.imagenet_c command --images 64 --device cuda --no-peer",
        "-m scripts.benchmarks.imagenet_c command --images 4 --size 64x64 --no-peer",
    ),
    Step("more-tests", 60, f"{_TESTS} -m real_gpu", f"{_TESTS} -m real_gpu"),
    Step(
        "training",
        60,
        "-m scripts.benchmarks.training --steps 100 --no-compile",
        "-m scripts.benchmarks.training --steps 8 --model deeplabv3plus-r18 --crop 64x64",
    ),
    Step(
        "new-paintings",
        45,
        "-m scripts.benchmarks.voronoi --samples 128 --new-paintings",
        "-m scripts.benchmarks.voronoi --samples 2 --size 256x128 --width 16 --new-paintings",
    ),
    Step("eed-small", 45, f"{_KINDS} --inputs voc --kinds eed --more 64", f"{_KINDS} --inputs voc --kinds eed"),
    Step(
        "eed-others",
        80,
        f"{_KINDS} --inputs frames --kinds eed-strong --kinds eed-explicit --more 32",
        f"{_KINDS} --inputs tiles --kinds eed-strong",
    ),
    Step(
        "adaptation",
        60,
        "-m scripts.benchmarks.training --steps 12 --uda mic --model daformer-b5 --crop 1024x1024",
        "-m scripts.benchmarks.training --steps 4 --uda mic --model daformer-b0 --crop 128x128",
    ),
]


def main(
    only: Annotated[list[str], typer.Option(default_factory=list, help="A step's name. Repeatable.")],
    minutes: float = 9,
    rehearse: bool = False,
) -> None:
    if unknown := set(only) - {step.name for step in STEPS}:
        raise typer.BadParameter(f"{min(unknown)} is none of {', '.join(step.name for step in STEPS)}")
    deadline, outcomes = time.monotonic() + 60 * minutes - 5, {}  # less the time to end a step
    for step in (step for step in STEPS if not only or step.name in only):
        began = time.monotonic()
        if (seconds := min(step.seconds * (3 if only else 1), deadline - began)) < 10:
            outcomes[step.name] = f"no time left; run it with --only {step.name}"
            continue
        print(f"\n== {step.name}", flush=True)
        outcome = run(shlex.split(step.rehearsal if rehearse else step.arguments), seconds)
        outcomes[step.name] = f"{outcome}, after {time.monotonic() - began:.0f} s"
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit(not all(outcome.startswith("done") for outcome in outcomes.values()))


def run(arguments: list[str], seconds: float) -> str:
    process = psutil.Popen([sys.executable, "-u", *arguments], cwd=ROOT, stderr=subprocess.STDOUT)
    try:
        status = process.wait(seconds)
        return f"FAILED with status {status}" if status else "done"
    except psutil.TimeoutExpired:
        return "STOPPED at its time limit"
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for one in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    one.kill()


if __name__ == "__main__":
    typer.run(main)
