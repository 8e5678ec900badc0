"""Which of PyTorch's attention kernels to prefer."""

from contextlib import AbstractContextManager

from torch.nn.attention import SDPBackend, sdpa_kernel

_FASTEST_FIRST = [
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


def fastest_attention() -> AbstractContextManager[object]:
    """A context in which attention takes the first of these kernels that can run."""
    return sdpa_kernel(_FASTEST_FIRST, set_priority=True)
