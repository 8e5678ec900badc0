"""Against moto's S3 server, on loopback."""

import contextlib
import functools
import http.client
import http.server
import logging
import os
import threading
from unittest import mock

import fsspec
import pytest
from moto.server import ThreadedMotoServer
from torch.utils.data import DataLoader

import dataforge
from dataforge.shards import object_store
from tests.datasets.builders import encoded, rows, stripes, tar
from tests.helpers import generate, noise, read, run, visible


@pytest.fixture(scope="module")
def s3():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_DEFAULT_REGION": "us-east-1"}
    settings["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with mock.patch.dict(os.environ, settings):
        client = fsspec.filesystem("s3", use_listings_cache=False)
        client.mkdir("bucket")
        yield client
    server.stop()


def stored(s3, folder):
    return {name.rpartition("/")[2]: s3.cat_file(name) for name in s3.find(folder, maxdepth=1)}


JOB = {"resize": 64, "shard_size": 5}


def test_workers_upload_the_same_bytes_and_a_rerun_repairs_them(s3, small_sets):
    expected = visible(small_sets("shuffle", **JOB))
    generate("shuffle", output="s3://bucket/a", workers=None, **JOB)
    assert stored(s3, "bucket/a") == expected
    first, second, _ = s3.glob("bucket/a/*.tar")
    s3.rm_file(first)
    s3.pipe_file(second, bytes(s3.size(second)))
    assert run("inspect", "s3://bucket/a", "--verify").status == 1
    assert [generate("shuffle", output="s3://bucket/a", part=f"{i}/2", **JOB)[0].finished for i in (1, 0)] == [
        False,
        True,
    ]
    assert stored(s3, "bucket/a") == expected


def test_remote_shards_as_input_and_in_both_readers(s3, small_sets):
    generate(output="s3://bucket/b/", **JOB)
    generate("shuffle", "s3://bucket/b")
    generate("shuffle", small_sets(**JOB), "local")
    assert visible("out") == visible("local")
    expected = {item["key"]: item["image"] for item in dataforge.ShardDataset(small_sets(**JOB))}
    for reader in (dataforge.ShardDataset, dataforge.ShardStream):
        items = list(DataLoader(reader("s3://bucket/b"), batch_size=None, num_workers=2, timeout=60))
        assert len(items) == 12
        assert all(item["image"].equal(expected[item["key"]]) for item in items)


def test_another_tools_tars_as_input(s3):
    members = {"0.jpg": encoded(noise(24, 16)), "0.mask.png": encoded(stripes(0, 1))}
    tar("val-000.tar", members), s3.put_file("val-000.tar", "bucket/tars/val-000.tar")
    assert rows("s3://bucket/tars") == rows("s3://bucket/tars/val-000.tar") == {"val-000/0.jpg": [0, 1]}
    tar("val-000.tar", members | {"0.mask.png": encoded(stripes(2, 1, 0))})
    s3.put_file("val-000.tar", "bucket/tars/val-000.tar")
    assert rows("s3://bucket/tars") == {"val-000/0.jpg": [2, 1, 0]}


def test_a_missing_bucket_is_a_message(s3):
    ran = run("generate", "--kind", "original", "--workers", 0, "--output", "s3://no-such-bucket/a")
    assert (ran.status, "s3://no-such-bucket/a" in ran.err) == (2, True)


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def failing(s3, monkeypatch):
    """Puts a proxy before the S3 server. Set `.status` to a function of method and path that gives an error's code."""
    behind, faults = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), mock.Mock(status=lambda *_: None)

    class Proxy(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status := faults.status(self.command, self.path):
                code = "AccessDenied" if status == 403 else "InternalError"
                data = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
                headers = [("Content-Length", len(data))]
            else:
                with contextlib.closing(http.client.HTTPConnection(behind)) as connection:
                    connection.request(
                        self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
                    )
                    response = connection.getresponse()
                    status, headers, data = response.status, response.getheaders(), response.read()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

        do_GET = do_PUT = do_HEAD = do_DELETE = do_POST = forward

    with serving(Proxy) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        type(s3).clear_instance_cache()
        yield faults
    type(s3).clear_instance_cache()


def fails(times, method, ending=".tar"):
    left = iter(range(times))
    return lambda verb, path: 500 if verb == method and path.endswith(ending) and next(left, None) is not None else None


def test_passing_server_errors_cost_no_shard_and_no_sample(s3, failing, small_sets):
    failing.status = fails(3, "PUT")
    generate(output="s3://bucket/c", **JOB)
    assert stored(s3, "bucket/c") == visible(small_sets(**JOB))
    failing.status = fails(3, "GET")
    assert generate(input="s3://bucket/c", skip_bad=True)[0].samples == 12


def test_credentials_that_cannot_list_still_read_and_a_refusal_names_its_url(s3, failing):
    generate(output="s3://bucket/d", **JOB)
    failing.status = lambda verb, path: 403 if "list-type" in path else None
    assert len(read("s3://bucket/d")) == 12
    failing.status = lambda verb, path: 403 if verb == "GET" and path.endswith(".tar") else None
    with pytest.raises(dataforge.DataforgeError, match=r"s3://bucket/d/original.*credentials"):
        generate(output="s3://bucket/d", **JOB)
    with pytest.raises(dataforge.DataforgeError, match="credentials"):
        generate(input="s3://bucket/d", skip_bad=True)


def test_overwrite_replaces_a_remote_set(s3, small_sets):
    generate(output="s3://bucket/e", **JOB)
    generate("shuffle", output="s3://bucket/e", overwrite=True, **JOB)
    assert stored(s3, "bucket/e") == visible(small_sets("shuffle", **JOB))


def test_a_set_reads_from_a_web_server_that_stumbles(small_sets, monkeypatch):
    errors = iter([503, 500, 429])

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            status = self.path.endswith(".tar") and next(errors, None)
            self.send_error(status) if status else super().do_GET()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(object_store, "_PAUSES", [0.01] * 5)
    with serving(functools.partial(Handler, directory=small_sets(**JOB))) as url:
        assert read(url).keys() == read(small_sets(**JOB)).keys()
        assert run("inspect", url, "--verify").status == 0
        assert generate(input=url)[0].samples == 12
    assert next(errors, None) is None


def test_the_hub_is_not_written_to():
    ran = run("generate", "--kind", "original", "--output", "hf://datasets/someone/set")
    assert (ran.status, "hf upload" in ran.err) == (2, True)
