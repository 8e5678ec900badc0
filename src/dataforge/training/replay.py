"""Repeating a training step as a CUDA graph.

A step has a thousand or more kernels. Python takes longer to launch them than a fast GPU takes to run them.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Tensors = dict[str, Tensor]

_CALLS_BEFORE_RECORDING = 3  # cuDNN tries its kernels in these, and torch.compile compiles


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensors  # the graph reads these, and writes the `outputs`
    outputs: Tensors


class Replayer:
    """Runs `work` a few times, records its kernels once, and from then on replays them on each new input.

    So `work` must always launch the same kernels, on tensors of the same shapes, and never wait for the GPU.
    """

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # the default stream cannot be recorded
        self._calls = 0
        self._recording: _Recording | None = None

    def run(self, work: Callable[[Tensors], Tensors], inputs: Tensors) -> Tensors:
        """What `work(inputs)` gives, in tensors that the caller may keep."""
        self._calls += 1
        if self._calls <= _CALLS_BEFORE_RECORDING:
            outputs = self._rehearse(work, inputs)
        else:
            self._recording = self._recording or self._record(work, inputs)
            for name, tensor in inputs.items():
                self._recording.inputs[name].copy_(tensor)
            self._recording.graph.replay()
            outputs = self._recording.outputs
        return {name: tensor.clone() for name, tensor in outputs.items()}

    def forget(self) -> None:
        """Gives up the memory that the recording holds. The next call records again."""
        self._recording = None

    def _rehearse(self, work: Callable[[Tensors], Tensors], inputs: Tensors) -> Tensors:
        """On the stream that will be recorded, since libraries set up their workspaces for each stream."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outputs = work(inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def _record(self, work: Callable[[Tensors], Tensors], inputs: Tensors) -> _Recording:
        graph, own_inputs = torch.cuda.CUDAGraph(), {name: tensor.clone() for name, tensor in inputs.items()}
        # The loader's thread goes on pinning memory meanwhile, which the default mode would take for an error.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            return _Recording(graph, own_inputs, work(own_inputs))
