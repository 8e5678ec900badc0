import os
from pathlib import Path

# Before any library reads them.
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "OMP_WAIT_POLICY": "PASSIVE",  # tests run side by side, and spinning threads would slow them all
    "AWS_EC2_METADATA_DISABLED": "true",
    "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
    # Workers must be able to import the kinds that tests define.
    "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])),
}

import pytest
import torch
from hypothesis import settings

import dataforge

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.keywords and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["DATAFORGE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_sets(tmp_path_factory):
    """Makes the built-in sample's twins at 106x64, each once. Tests must not change them."""
    root = tmp_path_factory.mktemp("sets")

    def get(kind="original", **options):
        folder = root / "-".join([kind, *(f"{name}_{value}" for name, value in options.items())])
        if not folder.exists():
            dataforge.generate(kind, None, folder, workers=0, device="cpu", quiet=True, **{"resize": 64} | options)
        return folder

    return get


@pytest.fixture(scope="session")
def depth_model(tmp_path_factory):
    from tests.support.random_diffusion import save_depth_to_image

    return save_depth_to_image(tmp_path_factory.mktemp("depth-to-image"), tiny=True)
