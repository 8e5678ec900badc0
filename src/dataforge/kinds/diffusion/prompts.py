"""Each sample's prompt, as DIDEX builds it: `{start}; {location}, {traffic}, {rare class}, {classes}, {condition}`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from dataforge.core.errors import UsageError
from dataforge.core.seeding import generator


class PromptParts(NamedTuple):
    """What prompts are made of. One entry of each list is drawn, and an empty one is left out."""

    start: str
    locations: Sequence[str]
    traffic: Sequence[str]
    conditions: Sequence[str]
    class_words: Mapping[int, str]  # by train id, for the classes that may be named
    rare_class: bool  # whether to add the class that has been named least


def plan_prompts(
    parts: PromptParts, present: Mapping[str, Sequence[int] | None], seed: int, fits: Callable[[str], bool]
) -> dict[str, str]:
    """The prompt for each key. `present` holds the ids in each key's label, and `fits` tests a prompt's length.

    The rare class depends on the prompts before it, so the keys are taken in sorted order.
    """
    times_named = dict.fromkeys(parts.class_words, 0)
    prompts = {}
    for key in sorted(present):
        random = generator(seed, key, "diffusion", "prompt")
        location = parts.locations[int(random.integers(len(parts.locations)))]
        traffic = parts.traffic[int(random.integers(len(parts.traffic)))]
        condition = parts.conditions[int(random.integers(len(parts.conditions)))]

        ids = [id for id in present[key] or () if id in parts.class_words]
        if parts.rare_class and times_named:
            for id in ids:
                times_named[id] += 1
            rarest = min(times_named, key=lambda id: times_named[id])
            times_named[rarest] += 1
            ids.insert(0, rarest)

        # The text encoder would cut the end off, and with it the condition. The last classes give way instead.
        classes = [parts.class_words[id] for id in ids]
        while not fits(prompt := _joined(parts.start, [location, traffic, *classes, condition])):
            if not classes:
                raise UsageError(
                    f"Even without classes, this prompt is too long for the model. Shorten `words`: {prompt}"
                )
            classes.pop()
        prompts[key] = prompt
    return prompts


def _joined(start: str, details: list[str]) -> str:
    listed = ", ".join(detail for detail in details if detail)
    return "; ".join(half for half in (start, listed) if half)
