"""YOLO segmentation, as Ultralytics defines it: a YAML file, and a text file of polygons for each image."""

import dataclasses
import functools
import json
import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from dataforge.core.classes import IGNORE
from dataforge.core.errors import SampleError, UsageError
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.core.wording import printable
from dataforge.datasets.class_file import (
    CLASS_FILE_NAMES,
    LARGEST_YAML,
    ClassFile,
    ClassLine,
    class_file_of,
    given_class_file,
    lines_of_names,
    read_yaml,
)
from dataforge.datasets.exporter import Exported, InPlaceExporter
from dataforge.datasets.passes import cached_pass
from dataforge.datasets.shapes import WITHOUT_LABELS, ShapeReader, check_outlines, shape_classes
from dataforge.datasets.source import Dataset, Input, Record, Source, make_record
from dataforge.datasets.splits import WHOLE, same_split, split_in, splits_by_folder
from dataforge.datasets.tree import LARGEST_TEXT, Tree, folder_of, name_of, tails
from dataforge.system.listing import without_extension
from dataforge.system.messages import log

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_HAS_SPLIT = re.compile(rb"(^|[{,\r])\W{0,9}(train|val|valid|validation|test)\W? *:", re.MULTILINE | re.IGNORECASE)
_HAS_CLASSES = re.compile(rb"(^|[{,\r])\W{0,9}(names|nc)\W? *:", re.MULTILINE | re.IGNORECASE)
_LINE = re.compile(rb"\W*\d+(\.0*)?([ \t]+[-+.\deE]+){4}")
_BOX_NUMBERS = 5  # on a line: the class, the centre and the size
_QUAD_NUMBERS = 9
_MOST_FILES_LOOKED_AT = 200


class _Split(NamedTuple):
    images: list[str]
    entries: list[str]  # its folders and lists, from the root
    absent: list[Failure]


def find(input: Input) -> list[str] | None:
    """The YAML files that describe a dataset. Without any, an empty list if images have YOLO's labels."""
    tree = input.tree
    paths = sorted(tree.files({".yaml", ".yml"}), key=lambda path: path.count("/"))[:_MOST_FILES_LOOKED_AT]
    starts = {path: tree.read(path, 0, LARGEST_YAML).replace(b"\0", b"") for path in paths}
    if found := [path for path, start in starts.items() if _HAS_SPLIT.search(start) and _HAS_CLASSES.search(start)]:
        return [path for path in found if path.count("/") == found[0].count("/")]
    texts = set(tree.files({".txt"}))
    labels = [label for image in tree.pictures if (label := label_path(image)) in texts] if texts else []
    if not any(_LINE.match(tree.read(label, 0, 200)) for label in labels[:_MOST_FILES_LOOKED_AT]):
        return None
    return [path for path in paths if name_of(path) in ("data.yaml", "dataset.yaml")][:1]  # to be refused by name


def label_path(image: str) -> str:
    """The last `images` folder becomes `labels`. Without one, the label lies beside its image."""
    before, found, after = f"/{without_extension(image)}.txt".rpartition("/images/")
    return (f"{before}/labels/{after}" if found else after)[1:]


def open_yolo(input: Input, yaml_files: list[str]) -> Dataset:
    tree = input.tree
    path, settings = _settings(tree, yaml_files)
    splits = _splits_of_yaml(tree, path, settings) if yaml_files else _splits_of_folders(tree)
    texts = set(tree.files({".txt"}))
    expected = {label_path(image) for split in splits.values() for image in split.images}
    labels = sorted(expected & texts)
    numbers = _examine_labels(input, labels)

    own_file = None if yaml_files else class_file_of(input, labels)
    own = _own_classes(settings, tree.url_of(path)) if yaml_files else _classes_without_yaml(own_file, numbers)
    if beyond := sorted(numbers.keys() - {line.number for line in own}):
        raise UsageError(
            f"{tree.url_of(numbers[beyond[0]])} has the class {beyond[0]}, which "
            f"{own_file.url if own_file else tree.url_of(path)} does not name. Add it there."
        )
    used = {line.name for line in own if line.number in numbers}
    classes = shape_classes(own, used, given_class_file(input) if yaml_files else None, input.options)
    ids = {line.number or 0: classes.ids[line.name] for line in own}
    reader = YoloReader(tree, tree, white_level=input.options.white_level, classes=classes, ids=ids)
    structure = {
        "yaml": path,
        "names": [[line.number, line.name] for line in own],
        "entries": {name: split.entries for name, split in splits.items()},
    }

    def source(name: str) -> Source:
        images, entries, absent = splits[name]
        if not images:
            missing = settings.get(name) if isinstance(settings.get(name), str) else "its files"
            raise UsageError(f"The images of the split '{name}' are missing: {tree} does not hold {missing}.")
        found = {image: label if (label := label_path(image)) in texts else "" for image in images}
        is_labelled = any(found.values())
        if not is_labelled and not same_split(name, "test"):
            raise UsageError(f"The split '{name}' has no labels, such as {tree.url_of(label_path(images[0]))}.")
        records = [make_record(image, (image, label if is_labelled else None)) for image, label in found.items()]
        folders = set() if any(entry.endswith(".txt") for entry in entries) else set(map(folder_of, found.values()))
        others = [text for text in sorted(texts - expected) if folder_of(text) in folders - {""}]
        orphans = [text for text in others if name_of(text) not in CLASS_FILE_NAMES and _LINE.match(tree.read(text))]
        unpaired = absent + [Failure(printable(text), "has no image") for text in orphans]
        info = DatasetInfo(tree.name, "yolo", name, is_labelled, classes.classes, structure=structure)
        return Source(info, reader, records, unpaired, reading=classes.reading)

    outsider = splits[WHOLE].images[0] if WHOLE in splits and len(splits) > 1 else None
    return Dataset("YOLO segmentation", {name: functools.partial(source, name) for name in splits}, outsider)


def _settings(tree: Tree, yaml_files: list[str]) -> tuple[str, dict[str, Any]]:
    """The YAML file's path, and what it holds."""
    if not yaml_files:
        return "data.yaml", {}
    found = [read_yaml(tree, path) for path in yaml_files]
    for path, settings in zip(yaml_files, found):
        if not isinstance(settings, dict) or not settings.keys() & {"names", "nc"}:
            raise UsageError(f"{tree.url_of(path)} has neither names nor nc at its top level.")
        if "kpt_shape" in settings:
            raise UsageError(f"{tree.url_of(path)} describes poses, which have no outlines. {WITHOUT_LABELS}")

    def essence(path: str, settings: dict[str, Any]) -> object:
        splits = _splits_of_yaml(tree, path, settings)
        return _own_classes(settings, tree.url_of(path)), {name: split.images for name, split in splits.items()}

    for path, settings in zip(yaml_files[1:], found[1:]):
        if essence(path, settings) != essence(yaml_files[0], found[0]):
            raise UsageError(
                f"{tree.url_of(yaml_files[0])} and {tree.url_of(path)} describe different datasets. Give `input` the "
                "folder of one, or move the other away."
            )
    return yaml_files[0], found[0]


def _own_classes(settings: dict[str, Any], url: str) -> list[ClassLine]:
    count = settings.get("nc")
    count = int(count) if isinstance(count, str) and re.fullmatch(r"\d{1,5}", count) else None
    if not settings.get("names"):
        if not count:
            raise UsageError(f"{url} names no classes. List them under names.")
        return [ClassLine(f"class {number + 1}", number) for number in range(count)]
    lines = lines_of_names(settings["names"], url)
    if count is not None and count != len(lines):
        raise UsageError(f"{url} has nc: {count}, but {len(lines)} names. Make them agree.")
    numbered = [line._replace(number=place) if line.number is None else line for place, line in enumerate(lines)]
    return sorted(numbered, key=lambda line: line.number or 0)


def _classes_without_yaml(file: ClassFile | None, numbers: Mapping[int, str]) -> list[ClassLine]:
    if file:
        return list(file.lines)
    return [ClassLine(f"class {number + 1}", number) for number in range(min(max(numbers, default=0), IGNORE) + 1)]


def _splits_of_yaml(tree: Tree, path: str, settings: dict[str, Any]) -> dict[str, _Split]:
    pictures, splits = set(tree.pictures), {}
    root = settings.get("path") if isinstance(settings.get("path"), str) else ""
    for name in _SPLIT_KEYS:
        value = settings.get(name)
        references = [one for one in (value if isinstance(value, list) else [value]) if one not in (None, "", "null")]
        if not all(isinstance(reference, str) for reference in references):
            raise UsageError(f"{name} in {tree.url_of(path)} must be a folder, a text file, or a list of those.")
        images, entries, absent = [], [], []
        for reference in references:
            entry = _resolved(tree, folder_of(path), f"{root}/{reference}" if root else reference, reference)
            if entry is None:
                absent.append(Failure(reference, f"is in {path}, but not in the dataset"))
            elif entry.endswith(".txt"):
                for line in tree.read_lines(entry):
                    spellings = (base + tail for tail in tails(line) for base in (folder_of(entry), folder_of(path)))
                    image = next((spelling for spelling in spellings if spelling in pictures), None)
                    images += [image] if image else []
                    absent += [] if image else [Failure(line, f"is in {entry}, but not in the dataset")]
            else:
                images += [image for image in tree.pictures if image.startswith(entry)]
            entries += [] if entry is None else [entry]
        if references:
            splits[name] = _Split(list(dict.fromkeys(images)), entries, absent)
    if not splits:
        raise UsageError(f"{tree.url_of(path)} names no images. Give their folder under train.")
    return splits


def _resolved(tree: Tree, folder: str, with_root: str, reference: str) -> str | None:
    """The list or folder that a YAML file in `folder` means. Roboflow's `../train/images` is `train/images`."""
    exact = [posixpath.normpath(folder + one.replace("\\", "/")) for one in (with_root, reference)]
    if "." in exact:
        return ""
    split = split_in("/".join(tails(reference)[-2:-1] or tails(reference)))
    # A shorter path must still name the same split, or it could be another's images.
    shorter = [folder + tail for tail in tails(with_root) if not split or split_in(tail)]
    for path in [*exact, *shorter]:
        if not path.startswith(("/", "..")) and tree.exists(path):
            return path if path.endswith(".txt") else f"{path}/"
    return None


def _splits_of_folders(tree: Tree) -> dict[str, _Split]:
    split_of = splits_by_folder(tree.pictures)
    splits: dict[str, _Split] = {}
    for folder, name in sorted(split_of.items()):
        splits.setdefault(name or WHOLE, _Split([], [], [])).entries.append(folder)
    for image in tree.pictures:
        splits[split_of[folder_of(image)] or WHOLE].images.append(image)
    return splits


def _examine_labels(input: Input, labels: list[str]) -> dict[int, str]:
    """Each class that the labels of all the splits have, with a file that has it. Refuses labels without outlines."""
    tree = input.tree

    def examine(batch: Sequence[str]) -> tuple[dict[int, str], Counter[int]]:
        files, lengths = dict[int, str](), Counter[int]()
        for path in batch:
            try:
                rows = _rows(tree.read_within(path, LARGEST_TEXT))
                files |= {_class_number(row): path for row in rows}
            except (SampleError, OSError):
                continue  # it fails by name when it is packed
            lengths.update(map(len, rows))
        return files, lengths

    def stamp(path: str) -> Any:
        return path, tree.stamp(path)

    files, lengths = dict[int, str](), Counter[int]()
    for found, counted in cached_pass(
        examine, labels, stamp, subject=tree.place, unit="labels", progress=input.progress
    ):
        files |= {int(number): path for number, path in found.items()}
        lengths.update({int(length): count for length, count in counted.items()})
    boxes = lengths[_BOX_NUMBERS] + lengths[_BOX_NUMBERS + 1]  # a prediction's box ends in its confidence
    check_outlines(lengths.total() - boxes, boxes, tree)
    if lengths.keys() == {_QUAD_NUMBERS}:
        log.warning(f"Every shape in {tree} has four corners. If they are rotated boxes, they are no outlines.")
    return files


def _rows(data: bytes) -> list[list[bytes]]:
    return [row for line in data.removeprefix(b"\xef\xbb\xbf").splitlines() if (row := line.split())]


def _class_number(row: list[bytes]) -> int:
    if not re.fullmatch(rb"\d{1,9}(\.0*)?", row[0]):
        raise SampleError(f"a line starts with {row[0][:20].decode(errors='replace')!r}, not with a class's number")
    return int(float(row[0]))


@dataclasses.dataclass(frozen=True)
class YoloReader(ShapeReader):
    """Reads records whose label is a text file, or is empty for an image without objects."""

    ids: Mapping[int, int] = dataclasses.field(default_factory=dict)  # train ids by the class's number

    labels_are_upright: ClassVar[bool] = True

    def draw(self, record: Record, data: bytes, image: np.ndarray | None) -> np.ndarray:
        """As Ultralytics does it: corners are cut to whole pixels, and the outline belongs to the shape."""
        size = self.shown_size(record, image)
        shapes = []
        for row in _rows(data):
            id, points = self.ids[_class_number(row)], _points(row)
            corners = (points * np.array(size, np.float32)).astype(np.int64)
            x, y = corners.T
            area = abs(
                int(x[:-1] @ y[1:] - x[1:] @ y[:-1] + x[-1] * y[0] - x[0] * y[-1])
            )  # twice, by the shoelace rule
            is_outline = len(row) > _BOX_NUMBERS
            shapes.append((is_outline, -area, id if is_outline else IGNORE, corners.ravel().tolist()))
        label = Image.new("L", size, self.classes.background)
        pen = ImageDraw.Draw(label)
        for *_, id, outline in sorted(shapes, key=lambda shape: shape[:2]):
            pen.polygon(outline, fill=id)
            pen.line([*outline, *outline[:2]], fill=id)
        return np.array(label)

    @property
    def meaning(self) -> str:
        return json.dumps([self.ids, self.classes.background])

    def _label_file(self, record: Record) -> bytes:
        return self.labels.with_file(record.where[1], lambda file: file.read(LARGEST_TEXT)) if record.where[1] else b""

    def _annotation(self, record: Record, data: bytes) -> str:
        return json.dumps(data.decode("utf-8-sig", errors="replace") if record.where[1] else None)


def _points(row: list[bytes]) -> np.ndarray:
    """The corners of a line's polygon or box, as N x 2 fractions of the image's size."""
    if len(row) < _BOX_NUMBERS or len(row) % 2 == 0:
        raise SampleError(f"a line has {len(row)} numbers, and not a class with pairs of x and y")
    points = np.array(list(map(float, row[1:])), np.float32).reshape(-1, 2)
    if not np.abs(points - 0.5).max() <= 1:
        raise SampleError("its coordinates are not fractions of the image's size, from 0 to 1")
    if len(row) > _BOX_NUMBERS:
        return points
    centre, size = points
    return centre + size * np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]], np.float32)


class YoloExporter(InPlaceExporter):
    """Writes each label file as it was. The YAML file is new, since the old one's paths may lead to the old images."""

    def label_path(self, sample: Exported) -> str | None:
        return label_path(sample.source) if sample.annotation not in ("", "null") else None

    def label_file(self, sample: Exported, label: bytes) -> bytes:
        return str(json.loads(sample.annotation)).encode()

    def split_files(self, samples: Sequence[Exported]) -> dict[str, str]:
        entries = self.manifest.structure["entries"].get(self.manifest.split, [])
        return {
            path: "".join(sorted(f"./{posixpath.relpath(one.source, folder_of(path) or '.')}\n" for one in samples))
            for path in self._written(entries)
            if path.endswith(".txt")
        }

    def shared_files(self) -> dict[str, str]:
        import yaml

        structure, settings = self.manifest.structure, dict[str, Any]()
        for name, entries in structure["entries"].items():
            paths = [
                posixpath.relpath(path or ".", folder_of(structure["yaml"]) or ".") for path in self._written(entries)
            ]
            key = next((key for key in ("val", "test") if same_split(name, key)), "train")
            settings |= {key: paths[0] if len(paths) == 1 else paths} if paths else {}
        settings |= {"nc": len(structure["names"]), "names": dict(structure["names"])}
        return {structure["yaml"]: yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)}

    @staticmethod
    def _written(entries: list[str]) -> list[str]:
        """A split with a list gets that one list, of all its images."""
        return [entry for entry in entries if entry.endswith(".txt")][:1] or entries
