"""Against moto's S3 server, on loopback."""

import logging
import os
from unittest import mock

import fsspec
import pytest
from helpers import generate, run, visible
from moto.server import ThreadedMotoServer
from torch.utils.data import DataLoader

import dataforge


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


def test_a_missing_bucket_is_a_message(s3):
    ran = run("generate", "--kind", "original", "--workers", 0, "--output", "s3://no-such-bucket/a")
    assert (ran.status, "s3://no-such-bucket/a" in ran.err) == (2, True)
