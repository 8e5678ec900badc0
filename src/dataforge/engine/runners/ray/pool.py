"""The driver's side of the scheduler: it keeps an actor in every slot, and every actor busy.

Nothing here waits for one actor. Each call to an actor is filed with the method that handles its answer, and one loop
hands out tasks and receives answers. An actor goes through three states:

    _spawn --> STARTING --_on_started--> LOADING --_on_loaded--> READY --_on_made--> READY ...
                   |                        |                      |
                   +------------------------+----------------------+--> _lose: it died, raised, hangs, or its node left

A lost actor's tasks go back to the backlog, and `_maintain` spawns another. A node on which the job cannot run is
excluded. Ray itself restarts nothing, because its retries run out before it notices that a node is gone.
"""

import dataclasses
import enum
import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dataforge.core.errors import DataforgeError, IncompleteError, UsageError
from dataforge.core.wording import listed
from dataforge.engine.backlog import UNEXPECTED, Backlog, reason_for, traceback_hint
from dataforge.engine.job import Job, Task
from dataforge.engine.options import RunOptions
from dataforge.engine.runners.ray.actor import Actor, Status, code_version
from dataforge.engine.runners.ray.nodes import free_resources, living_nodes
from dataforge.engine.runners.ray.placement import Node, Slot, place
from dataforge.system.messages import log

_SHARDS_IN_FLIGHT = {"cpu": 1, "cuda": 2}  # the second keeps a GPU busy while the first ends
_FAILED_STARTS = 3  # in a row on one node, before it is excluded
_TICK = 0.25  # seconds between rounds of maintenance
_POLLS_PER_SECOND = 200  # over all actors
_LEAST_WAIT_FOR_A_WORKER = 60  # seconds


class _State(enum.Enum):
    STARTING = "Ray is finding room for it, and starting its process"
    LOADING = "it is loading the job's weights"
    READY = "it takes tasks"


@dataclasses.dataclass(eq=False)
class _ActorState:
    """What the driver knows of one actor."""

    slot: Slot
    actor: Any
    state: _State = _State.STARTING
    last_progress: float = dataclasses.field(default_factory=time.monotonic)
    is_polled: bool = False  # a request for its status is unanswered
    tasks: dict[int, Task] = dataclasses.field(default_factory=dict)  # in flight, by their id
    images_done: dict[int, int] = dataclasses.field(default_factory=dict)  # of each of those

    def can_take(self, task: Task) -> bool:
        """Whether it has room. A trial runs alone, so that a crash can have only one cause."""
        if self.tasks and (task.trial or any(other.trial for other in self.tasks.values())):
            return False
        return self.state is _State.READY and len(self.tasks) < _SHARDS_IN_FLIGHT[self.slot.device]

    def hangs(self, timeout: float) -> bool:
        is_working = self.state is _State.LOADING or bool(self.tasks)
        return is_working and time.monotonic() - self.last_progress > timeout


class _Call(NamedTuple):
    worker: _ActorState
    on_answer: Callable[[_ActorState, Any], None]


class Pool:
    """Runs jobs on Ray actors, one job after the other. Actors stay from one to the next where their slots do."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._workers: list[_ActorState] = []
        self._calls: dict[ray.ObjectRef, _Call] = {}  # that are unanswered
        self._free_share = 1.0  # of the cluster's cores, when the pool began
        self._task_ids = itertools.count()
        self._failed_starts: Counter[str] = Counter()  # by node id
        self._excluded_nodes: dict[str, str] = {}  # node id -> why

    def check(self, job: Job) -> None:
        """Raises `UsageError` if other jobs hold the GPUs or cores that this one wants. Ray would wait for ever."""
        if self._options.address:
            free = free_resources()
            place(job, [free], self._options, strict=True)
            self._free_share = free.cores / max(1, sum(node.cores for node in living_nodes()))

    def run(self, job: Job, backlog: Backlog, report: Callable[[int], None]) -> None:
        """Works until the backlog is empty, reporting how many images are done."""
        self._begin(job, backlog)
        last_tick = last_poll = time.monotonic()
        while backlog:
            self._dispatch()
            self._receive()
            now = time.monotonic()
            if backlog and now - last_tick > _TICK:
                last_tick = now
                self._maintain()
                if now - last_poll > len(self._workers) / _POLLS_PER_SECOND:
                    last_poll = now
                    self._poll()
                in_flight = sum(sum(worker.images_done.values()) for worker in self._workers)
                report(backlog.images_done + in_flight)
        report(backlog.images_done)

    def close(self) -> None:
        """Kills every actor."""
        for worker in list(self._workers):
            self._kill(worker)

    def _begin(self, job: Job, backlog: Backlog) -> None:
        self._job, self._job_reference, self._backlog = job, ray.put(job), backlog
        self._excluded_nodes.clear()
        self._calls.clear()
        self._slots = place(job, living_nodes(), self._options)
        for worker in list(self._workers):  # from a recipe's last job
            if worker.state is _State.READY and worker.slot in self._slots:
                self._load(worker)
            else:
                self._kill(worker)
        self._last_had_a_worker = time.monotonic()
        self._maintain()

    # Keeping the slots filled

    def _maintain(self) -> None:
        nodes = living_nodes()
        alive = {node.id for node in nodes}
        for worker in list(self._workers):
            if worker not in self._workers:  # it went when its node was excluded, a moment ago
                continue
            if worker.slot.node.id not in alive:
                self._lose(worker, "its node left the cluster")
            elif worker.hangs(self._options.timeout):
                self._lose(worker, f"no progress for {self._options.timeout:g} s, the `timeout`")
        self._slots = place(self._job, [node for node in nodes if node.id not in self._excluded_nodes], self._options)
        self._fill_slots()
        self._give_up_without_workers()

    def _fill_slots(self) -> None:
        """Spawns an actor for each waiting task that no idle one will take, as far as there are slots."""
        taken = {worker.slot.id for worker in self._workers}
        empty = [slot for slot in self._slots if slot.id not in taken]
        idle = sum(not worker.tasks for worker in self._workers)
        wanted = min(len(self._backlog.waiting) - idle, len(self._slots) - len(self._workers))
        for slot in empty[: max(0, wanted)]:
            self._spawn(slot)

    def _give_up_without_workers(self) -> None:
        now = time.monotonic()
        if any(worker.state is not _State.STARTING for worker in self._workers):
            self._last_had_a_worker = now
        elif self._excluded_nodes and not self._slots:
            error = IncompleteError if self._backlog.has_begun else UsageError
            reasons = listed(list(self._excluded_nodes.values()))
            hint = f"\n{traceback_hint(self._options)}" if UNEXPECTED in reasons else ""
            raise error(f"No node can do this job:{reasons}{hint}")
        elif now - self._last_had_a_worker > max(self._options.timeout, _LEAST_WAIT_FOR_A_WORKER):
            raise IncompleteError("No worker could be had within `timeout`. The same command resumes.")
        elif now - self._last_had_a_worker > _LEAST_WAIT_FOR_A_WORKER:
            log.warning("Still waiting for Ray to start a worker. Do other jobs hold the cluster's cores or GPUs?")

    # An actor's way from STARTING to READY

    def _spawn(self, slot: Slot) -> None:
        on_gpu = slot.device == "cuda"
        # A node may have more GPUs than cores. And asking for cores that another job holds would mean waiting for them.
        cores = min(slot.threads, slot.node.cores // slot.node.gpus) if on_gpu else slot.threads
        remote: Any = ray.remote(Actor)
        actor = remote.options(
            num_cpus=min(cores, max(1, int(cores * self._free_share))),
            num_gpus=int(on_gpu),
            max_concurrency=_SHARDS_IN_FLIGHT[slot.device] + 1,  # one more, to answer polls
            scheduling_strategy=NodeAffinitySchedulingStrategy(slot.node.id, soft=False),
        ).remote()
        worker = _ActorState(slot, actor)
        self._workers.append(worker)
        self._calls[actor.code_version.remote()] = _Call(worker, self._on_started)

    def _on_started(self, worker: _ActorState, its_version: str) -> None:
        if its_version == code_version():
            self._load(worker)
        else:
            self._exclude(worker.slot.node, f"it has dataforge {its_version}, not {code_version()}")

    def _load(self, worker: _ActorState) -> None:
        worker.state, worker.is_polled, worker.last_progress = _State.LOADING, False, time.monotonic()
        expected_samples = self._job.samples // max(1, len(self._slots))
        call = worker.actor.load.remote(self._job_reference, worker.slot.device, worker.slot.threads, expected_samples)
        self._calls[call] = _Call(worker, self._on_loaded)

    def _on_loaded(self, worker: _ActorState, error: DataforgeError | None) -> None:
        if error:
            self._exclude(worker.slot.node, str(error))
        else:
            worker.state = _State.READY
            self._failed_starts[worker.slot.node.id] = 0

    # Tasks and their progress

    def _dispatch(self) -> None:
        """Hands out waiting tasks. Every actor gets its first before any gets a second."""
        waiting = self._backlog.waiting
        idlest_first = sorted(self._workers, key=lambda worker: len(worker.tasks))
        for _ in range(max(_SHARDS_IN_FLIGHT.values())):
            for worker in idlest_first:
                if waiting and worker.can_take(waiting[0]):
                    task_id, task = next(self._task_ids), waiting.popleft()
                    worker.tasks[task_id], worker.last_progress = task, time.monotonic()
                    call = worker.actor.make.remote(task, task_id)
                    self._calls[call] = _Call(worker, functools.partial(self._on_made, task_id))

    def _on_made(self, task_id: int, worker: _ActorState, outcome: Status | DataforgeError) -> None:
        if isinstance(outcome, DataforgeError):
            raise outcome
        self._backlog.succeeded(worker.tasks.pop(task_id), worker.slot.id)
        worker.last_progress = time.monotonic()
        self._on_status(worker, outcome)

    def _poll(self) -> None:
        for worker in self._workers:
            if worker.tasks and not worker.is_polled:
                worker.is_polled = True
                self._calls[worker.actor.status.remote()] = _Call(worker, self._on_status)

    def _on_status(self, worker: _ActorState, status: Status) -> None:
        counted = {task_id for task_id, task in worker.tasks.items() if not task.trial}
        done = {task_id: images for task_id, images in status.images_done.items() if task_id in counted}
        if any(images > worker.images_done.get(task_id, 0) for task_id, images in done.items()):
            worker.last_progress = time.monotonic()
        worker.images_done, worker.is_polled = done, False
        for level, message in status.messages:
            log.log(level, message)

    def _receive(self) -> None:
        """Waits up to a tick for any answer, and then handles all that have come."""
        references = list(self._calls)
        if not references:
            time.sleep(_TICK)
            return
        if not ray.wait(references, timeout=_TICK)[0]:
            return
        answered, _ = ray.wait(references, num_returns=len(references), timeout=0)
        for reference in answered:
            if reference not in self._calls:  # its actor was killed over an earlier answer
                continue
            worker, on_answer = self._calls.pop(reference)
            try:
                answer = ray.get(reference)
            except RayError as error:
                if self._options.traceback and isinstance(error, RayTaskError):
                    log.warning(_traceback(error))
                self._lose(worker, _reason(error, worker.state))
            else:
                on_answer(worker, answer)

    # Faults

    def _lose(self, worker: _ActorState, reason: str) -> None:
        """Gives the actor's tasks back as failed attempts, and excludes its node if the fault seems to lie there."""
        node = worker.slot.node
        self._kill(worker)
        for task in worker.tasks.values():
            log.warning(f"A worker on {node.name} was lost in shard {task.shard} ({reason}). Trying again.")
            self._backlog.lost(task, reason, worker.slot.id)
        if self._backlog.is_hopeless(worker.slot.id):
            self._exclude(node, f"every sample stops its workers ({reason})")
        elif worker.state is not _State.READY:
            self._failed_starts[node.id] += 1
            if self._failed_starts[node.id] >= _FAILED_STARTS and node.id in {other.id for other in living_nodes()}:
                self._exclude(node, f"its workers do not start ({reason})")

    def _exclude(self, node: Node, reason: str) -> None:
        """Leaves `node` out for the rest of this job. Its tasks go back without blame."""
        self._excluded_nodes[node.id] = f"{node.name}: {reason}"
        log.warning(f"Leaving out {node.name}: {reason}")
        for worker in [worker for worker in self._workers if worker.slot.node.id == node.id]:
            self._kill(worker)
            self._backlog.waiting.extend(worker.tasks.values())

    def _kill(self, worker: _ActorState) -> None:
        ray.kill(worker.actor)
        self._workers.remove(worker)
        self._calls = {reference: call for reference, call in self._calls.items() if call.worker is not worker}


def _reason(error: RayError, state: _State) -> str:
    if isinstance(error, RayTaskError):
        return reason_for(error.cause)
    if isinstance(error, OutOfMemoryError):
        return "its node ran out of memory"
    return str(error).strip().splitlines()[-1] if state is _State.STARTING else "it died"


def _traceback(error: RayTaskError) -> str:
    """The worker's traceback, without the coloured line that Ray puts before it."""
    return "Traceback in a worker:\n" + str(error).partition("\n")[2]
