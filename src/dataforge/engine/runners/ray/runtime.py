"""Starting a private Ray, or joining a cluster.

By default Ray listens on the network, finds its address with a socket aimed at a public server, and asks three clouds'
metadata services where it is. A private Ray does none of this, and `tests/engine/test_privacy.py` watches every
socket. That takes some of Ray's private parts. Where they are not as expected, no Ray is started at all.
"""

import contextlib
import errno
import importlib
import logging
import operator
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from unittest import mock

from dataforge.core.errors import DataforgeError, UsageError

_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_LEAST_FREE_BYTES = 8 << 20  # for its logs
_LONGEST_TEMPORARY_FOLDER = 24  # with Ray's own 80 or so, a socket's path must stay within 107 bytes
_OBJECT_STORE_BYTES = 100 << 20  # it holds only jobs and tasks, never pixels
_LOOPBACK = "127.0.0.1"
_OLDEST_PRIVATE_RAY = (2, 54)

# The helper processes that a private Ray starts, or that `private_settings` keeps it from starting. A `Node` that can
# start any other may do something on the network that nobody has checked.
_KNOWN_PROCESSES = {
    "start_api_server",
    "start_gcs_server",
    "start_head_processes",
    "start_log_monitor",
    "start_monitor",
    "start_ray_client_server",
    "start_ray_processes",
    "start_raylet",
    "start_reaper_process",
}
_PRIVATE_PARTS = {
    "ray._private.node": ["Node.start_api_server", "Node.start_monitor", "Node.start_log_monitor"],
    "ray._private.ray_constants": [
        "ENABLE_RAY_CLUSTER",
        "ENABLE_RAY_CLUSTERS_ENV_VAR",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV",
        "IS_WINDOWS_OR_OSX",
        "env_bool",
    ],
    "ray._raylet": ["AuthenticationTokenLoader.instance", "Config.initialize"],
}


class UnfamiliarRayError(DataforgeError):
    """This Ray cannot be kept off the network. Nothing has been started."""


@contextlib.contextmanager
def private_settings() -> Iterator[None]:
    """Any Ray that starts within has a token of its own, and stays on the loopback interface.

    Raises `UnfamiliarRayError` if that cannot be made sure of.
    """
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this forces loopback on Linux too
        "RAY_worker_niceness": "0",  # Ray's 15 would starve the workers beside any other busy process
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with contextlib.ExitStack() as stack:
        environment = stack.enter_context(contextlib.ExitStack())
        environment.enter_context(mock.patch.dict(os.environ, settings | _ALWAYS))
        _check_private_parts()
        from ray._private import node, ray_constants

        stack.callback(_restore_ray)
        stack.callback(environment.close)  # before that, so that it sees the caller's own environment
        _reload_credentials()
        # These two were read from the environment on import, which the caller may have done already.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        stack.enter_context(mock.patch.object(node.Node, "start_api_server"))  # it asks the metadata services
        stack.enter_context(mock.patch.object(node.Node, "start_monitor"))  # the autoscaler, with nothing to scale
        stack.enter_context(mock.patch.object(node.Node, "start_log_monitor"))  # forwards logs that nobody reads
        yield


def _check_private_parts() -> None:
    import ray

    def unfamiliar(finding: str) -> UnfamiliarRayError:
        return UnfamiliarRayError(f"Ray {ray.__version__} cannot be kept off the network, since {finding}.")

    if tuple(map(int, ray.__version__.split(".")[:2])) < _OLDEST_PRIVATE_RAY:
        raise unfamiliar("it opens sockets on every interface")
    for module, names in _PRIVATE_PARTS.items():
        for name in names:
            try:
                operator.attrgetter(name)(importlib.import_module(module))
            except (ImportError, AttributeError):
                raise unfamiliar(f"it has no {module}.{name}") from None
    from ray._private.node import Node

    if others := {name for name in dir(Node) if name.startswith("start_")} - _KNOWN_PROCESSES:
        raise unfamiliar(f"it has a helper that dataforge does not know, {min(others)}")


def _restore_ray() -> None:
    """Leaves Ray as the caller's own environment would have made it."""
    import ray
    from ray._private import ray_constants

    default = not ray_constants.IS_WINDOWS_OR_OSX
    vars(ray_constants)["ENABLE_RAY_CLUSTER"] = ray_constants.env_bool(
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, default
    )
    if not ray.is_initialized():
        _reload_credentials()


def _reload_credentials() -> None:
    """Ray reads its token from the environment only once in a process, unless it is told to forget it."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextlib.contextmanager
def short_temporary_folder() -> Iterator[str]:
    """A folder for Ray's logs and sockets, which is removed afterwards."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    parent = parent if len(parent) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    try:
        if shutil.disk_usage(parent).free < _LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        folder = tempfile.mkdtemp(prefix="df", dir=parent)
    except OSError as error:
        raise UsageError(
            f"Ray cannot keep its temporary files in {parent}: {error.strerror}. Set RAY_TMPDIR to another folder, of "
            f"at most {_LONGEST_TEMPORARY_FOLDER} characters, or use `workers=0`."
        ) from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def private_ray(cores: int, gpus: int, memory: int) -> Iterator[None]:
    """Runs a Ray for this process alone, with these resources."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        raise UsageError('Ray is already running in this process. Use it with address="auto", or pass workers=0.')
    with (
        private_settings(),
        short_temporary_folder() as folder,
        _connection(
            address="local",
            num_cpus=cores,
            num_gpus=gpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _memory=memory,
            _node_ip_address=_LOOPBACK,
            _temp_dir=folder,
        ),
    ):
        yield


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    """Connects to a running cluster through Ray's public interface alone, unless this process is connected already."""
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdigit() and "://" not in host):
        raise UsageError(f"`address` takes HOST:PORT of the cluster's head, or auto, not {address!r}.")
    with mock.patch.dict(os.environ, _ALWAYS), contextlib.ExitStack() as stack:
        import ray

        if not ray.is_initialized():
            try:
                if host:  # Ray itself would retry for minutes
                    socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
                elif os.environ.get("RAY_ADDRESS") == "local":
                    raise ConnectionError("RAY_ADDRESS=local names no cluster")
                stack.enter_context(_connection(address=address))
            except (OSError, OverflowError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise UsageError(
                    f"Cannot join the Ray cluster at `address` {address}. Run this on one of its nodes, with its "
                    f"RAY_AUTH_TOKEN. Ray says: {error}"
                ) from None
        yield


@contextlib.contextmanager
def _connection(**arguments: object) -> Iterator[None]:
    import ray

    try:
        with _signals_deferred():
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **arguments)  # type: ignore[arg-type]
        yield
    finally:
        with _signals_deferred():
            ray.shutdown()


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """A start or shutdown that is cut short would leave processes behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    handlers = [signal.signal(number, lambda number, _: caught.append(number)) for number in numbers]
    try:
        with mock.patch.object(signal, "signal"):  # or Ray's own handler would end the process meanwhile
            yield
    finally:
        for number, handler in zip(numbers, handlers):
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
