import lzma
from pathlib import Path

import numpy as np
import pytest
import torch

from dataforge.core.size import Size, fitted
from dataforge.models.backbones import make_backbone
from dataforge.models.checkpoint import load_model
from dataforge.models.heads import conv_bn_relu
from dataforge.models.inference import Inference, sliding
from dataforge.models.segmenter import WHOLE, Architecture, fuse, make_segmenter
from tests.helpers import FIXTURES


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(
    ("name", "options", "backbone", "total"),
    [
        ("deeplabv3plus-r50", {}, 23_527_264, 43_589_878),
        ("segformer-b1", {}, 13_151_424, 13_683_155),
        ("deeplabv2-r101", {}, 42_519_392, 43_219_846),
        ("deeplabv2-r101", {"rates": (6, 12, 18, 24)}, 42_519_392, 43_920_300),
        ("deeplabv2-r101", {"two_resolutions": True}, 42_519_392, 43_920_300),
        ("daformer-b5", {}, 81_443_008, 85_155_283),
        ("daformer-b5", {"two_resolutions": True}, 81_443_008, 85_685_990),
    ],
)
def test_parameter_counts_are_the_papers(name, options, backbone, total):
    with torch.device("meta"):
        model = make_segmenter(Architecture(name, 19, **options))
    assert (count(model.backbone), count(model)) == (backbone, total)
    assert not model.auxiliary or total - count(model.auxiliary) == 41_225_187


@pytest.mark.parametrize("name", ["deeplabv3plus-r18", "deeplabv2-r18", "segformer-b0", "daformer-b0"])
@pytest.mark.parametrize("two", [False, True])
@torch.no_grad()
def test_any_image_gets_logits_of_its_size(name, two):
    model = make_segmenter(Architecture(name, 5, two)).eval()
    for height, width in ((1, 1), (67, 93)):
        assert Inference().logits(model, torch.rand(1, 3, height, width)).shape == (1, 5, height, width)


@pytest.mark.parametrize("size", [(64, 128), (37, 50), (5, 9)])
def test_the_cpus_dilated_depthwise_convolution_equals_pytorchs(size):
    layer, maps = conv_bn_relu(4, 4, 3, rate=12, groups=4)[0], torch.rand(2, 4, *size)
    assert torch.allclose(layer(maps), torch.nn.Conv2d.forward(layer, maps), atol=1e-5)


def test_windows_end_at_the_border_and_overlaps_are_averaged():
    def first_column(window):
        return window[:, :1, :, :1].expand(-1, -1, -1, window.shape[3])

    logits = sliding(first_column, torch.arange(9.0).expand(1, 3, 1, 9), Size(4, 4), Size(3, 3))
    assert logits.flatten().tolist() == [0, 0, 0, 1.5, 3, 4, 4, 5, 5]  # windows start at 0, 3 and 5


def test_images_fit_their_box_whichever_way_up():
    assert fitted(Size(1914, 1052), Size(1280, 720)) == (1280, 704)
    assert fitted(Size(375, 500), Size(520, 520), 2) == (780, 1040)


def test_hrda_takes_detail_only_inside_its_window():
    context, attention, detail = (torch.full((1, 1, 8, 8), value) for value in (4.0, 0.25, 8.0))
    assert fuse(context, attention, detail, WHOLE, (64, 64)).unique().tolist() == [0.75 * 4 + 0.25 * 8]
    fused = fuse(context, attention, detail, (slice(0, 32), slice(32, 64)), (64, 64))[0, 0]
    assert fused[:7, 9:].unique().tolist() == [5]
    assert fused[9:].unique().tolist() == fused[:, :7].unique().tolist() == [4]


def test_hrdas_terms():
    model = make_segmenter(Architecture("daformer-b0", 3, True))
    (fused, detail), features = model.training_terms(torch.rand(2, 3, 64, 96), np.random.default_rng(0))
    assert (fused.weight, detail.weight, fused.logits.shape[2:], features[0].shape[2:]) == (0.9, 0.1, (16, 24), (8, 12))
    assert [(span.start % 8, span.stop - span.start) for span in detail.window] == [(0, 32), (0, 48)]


@pytest.mark.parametrize("name", ["daformer-b0", "deeplabv3plus-r18"])
@torch.no_grad()
def test_model_format_version_1_opens_and_predicts_as_it_did(name):
    Path("model").write_bytes(lzma.decompress((FIXTURES / f"models-v1/{name}.safetensors.xz").read_bytes()))
    model, card = load_model(Path("model"))
    assert (card.architecture.name, card.classes, card.trained_on[0]["dataset"]) == (name, ["a", "b", "c"], "tiny")
    image = (torch.arange(3 * 64 * 64.0) * 7 % 256).view(1, 3, 64, 64)
    expected = np.load(FIXTURES / f"models-v1/{name}.npy")
    assert np.allclose(card.inference.logits(model, image)[0, :, ::16, ::16], expected, rtol=1e-3, atol=1e-4)


def test_convolutions_start_as_in_the_authors_code():
    torch.manual_seed(0)
    network = make_segmenter(Architecture("daformer-b0", 3))
    deviations = [
        [float(module.weight.std()) for module in part.modules() if getattr(module, "groups", 1) > 1]
        for part in (network.backbone, network.head)
    ]
    assert deviations[0] == pytest.approx([0.47] * 8, rel=0.1)
    assert deviations[1] == pytest.approx([0.0147] * 3, rel=0.1)


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_the_mit_takes_the_published_files_and_computes_what_transformers_does(file, monkeypatch):
    import huggingface_hub
    import transformers
    from safetensors.torch import load_file

    theirs = transformers.SegformerForImageClassification(transformers.SegformerConfig(initializer_range=0.2)).eval()
    theirs.save_pretrained("hub")
    published = load_file("hub/model.safetensors")
    assert "segformer.encoder.block.0.0.attention.self.query.weight" in published
    torch.save(published, "hub/pytorch_model.bin")

    def download(repository, name):
        if name != file:
            raise huggingface_hub.errors.LocalEntryNotFoundError(name)
        return f"hub/{name}"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    image = torch.randn(2, 3, 70, 97)
    expected = theirs.segformer(image, output_hidden_states=True).hidden_states
    for found, wanted in zip(make_backbone("b0", pretrained=True).eval()(image), expected, strict=True):
        assert torch.allclose(found, wanted, atol=1e-2)
