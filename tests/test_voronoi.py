import functools
import http.server
import os
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from dataforge_kernels.cells import cell_map
from helpers import DEVICES, distance, generate, noise, photo, psnr, read, run, save, visible
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from plain_voronoi import nearest_site, plain_loop, random_stylizer
from safetensors.torch import save_file

import dataforge
from dataforge import IncompleteError, SampleError, UsageError
from dataforge.hashing import file_digest
from dataforge.kinds.voronoi import painter, weights
from dataforge.kinds.voronoi.painter import NotFiniteError, Painter
from dataforge.kinds.voronoi.paintings import Paintings
from dataforge.kinds.voronoi.transform import VoronoiTransform

CPU = torch.device("cpu")
COMPACT = weights.find_weights("compact", print).load()
PAINTINGS = [photo(40, 33, 1), noise(16, 50), photo(64, 64, 2)[:, :, ::-1].copy()]


@pytest.fixture
def paintings():
    for number, painting in enumerate(PAINTINGS):
        save(f"paintings/{number}.png", painting)
    return {"styles": os.path.abspath("paintings"), "stylizer": "compact", "style_size": 0}  # noqa: PTH100


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 200), st.sampled_from([1, 2, 64]))
def test_each_pixel_has_its_nearest_site_and_ties_go_to_the_first(width, height, n, steps):
    sites = np.random.default_rng(n).integers(0, (steps * width, steps * height), (n, 2)) / steps
    assert np.array_equal(cell_map(sites, width, height), nearest_site(sites, width, height))


@given(
    size=st.tuples(st.integers(1, 200), st.integers(1, 140)),
    n=st.integers(1, 9),
    alpha=st.sampled_from([1, 0.6, 0]),
    scale=st.sampled_from([1, 1, 1, 2]),
    budget=st.sampled_from([3, 10, 1000]),
)
@example((1, 1), 1, 1, 1, 1000)
@example((7, 5), 3, 1, 3, 1000)
@example((157, 93), 9, 1, 1, 10)
@example((256, 192), 4, 1, 1, 1000)
@example((33, 65), 40, 1, 1, 3)
def test_blocks_equal_the_plain_loop(size, n, alpha, scale, budget):
    network, random = random_stylizer(4), np.random.default_rng(n)
    image, cells = noise(*size), nearest_site(random.random((n, 2)) * size, *size)
    planes = np.where(cells % 4 == 3, -1, cells % 3).astype(np.int32)
    fast = Painter(network, CPU, torch.float32)
    fast.budget = budget
    if planes.max() >= 0:
        painted = fast.paint(image, planes, np.stack([fast.measure(one) for one in PAINTINGS]), alpha, scale)
        assert distance(painted, plain_loop(network, image, planes, PAINTINGS, alpha, scale)) <= 1
        assert np.array_equal(painted[planes < 0], image[planes < 0])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("width", [16, 64])
def test_shards_equal_the_plain_loop_for_what_their_json_says(paintings, device, width):
    network = COMPACT if width == 16 else random_stylizer(64)
    save_file(network.state_dict(), "weights.safetensors")
    image = photo(157, 93)
    save("in/a.png", image)
    generate("voronoi", "in", n=6, p=0.6, device=device, **paintings | {"stylizer": "weights.safetensors"})
    (twin,) = read().values()
    assert "" in twin.drawn["styles"]
    chosen = [PAINTINGS[int(name[0])] if name else None for name in twin.drawn["styles"]]
    expected = plain_loop(network, image, nearest_site(twin.drawn["sites"], 157, 93), chosen)
    assert distance(expected, image) > 50
    assert distance(twin.image, expected) <= 1 if device == "cpu" else psnr(twin.image, expected) >= 45


@pytest.mark.parametrize("network", [COMPACT, random_stylizer(16)], ids=["compact", "scaled like vgg19"])
def test_half_precision_stays_within_45_db(network):
    image, planes = photo(96, 64), (np.arange(96 * 64, dtype=np.int32).reshape(64, 96) % 96) // 32
    half = Painter(network, CPU, torch.float16)
    painted = half.paint(image, planes, np.stack([half.measure(one) for one in PAINTINGS]), 1, 1)
    assert psnr(painted, plain_loop(network, image, planes, PAINTINGS)) >= 45


def test_the_gpus_path_through_a_layer_gives_the_same_pixels(monkeypatch):
    """Whole batches, padded to 128 blocks, with the fused ReLU: run on the CPU with a stand-in for cuDNN."""
    from dataforge.kinds.voronoi import blocks

    image, planes = photo(101, 67), noise(101, 67, channels=(), high=2).astype(np.int32)
    fast = Painter(COMPACT, CPU, torch.float32)
    styles = np.stack([fast.measure(one) for one in PAINTINGS])
    expected = fast.paint(image, planes, styles, 1, 1)
    monkeypatch.setattr(blocks, "_has_cudnn", lambda device: True)
    monkeypatch.setattr(
        torch, "cudnn_convolution_relu", lambda *arguments: torch.conv2d(*arguments).fmax(torch.tensor(0))
    )
    assert distance(fast.paint(image, planes, styles, 1, 1), expected) <= 1
    for layers in (fast._decoder, fast._encoder):  # although that ReLU hides NaN
        layers[1].bias[:2] = torch.inf
        with pytest.raises(NotFiniteError):
            fast.paint(image, planes, styles, 1, 1)
        layers[1].bias[:2] = 0
    fast._encoder[1].bias[:2] = torch.inf
    with pytest.raises(NotFiniteError):
        fast.measure(image)


def test_mixed_sizes_share_a_few_convolution_shapes(monkeypatch):
    shapes, convolve = set(), torch.nn.functional.conv2d
    monkeypatch.setattr(
        torch.nn.functional, "conv2d", lambda x, *rest, **named: shapes.add(x.shape[1:]) or convolve(x, *rest, **named)
    )
    dataforge.apply("voronoi", photo(64, 64), device="cpu")
    first = set(shapes)
    for size in ((99, 41), (130, 257)):
        dataforge.apply("voronoi", photo(*size), device="cpu")
    assert shapes == first


def test_cells_are_stylized_with_chance_p():
    styles = dataforge.apply("voronoi", photo(16, 16), n=2000, p=0.25).drawn["styles"]
    assert 440 < sum(map(bool, styles)) < 560
    assert len(set(styles)) > 230
    assert np.array_equal(dataforge.apply("voronoi", photo(20, 20), p=0).image, photo(20, 20))


def test_a_flat_grey_image_is_not_black():
    assert dataforge.apply("voronoi", np.full((40, 40, 3), 128, np.uint8)).image.mean() > 20


def test_overflow_is_redone_in_float32_and_lack_of_memory_in_smaller_passes():
    transform = VoronoiTransform.__new__(VoronoiTransform)
    transform._painters = half, full = [Painter(COMPACT, CPU, dtype) for dtype in (torch.float16, torch.float32)]
    half._encoder[0].weight.mul_(1e6)
    with pytest.raises(NotFiniteError):
        half.measure(PAINTINGS[0])
    assert np.array_equal(transform._carefully(Painter.measure, PAINTINGS[0]), full.measure(PAINTINGS[0]))

    def hungry(one):
        if one.budget > 300:
            raise torch.OutOfMemoryError
        return one.budget

    assert 150 < transform._carefully(hungry) <= 300


def test_a_model_that_overflows_fails_the_sample_by_name(paintings):
    state = {name: tensor * (1e9 if name.startswith("decoder") else 1) for name, tensor in COMPACT.state_dict().items()}
    save_file(state, "wild.safetensors")
    with pytest.raises(IncompleteError, match=r"scene-\d+\.jpg: .*NaN"):
        generate("voronoi", limit=1, resize=32, **paintings | {"stylizer": "wild.safetensors"})


def test_bad_paintings_are_named_once_and_cost_no_image(paintings):
    Path("paintings/cut.jpg").write_bytes(save("whole.jpg", noise(99, 99)).read_bytes()[:2000])
    Path("paintings/empty.jpg").touch()
    Path("paintings/gone.jpg").symlink_to("nowhere")
    save("paintings/tiny.png", noise(3, 3))
    options = "--kind", "voronoi", "--styles", "paintings", "--stylizer", "compact", "--style-size", 32, "--resize", 32
    ran = run("generate", *options, "--workers", 0, "--output", "out")
    assert ran.status == 0
    assert [ran.err.count(name) for name in ("cut.jpg", "empty.jpg", "gone.jpg", "tiny.png")] == [1] * 4
    assert {name for sample in read().values() for name in sample.drawn["styles"]} == {"0.png", "1.png", "2.png"}
    run("generate", *options, "--workers", 0, "--output", "again")
    assert visible("again") == visible("out")


def test_a_painting_is_read_once_until_it_changes(paintings, monkeypatch):
    measured, measure = [], Painter.measure
    monkeypatch.setattr(painter.Painter, "measure", lambda self, one: measured.append(one.shape) or measure(self, one))
    for output in ("a", "b"):
        generate("voronoi", output=output, resize=32, limit=1, n=30, **paintings)
    assert len(measured) == 3
    save("paintings/0.png", noise(20, 20))
    generate("voronoi", output="c", resize=32, limit=1, n=30, **paintings)
    assert measured[3:] == [(20, 20, 3)]


def test_huge_and_long_paintings_are_used():
    save("big/huge.jpg", Image.new("L", (15000, 13000), 90), quality=10)
    save("big/scroll.png", Image.new("RGB", (20000, 20), "red"))
    found = Paintings.find("big", 512)
    assert found.read("huge.jpg").shape == (512, 590, 3)
    height, width, _ = found.read("scroll.png").shape
    assert height == 512
    assert 20e6 < height * width <= 24e6
    Path("big/page.jpg").write_text("<html>")
    with pytest.raises(SampleError):
        found.read("page.jpg")


def published(folder):
    """Keyed like the published files, which also hold the encoder's unused later layers."""
    network = random_stylizer(4)
    Path(folder).mkdir()
    unused = {"32.weight": torch.zeros(1)}
    for name, state in zip(weights.VGG19_FILES, (network.encoder.state_dict() | unused, network.decoder.state_dict())):
        torch.save(state, f"{folder}/{name}", _use_new_zipfile_serialization=False)
    keys = [{int(key.split(".")[0]) for key in part.state_dict()} for part in (network.encoder, network.decoder)]
    assert keys == [{0, 2, 5, 9, 12, 16, 19, 22, 25, 29}, {1, 5, 8, 11, 14, 18, 21, 25, 28}]


@pytest.fixture
def mirror(monkeypatch):
    published("served")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory="served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DATAFORGE_VGG19_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DATAFORGE_CACHE", "cache")
        for name in weights.VGG19_FILES:
            monkeypatch.setitem(weights.VGG19_FILES, name, file_digest(Path("served", name)))
        yield requests
        server.shutdown()


def test_vgg19_is_the_default_with_styles_and_downloads_once(paintings, mirror):
    assert run("fetch").status == 0
    options = {"styles": "paintings", "style_size": 0, "resize": 32, "limit": 2}
    generate("voronoi", **options)
    assert len(mirror) == 2
    generate("voronoi", output="by-folder", stylizer="served", **options)
    assert visible("by-folder") == visible("out")
    Path("cache/vgg19/decoder.pth").write_text("damaged")
    generate("voronoi", **options)
    assert mirror[2:] == ["/decoder.pth"]


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("<html>")])
def test_a_failed_download_says_what_to_do_and_keeps_nothing(paintings, mirror, spoil):
    spoil(Path("served/vgg_normalised.pth"))
    ran = run("generate", "--kind", "voronoi", "--styles", "paintings", "--output", "out")
    assert ran.status == 2
    assert "--stylizer compact" in ran.err
    assert not [*Path("cache/vgg19").iterdir(), *Path().glob("out")]


@pytest.mark.parametrize("fault", ["swapped", "page", "torchvision"])
def test_wrong_weights_are_refused_at_the_start(paintings, fault):
    published("weights")
    encoder, decoder = (Path("weights", name) for name in weights.VGG19_FILES)
    if fault == "swapped":
        encoder.rename("held"), decoder.rename(encoder), Path("held").rename(decoder)
    elif fault == "page":
        encoder.write_text("<!DOCTYPE html>")
    else:
        torch.save(
            {"features.0.weight": torch.zeros(64, 3, 3, 3), "features.2.weight": torch.zeros(64, 64, 3, 3)}, encoder
        )
    with pytest.raises(UsageError, match=r"vgg_normalised\.pth"):
        generate("voronoi", **paintings | {"stylizer": "weights"})
