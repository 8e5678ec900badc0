"""What `dataforge inspect` reports."""

from collections import Counter
from typing import Any

from dataforge.core.classes import IGNORE
from dataforge.core.errors import StorageError
from dataforge.shards.locating import open_store
from dataforge.shards.manifest import Manifest
from dataforge.shards.reader import ShardSet, receipt_of, wrong_hashes, wrong_sizes
from dataforge.shards.receipt import RECEIPTS
from dataforge.shards.store import Store


def summarize(location: str, verify: bool = False) -> dict[str, Any]:
    """Counts come from the shards' receipts, so no image is decoded. A damaged set has none."""
    store = open_store(location)
    manifest = Manifest.read(store)
    damaged = wrong_sizes(store, manifest)
    if verify:
        damaged = wrong_hashes(store, manifest) | damaged
        for shard in manifest.shardlist:
            # A copy may lack its receipts altogether, and reads all the same.
            if not receipt_of(store, shard) and _has_receipt(store, shard.url):
                damaged.setdefault(shard.url, "its receipt is damaged")
    sizes, pixels, images = Counter[str](), Counter[int](), Counter[int]()
    targets = Counter[int | None]()
    for _, entry in [] if damaged else ShardSet(location).all_entries():
        sizes["{}x{}".format(*entry.size)] += 1
        targets[entry.target] += 1
        for id, count in entry.pixels:
            pixels[id] += count
            images[id] += 1
    total = pixels.total()
    names = [*enumerate(manifest.class_names), (IGNORE, "(ignored)")] if total else []
    target_names = list(enumerate(manifest.class_names)) if manifest.has_targets else []
    return {
        **{name: getattr(manifest, name) for name in ("dataset", "layout", "split", "kinds", "settings", "samples")},
        "shards": len(manifest.shardlist),
        "bytes": sum(shard.filesize for shard in manifest.shardlist),
        "sizes": dict(sizes.most_common()),
        "classes": [{"id": id, "name": name, "share": pixels[id] / total, "images": images[id]} for id, name in names],
        "targets": [{"id": id, "class": name, "images": targets[id]} for id, name in target_names],
        "failures": [failure._asdict() for failure in manifest.failures],
        "verified": verify and not damaged,
        "damaged": [f"{name}: {problem}" for name, problem in damaged.items()],
    }


def _has_receipt(store: Store, shard: str) -> bool:
    try:
        return store.exists(f"{RECEIPTS}/{shard}.json")
    except StorageError as error:
        if error.denied:
            return False
        raise
