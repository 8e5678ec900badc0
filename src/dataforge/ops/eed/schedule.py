"""The steps that reach a diffusion time. Each is u += rate F(u) + momentum (u - the u before)."""

import math

TAU = 0.2
_PLAIN_STEPS = 32  # while the tensor still changes quickly
_CYCLES = 80
_STABLE_RATE = 0.24


def schedule(steps: int, solver: str) -> list[tuple[float, float]]:
    """Rate and momentum of each step.

    `fast` is the fast semi-iterative scheme of Hafner, Ochs, Weickert, Reißel and Grewenig (2016), in cycles
    that lengthen as the image settles.
    """
    plain = [(TAU, 0.0)] * steps
    if solver == "explicit" or steps <= _PLAIN_STEPS:
        return plain
    fast = plain[:_PLAIN_STEPS]
    for cycle in range(_CYCLES):
        duration = (steps - _PLAIN_STEPS) * TAU * (2 * cycle + 1) / _CYCLES**2
        count = math.ceil((math.sqrt(1 + 12 * duration / _STABLE_RATE) - 1) / 2)
        rate = 3 * duration / (count * (count + 1))
        for i in range(count):
            weight = (4 * i + 2) / (2 * i + 3)
            fast.append((weight * rate, weight - 1 if i else 0.0))
    return min(plain, fast, key=len)
