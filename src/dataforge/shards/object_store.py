"""A folder in object storage or on a web server, through fsspec."""

import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from dataforge.core.errors import StorageError, UsageError
from dataforge.shards.store import Store

T = TypeVar("T")

_S3_ATTEMPTS = 20  # botocore waits up to 20 s between them, which makes about three minutes
_PAUSES = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 30, 30, 30, 30)  # seconds, for the libraries that have no such setting
_WEB = ("http", "https")
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "blob_id",
    "LastModified",
    "mtime",
    "created",
)  # each library has its own


class ObjectStore(Store):
    """A folder behind an fsspec URL. `Store` explains its methods."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._protocol = url.partition("://")[0]

    def __truediv__(self, name: str) -> "ObjectStore":
        return ObjectStore(self.url_of(name))

    def _client(self) -> Any:
        """Looked up at each use: fsspec keeps one client per process, and a client does not survive a fork."""
        import fsspec

        settings: dict[str, Any] = {"use_listings_cache": False}
        if self._is_s3 and "AWS_MAX_ATTEMPTS" not in os.environ:
            own = fsspec.config.conf.get(self._protocol, {}).get("config_kwargs", {})
            settings["config_kwargs"] = {"retries": {"mode": "standard", "total_max_attempts": _S3_ATTEMPTS}} | own
        try:
            return fsspec.filesystem(self._protocol, **settings)
        except (ImportError, ValueError) as error:
            raise UsageError(f'Cannot use {self.url}: {error}. The extras "s3" and "gs" add those.') from None

    @property
    def _is_s3(self) -> bool:
        return self._protocol in ("s3", "s3a")

    def _request(self, verb: str, name: str, request: Callable[[Any, str], T]) -> T:
        """Outlasts passing faults. Raises `FileNotFoundError` or `StorageError`."""
        client, pauses = self._client(), iter(() if self._is_s3 else _PAUSES)
        while True:
            try:
                return request(client, self.url_of(name))
            except Exception as error:  # each client library has error types of its own
                status, passing = _diagnosis(error)
                if passing and (pause := next(pauses, None)):
                    time.sleep(pause)
                    continue
                if isinstance(error, FileNotFoundError) and not passing and status in (None, 404):
                    raise
                denied = isinstance(error, PermissionError) or status in (401, 403)
                remedy = "Check the credentials." if denied else "Once that is put right, the same command goes on."
                reason = str(error.__cause__ or error).rstrip(".") or type(error).__name__
                raise StorageError(f"Cannot {verb} {self.url_of(name)}: {reason}. {remedy}", denied) from error

    def check_writable(self) -> None:
        if self._protocol in ("hf", *_WEB):
            upload = "hf upload NAME FOLDER --repo-type dataset" if self._protocol == "hf" else "copy it to the server"
            raise UsageError(f"{self.url} can only be read. Write to a folder, and when the set is finished: {upload}")

    def sizes(self, folder: str = "") -> dict[str, int]:
        if self._protocol in _WEB:  # a web server has no listing that could be relied on
            return {}
        with contextlib.suppress(FileNotFoundError):
            self._client().invalidate_cache(self.url_of(folder))  # not every library can be told to keep none
            entries = self._request("list", folder, lambda client, url: client.ls(url, detail=True))
            return {entry["name"].rstrip("/").rpartition("/")[2]: entry["size"] for entry in entries}
        return {}

    def can_list(self) -> bool:
        """Whether the folder's files can be listed: a web server's cannot, and credentials may forbid it."""
        try:
            self.sizes()
        except StorageError as error:
            if error.denied:
                return False
            raise
        return self._protocol not in _WEB

    def versions(self, only: str | None = None) -> dict[str, tuple[int, str]]:
        """The size of each file at any depth, or of the file `only`, and a text that changes whenever it does."""

        def version(entry: dict[str, Any]) -> tuple[int, str]:
            return entry["size"], " ".join(str(entry[field]) for field in _VERSION_FIELDS if field in entry)

        if only:
            return {only: version(self._request("read", only, lambda client, url: client.info(url)))}
        root = self._client()._strip_protocol(self.url).rstrip("/")
        entries = self._request("list", "", lambda client, url: client.find(url, detail=True))
        return {name[len(root) + 1 :]: version(entry) for name, entry in entries.items() if not name.endswith("/")}

    def size(self, name: str) -> int | None:
        return self._request("read", name, lambda client, url: client.info(url)["size"])

    def with_file(self, name: str, work: Callable[[IO[bytes]], T]) -> T:
        def request(client: Any, url: str) -> T:
            with client.open(url, "rb", block_size=16 << 20) as file:
                return work(file)

        return self._request("read", name, request)

    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytes:
        span = {} if size is None else {"start": offset, "end": offset + size}
        data = self._request("read", name, lambda client, url: client.cat_file(url, **span))
        # A web server may ignore the range, and send it all.
        return data[offset : offset + size] if size is not None and len(data) > size else data

    def write(self, name: str, data: bytes) -> None:
        self._request("write", name, lambda client, url: client.pipe_file(url, data))

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._request("remove", name, lambda client, url: client.rm_file(url))

    def move(self, name: str, target: str) -> None:
        self._request("write", target, lambda client, url: client.cp_file(self.url_of(name), url))
        self.remove(name)

    def scratch(self) -> Path:
        name = hashlib.sha256(f"{Path.home()} {self.url}".encode()).hexdigest()[:16]
        return Path(tempfile.gettempdir()) / f"dataforge-{name}"

    def publish(self, local: Path, name: str) -> None:
        self._request("write", name, lambda client, url: client.put_file(str(local), url))
        local.unlink(missing_ok=True)


def _diagnosis(error: BaseException | None) -> tuple[int | None, bool]:
    """The HTTP status behind an error, if there is one, and whether trying again may help."""
    while error:
        response = getattr(error, "response", None)
        codes = getattr(error, "status", None), getattr(error, "code", None), getattr(response, "status_code", None)
        if status := next((code for code in codes if isinstance(code, int)), None):
            return status, status >= 500 or status in (408, 429)
        cut_off = type(error).__name__ in ("ServerDisconnectedError", "ClientPayloadError", "ClientOSError")
        if cut_off or isinstance(error, ConnectionResetError | TimeoutError):
            return None, True
        error = error.__cause__
    return None, False
