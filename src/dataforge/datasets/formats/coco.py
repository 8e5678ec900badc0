"""COCO JSON, as COCO itself, Roboflow and CVAT write it."""

import dataclasses
import functools
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dataforge.core.classes import IGNORE
from dataforge.core.errors import UsageError
from dataforge.core.hashing import content_digest
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.core.size import Size
from dataforge.core.wording import printable
from dataforge.datasets.class_file import ClassLine, given_class_file
from dataforge.datasets.exporter import Exported, InPlaceExporter
from dataforge.datasets.formats.coco_drawing import draw_annotations
from dataforge.datasets.formats.coco_file import CocoFile, has_outline, id_text, is_crowd
from dataforge.datasets.mask_names import says_only_mask
from dataforge.datasets.passes import cached_pass
from dataforge.datasets.shapes import WITHOUT_LABELS, ShapeReader, check_outlines, class_name, shape_classes
from dataforge.datasets.source import Dataset, Input, Record, Source, make_record
from dataforge.datasets.splits import WHOLE, same_split, split_in
from dataforge.datasets.tree import Tree, folder_of, name_of, tails
from dataforge.imaging.decode import check_size
from dataforge.system.listing import without_extension
from dataforge.system.messages import log

_KEY = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_ENTRY = re.compile(rb'"(file_name|image_id|supercategory|category_id)"\s*:')
_OWN_NAME = re.compile(r"instances_.+\.json|.*\.coco\.json")
_OTHER_TASK = re.compile(r"(captions|person_keypoints|stuff|panoptic|image_info|labels)_")
_MOST_FILES_LOOKED_AT = 200
_BYTES_LOOKED_AT = 1 << 20


class Entry(NamedTuple):
    """One image's part of a JSON file."""

    file: str
    data: bytes  # a JSON object of the `file`, the `image` and its `annotations`

    def __str__(self) -> str:
        return self.file


def find(input: Input) -> list[str] | None:
    """The JSON files that begin like COCO's, or are named so."""
    tree = input.tree
    paths = tree.files({".json"})
    if len(paths) > _MOST_FILES_LOOKED_AT:  # most belong to one image each
        stems = {without_extension(name_of(path)) for path in tree.pictures}
        paths = [path for path in paths if without_extension(name_of(path)) not in stems]
        paths = sorted(paths, key=lambda path: -tree.size(path))[:_MOST_FILES_LOOKED_AT]
    starts = {path: tree.read(path, 0, _BYTES_LOOKED_AT).replace(b"\0", b"") for path in sorted(paths)}
    found = [path for path, start in starts.items() if _KEY.search(start) and _ENTRY.search(start)]
    return sorted({*found, *(path for path in starts if _OWN_NAME.fullmatch(name_of(path)))}) or None


def open_coco(input: Input, paths: list[str]) -> Dataset:
    tree = input.tree
    paths = _for_segmentation(paths)
    parsed = functools.cache(functools.partial(CocoFile.read, tree))

    def summarize(batch: Sequence[str]) -> dict[str, Any]:
        file = parsed(batch[0])
        return {"header": file.header, "used": sorted(file.used), "counts": file.counts}

    def stamp(path: str) -> Any:
        return path, tree.stamp(path)

    found = cached_pass(
        summarize, paths, stamp, subject=tree.place, unit="JSON files", progress=input.progress, batch_size=1
    )
    summaries = dict(zip(paths, found))
    counts = sum((Counter(summary["counts"]) for summary in found), Counter[str]())
    check_outlines(counts["outlines"], counts["boxes"], tree)
    if not counts["outlines"]:
        what = "panoptic segments, which cannot be read" if counts["panoptic"] else "no shapes"
        raise UsageError(f"{tree.url_of(paths[0])} holds {what}. {WITHOUT_LABELS}")

    categories = _categories(summaries, tree)
    own = list(dict.fromkeys(line for lines in categories.values() for line in lines.values()))
    used = {categories[path][id].name for path, summary in summaries.items() for id in summary["used"]}
    classes = shape_classes(own, used, given_class_file(input), input.options)
    ids = {path: {id: classes.ids[line.name] for id, line in lines.items()} for path, lines in categories.items()}
    # CVAT marks every brush stroke as a crowd, and so do converters that store every shape as run lengths.
    ignores_crowds = not counts["attributes"] and counts["crowds"] < counts["outlines"]
    reader = CocoReader(
        tree, tree, white_level=input.options.white_level, classes=classes, ids=ids, ignores_crowds=ignores_crowds
    )
    structure = {"headers": {path: summary["header"] for path, summary in summaries.items()}}

    def source(split: str, path: str) -> Source:
        file = parsed(path)
        is_labelled = bool(file.used) or (file.annotations == {} and not same_split(split, "test"))
        info = DatasetInfo(tree.name, "coco", split, is_labelled, classes.classes, structure=structure)
        return Source(info, reader, *_records(tree, path, file, is_labelled), reading=classes.reading)

    splits = {split: functools.partial(source, split, path) for split, path in _by_split(paths).items()}
    return Dataset("COCO JSON", splits)


def _for_segmentation(paths: list[str]) -> list[str]:
    """Without the captions and the like that COCO and CVAT put beside the instances."""
    if not any(name_of(path).startswith("instances") for path in paths):
        return paths
    if others := [path for path in paths if _OTHER_TASK.match(name_of(path))]:
        log.info(f"Reading the instances, and not {', '.join(map(name_of, others))}.")
    return [path for path in paths if path not in others]


def _by_split(paths: list[str]) -> dict[str, str]:
    """Each file by the name of its split. Files that would share a name keep more of their own."""

    def short(path: str) -> str:
        subset = re.fullmatch(r"instances_(.+)\.json", name_of(path))
        alone = WHOLE if len(paths) == 1 else without_extension(path)
        return split_in(name_of(path)) or split_in(path) or (subset[1] if subset else alone)

    def longer(path: str) -> str:
        return without_extension(name_of(path)).removeprefix("instances_")

    names = {path: short(path) for path in paths}
    for rename in (longer, without_extension):
        shared = Counter(names.values())
        names = {path: rename(path) if shared[name] > 1 else name for path, name in names.items()}
    return {printable(name): path for path, name in names.items()}


def _categories(summaries: Mapping[str, Any], tree: Tree) -> dict[str, dict[str, ClassLine]]:
    """For each file, its categories by id, in the order of the ids."""
    tables: dict[str, dict[str, ClassLine]] = {}
    parents: set[tuple[str, str]] = set()
    for path, summary in summaries.items():
        try:
            rows = [
                (id_text(row["id"]), class_name(row["name"]), row) for row in summary["header"].get("categories", [])
            ]
        except (KeyError, TypeError):
            raise UsageError(f"{tree.url_of(path)} has a category that lacks its id or its name.") from None
        lines = {id: ClassLine(name, int(id) if re.fullmatch(r"-?\d+", id) else None) for id, name, _ in rows}
        if len(set(lines.values())) < len({(id, name) for id, name, _ in rows}):
            raise UsageError(f"{tree.url_of(path)} gives one id to two categories.")
        if unknown := sorted(set(summary["used"]) - lines.keys()):
            raise UsageError(f"{tree.url_of(path)} has annotations of the category {unknown[0]}, but does not list it.")
        tables[path] = dict(sorted(lines.items(), key=lambda item: item[1].number or 0))
        parents |= {
            (id, name)
            for id, name, _ in rows
            if id == "0"
            and any(class_name(row.get("supercategory") or "-") == name for other, _, row in rows if other != id)
        }
    # Roboflow puts a parent of all the categories first. It is a class only if some shape has it.
    parents -= {(id, tables[path][id].name) for path, summary in summaries.items() for id in summary["used"]}
    return {
        path: {id: line for id, line in tables[path].items() if (id, line.name) not in parents}
        for path in sorted(tables, key=lambda path: -len(tables[path]))
    }


def _records(tree: Tree, path: str, file: CocoFile, is_labelled: bool) -> tuple[list[Record], list[Failure]]:
    pictures = set(tree.pictures)
    folder = _image_folder(tree, path, [image["file_name"] for image in file.images])
    annotations, start = dict(file.annotations or {}), b'{"file": %s, "image": ' % json.dumps(printable(path)).encode()
    records, unpaired, taken, ids = [], [], set(), set()
    for image in file.images:
        id = id_text(image["id"])
        if id in ids:
            raise UsageError(f"{tree.url_of(path)} gives the id {id} to two images.")
        ids.add(id)
        name, shapes = image["file_name"], annotations.pop(id, [])
        if folder + name not in pictures:
            name = next((tail for tail in tails(name) if folder + tail in pictures), "")
        if not name or name in taken:
            reason = f"is in {path} twice" if name else f"is in {path}, but not in {tree.url_of(folder)}"
            unpaired.append(Failure(printable(image["file_name"]), reason))
            continue
        taken.add(name)
        described = json.dumps(image | {"file_name": name}).encode()
        data = b"".join([start, described, b', "annotations": [', b",".join(shapes), b"]}"])
        records.append(make_record(folder + name, (folder + name, Entry(path, data) if is_labelled else None)))
    unpaired += [
        Failure(f"image {id}", f"has annotations in {path}, but is not among its images") for id in annotations
    ]
    return records, unpaired


def _image_folder(tree: Tree, path: str, file_names: list[str]) -> str:
    """The folder from which a file's names lead to its images. COCO does not say, and each tool has its own."""
    spellings: dict[str, list[str]] = {}
    for file_name in file_names[:: len(file_names) // 1000 + 1]:
        if options := tails(file_name):
            spellings.setdefault(options[-1], []).extend(options)
    found = Counter[str]()
    for picture in tree.pictures:
        endings = [tail for tail in spellings.get(name_of(picture), ()) if f"/{picture}".endswith(f"/{tail}")]
        if endings:
            found[picture.removesuffix(max(endings, key=len))] += 1
    split = split_in(name_of(path)) or split_in(path)
    subset = without_extension(name_of(path)).removeprefix("instances_")

    def rank(folder: str) -> tuple[bool, bool, bool, bool, int]:
        is_beside = folder.startswith(folder_of(path)) and folder_of(path) != ""
        is_of_split = split is not None and same_split(split_in(folder), split)
        return not says_only_mask(name_of(folder)), name_of(folder) == subset, is_beside, is_of_split, found[folder]

    # Another split's images may have the same names.
    folders = [folder for folder in found if not split or same_split(split_in(folder) or split, split)]
    folders.sort(key=rank, reverse=True)
    if not folders:
        example = f", such as {file_names[0]}" if file_names else ""
        raise UsageError(
            f"The images of {tree.url_of(path)} are missing{example}. Give `input` the folder that holds both."
        )
    if len(folders) > 1 and rank(folders[0]) == rank(folders[1]):
        raise UsageError(
            f"{tree.url_of(folders[0])} and {tree.url_of(folders[1])} both hold the images that {path} names. "
            "Move one of them out of the dataset."
        )
    return folders[0]


@dataclasses.dataclass(frozen=True)
class CocoReader(ShapeReader):
    """Reads records whose label is an `Entry`."""

    ids: Mapping[str, Mapping[str, int]] = dataclasses.field(default_factory=dict)  # train ids by file and category
    ignores_crowds: bool = True

    def draw(self, record: Record, data: bytes, image: np.ndarray | None) -> np.ndarray:
        entry, ids = json.loads(data), self.ids[record.where[1].file]
        width, height = entry["image"].get("width"), entry["image"].get("height")
        size = check_size(Size(int(width), int(height))) if width and height else self.size(record)
        shapes = []
        for annotation in entry["annotations"]:
            if "category_id" in annotation:
                is_void = not has_outline(annotation) or (self.ignores_crowds and is_crowd(annotation))
                shapes.append((annotation, IGNORE if is_void else ids[id_text(annotation["category_id"])], is_void))
        return draw_annotations(shapes, size, self.classes.background)

    @property
    def meaning(self) -> str:
        return content_digest(json.dumps([self.ids, self.classes.background, self.ignores_crowds]).encode())

    def label_stamp(self, record: Record) -> tuple[Any, ...]:
        return (content_digest(record.where[1].data),) if record.where[1] else ()

    def _label_file(self, record: Record) -> bytes:
        return record.where[1].data

    def _annotation(self, record: Record, data: bytes) -> str:
        return data.decode(errors="replace")


class CocoExporter(InPlaceExporter):
    """Writes each JSON file again, with the images that the set holds and their annotations."""

    def split_files(self, samples: Sequence[Exported]) -> dict[str, str]:
        parts: dict[str, dict[str, list[tuple[int, str]]]] = {}
        for sample in filter(lambda sample: sample.annotation, samples):
            entry = json.loads(sample.annotation)
            own = parts.setdefault(entry["file"], {"images": [], "annotations": []})
            for key, items in (("images", [entry["image"]]), ("annotations", entry["annotations"])):
                own[key] += [(item["id"] if isinstance(item.get("id"), int) else 0, json.dumps(item)) for item in items]
        files = {}
        for path, own in parts.items():
            members = {key: json.dumps(value) for key, value in self.manifest.structure["headers"][path].items()}
            members |= {key: f"[{', '.join(text for _, text in sorted(items))}]" for key, items in own.items()}
            files[path] = "{" + ", ".join(f"{json.dumps(key)}: {value}" for key, value in members.items()) + "}\n"
        return files
