import functools
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import diffusers
import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import dataforge
from dataforge import Diffusion, IncompleteError, SampleError, UsageError
from dataforge.core.classes import coloured
from dataforge.core.sample import DatasetInfo, Sample
from dataforge.core.size import Size
from dataforge.datasets.profiles.registry import with_profile
from dataforge.datasets.profiles.street import STREET
from dataforge.engine.recipes import read_recipe
from dataforge.kinds.base import Context
from dataforge.kinds.diffusion import models
from dataforge.kinds.diffusion.edges import canny
from dataforge.kinds.diffusion.sampler import Sampler
from dataforge.kinds.diffusion.sampling import Sampling
from dataforge.kinds.diffusion.words import Words
from dataforge.system.gpus import Gpus
from tests import helpers
from tests.helpers import DEVICES, distance, generate, noise, photo, psnr, read, run, save
from tests.support.random_diffusion import save_tiny_controlnet

STOCK = {"strength": 0.9, "num_inference_steps": 5, "guidance_scale": 9}
PLAIN = DatasetInfo("x", "folder", "all", False, ())


@pytest.fixture(scope="module")
def controlnet(tmp_path_factory):
    return save_tiny_controlnet(tmp_path_factory.mktemp("controlnet"))


def stock_result(pipeline, twin, image, **options):
    seeded = torch.Generator().manual_seed(twin.drawn["noise_seed"])
    return np.array(
        pipeline(twin.drawn["prompt"], Image.fromarray(image), generator=seeded, **STOCK | options).images[0]
    )


@pytest.mark.parametrize("guidance", [9, 1])
def test_depth_equals_stock_diffusers_and_padding_is_cropped(depth_model, guidance):
    image = photo(100, 50)
    twin = dataforge.apply("diffusion", image, model=depth_model, steps=5, guidance=guidance, device="cpu")
    stock = diffusers.StableDiffusionDepth2ImgPipeline.from_pretrained(depth_model)
    expected = stock_result(stock, twin, np.pad(image, ((0, 14), (0, 28), (0, 0)), "edge"), guidance_scale=guidance)
    assert twin.image.std() > 10
    assert distance(twin.image, expected[:50, :100]) <= 1


@pytest.mark.parametrize("control", ["depth", "seg", "canny"])
def test_controlnets_equal_stock_diffusers(controlnet, control):
    image, label = photo(128, 64), noise(4, 2, channels=(), high=2).repeat(32, 0).repeat(32, 1)
    options = {
        "model": controlnet / "model",
        "controlnet": controlnet / "controlnet",
        "control": f"controlnet-{control}",
    }
    if control == "depth":
        options["depth_model"] = controlnet / "depth"
        pixels = transformers.AutoImageProcessor.from_pretrained(controlnet / "depth")(image, return_tensors="pt")
        depth = transformers.DPTForDepthEstimation.from_pretrained(controlnet / "depth")(**pixels).predicted_depth
        depth = torch.nn.functional.interpolate(depth[None].detach(), (64, 128), mode="bicubic")
        guide = ((depth - depth.min()) / (depth.max() - depth.min())).repeat(1, 3, 1, 1)
    elif control == "seg":
        guide = Image.fromarray(np.uint8([(140, 140, 140), (6, 230, 230)])[label])
    else:
        guide = Image.fromarray(cv2.Canny(image, 100, 200))
    twin = dataforge.apply("diffusion", image, label, classes=("road", "sky"), steps=5, device="cpu", **options)
    network = diffusers.ControlNetModel.from_pretrained(controlnet / "controlnet")
    stock = diffusers.StableDiffusionControlNetImg2ImgPipeline.from_pretrained(controlnet / "model", controlnet=network)
    assert (
        distance(twin.image, stock_result(stock, twin, image, control_image=guide, controlnet_conditioning_scale=1.0))
        <= 1
    )
    unguided = stock_result(
        stock, twin, image, control_image=Image.new("RGB", (128, 64)), controlnet_conditioning_scale=1.0
    )
    assert distance(twin.image, unguided) > 3


@pytest.mark.parametrize("image", [photo(321, 200), noise(64, 40), noise(1, 1)], ids=["photo", "noise", "pixel"])
def test_edges_equal_opencvs(image):
    assert np.array_equal(canny(image), cv2.Canny(image, 100, 200) > 0)


def loaded(model, device="cpu", **options):
    kind = Diffusion(model=model, steps=3, **options).resolve(PLAIN)
    return kind.load(Context(0, device, 2, (), size=Size(64, 64)))


def applied(transform, sizes):
    samples = [Sample(f"k{i}", photo(*size), planned="a photo") for i, size in enumerate(sizes)]
    return [sample.image for sample in helpers.applied(transform, samples)]


@pytest.mark.parametrize("device", DEVICES)
def test_batches_of_mixed_sizes_give_each_sample_its_own_noise(depth_model, device):
    sizes = [(64, 64), (7, 5), (70, 64), (64, 64)]
    alone, batched = applied(loaded(depth_model), sizes), loaded(depth_model, device)
    batched._at_once = 4
    for size, one, other in zip(sizes, alone, applied(batched, sizes), strict=True):
        assert one.shape == (size[1], size[0], 3)
        assert psnr(one, other) > (55 if device == "cpu" else 35)
    assert distance(alone[0], alone[3]) > 10


def test_only_one_shape_is_compiled_and_gives_the_same(depth_model, monkeypatch):
    graphs, sizes = [], [(64, 64), (70, 64), (64, 64)]
    tracing = functools.partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    monkeypatch.setattr(torch, "compile", tracing)
    for one, other in zip(*(applied(loaded(depth_model, compile=on), sizes) for on in (True, False)), strict=True):
        assert distance(one, other) <= 1
    assert len(graphs) == 3  # the encoder, the U-Net and the decoder


def test_batches_shrink_when_memory_runs_out(depth_model, monkeypatch):
    transform, sample, limit = loaded(depth_model), Sampler.sample, 2

    def limited(self, requests, *rest):
        if len(requests) > limit:
            raise torch.OutOfMemoryError
        return sample(self, requests, *rest)

    monkeypatch.setattr(Sampler, "sample", limited)
    transform._at_once = 8
    assert len(applied(transform, [(64, 64)] * 5)) == 5
    assert transform._at_once == 2
    limit = 0
    with pytest.raises(SampleError, match="`resize`"):
        applied(transform, [(64, 64)])


def test_overflow_in_half_precision_is_redone_in_float32(depth_model):
    transform = loaded(depth_model)
    (expected,) = applied(transform, [(64, 64)])
    transform._sampler = Sampler(transform._settings, torch.device("cpu"), torch.float16)
    unet = transform._sampler._pipeline.unet
    assert unet.dtype == torch.float16
    unet.conv_out.register_forward_hook(lambda _, __, out: out * torch.inf if out.dtype == torch.float16 else out)
    assert psnr(applied(transform, [(64, 64)])[0], expected) > 35
    assert unet.dtype == torch.float16


def test_nan_is_a_named_failure(depth_model):
    shutil.copytree(depth_model, "model")
    vae = diffusers.AutoencoderKL.from_pretrained("model/vae")
    vae.decoder.conv_out.bias.data.fill_(torch.nan)
    shutil.rmtree("model/vae")
    vae.save_pretrained("model/vae")
    with pytest.raises(IncompleteError, match=r"scene-\d+\.jpg.*NaN"):
        generate("diffusion", model="model", steps=2, resize=32, limit=1)
    assert not list(Path("out").glob("*.tar"))


def test_constant_depth_and_a_flat_image_give_a_picture(depth_model):
    transform = loaded(depth_model)
    for parameter in transform._sampler._depth.head.parameters():
        parameter.data.zero_()
    flat = Sample("k", np.full((64, 64, 3), 128, np.uint8), planned="")
    assert helpers.applied(transform, [flat])[0].image.std() > 10


@pytest.mark.parametrize("threshold", [2, -2])
def test_what_the_safety_checker_flags_is_never_stored(controlnet, threshold):
    from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker

    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    checker = StableDiffusionSafetyChecker(
        transformers.CLIPConfig(text_config=tiny, vision_config=tiny, projection_dim=8)
    )
    checker.concept_embeds_weights.data.fill_(threshold)  # of a cosine, so never or always exceeded
    checker.special_care_embeds_weights.data.fill_(2)
    parts = {"safety_checker": checker, "feature_extractor": transformers.CLIPImageProcessor()}
    diffusers.StableDiffusionPipeline.from_pretrained(controlnet / "model", **parts).save_pretrained("model")
    options = {
        "model": Path("model").absolute(),
        "controlnet": controlnet / "controlnet",
        "control": "controlnet-canny",
    }
    if threshold < 0:
        with pytest.raises(SampleError, match="safety checker"):
            dataforge.apply("diffusion", photo(64, 64), steps=2, **options)
    else:
        assert dataforge.apply("diffusion", photo(64, 64), steps=2, **options).image.std() > 10


@pytest.mark.parametrize("control", ["depth", "controlnet-depth"])
def test_folders_with_only_half_precision_files_and_the_old_processors_name_load(depth_model, controlnet, control):
    options = {"model": "models"}
    if control != "depth":
        options = {"model": "models/model", "controlnet": "models/controlnet", "depth_model": "models/depth"}
    options = {name: Path(path).absolute() for name, path in options.items()} | {"control": control, "steps": 2}
    shutil.copytree(depth_model if control == "depth" else controlnet, "models")
    generate("diffusion", **options, limit=1, resize=32, output="expected")
    for path in list(Path("models").rglob("*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))
    for path in Path("models").rglob("*.json"):
        old = path.read_text().replace("DPTImageProcessor", "DPTFeatureExtractor")
        path.write_text(old.replace("image_processor_type", "feature_extractor_type"))
    assert any("DPTFeatureExtractor" in path.read_text() for path in Path("models").rglob("*.json"))
    generate("diffusion", **options, limit=1, resize=32)
    assert np.array_equal(*(next(iter(read(folder).values())).image for folder in ("out", "expected")))


@pytest.mark.parametrize(
    ("gpus", "published", "asked"),
    [
        (1, {"fp16", None}, ["fp16"]),
        (1, {None}, ["fp16", None]),
        (0, {"fp16", None}, [None]),
        (0, {"fp16"}, [None, "fp16"]),
    ],
)
def test_a_gpu_downloads_half_precision_where_there_is_one(depth_model, monkeypatch, gpus, published, asked):
    variants = []

    def download(name, variant):
        variants.append(variant)
        if variant not in published:
            raise ValueError("no such files")
        return depth_model

    monkeypatch.setattr(diffusers.DiffusionPipeline, "download", download)
    monkeypatch.setattr(models, "find_gpus", lambda: Gpus(gpus))
    models._download_pipeline.cache_clear()
    assert models.find_models("depth", "someone/model", None, None).model.path == depth_model
    assert variants == asked


@pytest.mark.gpu
def test_a_controlnet_on_a_gpu_equals_the_cpus(controlnet):
    options = {"model": controlnet / "model", "controlnet": controlnet / "controlnet", "control": "controlnet-seg"}
    label = noise(4, 2, channels=(), high=2).repeat(32, 0).repeat(16, 1)
    twins = [
        dataforge.apply(
            "diffusion", photo(64, 64), label, classes=("road", "sky"), steps=2, device=one, **options
        ).image
        for one in ("cpu", "cuda")
    ]
    assert twins[0].std() > 10
    assert psnr(*twins) > 35


def prompts(present, classes, layout="folder", fits=lambda prompt: True, **options):
    kind = Diffusion(names_classes=bool(classes), models=SimpleNamespace(fits=fits), **options)
    return kind.plan(present, 0, with_profile(DatasetInfo("x", layout, "all", True, classes)))[1]


def test_the_rarest_class_is_counted_in_key_order():
    words = Words(locations=("Europe",), traffic=("",))
    planned = prompts({"c": [0], "a": [0, 1, 255], "b": [0, 2]}, coloured(["road", "car", "bus"]), vocabulary=words)
    assert planned == {
        "a": "A high quality photo; Europe, bus, road, car",
        "b": "A high quality photo; Europe, car, road, bus",
        "c": "A high quality photo; Europe, car, road",
    }


def test_every_block_is_drawn_and_synthia_lacks_three_classes():
    present = {str(number): [0] for number in range(400)}
    planned = prompts(present, STREET, "synthia", locations="extended", conditions=True).values()
    parts = [prompt.split("; ")[1].split(", ") for prompt in planned]
    assert {one[0] for one in parts} == {"Europe", "Germany", "USA", "China", "India"}
    assert len({one[-1] for one in parts}) == 21
    used = {word for one in parts for word in one}
    assert {"highway", "city", "bicycle"} <= used
    assert not used & {"terrain", "truck", "train", ""}


def test_a_long_prompt_keeps_its_condition(depth_model):
    found = Diffusion(model=depth_model).resolve(PLAIN).models
    for prompt in prompts({str(n): range(19) for n in range(20)}, STREET, fits=found.fits, conditions=True).values():
        assert len(prompt.replace(" ", "")) <= 75  # a token a letter
        assert prompt.split(", ")[-1] in Words().conditions
        assert "road" in prompt


def test_shards_carry_prompts_and_no_labels_unless_asked(depth_model, monkeypatch):
    Path("words.toml").write_text(
        'start = "Oil"\nlocations = ["Mars"]\ntraffic = [""]\n[classes]\ncat = "lion"\nsky = ""'
    )
    options = {"model": depth_model, "steps": 2, "resize": 40, "limit": 4, "words": "words.toml", "rare_class": False}
    generate("diffusion", **options, output="kept", keep_labels=True)
    generate("diffusion", **options, part="1/2")
    monkeypatch.setattr(Diffusion, "survey", None)  # the second part must find the labels already read
    generate("diffusion", **options, part="0/2")
    kept = read("kept")
    for source, sample in read().items():
        assert sample.drawn["prompt"] == "Oil; Mars, grass, path, building, rocket, horse, cup, lion"
        assert sample.label is None
        assert kept[source].label.shape == (40, 66)
        assert np.array_equal(sample.image, kept[source].image)


def test_scale_defaults_to_half_for_wide_images():
    sampling = Sampling(None, "depth", steps=25, strength=0.9, guidance=9, scale=None, compile=None)
    assert [sampling.working_size(Size(*size)) for size in ((1914, 1052), (1280, 760))] == [(957, 526), (1280, 760)]


def test_an_unlabelled_source_gets_prompts_without_classes(depth_model):
    save("in/a.png", photo(90, 70))
    generate("diffusion", "in", model=depth_model, steps=2, scale=0.5)
    (sample,) = read().values()
    assert sample.image.shape == (70, 90, 3)
    assert set(sample.drawn["prompt"].split("; ")[1].split(", ")) <= {"Europe", "Germany", "highway", "city"}


def test_missing_weights_exit_2_before_any_work():
    ran = run("generate", "--kind", "diffusion", "--output", "out")
    assert ran.status == 2
    assert "--model" in ran.err
    assert "dataforge fetch" in ran.err
    assert not Path("out").exists()


def test_models_that_do_not_fit_are_refused(depth_model, controlnet):
    with pytest.raises(UsageError, match="depth-to-image"):
        generate("diffusion", model=controlnet / "model")
    with pytest.raises(UsageError, match="not a ControlNet"):
        generate("diffusion", model=controlnet / "model", control="controlnet-canny", controlnet=controlnet / "depth")


@pytest.mark.parametrize(
    ("text", "message"),
    [("condition = []", "'conditions'"), ('locations = "Mars"', "list"), ('[classes]\ncta = "x"', "'cat'")],
)
def test_mistakes_in_word_lists_are_named(depth_model, text, message):
    Path("words.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        generate("diffusion", model=depth_model, words="words.toml")


def test_the_didex_recipe_has_table_3s_seven_rows():
    rows = {(k.locations == "extended", k.conditions, k.rare_class) for k, _ in read_recipe("didex", {}).values()}
    assert len(rows) == 7
    assert (True, True, False) not in rows
