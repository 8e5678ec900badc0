"""Dataset cards: the README.md that tells people and `datasets.load_dataset` what a folder holds.

They hold no text from the user: names and settings stay in the manifest, where they cannot become markup.
"""

import json
import re

from dataforge.shards.manifest import MANIFEST, Manifest, sets_within
from dataforge.shards.owned import OwnedFiles
from dataforge.shards.store import Store
from dataforge.system.locations import STATE_FOLDER

CARD = "README.md"
CARD_MARK = "made by dataforge"

_SET = """---
configs:
- config_name: default
  data_files:
  - split: train
    path: "*.tar"
---
# {name}

{samples} samples in {shards} WebDataset shards, {mark}. `{manifest}` has the
settings, the classes and each shard's SHA-256. The licence of the source dataset applies.

| member | holds |
|---|---|
| `{image}` | the RGB image |
{label}| `json` | the source's path, and what was drawn |
"""
_LABEL = "| `label.png` | 8-bit train ids, 255 = ignore |\n"
_LEDGER = f"{STATE_FOLDER}/files.json"
_TARGET = "| `cls` | the index of the image's class |\n"
_TIMM_INDEX = "_info.json"
_VARIANTS = """---
configs:
{configs}---
# Variants

Each subfolder is a set of WebDataset shards, {mark}, and a configuration for `datasets.load_dataset`.
"""
_CONFIG = '- config_name: "{0}"\n  data_files:\n  - split: train\n    path: "{0}/*.tar"\n'
_WORD = r"[\w.+-]+"


def write_set_card(store: Store, manifest: Manifest) -> bool:
    """Writes a set's card. Returns False if a card of the user's is there, which stays."""
    fields = {"name": manifest.name, "samples": manifest.samples, "shards": len(manifest.shardlist)}
    format = manifest.settings["format"]
    if manifest.has_targets:
        fields |= {"image": format, "label": _TARGET}
    else:
        fields |= {"image": f"image.{format}", "label": _LABEL if manifest.labelled else ""}
    text = _SET.format(mark=CARD_MARK, manifest=MANIFEST, **fields)
    return _write(OwnedFiles(store, recognise=_is_unedited, ledger=_LEDGER), text)


def write_timm_index(store: Store, manifest: Manifest) -> bool:
    """Writes the list of shards that timm's reader wants. Returns False if a file of the user's is there."""
    shards = {
        "num_samples": manifest.samples,
        "filenames": [shard.url for shard in manifest.shardlist],
        "shard_lengths": [shard.nsamples for shard in manifest.shardlist],
    }
    # timm asks for "train" or "validation" unless it is told otherwise.
    names = [manifest.split, "validation" if manifest.split.startswith("val") else "train"]
    names = names[:1] if manifest.split.startswith("test") else names
    text = json.dumps({"splits": {name: {"name": name, **shards} for name in names}}, indent=1)
    return _write(OwnedFiles(store, ledger=_LEDGER), text, _TIMM_INDEX)


def write_variants_card(store: Store) -> bool:
    """Writes the card of a folder that has a set in each subfolder."""
    configs = "".join(_CONFIG.format(name) for name in sets_within(store) if re.fullmatch(_WORD, name))
    return _write(OwnedFiles(store, recognise=_is_unedited), _VARIANTS.format(configs=configs, mark=CARD_MARK))


def _write(owned: OwnedFiles, text: str, name: str = CARD) -> bool:
    if owned.store.exists(name) and owned.store.read(name) == text.encode():
        return True
    if owned.objection(name):
        return False
    owned.write(name, text.encode())
    return True


def _is_unedited(name: str, data: bytes) -> bool:
    """Whether it is one of the templates, with nothing but a word in each gap."""
    config = re.escape(_CONFIG).replace(r"\{0\}", _WORD)
    gaps = {"mark": CARD_MARK, "label": f"(?:{re.escape(_LABEL)}|{re.escape(_TARGET)})?", "configs": f"(?:{config})*"}
    patterns = (
        re.sub(r"\\{(\w+)\\}", lambda gap: gaps.get(gap[1], _WORD), re.escape(one)) for one in (_SET, _VARIANTS)
    )
    return any(re.fullmatch(pattern, data.decode(errors="replace")) for pattern in patterns)
