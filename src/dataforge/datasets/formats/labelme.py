"""LabelMe: a JSON file of shapes for each image."""

import base64
import binascii
import dataclasses
import io
import json
import math
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import IO, Any, ClassVar

import numpy as np
from PIL import Image, ImageDraw

from dataforge.core.errors import SampleError
from dataforge.core.sample import DatasetInfo, Failure
from dataforge.core.size import Size
from dataforge.core.wording import counted, printable
from dataforge.datasets.class_file import CLASS_FILE_NAMES, ClassLine, class_file_of
from dataforge.datasets.exporter import Exported, InPlaceExporter
from dataforge.datasets.passes import cached_pass
from dataforge.datasets.shapes import ShapeReader, checked_points, class_name, shape_classes
from dataforge.datasets.source import Dataset, Input, Record, Source, divided, make_record
from dataforge.datasets.splits import same_split, split_in
from dataforge.datasets.tree import Tree, folder_of, name_of, tails
from dataforge.imaging.decode import check_size, decode_mask, upright_size
from dataforge.system.listing import without_extension
from dataforge.system.messages import log

LARGEST_JSON = 512 << 20  # bytes, with the image that it may hold
_KEY = re.compile(rb'"(shapes|imagePath|imageData)"\s*:')
_LINE_WIDTH, _POINT_RADIUS = 10, 5  # pixels, as in labelme's `shape_to_mask`
_MOST_FILES_LOOKED_AT = 200


def find(input: Input) -> list[str] | None:
    """All the JSON files, if some begin like LabelMe's."""
    tree = input.tree
    paths = [path for path in tree.files({".json"}) if name_of(path) not in CLASS_FILE_NAMES]
    spread = paths[:: len(paths) // _MOST_FILES_LOOKED_AT + 1]
    return paths if any(_KEY.search(tree.read(path, 0, 4096).replace(b"\0", b"")) for path in spread) else None


def open_labelme(input: Input, paths: list[str]) -> Dataset:
    tree = input.tree

    def examine(batch: Sequence[str]) -> list[dict[str, Any] | None]:
        return [_summary(tree, path) for path in batch]

    def stamp(path: str) -> Any:
        return path, tree.stamp(path)

    batches = cached_pass(examine, paths, stamp, subject=tree.place, unit="LabelMe files", progress=input.progress)
    summaries = {path: one for path, one in zip(paths, (one for batch in batches for one in batch)) if one}
    if {kind for summary in summaries.values() for kind in summary.get("kinds", ())} == {"rectangle"}:
        log.warning(f"Every shape in {tree} is a rectangle, as in a detection-only dataset. They are filled.")
    names = sorted({name for summary in summaries.values() for name in summary.get("names", ())})
    file = class_file_of(input, summaries, above_all=True)
    classes = shape_classes([ClassLine(name) for name in names], names, file, input.options)
    structure = {"texts": {file.path: file.text} if file else {}}
    info = DatasetInfo(tree.name, "labelme", "", True, classes.classes, structure=structure)
    reader = LabelMeReader(tree, tree, white_level=input.options.white_level, classes=classes)
    whole = Source(info, reader, *_records(tree, summaries), reading=classes.reading)
    described = "LabelMe JSON" + (f", with the classes of {name_of(file.url)}" if file else "")
    return divided(described, whole, lambda record: record.where[1])


def _parsed(file: IO[bytes]) -> Any:
    if (size := file.seek(0, io.SEEK_END)) > LARGEST_JSON:
        raise SampleError(f"it has {size >> 20} MB, which is over the limit of {LARGEST_JSON >> 20} MB")
    file.seek(0)
    try:
        return json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise SampleError(f"it is not valid JSON: {error}") from None


def _summary(tree: Tree, path: str) -> dict[str, Any] | None:
    """What planning needs of one file, or its `fault`. None if it is some other JSON."""
    try:
        stored = tree.with_file(path, _parsed)
        if not isinstance(stored, dict) or "shapes" not in stored:
            return None
        embedded = stored.get("imageData")
        return {
            "names": sorted({class_name(shape["label"]) for shape in stored["shapes"]}),
            "kinds": sorted({str(shape.get("shape_type")) for shape in stored["shapes"]}),
            "image": str(stored.get("imagePath") or ""),
            "embedded": embedded and (".jpg" if embedded.startswith("/9j/") else ".png"),  # a JPEG's first bytes
        }
    except (SampleError, OSError) as error:
        return {"fault": error.strerror if isinstance(error, OSError) else str(error)}
    except (KeyError, TypeError, AttributeError):
        return {"fault": "its shapes are not a list of objects with a label"}


def _records(tree: Tree, summaries: dict[str, dict[str, Any]]) -> tuple[list[Record], list[Failure]]:
    pictures = set(tree.pictures)
    by_stem = {without_extension(path): path for path in tree.pictures}
    by_name: dict[str, list[str]] = {}
    for path in tree.pictures:
        by_name.setdefault(name_of(path), []).append(path)

    def image_of(path: str, reference: str) -> str | None:
        """Where `imagePath` leads. Files that were renamed or moved keep their old one, so their names tell then."""
        exact = posixpath.normpath(folder_of(path) + reference.replace("\\", "/"))
        namesakes = by_name.get((tails(reference) or [""])[-1], [])
        namesakes = [one for one in namesakes if same_split(split_in(folder_of(one)), split_in(folder_of(path)))]
        moved = namesakes[0] if len(namesakes) == 1 else None
        return exact if exact in pictures else by_stem.get(without_extension(path), moved)

    images = {path: image_of(path, summary.get("image", "")) for path, summary in summaries.items()}
    uses = Counter(images.values())
    records, unpaired = [], []
    for path, summary in summaries.items():
        image = images[path]
        if "fault" in summary:
            unpaired.append(Failure(printable(path), summary["fault"]))
        elif summary["embedded"]:
            source = image if image and uses[image] == 1 else without_extension(path) + summary["embedded"]
            records.append(make_record(source, (None, path)))
        elif image and uses[image] == 1:
            records.append(make_record(image, (image, path)))
        else:
            reason = f"shares {image} with another file" if image else f"its image {summary['image']} is not in {tree}"
            unpaired.append(Failure(printable(path), reason))
    # LabelMe saves nothing for an image that nobody has worked on, so that image is not known to be background.
    folders = {folder_of(image) for image in images.values() if image}
    left = sorted(pictures - uses.keys())
    unpaired += [Failure(printable(path), "has no label") for path in left if folder_of(path) in folders]
    if others := [path for path in left if folder_of(path) not in folders]:
        log.warning(f"Passing over {counted(len(others), 'picture')} in folders without shapes, as {others[0]}.")
    return records, unpaired


@dataclasses.dataclass(frozen=True)
class LabelMeReader(ShapeReader):
    """Reads records whose label is a JSON file. If they have no image file, the JSON holds the image too."""

    labels_are_upright: ClassVar[bool] = True

    def draw(self, record: Record, data: bytes, image: np.ndarray | None) -> np.ndarray:
        """As labelme does it: outlines belong to their shape, and later shapes cover earlier ones."""
        stored = json.loads(data)
        if stored.get("imageWidth") and stored.get("imageHeight"):
            size = check_size(Size(int(stored["imageWidth"]), int(stored["imageHeight"])))
        elif image is None and record.where[0] is None:
            size = upright_size(io.BytesIO(self._files(record, with_image=True)[0]))
        else:
            size = self.shown_size(record, image)
        label = Image.new("L", size, self.classes.background)
        for shape in stored["shapes"]:
            _draw_shape(label, shape, self.classes.ids[class_name(shape["label"])])
        return np.array(label)

    def _files(self, record: Record, with_image: bool) -> list[bytes]:
        if record.where[0] is not None:
            return super()._files(record, with_image)
        with self._explained(record.where[1]):
            stored = self.labels.with_file(record.where[1], _parsed)
            try:
                image = base64.b64decode(stored["imageData"]) if with_image else b""
            except (binascii.Error, KeyError, TypeError, ValueError):
                raise SampleError("its imageData is damaged") from None
        return [image, json.dumps(stored | {"imageData": None}).encode()]

    def _label_file(self, record: Record) -> bytes:
        return self.labels.with_file(record.where[1], lambda file: file.read(LARGEST_JSON))

    def _annotation(self, record: Record, data: bytes) -> str:
        return f"{printable(record.where[1])}\0{data.decode(json.detect_encoding(data))}"


def _draw_shape(label: Image.Image, shape: dict[str, Any], id: int) -> None:
    pen, kind = ImageDraw.Draw(label), shape.get("shape_type") or "polygon"
    points = [(x, y) for x, y in checked_points(shape["points"], Size(*label.size)).tolist()]

    def disc(x: float, y: float, radius: float) -> None:
        pen.ellipse([x - radius, y - radius, x + radius, y + radius], outline=id, fill=id)

    if kind in ("polygon", "oriented_rectangle"):
        if len(points) < 3:
            raise SampleError(f"a polygon of {shape['label']} has only {counted(len(points), 'point')}")
        pen.polygon(points, fill=id)
    elif kind == "rectangle":
        xs, ys = zip(*points)
        pen.rectangle([min(xs), min(ys), max(xs), max(ys)], outline=id, fill=id)
    elif kind == "circle":
        centre, rim = points
        disc(*centre, math.dist(centre, rim))
    elif kind in ("line", "linestrip"):
        pen.line(points, fill=id, width=_LINE_WIDTH)
    elif kind in ("point", "points"):
        for point in points:
            disc(*point, _POINT_RADIUS)
    elif kind == "mask":
        values = np.atleast_3d(decode_mask(base64.b64decode(shape["mask"])).values)
        label.paste(id, (int(points[0][0]), int(points[0][1])), Image.fromarray(values.any(axis=2)))
    else:
        raise SampleError(f"it has a shape of the unknown type {kind!r}")


class LabelMeExporter(InPlaceExporter):
    """Writes each JSON file again, pointing at the new image. An image that it held would win over that one."""

    def label_path(self, sample: Exported) -> str | None:
        return sample.annotation.partition("\0")[0]

    def label_file(self, sample: Exported, label: bytes) -> bytes:
        path, _, text = sample.annotation.partition("\0")
        image = {"imagePath": posixpath.relpath(sample.source, folder_of(path) or "."), "imageData": None}
        return json.dumps(json.loads(text) | image, indent=2).encode()

    def shared_files(self) -> dict[str, str]:
        return dict(self.manifest.structure["texts"])
