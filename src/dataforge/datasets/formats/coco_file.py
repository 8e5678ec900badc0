"""Reads a COCO JSON file one annotation at a time, and keeps each as its own text.

Parsed whole, train2017's 45 million coordinates would be as many Python objects. As text they take a fifth of the
memory, and a worker parses only those of its own images.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from dataforge.core.errors import UsageError
from dataforge.datasets.tree import Tree

LARGEST_JSON = 2 << 30  # bytes
_SPACE = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*([,:\]}]?)[ \t\r\n]*")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class CocoFile:
    """The parts of one file. Ids are text, since some tools write them as strings in one place and not in another."""

    def __init__(self, data: bytes, url: str) -> None:
        self.header: dict[str, Any] = {}  # all but the images and annotations
        self.images: list[dict[str, Any]] = []
        self.annotations: dict[str, list[bytes]] | None = None  # by their image's id
        self.used: set[str] = set()  # the ids of the categories that annotations have
        self.counts = Counter[str]()  # of outlines, boxes, crowds, and of annotations with CVAT's attributes
        if b"\0" in data[:4]:
            raise UsageError(f"{url} is not UTF-8 text. Save it as UTF-8.")
        # JSON's own characters are ASCII, so as Latin-1 each byte is a character, and the places agree.
        self._data, self._text = data, data.decode("latin-1")
        self._decoder = json.JSONDecoder()
        try:
            self._read_object(len(_BYTE_ORDER_MARK) if data.startswith(_BYTE_ORDER_MARK) else 0)
        except UnicodeDecodeError:
            raise UsageError(f"{url} is not UTF-8 text. Save it as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{url} is not valid JSON: {error}.") from None
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"lacks {error}" if isinstance(error, KeyError) else "is no JSON object"
            raise UsageError(f"{url} has an image or an annotation that {cause}.") from None
        del self._data, self._text

    @classmethod
    def read(cls, tree: Tree, path: str) -> "CocoFile":
        return cls(tree.read_within(path, LARGEST_JSON), tree.url_of(path))

    def _read_object(self, at: int) -> None:
        def read_member(at: int) -> int:
            key, at = self._decoder.raw_decode(self._text, at)
            at = self._after(":", at)[1]
            if key == "annotations" and self._text.startswith("[", at):
                self.annotations = {}
                return self._read_items(at, "]", self._read_annotation)
            end = self._decoder.raw_decode(self._text, at)[1]
            value = json.loads(self._data[at:end].decode())
            if key == "images":
                self.images = [image | {"id": image["id"], "file_name": str(image["file_name"])} for image in value]
            else:
                self.header[str(key).encode("latin-1", "backslashreplace").decode()] = value
            return end

        at = _SPACE.match(self._text, at).end()  # type: ignore[union-attr]
        if not self._text.startswith("{", at):
            raise json.JSONDecodeError("Expecting '{'", self._text, at)
        if (end := self._read_items(at, "}", read_member)) < len(self._text):
            raise json.JSONDecodeError("Extra data", self._text, end)

    def _read_items(self, at: int, closing: str, read_item: Callable[[int], int]) -> int:
        """Reads the array or object that opens `at`, and returns where it ends. `read_item` does so for one item."""
        at = _SPACE.match(self._text, at + 1).end()  # type: ignore[union-attr]
        if self._text.startswith(closing, at):
            return self._after(closing, at)[1]
        separator = ","
        while separator == ",":
            separator, at = self._after("," + closing, read_item(at))
        return at

    def _after(self, expected: str, at: int) -> tuple[str, int]:
        """The separator that comes next, which must be one of `expected`, and where the next item starts."""
        match = _SEPARATOR.match(self._text, at)
        if not match or not match[1] or match[1] not in expected:
            raise json.JSONDecodeError(f"Expecting '{expected[0]}' delimiter", self._text, at)
        return match[1], match.end()

    def _read_annotation(self, at: int) -> int:
        annotation, end = self._decoder.raw_decode(self._text, at)
        assert self.annotations is not None
        image_id = annotation["image_id"]
        if isinstance(image_id, str) and not image_id.isascii():
            image_id = json.loads(self._data[at:end])["image_id"]
        self.annotations.setdefault(id_text(image_id), []).append(self._data[at:end])
        if "category_id" in annotation:
            self.used.add(id_text(annotation["category_id"]))
            self.counts["outlines" if has_outline(annotation) else "boxes"] += 1
            if is_crowd(annotation):
                self.counts["crowds"] += 1
            if "attributes" in annotation:
                self.counts["attributes"] += 1
        else:
            self.counts["panoptic" if "segments_info" in annotation else "others"] += 1
        return end


def id_text(id: Any) -> str:
    """The same for 7, 7.0 and "7"."""
    return str(id).removesuffix(".0")


def is_crowd(annotation: dict[str, Any]) -> bool:
    return annotation.get("iscrowd") not in (None, 0, "0", "")


def has_outline(annotation: dict[str, Any]) -> bool:
    segmentation = annotation.get("segmentation")
    return bool(segmentation) and segmentation != [[]]
