"""Uniform noise that is the same on every device, from a draw of a few numbers.

A draw is the state of NumPy's PCG64. A CPU simply runs that generator. A GPU computes all its steps at once, which is
possible because the generator is linear (O'Neill, 2014), and which saves uploading two bytes for every value:

    state(i + 1) = a state(i) + increment,   so   state(i) = state(0) + (1 + a + ... + a^(i - 1)) (state(1) - state(0))

Numbers have 128 bits there. Each is a pair of int64, high and low, whose arithmetic wraps round.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

STEPS = 32768  # values are whole numbers from -STEPS to STEPS - 1

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_FAR_AHEAD = 0x9E3779B97F4A7C15F39CC0605CEDC835  # steps: 2^128 over the golden ratio, as in NumPy's `jumped`
_LOW_32 = (1 << 32) - 1

_Wide = tuple[Tensor, Tensor]


def draw(generator: np.random.Generator) -> np.ndarray:
    """int64, 3 x 2: the generator's state, its increment, and how much its next step adds.

    The generator is then moved far ahead, so that its next draw shares no noise with this one.
    """
    source = generator.bit_generator
    if not isinstance(source, np.random.PCG64):
        source = np.random.PCG64(generator.integers(2**63, size=2))
    numbers = source.state["state"]
    state, increment = numbers["state"], numbers["inc"]
    source.advance(_FAR_AHEAD)
    return _split(state, increment, (_MULTIPLIER - 1) * state + increment)


def random_bits(draws: Tensor, shape: Sequence[int]) -> Tensor:
    """int16, N x `shape`, on the device of the N `draws`."""
    count = math.prod(shape)
    compute = _generated if draws.device.type == "cpu" else computed_at_once
    words = compute(draws, math.ceil(count / 4))
    return words.view(torch.int16)[:, :count].view(len(draws), *shape)


def _generated(draws: Tensor, count: int) -> Tensor:
    """int64, N x `count`: the generators' next outputs, from NumPy itself."""
    outputs = []
    for words in draws.numpy().view(np.uint64).tolist():
        state, increment, _ = ((high << 64) | low for high, low in words)
        generator = np.random.PCG64(0)
        generator.state = generator.state | {"state": {"state": state, "inc": increment}}
        outputs.append(torch.from_numpy(generator.random_raw(count).view(np.int64)))
    return outputs[0][None] if len(outputs) == 1 else torch.stack(outputs)


def computed_at_once(draws: Tensor, count: int) -> Tensor:
    """int64, N x `count`: the generators' next outputs."""
    sums = _geometric_sums((count - 1).bit_length(), draws.device)[:, :count]
    state, _, first_step = (tuple(number[:, :, None].unbind(1)) for number in draws.unbind(1))  # pairs of N x 1
    high, low = _multiply_add((sums[0], sums[1]), first_step, state)  # type: ignore[arg-type]
    # The output is high xor low, rotated to the right by the state's first six bits.
    mixed, turn = high ^ low, (high >> 58) & 63
    without_sign = ~(torch.full_like(turn, -2) << (63 - turn))
    return ((mixed >> turn) & without_sign) | (mixed << (-turn & 63))


@functools.lru_cache(maxsize=4)
def _geometric_sums(doublings: int, device: torch.device) -> Tensor:
    """2 x 2^doublings: high and low of 1, 1 + a, 1 + a + a², and so on."""
    sums, power = torch.from_numpy(_split(1)).T, _MULTIPLIER
    for _ in range(doublings):
        factor, last = torch.from_numpy(_split(power)[0]), sums[:, -1]
        later = _multiply_add((sums[0], sums[1]), (factor[0], factor[1]), (last[0], last[1]))
        sums, power = torch.cat([sums, torch.stack(later)], 1), power**2 % 2**128
    return sums.to(device)  # waits for the copy, since other streams will read it


def _multiply_add(left: _Wide, right: _Wide, term: _Wide) -> _Wide:
    """left x right + term. What the low words carry into the high one is found from their halves."""

    def halves(word: Tensor) -> _Wide:
        return (word >> 32) & _LOW_32, word & _LOW_32

    (left_high, left_low), (right_high, right_low), (term_high, term_low) = left, right, term
    (a, b), (c, d), (e, f) = halves(left_low), halves(right_low), halves(term_low)
    middle_carry, middle = halves(a * d + e + halves(b * d + f)[0])
    carry = a * c + middle_carry + halves(b * c + middle)[0]
    return left_high * right_low + left_low * right_high + term_high + carry, left_low * right_low + term_low


def _split(*numbers: int) -> np.ndarray:
    """int64, numbers x 2: the high and the low word of each."""
    return np.array([divmod(number % 2**128, 2**64) for number in numbers], np.uint64).view(np.int64)
