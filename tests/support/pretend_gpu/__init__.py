"""A pretend GPU: tensors that say `cuda:0` and compute on the CPU, so that the CUDA branches run with real values.

    pytest -p tests.support.pretend_gpu -m "gpu and not real_gpu"

It refuses what CUDA refuses, such as mixed devices, and records every operation in `LOG`. CUDA C runs on an emulated
warp. It needs a CUDA build of PyTorch and g++, but no driver, and a process of its own, since it cannot be undone.
It does not cover real streams, cuDNN's choice of kernels, compiling, NCCL or backward passes.
"""

import atexit
import sys
import time
from types import SimpleNamespace
from typing import Any

import pytest
import torch
import torch._dynamo  # keys its rules by the functions that are replaced below, so it must see the real ones first

from tests.support.pretend_gpu import cupy, tensors
from tests.support.pretend_gpu.tensors import LOG

__all__ = ["LOG", "install"]


def install(*, compute: bool = True, multiprocessors: int = 1) -> None:
    """Without `compute`, convolutions give zeros, which is enough for counting at full size."""
    from dataforge.system import gpus

    tensors.SETTINGS.compute = compute
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "get_device_name": "pretend GPU",
        "get_device_properties": SimpleNamespace(multi_processor_count=multiprocessors),
        "current_stream": SimpleNamespace(cuda_stream=0),
    }
    nothing = dict.fromkeys(("init", "_lazy_init", "synchronize", "set_device", "manual_seed_all", "empty_cache"))
    for name, answer in (answers | nothing).items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.Stream = type("Stream", (), {"__init__": lambda *_: None})
    torch.cuda.set_stream = lambda stream: tensors.enter()  # each thread of a StreamPool does this once
    torch.empty = tensors.with_pinning(torch.empty)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    # These two ask the driver which kernel to use.
    torch.nn.functional.scaled_dot_product_attention = _plain_attention
    torch.batch_norm = lambda *arguments: torch.native_batch_norm(*arguments[:-1])[0]
    sys.modules["cupy"] = cupy
    gpus.nvidia_driver = lambda: None
    gpus.find_gpus.cache_clear()
    tensors.enter()
    # A thread that has been joined still needs the interpreter to free its modes. If that has gone, the process aborts.
    atexit.register(time.sleep, 0.5)


_attention = torch.nn.functional.scaled_dot_product_attention


def _plain_attention(query: Any, key: Any, value: Any, attn_mask: Any = None, *rest: Any, **named: Any) -> Any:
    if not query.is_cuda:
        return _attention(query, key, value, attn_mask, *rest, **named)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(~attn_mask, -torch.inf)
    return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, attn_mask, *rest, **named)[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems() -> None:
    """After the libraries are imported, and before the tests that need a GPU are skipped."""
    install()
