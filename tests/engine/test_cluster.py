"""The scheduler, on real Ray with several nodes on loopback."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import dataforge
from dataforge import UsageError
from dataforge.core.size import Size
from dataforge.engine.options import JobOptions, RunOptions
from dataforge.engine.plan import make_plan
from dataforge.engine.runners.ray.placement import Node, place
from dataforge.shards.reader import ShardSet
from dataforge.system.machine import usable_cores
from scripts.benchmarks.timing import command, make_input
from tests.helpers import generate, labelled_folder, read, run, visible
from tests.support.local_cluster import local_cluster
from tests.support.troubled import Troubled


@pytest.fixture(scope="class")
def cluster():
    with local_cluster() as running:
        running.add_node(cores=2, gpus=2)
        yield running


class TestOnACluster:
    def test_every_gpu_works_and_a_node_that_joins_is_used(self, cluster):
        Path("witness").mkdir()
        kind = Troubled(witness=str(Path("witness").absolute()))
        options = {"address": cluster.address, "workers": None, "device": "cuda", "shard_size": 2}
        # The job gets the thread, not the node: a node dies with the thread that started it.
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(generate, kind, **labelled_folder(400), **options)
            while not job.done() and not list(Path("witness").iterdir()):
                time.sleep(0.05)
            joined = cluster.add_node(gpus=1)
            job.result()
        cluster.kill_node(joined)
        workers = [path.name.split() for path in Path("witness").iterdir()]
        assert (len(workers), len({node for node, _ in workers}), len(read())) == (3, 2, 400)

    def test_samples_that_kill_or_hang_their_worker_fail_alone(self, cluster):
        options = {"address": cluster.address, "workers": None, "shard_size": 3, "skip_bad": True, "timeout": 2}
        generate(Troubled(dies="1-", hangs="4-"), **labelled_folder(6), **options)
        failures = dict(ShardSet("out").manifest.failures)
        assert sorted(read()) == ["0.png", "2.png", "3.png", "5.png"]
        assert "died" in failures["1.png"]
        assert "`timeout`" in failures["4.png"]

    def test_a_node_with_another_version_is_named_and_left_out(self, cluster, monkeypatch, caplog):
        shutil.copytree(Path(dataforge.__file__).parent, "other/dataforge")
        Path("other/dataforge/core/version.py").write_text('__version__ = "0.0.1"')
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(Path("other").absolute()))
            node = cluster.add_node()
        generate(Troubled(seconds=0.6), **labelled_folder(24), address=cluster.address, workers=None, quiet=False)
        cluster.kill_node(node)
        assert f"node {node.node_id[:8]}): it has dataforge 0.0.1" in caplog.text
        assert len(read()) == 24

    @pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that differs between processes")
    @pytest.mark.parametrize("place", ["input", "output"])
    def test_a_node_that_cannot_see_a_folder_is_named(self, cluster, place):
        options = {"input": labelled_folder(2)["input"], "output": "out"}
        options[place] = f"/proc/self/cwd/{options[place]}"
        with pytest.raises(UsageError, match=r"node \w{8}\): it cannot see /proc/self/cwd"):
            generate(**options, address=cluster.address, workers=None)

    def test_more_workers_than_can_be_placed(self, cluster):
        with pytest.raises(UsageError, match="Wanted 9 workers with a GPU each, but 2 are available"):
            generate("eed", address=cluster.address, workers=9, device="cuda")
        assert not Path("out").exists()


def test_an_address_where_nothing_listens():
    ran = run("generate", "--kind", "original", "--address", "127.0.0.1:1")
    assert (ran.status, "--address 127.0.0.1:1" in ran.err) == (2, True)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_all_processes_and_keeps_finished_shards(number, status):
    job = "--kind", "eed", *make_input(Path("data").absolute(), None, 500, [Size(96, 96)]), "--shard-size", 2
    driver = psutil.Popen(
        command("generate", *job, "--output", "out"), stderr=subprocess.PIPE, text=True, process_group=0
    )
    while driver.poll() is None and not list(Path("out").glob("*.tar")):
        time.sleep(0.05)
    children = driver.children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)  # a terminal signals the whole group
    errors = driver.communicate(timeout=60)[1]
    assert driver.returncode == status
    assert errors.endswith("the same command resumes.\n")
    assert "Traceback" not in errors
    assert not [one for one in psutil.wait_procs(children, 5)[1] if one.status() != psutil.STATUS_ZOMBIE]
    assert not list(Path("out/.dataforge/tmp").iterdir())
    assert {Path(name).suffix for name in visible()} == {".tar"}


def seats(kind, nodes, limit=None, **options):
    job = make_plan(kind, JobOptions(limit=limit)).job
    return [(seat.node.id, seat.device, seat.threads) for seat in place(job, nodes, RunOptions(**options))]


def test_workers_are_sized_to_each_node():
    gpus, plain = Node("g", "", 16, 2, 64 << 30), Node("c", "", 4, 0, 5 << 30)
    assert seats(dataforge.EED(), [gpus, plain]) == [("g", "cuda", 8)] * 2
    assert seats(dataforge.EED(), [plain]) == [("c", "cpu", 2)] * 2  # as many as fit in memory
    assert seats(dataforge.EED(), [gpus], limit=1, device="cpu") == [("g", "cpu", 16)]
    assert seats(dataforge.Shuffle(), [gpus, plain], workers=3) == [("g", "cpu", 8), ("c", "cpu", 4), ("g", "cpu", 8)]


def test_cores_follow_the_slurm_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1
    with pytest.raises(UsageError, match="Wanted 2 workers with a core each, but 1 are"):
        generate(workers=2)


def test_workers_have_the_priority_of_the_command():
    program = (
        "import os, dataforge; from tests.support import troubled; "
        "dataforge.generate(troubled.Troubled(niceness=os.nice(3)), None, 'out', limit=1, resize=8, workers=1)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
