"""Dataset cards: the README.md that tells people and `datasets.load_dataset` what a folder holds.

They hold no text from the user: names and settings stay in the manifest, where they cannot become markup.
"""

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
| `image.{format}` | the RGB image |
{label}| `json` | the source's path, and what was drawn |
"""
_LABEL = "| `label.png` | 8-bit train ids, 255 = ignore |\n"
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
    fields |= {"format": manifest.settings["format"], "label": _LABEL if manifest.labelled else ""}
    text = _SET.format(mark=CARD_MARK, manifest=MANIFEST, **fields)
    return _write(OwnedFiles(store, recognise=_is_unedited, ledger=f"{STATE_FOLDER}/files.json"), text)


def write_variants_card(store: Store) -> bool:
    """Writes the card of a folder that has a set in each subfolder."""
    configs = "".join(_CONFIG.format(name) for name in sets_within(store) if re.fullmatch(_WORD, name))
    return _write(OwnedFiles(store, recognise=_is_unedited), _VARIANTS.format(configs=configs, mark=CARD_MARK))


def _write(owned: OwnedFiles, text: str) -> bool:
    if owned.store.exists(CARD) and owned.store.read(CARD) == text.encode():
        return True
    if owned.objection(CARD):
        return False
    owned.write(CARD, text.encode())
    return True


def _is_unedited(name: str, data: bytes) -> bool:
    """Whether it is one of the templates, with nothing but a word in each gap."""
    config = re.escape(_CONFIG).replace(r"\{0\}", _WORD)
    gaps = {"mark": CARD_MARK, "label": f"(?:{re.escape(_LABEL)})?", "configs": f"(?:{config})*"}
    patterns = (
        re.sub(r"\\{(\w+)\\}", lambda gap: gaps.get(gap[1], _WORD), re.escape(one)) for one in (_SET, _VARIANTS)
    )
    return any(re.fullmatch(pattern, data.decode(errors="replace")) for pattern in patterns)
