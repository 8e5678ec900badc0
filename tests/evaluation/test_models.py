import argparse
import dataclasses
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from dataforge_kernels.argmax import upsampled_argmax
from PIL import Image
from safetensors.torch import save_file

import dataforge
from dataforge import DataforgeError, UsageError
from dataforge.datasets.profiles.street import STREET
from dataforge.models.checkpoint import load_model, model_file
from dataforge.models.segmenter import Normalise
from tests.evaluation.helpers import THREE, cityscapes, evaluate, result, three_class_set
from tests.helpers import DEVICES, generate, labelled_folder, noise, read, run, save
from tests.support import factories

NET = """
import torch
from layers_beside_net import WIDTH

def build():
    return torch.nn.Sequential(torch.nn.Conv2d(3, WIDTH, 1), torch.nn.BatchNorm2d(WIDTH), torch.nn.Conv2d(WIDTH, 3, 1))

class Broken(torch.nn.Module):
    def forward(self, image):
        return image @ image.missing
"""


@pytest.fixture
def network():
    """Writes code/net.py, and gives what its function builds, with other weights."""
    Path("code").mkdir()
    Path("code/net.py").write_text(NET)
    Path("code/layers_beside_net.py").write_text("WIDTH = 4")
    three_class_set()
    torch.manual_seed(1)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), torch.nn.BatchNorm2d(4), torch.nn.Conv2d(4, 3, 1))


class Trap:
    def __reduce__(self):
        return shutil.copy, ("code/net.py", "sprung")


def test_checkpoints_load_as_trainers_save_them_and_run_no_code(network):
    state = network.state_dict()

    def under(prefix):
        return {prefix + name: tensor for name, tensor in state.items()}

    checkpoints = {
        "bare.pth": state,
        "ddp.pth": {"model": under("module."), "epoch": 3, "best": np.float64(1)},
        "compiled.pt": {"model_state_dict": under("module._orig_mod.")},
        "lightning.ckpt": {
            "state_dict": under("net.") | {"loss.weight": torch.ones(3)},
            "hyper_parameters": [argparse.Namespace(lr=1), Trap()],
        },
    }
    for name, checkpoint in checkpoints.items():
        torch.save(checkpoint, name)
    save_file(state, "weights.bin")
    expected = result(model=network)
    results = evaluate(model="code/net.py:build", weights=[*checkpoints, "weights.bin"])["results"]
    assert [one["confusion"] for one in results] == [expected["confusion"]] * 5
    assert {one["settings"]["weights"] for one in results} == {expected["settings"]["weights"]}
    assert results[1]["model"] == "code/net.py:build (ddp.pth)"

    wrong = {
        "whole pickled model": network,
        "lacks 2.bias": {name: tensor for name, tensor in state.items() if name != "2.bias"},
        "has no 3.bias": state | {"3.bias": torch.ones(1)},
        r"2.bias is \(5,\) there": state | {"2.bias": torch.ones(5)},
        "2 times, under ema. and net.": under("net.") | under("ema."),
        "keys are: student": {"student": state},
    }
    for message, checkpoint in wrong.items():
        torch.save(checkpoint, "wrong.pth")
        with pytest.raises(UsageError, match=message):
            result(model="code/net.py:build", weights="wrong.pth")
    torch.save({"model": state, "trap": Trap()}, "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(UsageError, match="Cannot load `weights`"):
        result(model="code/net.py:build", weights="old.pth")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("device", DEVICES)
def test_a_module_is_left_as_it_was(network, device):
    network.double()[0].eval()
    network[2].bias.requires_grad_(False)
    network(torch.rand(2, 3, 4, 4).double()).sum().backward()

    def state():
        tensors = [*network.parameters(), *network.buffers()]
        facts = [(id(one), one.tolist(), one.stride(), one.dtype, one.device, one.requires_grad) for one in tensors]
        modes = [module.training for module in network.modules()]
        return facts, modes, network[0].weight.grad.tolist(), torch.get_rng_state().tolist()

    before = state()
    scored = result(model=network, fgsm=device == "cpu", device=device)
    assert state() == before
    assert (scored["model"], scored["settings"]["device"]) == ("Sequential", device)
    assert scored["confusion"] == result(model=network.float().eval())["confusion"]


def test_an_error_in_a_model_is_shown_as_the_users(network):
    ran = run("eval", "--model", "code/net.py:Broken", "--data", "out", "--output", "report")
    assert ran.status == 2
    assert re.search(r"(?s)model's own code:\n  File .*net.py.*image.missing.*AttributeError", ran.err)
    assert ran.err.count("File ") == 1
    Path("code/lacking.py").write_text("import a_library_that_is_missing")
    wrong = {
        "code/net.py:biuld": "Did you mean 'build'",
        "code/other.py:build": "does not exist",
        "code/net.py": "net.py:build",
        "code/lacking.py:build": "(?s)own code.*a_library_that_is_missing",
        "no_such_module:build": "Cannot import",
    }
    for model, message in wrong.items():
        with pytest.raises(UsageError, match=message):
            result(model=model)
    network[2].bias.data[1] = torch.nan
    with pytest.raises(DataforgeError, match="gives NaN"):
        result(model=network)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("skip", [True, False])
def test_a_network_that_needs_divisible_sides_is_padded_and_no_other(skip, device):
    three_class_set(1, size=(75, 67))
    (sample,) = read().values()
    network = factories.Pooling(16, skip)
    scored = result(model=network, save_predictions="masks", device=device)
    image = torch.from_numpy(np.pad(sample.image, ((0, 13), (0, 5), (0, 0)), "edge")).permute(2, 0, 1)[None]
    expected = network(Normalise()(image))[0, :, :67, :75].argmax(0)
    assert scored["settings"]["pad_to"] == 16
    assert np.array_equal(Image.open("masks/0.png"), expected)
    assert result()["settings"]["pad_to"] == 1


def test_one_logit_is_scored_at_0_and_a_probability_is_refused():
    image = noise(24, 16)
    save("images/a.png", image)
    save("labels/a.png", (image[..., 0] > 123).astype(np.uint8))
    generate(input="images", labels="labels")
    red = torch.nn.Conv2d(3, 1, 1, bias=False)
    red.weight.data = torch.tensor([1.0, 0, 0]).view(1, 3, 1, 1)
    scored = result(model=red, fgsm=True)
    assert scored["miou"] == 100
    assert 80 < scored["fgsm_by_strength"]["untargeted"]["16"] < 95  # 32 of the 256 values cross over
    with pytest.raises(UsageError, match="without the sigmoid"):
        result(model=torch.nn.Sequential(red, torch.nn.Sigmoid()))


def test_resize_scales_the_input_and_scores_at_the_labels_size():
    three_class_set(1, size=(192, 128))
    (sample,) = read().values()
    scored = result(resize=64, save_predictions="masks")
    small = np.stack(
        [
            Image.fromarray(np.float32(plane)).resize((96, 64), Image.BILINEAR)
            for plane in sample.image.transpose(2, 0, 1)
        ]
    )
    logits = factories.three_classes()(Normalise()(torch.from_numpy(small)[None]))
    expected = torch.nn.functional.interpolate(logits, (128, 192), mode="bilinear")[0].argmax(0)
    assert np.mean(np.array(Image.open("masks/0.png")) == expected.numpy()) > 0.999
    assert (scored["settings"]["resize"], np.sum(scored["confusion"])) == (64, 192 * 128)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("size", [(9, 13), (36, 52), (31, 17), (4, 5), (20, 13)])
def test_the_fused_argmax_equals_pytorchs_two_steps(size, layout):
    logits = torch.randn(2, 7, 10, 14, generator=torch.Generator().manual_seed(0)).contiguous(memory_format=layout)
    logits = logits[:, :, :9, :13]
    expected = torch.nn.functional.interpolate(logits, size, mode="bilinear").argmax(1)
    assert np.array_equal(upsampled_argmax(logits.numpy(), *size), expected)
    logits[1, 3, 7:] = torch.nan
    assert upsampled_argmax(logits.numpy(), *size) is None


def test_an_attack_goes_through_windows_of_a_users_model():
    three_class_set(1, size=(100, 64))
    pointwise = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), torch.nn.Tanh(), torch.nn.Conv2d(3, 3, 1))
    assert result(model=pointwise, fgsm=True, window="64x64")["fgsm"] == pytest.approx(
        result(model=pointwise, fgsm=True)["fgsm"], abs=0.1
    )


def test_synthia_runs_are_scored_on_16_classes_and_other_classes_are_refused(small_sets):
    cityscapes()
    generate(input="in")
    path = dataforge.train(data="out", model="segformer-b0", steps=1, output="run", quiet=True)
    model, card = load_model(path)
    path.write_bytes(model_file(model, dataclasses.replace(card, trained_on=[{"layout": "synthia"}])))
    report = evaluate("out", "run")
    scored = [iou for name, iou in report["results"][0]["iou"].items() if name not in ("terrain", "truck", "train")]
    assert report["results"][0]["miou"] == pytest.approx(np.mean([iou for iou in scored if iou is not None]))
    assert "16 classes" in report["notes"][0]
    for model in ("run", THREE):
        with pytest.raises(UsageError, match="classes"):
            evaluate(small_sets(), model)


def test_a_transformers_model_whole_or_in_windows():
    import transformers

    cityscapes()
    generate(input="in", resize=90)
    names = [name.replace("motorcycle", "motorbike") for name, _ in STREET]
    small = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    torch.manual_seed(0)
    config = transformers.SegformerConfig(id2label=dict(enumerate(names)), initializer_range=0.5, **small)
    network = transformers.SegformerForSemanticSegmentation(config).eval()
    processor = transformers.SegformerImageProcessor(do_resize=False, image_mean=[0.2] * 3, image_std=[0.9] * 3)
    network.save_pretrained("model"), processor.save_pretrained("model")
    for source, sample in read().items():
        outputs = network(**processor(sample.image, return_tensors="pt"))
        save(
            f"predicted/{source}", processor.post_process_semantic_segmentation(outputs, [(90, 120)])[0].byte().numpy()
        )
    ours, theirs = evaluate("out", "model", predictions="predicted")["results"]
    assert np.abs(np.subtract(ours["confusion"], theirs["confusion"])).sum() <= 4
    assert evaluate("out", "model", window="64x64")["results"][0]["confusion"] != ours["confusion"]
    network.config.id2label = dict(enumerate([names[1], names[0], *names[2:]]))
    network.save_pretrained("model")
    with pytest.raises(UsageError, match="other classes"):
        evaluate("out", "model")


def test_mask2former_predicts_as_its_own_processor_does():
    import transformers

    generate(**labelled_folder(1, size=(384, 384)))  # the size at which the processor compares the masks
    torch.manual_seed(0)
    backbone = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[1, 2, 3, 4])
    widths = dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"), 32)
    config = transformers.Mask2FormerConfig(
        backbone_config=backbone, num_labels=3, encoder_layers=1, decoder_layers=2, num_queries=6, **widths
    )
    network = transformers.Mask2FormerForUniversalSegmentation(config).eval()
    for name, parameter in network.named_parameters():  # or every query would give the same mask and class
        if any(part in name for part in ("queries_features", "class_predictor", "mask_embedder")):
            torch.nn.init.normal_(parameter)
    processor = transformers.Mask2FormerImageProcessor(do_resize=False)
    network.save_pretrained("model"), processor.save_pretrained("model")
    for source, sample in read().items():
        outputs = network(**processor(sample.image, return_tensors="pt"))
        (ids,) = processor.post_process_semantic_segmentation(outputs, [(384, 384)])
        assert len(ids.unique()) > 1
        save(f"predicted/{source}", ids.byte().numpy())
    ours, theirs = evaluate("out", "model", predictions="predicted")["results"]
    assert np.abs(np.subtract(ours["confusion"], theirs["confusion"])).sum() <= 600  # where all masks underflow
