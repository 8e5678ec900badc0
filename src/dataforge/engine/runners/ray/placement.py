"""How many workers each node gets, and how many cores each of them."""

from collections.abc import Sequence
from typing import NamedTuple

from dataforge.core.errors import UsageError
from dataforge.engine.job import Job
from dataforge.engine.options import RunOptions

_MOST_PER_NODE = 32  # more would only add start-up time: each worker has threads of its own
_BYTES_PER_PIXEL = 160  # that the hungriest kind needs, which counts for very large images


class Node(NamedTuple):
    id: str
    name: str
    cores: int
    gpus: int
    memory: int


class Seat(NamedTuple):
    """The place of one worker."""

    node: Node
    number: int  # within the node
    device: str
    threads: int


def place(job: Job, nodes: Sequence[Node], options: RunOptions, *, strict: bool = False) -> list[Seat]:
    """Depends on the whole job, not on what is left of it, so a resume rounds as the first run did."""
    on_gpu = job.kind.uses_gpu and options.device != "cpu"
    on_gpu = on_gpu and (options.device == "cuda" or any(node.gpus for node in nodes))

    memory = max(job.kind.worker_memory, _BYTES_PER_PIXEL * job.dataset.size.width * job.dataset.size.height)

    def room(node: Node) -> int:
        if on_gpu or options.workers:
            return node.gpus if on_gpu else node.cores
        return min(node.cores, _MOST_PER_NODE, max(1, node.memory // memory))

    turns = sorted((number, index) for index, node in enumerate(nodes) for number in range(room(node)))
    if strict and len(turns) < (wanted := options.workers or 1):
        raise UsageError(
            f"Wanted {wanted} workers with a {'GPU' if on_gpu else 'core'} each, but {len(turns)} are available. "
            + ("Lower `workers`, or use `device='cpu'`." if on_gpu else "Lower `workers`.")
        )
    turns = turns[: min(job.shards, options.workers or job.shards)]
    counts = {index: number + 1 for number, index in turns}
    device = "cuda" if on_gpu else "cpu"
    return [Seat(nodes[index], number, device, max(1, nodes[index].cores // counts[index])) for number, index in turns]
