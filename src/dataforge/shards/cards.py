"""Dataset cards: the README.md that tells people and `datasets.load_dataset` what a folder holds.

Text from the user stands only in indented blocks, escaped to one line each, where it cannot become markup.
"""

import json
import re

from dataforge.core.hashing import digest
from dataforge.core.wording import as_text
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
_DETAILS = """
## Source

{source}

## Classes, in the order of their ids

{classes}

## Kinds, first to last

{kinds}

## Making it again

{call}

"""
_MOST_CLASSES_LISTED = 255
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


def write_set_card(store: Store, manifest: Manifest, call: str) -> bool:
    """Writes a set's card, with the `call` that makes it. Returns False if the user's own is there, which stays."""
    fields = {"name": manifest.name, "samples": manifest.samples, "shards": len(manifest.shardlist)}
    format = manifest.settings["format"]
    if manifest.has_targets:
        fields |= {"image": format, "label": _TARGET}
    else:
        fields |= {"image": f"image.{format}", "label": _LABEL if manifest.labelled else ""}
    classes = [f"{id} {name}" for id, name in enumerate(manifest.class_names[:_MOST_CLASSES_LISTED])]
    if len(manifest.classes) > len(classes):
        classes.append(f"... and {len(manifest.classes) - len(classes)} more")
    details = _DETAILS.format(
        source=_indented([f"{name}: {getattr(manifest, name)}" for name in ("dataset", "layout", "split")]),
        classes=_indented(classes or ["none"]),
        kinds=_indented([json.dumps(kind, ensure_ascii=False) for kind in manifest.kinds]),
        call=_indented([call]),
    )
    text = _sealed(_SET.format(mark=CARD_MARK, manifest=MANIFEST, **fields) + details)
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


def _indented(lines: list[str]) -> str:
    return "\n".join("    " + as_text(line).replace("\n", "\\n") for line in lines)


def _sealed(text: str) -> str:
    """With a last line by which a copy of the card, which no ledger lists, is known to be unedited."""
    return f"{text}<!-- {digest(text)[:16]} -->\n"


def _write(owned: OwnedFiles, text: str, name: str = CARD) -> bool:
    if owned.store.exists(name) and owned.store.read(name) == text.encode():
        return True
    if owned.objection(name):
        return False
    owned.write(name, text.encode())
    return True


def _is_unedited(name: str, data: bytes) -> bool:
    """Whether it has its seal, or is one of the templates alone, with nothing but a word in each gap."""
    text = data.decode(errors="replace")
    if text == _sealed(text.rpartition("<!-- ")[0]):
        return True
    config = re.escape(_CONFIG).replace(r"\{0\}", _WORD)
    gaps = {"mark": CARD_MARK, "label": f"(?:{re.escape(_LABEL)}|{re.escape(_TARGET)})?", "configs": f"(?:{config})*"}
    patterns = (
        re.sub(r"\\{(\w+)\\}", lambda gap: gaps.get(gap[1], _WORD), re.escape(one)) for one in (_SET, _VARIANTS)
    )
    return any(re.fullmatch(pattern, text) for pattern in patterns)
