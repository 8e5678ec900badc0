import contextlib
import io
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

import dataforge
from dataforge.cli.app import main
from dataforge.datasets import opening
from dataforge.datasets.options import InputOptions
from dataforge.shards.reader import ShardSet
from dataforge.system.locations import ASSETS

FIXTURES = Path(__file__).parent / "fixtures"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
REAL_DEVICES = ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.real_gpu])]


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    """The command line, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["dataforge", *map(str, arguments)]),
        mock.patch.object(signal, "signal"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return Ran(stop.value.code or 0, out.getvalue(), err.getvalue())


def generate(kind="original", input=None, output="out", **options):
    return dataforge.generate(kind, input, output, **{"workers": 0, "device": "cpu", "quiet": True} | options)


def read(folder="out"):
    """Each sample by its source, with its JSON as `drawn`."""
    shards = ShardSet(folder)
    samples = [shards.sample(index).replace(drawn=shards.meta(index)) for index in range(len(shards))]
    return {sample.drawn["source"]: sample for sample in samples}


def visible(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def photo(width, height, number=0):
    with Image.open(ASSETS / f"sample/images/train/scene-{number % 12:02d}.jpg") as picture:
        return np.array(picture.resize((width, height)))


def noise(width, height, seed=0, channels=(3,), high=256):
    return np.random.default_rng(seed).integers(high, size=(height, width, *channels), dtype=np.uint8)


def save(path, pixels, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def labelled_folder(count, size=(24, 16), root="data"):
    """Returns the options that read it."""
    for number in range(count):
        save(f"{root}/images/{number}.png", noise(*size, number))
        save(f"{root}/labels/{number}.png", noise(*size, number, (), 3))
    return {"input": f"{root}/images", "labels": f"{root}/labels"}


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).max()


def psnr(one, other):
    return 10 * np.log10(255**2 / max(1e-12, np.mean((np.asarray(one, float) - other) ** 2)))


def in_processes(count, *arguments):
    """Python, as torchrun would start it. The launcher itself is left out, since it listens on every interface."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        # Takes the socket over, so that the processes' meeting place is on loopback alone.
        store = torch.distributed.TCPStore(
            "127.0.0.1", port, is_master=True, use_libuv=False, master_listen_fd=listener.detach()
        )
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "WORLD_SIZE": str(count)}
    shared |= {"LOCAL_WORLD_SIZE": str(count), "TORCHELASTIC_USE_AGENT_STORE": "True", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *map(str, arguments)]
    processes = [subprocess.Popen(command, env=shared | {"RANK": str(r), "LOCAL_RANK": str(r)}) for r in range(count)]
    try:
        assert [process.wait(180) for process in processes] == [0] * count
    finally:
        for process in processes:
            process.kill()


def applied(transform, samples, variants=("any",)):
    """A batch through a loaded kind."""
    return list(transform.apply(transform.collate([transform.prepare(sample) for sample in samples]), variants))


def open_source(input, split=None, **options):
    return opening.open_source(InputOptions(input=input, split=split, **options))


def write(path, content):
    """Text or bytes, with the line ends that they have."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)
