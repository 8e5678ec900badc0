"""A local run contacts nothing, listens on loopback only, and leaves nothing behind. Guards Ray upgrades."""

import contextlib
import os
import sys
import time
from pathlib import Path

import psutil
import pytest
import webdataset

from tests.helpers import generate, visible

HEADLINE = ["-m", "dataforge", "generate", "--kind", "voronoi", "--n", "16", "--p", "0.5"]
RAY_IMPORTED_FIRST = """
import os, signal, ray, dataforge
before = dict(os.environ), signal.getsignal(signal.SIGTERM)
for output in ("first", "out"):
    dataforge.generate("shuffle", output=output, workers=2)
assert before[1] == signal.getsignal(signal.SIGTERM) and not ray.is_initialized()
assert not [name for name in os.environ.keys() - before[0].keys() if name.startswith("RAY")]
"""


def watched(arguments):
    temporary, home = Path("t" * 80).absolute(), Path("home").absolute()
    temporary.mkdir(), home.mkdir()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1] / "support/watchdog"), os.environ["PYTHONPATH"]]),
        "WATCHDOG_LOG": str(Path("sockets.log").absolute()),
        "TMPDIR": str(temporary),
        "HOME": str(home),
        "RAY_ADDRESS": "127.0.0.1:1",  # only --address may join a cluster
    }
    driver = psutil.Popen([sys.executable, *arguments], env=environment)
    addresses, programs, processes = set(), set(), set()
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error):
            for process in [driver, *driver.children(recursive=True)]:
                processes.add(process)
                programs.update(Path(word).name for word in process.cmdline()[:3])
                addresses.update(end.ip for one in process.net_connections() for end in (one.laddr, one.raddr) if end)
        time.sleep(0.1)
    assert driver.returncode == 0
    assert "raylet" in programs
    assert "dashboard.py" not in programs  # the process that asks the metadata services
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert set(Path("sockets.log").read_text().splitlines()) == {"local"}
    assert not (home / ".ray").exists()
    assert not [one for one in psutil.wait_procs(processes - {driver}, 5)[1] if one.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_headline_command_is_private_and_webdataset_reads_it():
    watched([*HEADLINE, "--workers", "2"])  # on the sample alone, it would need no Ray
    tars = sorted(map(str, Path("dataforge-out/sample-train-voronoi-16-50").glob("*.tar")))
    samples = list(webdataset.WebDataset(tars, shardshuffle=False).decode("rgb8"))
    assert [sample["image.png"].shape for sample in samples] == [(384, 640, 3)] * 12


def test_python_runs_are_private_even_if_ray_was_imported_first():
    watched(["-c", RAY_IMPORTED_FIRST])
    generate("shuffle", output="inline")
    assert visible("inline") == visible("out")
