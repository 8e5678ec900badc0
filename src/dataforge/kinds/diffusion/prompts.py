"""Each sample's prompt: `{start}; {location}, {traffic}, {rare class}, {classes}, {condition}`."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from dataforge.errors import UsageError
from dataforge.hashing import generator
from dataforge.sample import NOT_IN_SYNTHIA, DatasetInfo

if TYPE_CHECKING:
    from dataforge.kinds.diffusion import Diffusion


def plan_prompts(
    settings: "Diffusion",
    present: Mapping[str, Sequence[int] | None],
    seed: int,
    dataset: DatasetInfo,
    fits: Callable[[str], bool],
) -> dict[str, str]:
    """`present` holds each key's label ids. The count of how often each class was named runs in key order."""
    words = settings.vocabulary
    barred = NOT_IN_SYNTHIA if dataset.layout == "synthia" else ()
    classes = dataset.classes if settings.names_classes else ()
    names = {id: words.word(name) for id, (name, _) in enumerate(classes) if name not in barred and words.word(name)}
    counts = dict.fromkeys(names, 0)
    locations = words.extended_locations if settings.locations == "extended" else words.locations
    prompts = {}
    for key in sorted(present):
        random = generator(seed, key, "diffusion", "prompt")
        location, traffic, condition = (
            one[random.integers(len(one))] for one in (locations, words.traffic, words.conditions)
        )
        ids = [id for id in present[key] or () if id in names]
        if settings.rare_class and counts:
            for id in ids:
                counts[id] += 1
            rarest = min(counts, key=counts.__getitem__)
            counts[rarest] += 1
            ids.insert(0, rarest)
        # The text encoder would cut the end off, and with it the condition. The last classes give way instead.
        for kept in range(len(ids), -1, -1):
            parts = [location, traffic, *(names[id] for id in ids[:kept]), condition if settings.conditions else ""]
            prompt = "; ".join(filter(None, [words.start, ", ".join(filter(None, parts))]))
            if fits(prompt):
                break
        else:
            raise UsageError(f"Even without classes, this prompt is too long for the model. Shorten --words: {prompt}")
        prompts[key] = prompt
    return prompts
