"""The pretend GPU's tensors, and the dispatch that computes, checks and records their operations."""

import math
import sys
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

SETTINGS = SimpleNamespace(compute=True)

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # their indices may lie on the host
_GATHERS = {"index", "index_select", "gather"}
_SCATTERS = {"index_add_", "index_copy_"}
_WAITS = {"_local_scalar_dense", "nonzero", "bincount", "equal", "masked_select", "is_nonzero", "_unique2"}
_FREE = {"empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "_unsafe_view", "lift_fresh"}
_PINNED: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


class Operation(NamedTuple):
    name: str
    kind: str  # view, kernel, wait, download, pinned upload or pageable upload
    bytes: int  # read and written
    flops: int
    indices: int  # that a gather or scatter was given
    where: str | None  # in dataforge


LOG: list[Operation] = []


class OnGpu(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: type, host: Tensor) -> "OnGpu":
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = Tensor._make_wrapper_subclass(cls, host.shape, device=torch.device("cuda", 0), **layout)
        tensor.host = host
        return tensor

    def __repr__(self) -> str:
        return f"OnGpu({self.host})"

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], *_: Any) -> "OnGpu":
        return OnGpu(inner["host"])

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        copy = OnGpu(self.host.clone())
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def numpy(self) -> None:
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def data_ptr(self) -> int:
        return self.host.data_ptr()

    def untyped_storage(self) -> Any:
        return self.host.untyped_storage()

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return _dispatch(function, args, kwargs or {})


class _Mode(TorchDispatchMode):
    def __torch_dispatch__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return _dispatch(function, args, kwargs or {})


def enter() -> None:
    """From now on, the calling thread can make tensors on the pretend GPU."""
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    _Mode().__enter__()


def with_pinning(empty: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`torch.empty`, remembering what was asked for as pinned memory, which would need the driver."""

    def pretending(*shape: Any, pin_memory: bool = False, **named: Any) -> Tensor:
        tensor = empty(*shape, **named)
        if pin_memory:
            _PINNED[tensor.data_ptr()] = tensor
        return tensor

    return pretending


def _dispatch(function: Any, args: tuple, kwargs: dict) -> Any:
    name = function.overloadpacket.__name__
    given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    on_gpu, device = [tensor for tensor in given if isinstance(tensor, OnGpu)], kwargs.get("device")
    to_gpu = bool(on_gpu) if device is None else torch.device(device).type == "cuda"
    if not on_gpu and not to_gpu:
        return function(*args, **kwargs)
    if torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), "CompositeImplicitAutograd"):
        with _Mode():
            return function.decompose(*args, **kwargs)
    if name not in ("_to_copy", "copy_") and on_gpu:
        _refuse_mixed_devices(function, args, given)

    host_args, host_kwargs = tree_map(lambda leaf: leaf.host if isinstance(leaf, OnGpu) else leaf, (args, kwargs))
    result = _compute(function, host_args, host_kwargs | ({} if device is None else {"device": torch.device("cpu")}))
    LOG.append(_described(function, args, kwargs, result, to_gpu))
    if name == "copy_":
        return args[0]
    if not to_gpu or result is None:
        return result
    result = tree_map(lambda leaf: OnGpu(leaf) if isinstance(leaf, Tensor) else leaf, result)
    if torch.Tag.inplace_view in function.tags:
        return return_and_correct_aliasing(function, args, kwargs, result)
    if function._schema.is_mutable and function._schema.returns[0].alias_info:
        return kwargs.get("out", args[0])
    return result


def _refuse_mixed_devices(function: Any, args: tuple, given: list[Tensor]) -> None:
    strays = [tensor for tensor in given if not isinstance(tensor, OnGpu) and tensor.ndim]
    if function.overloadpacket.__name__ in _INDEXING and isinstance(args[0], OnGpu):
        strays = [tensor for tensor in strays if not any(tensor is index for index in args[1])]
    writes_to_host = function._schema.is_mutable and isinstance(args[0], Tensor) and not isinstance(args[0], OnGpu)
    if strays or writes_to_host:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu, in {function}")


def _compute(function: Any, args: tuple, kwargs: dict) -> Any:
    name = function.overloadpacket.__name__
    if name in ("_softmax", "_log_softmax") and args[2]:  # only CUDA goes from half to float in one step
        return function(args[0].float(), args[1], False)
    if name not in ("convolution", "cudnn_convolution_relu"):
        return function(*args, **kwargs)
    values, weight, bias = args[:3]
    if len({tensor.dtype for tensor in args[:3] if tensor is not None}) > 1:
        raise RuntimeError(f"mixed dtypes in {function}")
    geometry = args[3:] if name == "convolution" else (*args[3:6], False, (0, 0), args[6])
    if not SETTINGS.compute:
        shape = torch.convolution(values.to("meta"), weight.to("meta"), None, *geometry).shape
        return torch.empty(shape, dtype=values.dtype, memory_format=torch.channels_last).zero_()
    result = torch.convolution(values.float(), weight.float(), bias if bias is None else bias.float(), *geometry)
    # The worst that cuDNN's ReLU may do is to turn NaN into 0.
    return (result if name == "convolution" else result.fmax(result.new_zeros(()))).to(values.dtype)


def _described(function: Any, args: tuple, kwargs: dict, result: Any, to_gpu: bool) -> Operation:
    name = function.overloadpacket.__name__
    kind = "view" if function.is_view or name in _FREE else "wait" if name in _WAITS else "kernel"
    read = [leaf for leaf in tree_leaves(args) if isinstance(leaf, OnGpu)]
    written = sum(_size(leaf) for leaf in tree_leaves(result) if isinstance(leaf, Tensor))
    moved, flops, indices = written + sum(map(_size, read)), 0, 0
    if name in ("_to_copy", "copy_"):
        source, target_on_gpu = (args[0], to_gpu) if name == "_to_copy" else (args[1], isinstance(args[0], OnGpu))
        moved = written + _size(source)
        if isinstance(source, OnGpu) != target_on_gpu:
            upload = "pinned upload" if source.data_ptr() in _PINNED else "pageable upload"
            kind, moved = upload if target_on_gpu else "download", written
    elif name in _GATHERS:
        moved, indices = 2 * written, max(index.numel() for index in read[1:] or [result])
    elif name in _SCATTERS:
        moved, indices = (3 if name == "index_add_" else 2) * _size(args[3]), args[2].numel()
    elif name.startswith("new_"):
        moved = written
    elif "convolution" in name:
        flops = 2 * result.numel() * args[1].shape[1:].numel()
    return Operation(name, kind, 0 if kind == "view" else moved, flops, indices, _caller())


def _size(tensor: Tensor) -> int:
    return math.prod(size for size, stride in zip(tensor.shape, tensor.stride()) if stride) * tensor.element_size()


def _caller() -> str | None:
    frame = sys._getframe()
    while frame and "/dataforge/" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame and f"{frame.f_code.co_filename.rpartition('/dataforge/')[2]}:{frame.f_lineno}"
