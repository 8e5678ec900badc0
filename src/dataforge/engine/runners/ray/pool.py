"""The driver's side of the scheduler: keeps an actor on every seat, and every actor busy."""

import dataclasses
import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dataforge.core.errors import DataforgeError, IncompleteError, UsageError
from dataforge.core.wording import listed
from dataforge.engine.backlog import UNEXPECTED, Backlog, raised, traceback_hint
from dataforge.engine.job import Job, Task
from dataforge.engine.options import RunOptions
from dataforge.engine.runners.ray.actor import Actor, News, build
from dataforge.engine.runners.ray.placement import Node, Seat, place
from dataforge.system.messages import log

_SHARDS_IN_FLIGHT = {"cpu": 1, "cuda": 2}  # the second keeps a GPU busy while the first ends
_FAILED_STARTS = 3  # in a row on one node, before it is left out
_TICK = 0.25  # seconds
_POLLS_PER_SECOND = 200


@dataclasses.dataclass(eq=False)
class _Member:
    seat: Seat
    actor: Any
    heard: float = dataclasses.field(default_factory=time.monotonic)  # when it last made progress
    greeted: bool = False
    ready: bool = False
    polling: bool = False
    tasks: dict[int, Task] = dataclasses.field(default_factory=dict)  # by ticket
    images: dict[int, int] = dataclasses.field(default_factory=dict)

    @property
    def place(self) -> tuple[str, int]:
        return self.seat.node.id, self.seat.number

    def takes(self, task: Task) -> bool:
        """A trial runs alone, so that a crash can have only one cause."""
        if self.tasks and (task.trial or any(other.trial for other in self.tasks.values())):
            return False
        return self.ready and len(self.tasks) < _SHARDS_IN_FLIGHT[self.seat.device]


class Pool:
    """Ray restarts nothing: its retries run out before it notices that a node is gone."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._members: list[_Member] = []
        self._calls: dict[Any, tuple[_Member, Callable[[_Member, Any], None]]] = {}
        self._tickets = itertools.count()
        self._failed_starts: Counter[str] = Counter()
        self._left_out: dict[str, str] = {}  # node id -> why

    def check(self, job: Job) -> None:
        place(job, _nodes(ray._private.state.available_resources_per_node()), self._options, strict=True)

    def run(self, job: Job, backlog: Backlog, report: Callable[[int], None]) -> None:
        self._job, self._shared_job, self._backlog = job, ray.put(job), backlog
        self._left_out.clear()
        self._calls.clear()
        self._seats = place(job, _nodes(), self._options)
        for member in list(self._members):  # from a recipe's last job
            if member.ready and member.seat in self._seats:
                self._load(member)
            else:
                self._dismiss(member)
        self._staffed = ticked = polled = time.monotonic()
        self._tend()
        while backlog:
            self._hand_out()
            self._receive()
            if (now := time.monotonic()) - ticked > _TICK and backlog:
                ticked = now
                self._tend()
                if now - polled > len(self._members) / _POLLS_PER_SECOND:
                    polled = now
                    self._poll()
                report(backlog.images_done + sum(sum(member.images.values()) for member in self._members))
        report(backlog.images_done)

    def close(self) -> None:
        for member in list(self._members):
            self._dismiss(member)

    def _tend(self) -> None:
        """Drops actors that hang or whose node is gone, and fills empty seats, on new nodes too."""
        now, timeout, nodes = time.monotonic(), self._options.timeout, _nodes()
        alive = {node.id for node in nodes}
        for member in list(self._members):
            if member.seat.node.id not in alive:
                self._lose(member, "its node left the cluster")
            elif member.greeted and (member.tasks or not member.ready) and now - member.heard > timeout:
                self._lose(member, f"no progress for {timeout:g} s, the `timeout`")
        self._seats = place(self._job, [node for node in nodes if node.id not in self._left_out], self._options)
        taken = {member.place for member in self._members}
        wanted = len(self._backlog.waiting) - sum(not member.tasks for member in self._members)
        free = [seat for seat in self._seats if (seat.node.id, seat.number) not in taken]
        for seat in free[: max(0, min(wanted, len(self._seats) - len(self._members)))]:
            self._hire(seat)

        if any(member.greeted for member in self._members):
            self._staffed = now
        elif self._left_out and not self._seats:
            error = IncompleteError if self._backlog.has_begun else UsageError
            reasons = listed(list(self._left_out.values()))
            hint = f"\n{traceback_hint(self._options)}" if UNEXPECTED in reasons else ""
            raise error(f"No node can do this job:{reasons}{hint}")
        elif now - self._staffed > max(timeout, 60):
            raise IncompleteError("No worker could be had within `timeout`. The same command resumes.")

    def _hire(self, seat: Seat) -> None:
        on_gpu = seat.device == "cuda"
        remote: Any = ray.remote(Actor)
        actor = remote.options(
            # A node may have more GPUs than cores.
            num_cpus=min(seat.threads, seat.node.cores // seat.node.gpus) if on_gpu else seat.threads,
            num_gpus=int(on_gpu),
            max_concurrency=_SHARDS_IN_FLIGHT[seat.device] + 1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(seat.node.id, soft=False),
        ).remote()
        self._members.append(member := _Member(seat, actor))
        self._calls[actor.build.remote()] = member, self._greeted

    def _greeted(self, member: _Member, its_build: str) -> None:
        member.greeted = True
        if its_build == build():
            self._load(member)
        else:
            self._leave_out(member.seat.node, f"it has dataforge {its_build}, not {build()}")

    def _load(self, member: _Member) -> None:
        member.ready, member.polling, member.heard = False, False, time.monotonic()
        share = self._job.samples // max(1, len(self._seats))
        call = member.actor.load.remote(self._shared_job, member.seat.device, member.seat.threads, share)
        self._calls[call] = member, self._loaded

    def _loaded(self, member: _Member, error: DataforgeError | None) -> None:
        if error:
            self._leave_out(member.seat.node, str(error))
        else:
            member.ready = True
            self._failed_starts[member.seat.node.id] = 0

    def _hand_out(self) -> None:
        waiting = self._backlog.waiting
        for member in sorted(self._members, key=lambda member: len(member.tasks)) * 2:
            if waiting and member.takes(waiting[0]):
                ticket = next(self._tickets)
                member.tasks[ticket], member.heard = waiting.popleft(), time.monotonic()
                call = member.actor.make.remote(member.tasks[ticket], ticket)
                self._calls[call] = member, functools.partial(self._made, ticket)

    def _made(self, ticket: int, member: _Member, outcome: News | DataforgeError) -> None:
        if isinstance(outcome, DataforgeError):
            raise outcome
        self._backlog.succeeded(member.tasks.pop(ticket), member.place)
        member.heard = time.monotonic()
        self._note(member, outcome)

    def _poll(self) -> None:
        for member in self._members:
            if member.tasks and not member.polling:
                member.polling = True
                self._calls[member.actor.news.remote()] = member, self._note

    def _note(self, member: _Member, news: News) -> None:
        images = {t: n for t, n in news.images.items() if t in member.tasks and not member.tasks[t].trial}
        if any(count > member.images.get(ticket, 0) for ticket, count in images.items()):
            member.heard = time.monotonic()
        member.images, member.polling = images, False
        for level, message in news.messages:
            log.log(level, message)

    def _receive(self) -> None:
        calls = list(self._calls)
        if not calls:
            time.sleep(_TICK)
        elif ray.wait(calls, timeout=_TICK)[0]:
            for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
                member, handle = self._calls.pop(call, (None, None))
                if member and handle:  # else it was dismissed a moment ago
                    try:
                        answer = ray.get(call)
                    except RayError as error:
                        if self._options.traceback and isinstance(error, RayTaskError):
                            log.warning(_traceback(error))
                        self._lose(member, _reason(error, member.greeted))
                    else:
                        handle(member, answer)

    def _lose(self, member: _Member, reason: str) -> None:
        node = member.seat.node
        self._dismiss(member)
        for task in member.tasks.values():
            log.warning(f"A worker on {node.name} was lost in shard {task.shard} ({reason}). Trying again.")
            self._backlog.lost(task, reason, member.place)
        if self._backlog.is_hopeless(member.place):
            self._leave_out(node, f"every sample stops its workers ({reason})")
        elif not member.ready:
            self._failed_starts[node.id] += 1
            if self._failed_starts[node.id] >= _FAILED_STARTS and node.id in {other.id for other in _nodes()}:
                self._leave_out(node, f"its workers do not start ({reason})")

    def _leave_out(self, node: Node, reason: str) -> None:
        self._left_out[node.id] = f"{node.name}: {reason}"
        log.warning(f"Leaving out {node.name}: {reason}")
        for member in [member for member in self._members if member.seat.node.id == node.id]:
            self._dismiss(member)
            self._backlog.waiting.extend(member.tasks.values())

    def _dismiss(self, member: _Member) -> None:
        ray.kill(member.actor)
        self._members.remove(member)
        self._calls = {call: both for call, both in self._calls.items() if both[0] is not member}


def _nodes(free: dict[str, dict[str, float]] | None = None) -> list[Node]:
    """The living nodes, with all their resources or only the `free` ones."""
    nodes = []
    for node in sorted(ray.nodes(), key=lambda node: node["NodeID"]):
        if node["Alive"]:
            id = node["NodeID"]
            amounts = node["Resources"] if free is None else free.get(id, node["Resources"])
            name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, node {id[:8]})"
            nodes.append(Node(id, name, *(int(amounts.get(kind, 0)) for kind in ("CPU", "GPU", "memory"))))
    return nodes


def _reason(error: RayError, greeted: bool) -> str:
    if isinstance(error, RayTaskError):
        return raised(error.cause)
    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return "its node ran out of memory"
    return "it died" if greeted else str(error).strip().splitlines()[-1]


def _traceback(error: RayTaskError) -> str:
    """The worker's. Ray starts it with a coloured line that names the actor."""
    return "Traceback in a worker:\n" + str(error).partition("\n")[2]
