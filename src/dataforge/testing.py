"""The contract that every kind keeps, as a check for its author to run."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dataforge.core.errors import DataforgeError
from dataforge.core.sample import Sample
from dataforge.engine.api import generate
from dataforge.kinds.base import Kind
from dataforge.kinds.checks import small_picture
from dataforge.kinds.in_memory import apply
from dataforge.shards.reader import ShardSet

_SIZES = [(1, 1), (7, 5), (157, 93), (40, 64), (40, 64)]  # width and height
_COPIES = 12  # of one picture. Even a kind that only tosses a coin will hardly treat them all alike


def check_kind(kind: Kind, *, smallest_side: int = 1) -> None:
    """Raises `AssertionError` with the rule that `kind` breaks, if it breaks one. Its settings must make one variant.

    It runs on the CPU, on a few small pictures. Give `smallest_side` if the kind refuses smaller ones.

    Example:
        def test_the_contract():
            dataforge.testing.check_kind(Pasta(alpha=3))
    """
    _require(
        pickle.loads(pickle.dumps(kind)) == kind, "its settings must stay equal when they are pickled for a worker"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = _write_input(folder, _SIZES, smallest_side)
        first = _generated(kind, folder, "first")
        _generated(kind, folder, "again")
        _require(_tars(folder / "first") == _tars(folder / "again"), "the same command must give the same bytes")
        for source, sample in _generated(kind, folder, "regrouped", shard_size=3).items():
            _require(
                _look_alike(sample, first[source]) and sample.drawn == first[source].drawn,
                "a sample must not depend on the others in its shard or batch",
            )
        fields = {tuple((name, type(value)) for name, value in sample.drawn.items()) for sample in first.values()}
        _require(len(fields) == 1, "every sample's `drawn` must have the same fields, of the same types")

        _write_input(folder / "copies", [(16, 16)] * _COPIES, smallest_side)
        copies, reseeded = (
            list(_generated(kind, folder / "copies", f"seed{seed}", seed=seed).values()) for seed in (0, 1)
        )
        follows_seed = not all(map(_look_alike, copies, reseeded))
        follows_key = not all(_look_alike(copies[0], other) for other in copies)
        _require(follows_seed == follows_key, "draws must depend on both seed and key, as `Context.generator`'s do")

        if not kind.surveys:  # else its result may depend on the whole set
            for source, (image, label) in sources.items():
                twin = apply(kind, image, label, key=first[source].key, device="cpu")
                _require(
                    _look_alike(twin, first[source]),
                    "`apply` must give what the shards hold",
                )

        manifest = (folder / "first/manifest.json").read_text()
        paths = [folder, *kind.needed_paths()]
        _require(not any(str(path) in manifest for path in paths), "`identity` must hold no path")


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(f"This kind breaks a rule: {rule}.")


def _write_input(
    folder: Path, sizes: list[tuple[int, int]], smallest_side: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each image and its label, by the file's name."""
    sources = {}
    for number, sides in enumerate(sizes):
        width, height = (max(side, smallest_side) for side in sides)
        label = np.random.default_rng(0).integers(4, size=(height, width), dtype=np.uint8)
        sources[f"{number}.png"] = small_picture(0, width, height), label
    for index, subfolder in enumerate(("images", "labels")):
        (folder / subfolder).mkdir(parents=True)
        for name, pair in sources.items():
            Image.fromarray(pair[index]).save(folder / subfolder / name)
    return sources


def _generated(kind: Kind, folder: Path, output: str, **options: Any) -> dict[str, Sample]:
    """Each sample by its source, with its JSON as `drawn`."""
    options |= {"labels": folder / "labels", "workers": 0, "device": "cpu", "traceback": True}
    try:
        results = generate(kind, folder / "images", folder / output, quiet=True, **options)
    except DataforgeError as error:
        raise AssertionError(f"This kind must make a twin of every picture. {error}") from error
    _require(len(results) == 1, "the settings that are checked must make one variant")
    shards = ShardSet(folder / output)
    samples = [shards.sample(index).replace(drawn=shards.meta(index)) for index in range(len(shards))]
    return {sample.drawn["source"]: sample for sample in samples}


def _look_alike(one: Sample, other: Sample) -> bool:
    same_label = np.array_equal(np.asarray(one.label), np.asarray(other.label))
    return np.array_equal(one.image, other.image) and same_label


def _tars(folder: Path) -> list[bytes]:
    return [path.read_bytes() for path in sorted(folder.glob("*.tar"))]
