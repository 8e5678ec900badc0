"""A Ray cluster of several nodes on this machine, with the private settings, for tests and benchmarks."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import psutil

from dataforge.engine.runners.ray.runtime import private_settings, short_temporary_folder

NODE = {
    "object_store_memory": 80 << 20,
    "memory": 64 << 30,
    "node_ip_address": "127.0.0.1",
    "include_log_monitor": False,
}


class LocalCluster:
    """Its head has no cores, so only the nodes that are added do any work."""

    def __init__(self) -> None:
        from ray.cluster_utils import Cluster

        self._cluster = Cluster(initialize_head=False)
        self._cluster.add_node(num_cpus=0, include_dashboard=False, **NODE)
        self.address = self._cluster.address

    def add_node(self, cores: int = 1, gpus: int = 0) -> Any:
        return self._cluster.add_node(num_cpus=cores, num_gpus=gpus, **NODE)

    def kill_node(self, node: Any) -> None:
        """As a power cut would: the node's workers go with it."""
        raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
        for process in [raylet, *raylet.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._cluster.remove_node(node, allow_graceful=False)

    def close(self) -> None:
        for node in list(self._cluster.worker_nodes):
            self.kill_node(node)
        agents = psutil.Process(self._cluster.head_node.all_processes["raylet"][0].process.pid).children()
        self._cluster.shutdown()
        for process in agents:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@contextlib.contextmanager
def local_cluster() -> Iterator[LocalCluster]:
    """Commands that are started within inherit its token."""
    with (
        private_settings(),
        short_temporary_folder() as folder,
        mock.patch.dict(os.environ, RAY_TMPDIR=folder),
        contextlib.closing(LocalCluster()) as cluster,
    ):
        yield cluster
