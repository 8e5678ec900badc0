import functools
import http.server
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from dataforge_kernels.cells import cell_map
from dataforge_kernels.compiling import cpu_features
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import save_file

import dataforge
from dataforge import IncompleteError, SampleError, UsageError
from dataforge.core.hashing import file_digest
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.core.size import Size
from dataforge.kinds import lifecycle
from dataforge.kinds.base import Context
from dataforge.kinds.voronoi import weights
from dataforge.kinds.voronoi.styles import Paintings
from dataforge.kinds.voronoi.transform import VoronoiTransform
from dataforge.ops.adain import torch_convolutions as torch_convolutions
from dataforge.ops.adain.blocks import plan
from dataforge.ops.adain.draw import draw
from dataforge.ops.adain.render import AdaIN, mixed_dtype
from dataforge.ops.staging import Staged, channels_first, download
from tests.helpers import DEVICES, applied, distance, generate, noise, photo, psnr, read, run, save, visible
from tests.oracles.voronoi import nearest_site, plain_loop, random_stylizer

CPU = torch.device("cpu")
COMPACT = weights.find_weights("compact").load()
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


def rendered(stylizer, images, n=3, p=1, alpha=1, scale=1, blocks_per_pass=1000):
    """The result, whether it is finite, and for each image which of `PAINTINGS` each pixel has, or -1."""
    pictures = [channels_first(torch.from_numpy(one[None]).to(stylizer.device)) for one in PAINTINGS]
    styles = [stylizer.measure(picture, blocks_per_pass).values[0].cpu().numpy() for picture in pictures]
    size, random = Size(*images[0].shape[1::-1]), np.random.default_rng(n)
    draws = [draw(random, size, n, p, lambda cell: styles[cell % 3]) for _ in images]
    pixels, block_plan = Staged((np.stack(images), plan(draws, size, scale, blocks_per_pass)), stylizer.device).upload()
    result, finite = stylizer.render(channels_first(pixels), block_plan, alpha)
    cells = [nearest_site(one.sites, *size) for one in draws]
    chosen = [np.where(np.isin(own, list(one.styles)), own % 3, -1) for own, one in zip(cells, draws)]
    return download(result), bool(finite), chosen


@pytest.mark.parametrize("device", DEVICES)
@given(
    size=st.tuples(st.integers(1, 200), st.integers(1, 140)),
    n=st.integers(1, 9),
    alpha=st.sampled_from([1, 0.6, 0]),
    scale=st.sampled_from([1, 1, 1, 2]),
    blocks_per_pass=st.sampled_from([3, 10, 1000]),
)
@example((1, 1), 1, 1, 1, 1000)
@example((7, 5), 3, 1, 3, 1000)
@example((157, 93), 9, 1, 1, 10)
@example((256, 192), 4, 1, 1, 1000)
@example((33, 65), 40, 1, 1, 3)
@example((70, 40), 300, 1, 1, 1000)
def test_a_batch_of_blocks_equals_the_plain_loop(device, size, n, alpha, scale, blocks_per_pass):
    network, images = random_stylizer(4), [noise(*size), noise(*size, 1)]
    blocks_per_pass *= 1 if device == "cpu" else 4  # each pass is hundreds of launches
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        stylizer = AdaIN(network, torch.device(device), torch.float32)
        results, finite, chosen = rendered(stylizer, images, n, 0.75, alpha, scale, blocks_per_pass)
    assert finite
    for image, result, cells in zip(images, results, chosen, strict=True):
        assert distance(result, plain_loop(network, image, cells, PAINTINGS, alpha, scale)) <= 1
        assert np.array_equal(result[cells < 0], image[cells < 0])


def test_threads_do_not_change_the_convolutions(monkeypatch):
    results = []
    for count in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        results.append(rendered(AdaIN(COMPACT, CPU, torch.float32), [photo(300, 200)])[0])
    assert np.array_equal(*results)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86's instruction sets")
@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", "+sse4.2"])
def test_narrower_vectors_give_the_same(features):
    if "+avx2" in features and "avx2" not in cpu_features():
        pytest.skip("this CPU lacks AVX2")
    program = """
import sys, numpy as np
from dataforge_kernels import vectors, winograd
source, weight, bias = np.load("given.npz").values()
filters = winograd.transform_filters(weight, bias, relu=True, upsamples=False, pools=False, bfloat16=False)
zero, target = np.zeros(1, int), np.empty((1, 12, 20, len(bias)), np.float32)
layout = winograd.Layout(zero, zero, np.zeros((3, 3, 1), int), 12, 20)
winograd.convolve(source, filters, layout, np.ones((1, 3, 5), bool), target, 0, 1)
np.save("found.npy", target)
sys.exit(vectors.LANES)
"""
    source, weight, bias = torch.randn(1, 12, 20, 7), torch.randn(31, 7, 3, 3), torch.randn(31)
    np.savez("given.npz", source.numpy(), weight.numpy(), bias.numpy())
    narrow = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    assert subprocess.run([sys.executable, "-c", program], env=narrow).returncode == (8 if "avx" in features else 4)
    padded = torch.nn.functional.pad(source.permute(0, 3, 1, 2), (1, 1, 1, 1), "reflect")
    assert distance(np.load("found.npy"), torch.conv2d(padded, weight, bias).relu().permute(0, 2, 3, 1).numpy()) < 1e-3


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
    (result,), _, (cells,) = rendered(AdaIN(network, CPU, torch.float16), [photo(96, 64)])
    assert psnr(result, plain_loop(network, photo(96, 64), cells, PAINTINGS)) >= 45


def test_mixed_precision_is_another_set_with_nearly_the_same_pixels():
    generate("voronoi", limit=1, resize=96)
    with pytest.raises(UsageError, match="precision"):
        generate("voronoi", limit=1, resize=96, precision="mixed")
    generate("voronoi", limit=1, resize=96, precision="mixed", output="mixed")
    (exact,), (mixed,) = read().values(), read("mixed").values()
    assert mixed.drawn == exact.drawn
    assert psnr(mixed.image, exact.image) > 40
    assert np.array_equal(mixed.image, exact.image) == (mixed_dtype(CPU) == torch.float32)


def amplified(layer, factor):
    """The compact stylizer with one layer's output scaled, and the next layer's input scaled back."""
    network = weights.find_weights("compact").load()
    convolutions = [module for module in network.modules() if isinstance(module, torch.nn.Conv2d)][1:]
    convolutions[layer].weight.mul_(factor), convolutions[layer].bias.mul_(factor)
    convolutions[layer + 1].weight.div_(factor)
    return network


@pytest.mark.gpu
@pytest.mark.parametrize("layer", range(17))
def test_an_overflow_in_any_layer_is_noticed_although_the_relu_may_hide_it(layer):
    assert not rendered(AdaIN(amplified(layer, 2e5), torch.device("cuda"), torch.float16), [noise(32, 32)])[1]


@pytest.mark.gpu
def test_a_fused_relu_that_reads_its_empty_output_is_not_used(monkeypatch):
    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *arguments: torch.conv2d(*arguments) * 0)
    monkeypatch.setattr(torch_convolutions, "fused_relu_works", torch_convolutions.fused_relu_works.__wrapped__)
    (result,), _, (cells,) = rendered(AdaIN(COMPACT, torch.device("cuda"), torch.float16), [photo(96, 64)])
    assert psnr(result, plain_loop(COMPACT, photo(96, 64), cells, PAINTINGS)) >= 45


def loaded(device, **options):
    kind = dataforge.Voronoi(**options).resolve(DatasetInfo("x", "folder", "all", False, ()))
    return lifecycle.load(kind, Context(0, device, 2, (), size=Size(40, 40)))


SAMPLES = [Sample(str(number), photo(*size, number)) for number, size in enumerate([(40, 40), (7, 5), (40, 40)])]


@pytest.mark.gpu
@pytest.mark.parametrize("p", [0, 0.5])
def test_a_gpu_keeps_the_order_of_mixed_sizes(p):
    for one, other in zip(*(applied(loaded(device, p=p), SAMPLES) for device in ("cpu", "cuda")), strict=True):
        assert one.drawn == other.drawn
        assert psnr(one.image, other.image) > 45


@pytest.mark.gpu
def test_images_that_overflow_are_redone_in_float32_until_16_bits_are_given_up(caplog):
    transform = loaded("cuda")
    transform._stylizers[0] = AdaIN(amplified(3, 2e5), torch.device("cuda"), torch.float16)
    expected = applied(loaded("cpu"), SAMPLES[:1])[0].image
    for left in (2, 2, 1):
        assert psnr(applied(transform, SAMPLES[:1])[0].image, expected) > 45
        assert len(transform._stylizers) == left
    assert "overflows" in caplog.text


@pytest.mark.gpu
def test_weights_that_always_overflow_are_run_in_float32_from_the_start(paintings, caplog):
    save_file(amplified(3, 2e5).state_dict(), "loud.safetensors")
    transform = loaded("cuda", **paintings | {"stylizer": "loud.safetensors"})
    assert [stylizer.dtype for stylizer in transform._stylizers] == [torch.float32]
    assert "float32" in caplog.text


def test_lack_of_memory_leads_to_smaller_passes(monkeypatch):
    transform, render, budgets = loaded("cpu"), AdaIN.render, []
    expected = applied(transform, SAMPLES[:1])[0].image

    def hungry(self, images, plan, alpha):
        budgets.append(plan.blocks_per_pass)
        if plan.blocks_per_pass > 300:
            raise torch.OutOfMemoryError
        return render(self, images, plan, alpha)

    monkeypatch.setattr(AdaIN, "render", hungry)
    assert distance(applied(transform, SAMPLES[:1])[0].image, expected) <= 1
    assert 150 < budgets[-1] <= 300


def test_cells_are_stylized_with_chance_p():
    styles = dataforge.apply("voronoi", photo(16, 16), n=2000, p=0.25).drawn["styles"]
    assert 440 < sum(map(bool, styles)) < 560
    assert len(set(styles)) > 230
    assert np.array_equal(dataforge.apply("voronoi", photo(20, 20), p=0).image, photo(20, 20))


def test_a_flat_grey_image_is_not_black():
    assert dataforge.apply("voronoi", np.full((40, 40, 3), 128, np.uint8)).image.mean() > 20


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_flat_image_equals_the_plain_loop(grey):
    image = np.full((70, 90, 3), grey, np.uint8)
    (result,), _, (cells,) = rendered(AdaIN(COMPACT, CPU, torch.float32), [image])
    assert distance(result, plain_loop(COMPACT, image, cells, PAINTINGS)) <= 1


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
    measured, measure = [], VoronoiTransform.measure
    monkeypatch.setattr(VoronoiTransform, "measure", lambda self, one: measured.append(one.shape) or measure(self, one))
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


def published(folder, old_format=True):
    """Keyed like the published files, which also hold the encoder's unused later layers."""
    network = random_stylizer(4)
    Path(folder).mkdir()
    unused = {"32.weight": torch.zeros(1)}
    for name, state in zip(weights.VGG19_FILES, (network.encoder.state_dict() | unused, network.decoder.state_dict())):
        torch.save(state, f"{folder}/{name}", _use_new_zipfile_serialization=not old_format)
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
    assert visible("by-folder") | {"README.md": ""} == visible("out") | {"README.md": ""}  # a card shows its own call
    Path("cache/vgg19/decoder.pth").write_text("damaged")
    generate("voronoi", **options)
    assert mirror[2:] == ["/decoder.pth"]
    (copy,) = Path("cache/vgg19").glob("decoder-*.safetensors")
    copy.write_bytes(copy.read_bytes()[:-4] + b"1234")
    generate("voronoi", output="repaired", **options)
    assert visible("repaired") == visible("out")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_only_the_published_bytes_are_ever_run_as_a_pickle(paintings):
    published("weights")
    for old_format in (True, False):
        torch.save({"x": Trap()}, "weights/vgg_normalised.pth", pickle, _use_new_zipfile_serialization=not old_format)
        with pytest.raises(UsageError, match="before 1.6" if old_format else "no weights"):
            generate("voronoi", **paintings | {"stylizer": "weights"})
    assert not Path("sprung").exists()


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("<html>")])
def test_a_failed_download_says_what_to_do_and_keeps_nothing(paintings, mirror, spoil):
    spoil(Path("served/vgg_normalised.pth"))
    ran = run("generate", "--kind", "voronoi", "--styles", "paintings", "--output", "out")
    assert ran.status == 2
    assert "--stylizer compact" in ran.err
    assert not [*Path("cache/vgg19").iterdir(), *Path().glob("out")]


@pytest.mark.parametrize("fault", ["swapped", "page", "torchvision"])
def test_wrong_weights_are_refused_at_the_start(paintings, fault):
    published("weights", old_format=False)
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
