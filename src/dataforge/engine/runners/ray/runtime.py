"""Starting a private Ray, or joining a cluster.

By default Ray listens on the network, finds its address with a socket aimed at a public server, and asks
three clouds' metadata services where it is. A private Ray does none of this. Part of that takes private API,
which is why Ray's version is pinned and `tests/engine/test_privacy.py` watches every socket.
"""

import contextlib
import errno
import logging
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

from dataforge.core.errors import UsageError

_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_LEAST_FREE_BYTES = 8 << 20  # for its logs
_LONGEST_TEMPORARY_FOLDER = 24  # with Ray's own 80 or so, a socket's path must stay within 107 bytes


@contextlib.contextmanager
def private_settings() -> Iterator[None]:
    """Any Ray that starts within has a token of its own, and stays on the loopback interface."""
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this forces loopback on Linux too
        "RAY_worker_niceness": "0",  # Ray's 15 would starve the workers beside any other busy process
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with mock.patch.dict(os.environ, settings | _ALWAYS):
        import ray
        from ray._private import node, ray_constants

        _reload_credentials()
        with (
            # These two were read from the environment on import, which the caller may have done already.
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            mock.patch.object(node.Node, "start_api_server"),  # the process that asks the metadata services
            mock.patch.object(node.Node, "start_monitor"),  # the autoscaler, which has nothing to scale
            mock.patch.object(node.Node, "start_log_monitor"),  # forwards workers' logs, which nobody asks for
        ):
            yield
    # Leave Ray as the caller's own environment would have made it.
    vars(ray_constants)["ENABLE_RAY_CLUSTER"] = ray_constants.env_bool(
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, not ray_constants.IS_WINDOWS_OR_OSX
    )
    if not ray.is_initialized():
        _reload_credentials()


@contextlib.contextmanager
def short_temporary_folder() -> Iterator[str]:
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
            object_store_memory=100 << 20,
            _memory=memory,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        ),
    ):
        yield


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[None]:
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
        # Ray's SIGTERM handlers would replace the caller's for good.
        with _signals_deferred(), mock.patch.object(ray._private.utils, "set_sigterm_handler"):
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
        yield
    finally:
        for number, handler in zip(numbers, handlers):
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def _reload_credentials() -> None:
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()
