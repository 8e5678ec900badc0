"""A kind that misbehaves on request. Options name the start of a sample's key."""

import dataclasses
import os
import signal
import time
from pathlib import Path

from dataforge.kinds.base import Kind, Transform


@dataclasses.dataclass(frozen=True, kw_only=True)
class Troubled(Kind, Transform):
    name = "troubled"
    worker_memory = 1

    raises: str = "none"
    dies: str = "none"
    hangs: str = "none"
    seconds: float = 0
    witness: str | None = None  # a folder that gets a file per node and GPU that did any work. Slow until it has three

    niceness: int | None = None  # that its worker must have

    def load(self, context):
        return self

    def apply_one(self, sample):
        if self.witness:
            import ray

            Path(self.witness, f"{ray.get_runtime_context().get_node_id()} {ray.get_gpu_ids()}").touch()
            time.sleep(len(list(Path(self.witness).iterdir())) < 3)
        assert self.niceness in (None, os.nice(0))
        if sample.key.startswith(self.raises):
            raise ZeroDivisionError
        if sample.key.startswith(self.dies):
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(1000 if sample.key.startswith(self.hangs) else self.seconds)
        return sample
