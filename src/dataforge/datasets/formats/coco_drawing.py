"""Draws one image's COCO annotations. Each shape covers exactly the pixels that pycocotools gives it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dataforge.core.errors import SampleError
from dataforge.core.size import Size
from dataforge.datasets.formats.coco_file import has_outline
from dataforge.datasets.shapes import checked_points
from dataforge.imaging.run_lengths import paint_runs, parse_counts


def draw_annotations(shapes: Sequence[tuple[dict[str, Any], int, bool]], size: Size, background: int) -> np.ndarray:
    """The label, uint8 H x W, of annotations with their train id and whether they lie below all others.

    Smaller shapes cover larger ones, and of two that are as large the later one is on top.
    """
    layers = []
    for annotation, id, is_below in shapes:
        if (counts := _run_lengths(annotation, size)) is not None:
            layers.append((not is_below, -int(counts[1::2].sum()), counts, id))
    columns = np.full(size.width * size.height, background, np.uint8)
    for *_, counts, id in sorted(layers, key=lambda layer: layer[:2]):
        paint_runs(columns, counts, id)
    return np.ascontiguousarray(columns.reshape(size.width, size.height).T)


def _run_lengths(annotation: dict[str, Any], size: Size) -> np.ndarray | None:
    """The runs of an annotation's outline, or of its box if it has none. None if it covers nothing."""
    from pycocotools import mask as coco_mask

    segmentation = annotation.get("segmentation")
    if not has_outline(annotation):
        if not annotation.get("bbox"):
            return None
        left, top, width, height = map(float, annotation["bbox"])
        segmentation = [[left, top, left + width, top, left + width, top + height, left, top + height]]
    if isinstance(segmentation, dict):
        if (stored := Size(*segmentation["size"][::-1])) != size:
            raise SampleError(f"a run-length mask is {stored}, but its image is {size}")
        counts = segmentation["counts"]
        return parse_counts(counts.encode()) if isinstance(counts, str) else np.array(counts, np.int64)
    if not isinstance(segmentation, list):
        raise SampleError("a segmentation is neither polygons nor a run-length mask")
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    # pycocotools would take two points for a box.
    outlines = [points.ravel() for polygon in polygons if len(points := checked_points(polygon, size)) > 2]
    if not outlines:
        return None
    parts = coco_mask.frPyObjects(outlines, size.height, size.width)
    return parse_counts((parts[0] if len(parts) == 1 else coco_mask.merge(parts))["counts"])
