"""How many workers each node gets, and how many cores each of them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dataforge.core.errors import UsageError
from dataforge.engine.job import Job
from dataforge.engine.options import RunOptions

_MOST_PER_NODE = 32  # more would only add start-up time: each worker has threads of its own
_BYTES_PER_PIXEL = 160  # that the hungriest kind needs, which counts for very large images


class Node(NamedTuple):
    """One machine of the cluster, and its resources."""

    id: str
    name: str
    cores: int
    gpus: int
    memory: int  # bytes


class Slot(NamedTuple):
    """The room for one worker: a GPU, or a share of a node's cores."""

    node: Node
    number: int  # within the node
    device: str
    threads: int

    @property
    def id(self) -> tuple[str, int]:
        return self.node.id, self.number


def place(job: Job, nodes: Sequence[Node], options: RunOptions, *, strict: bool = False) -> list[Slot]:
    """The slots for `job`, spread evenly over `nodes`. With `strict`, too few for `options.workers` is an error.

    They depend on the whole job, not on what is left of it. So a resume has as many threads as the first run, and
    rounds as that did.
    """
    has_gpus = options.device == "cuda" or (options.device == "auto" and any(node.gpus for node in nodes))
    on_gpu = job.kind.uses_gpu and has_gpus
    memory_each = max(job.kind.worker_memory, _BYTES_PER_PIXEL * math.prod(job.dataset.size))

    def capacity(node: Node) -> int:
        if on_gpu:
            return node.gpus
        if options.workers:  # the user's number outranks our estimate of the memory
            return node.cores
        return min(node.cores, _MOST_PER_NODE, max(1, node.memory // memory_each))

    # Every node's first slot, then every node's second, and so on.
    candidates = [(number, node) for node in nodes for number in range(capacity(node))]
    candidates.sort(key=lambda candidate: candidate[0])
    if strict and len(candidates) < (wanted := options.workers or 1):
        raise UsageError(
            f"Wanted {wanted} workers with a {'GPU' if on_gpu else 'core'} each, but {len(candidates)} are available. "
            + ("Lower `workers`, or use `device='cpu'`." if on_gpu else "Lower `workers`.")
        )
    chosen = candidates[: min(job.shards, options.workers or job.shards)]
    workers_on = Counter(node for _, node in chosen)
    device = "cuda" if on_gpu else "cpu"
    return [Slot(node, number, device, threads=max(1, node.cores // workers_on[node])) for number, node in chosen]
