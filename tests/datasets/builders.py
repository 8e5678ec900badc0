"""Tiny datasets in each format, and ways to read them and to follow a refusal's advice."""

import io
import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dataforge import UsageError
from dataforge.datasets.opening import open_dataset
from dataforge.datasets.options import InputOptions
from tests.helpers import generate, noise, open_source, save, write

WIDTH, HEIGHT = 24, 16
BLACK, RED, GREEN = (0, 0, 0), (255, 0, 0), (0, 255, 0)


def stripes(*values, dtype=np.uint8):
    """Upright stripes of equal width, from left to right."""
    return np.array(values, dtype)[np.arange(WIDTH) * len(values) // WIDTH][None].repeat(HEIGHT, 0)


def indexed(values, colours):
    picture = Image.fromarray(values)
    picture.putpalette([channel for colour in colours for channel in colour])
    return picture


def image(path, seed=0):
    return save(path, noise(WIDTH, HEIGHT, seed))


def pair(image_path, mask_path, mask):
    image(f"in/{image_path}")
    save(f"in/{mask_path}", mask)


def encoded(pixels, format="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def labels(input="in", **options):
    """Each sample's label by its source."""
    source = open_source(input, **options)
    assert not source.unpaired
    assert not source.doubt
    return {record.source: source.reader.read(record).label for record in source.records}


def row(label):
    """The values of a label's stripes."""
    return [int(value) for before, value in zip([None, *label[0]], label[0]) if value != before]


def rows(input="in", **options):
    return {source: row(label) for source, label in labels(input, **options).items()}


def names(input="in", **options):
    return [name for name, _ in open_source(input, **options).info.shown_classes]


def splits(input="in", **options):
    dataset = open_dataset(InputOptions(input=input, **options))
    return {name: sorted(record.source for record in split().records) for name, split in dataset.splits.items()}


def refusal(input="in", **options):
    with pytest.raises(UsageError) as caught:
        generate(input=input, output="refused", **options)
    assert not Path("refused").exists()
    return str(caught.value)


def advice(message, *options):
    """The keywords that a message recommends for `options`, ready to be passed on."""
    found = {}
    for name in options:
        values = re.findall(rf"`{name}='?([^`']+)'?`", message) or re.findall(rf"`{name}` (/[^\s,]*[^\s.,])", message)
        found[name] = values if name == "ignore" else values[0]
    return found


def box(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def coco(path, files, annotations, categories=((1, "cat"), (3, "dog")), **more):
    """An annotation is its image's index, its category and its segmentation, and then any other fields."""
    images = [{"id": 10 + n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(files)]
    shapes = [
        {"id": n, "image_id": 10 + index, "category_id": category, "segmentation": shape, "iscrowd": 0} | dict(*rest)
        for n, (index, category, shape, *rest) in enumerate(annotations)
    ]
    listed = [dict(zip(("id", "name", "supercategory"), category)) for category in categories]
    stored = {"info": {"description": "größe"}, "images": images, "annotations": shapes, "categories": listed} | more
    write(path, json.dumps(stored, ensure_ascii=False))
    return stored


def coco_dataset():
    for split in ("train", "val"):
        image(f"in/{split}2017/a.jpg"), image(f"in/{split}2017/b.jpg", 1)
        coco(f"in/annotations/instances_{split}2017.json", ["a.jpg", "b.jpg"], [(0, 3, [box(0, 0, 12, 16)])])


def yolo_dataset(settings="train: ../train/images\nval: ../valid/images\nnc: 2\nnames: [cat, no]\n"):
    write("in/data.yaml", settings)
    for split in ("train", "valid"):
        image(f"in/{split}/images/a.jpg"), image(f"in/{split}/images/b.jpg", 1)
        write(f"in/{split}/labels/a.txt", "1 0 0 0.49 0 0.49 0.5 0.49 1 0 1\r\n")


def labelme(path, shapes, **more):
    """A shape is its label, its type and its points, and then any other fields."""
    listed = [
        {"label": name, "shape_type": kind, "points": points} | dict(*rest) for name, kind, points, *rest in shapes
    ]
    stored = {"shapes": listed, "imagePath": f"{Path(path).stem}.jpg", "imageData": None}
    write(path, json.dumps(stored | {"imageHeight": HEIGHT, "imageWidth": WIDTH} | more))


def labelme_dataset():
    for split in ("train", "val"):
        image(f"in/{split}/a.jpg"), image(f"in/{split}/b.jpg", 1)
        labelme(f"in/{split}/a.json", [("dog", "polygon", [[0, 0], [11, 0], [11, 15], [0, 15]])])
        labelme(f"in/{split}/b.json", [("cat", "point", [[3, 12]])])


def cvat_dataset():
    write("in/labelmap.txt", "# label:color_rgb:parts:actions\nweed:0,255,0::\nred rose:255,0,0::\n")
    for split, name in (("train", "a b"), ("train", "x/c"), ("val", "d")):
        pair(f"JPEGImages/{name}.jpg", f"SegmentationClass/{name}.png", stripes(RED, BLACK))
        save(f"in/SegmentationObject/{name}.png", stripes(GREEN))
        with write(f"in/ImageSets/Segmentation/{split}.keep", "").with_suffix(".txt").open("a") as listed:
            listed.write(f"{name}\r\n")


def tar(path, members, mode="w"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))


FOLDER_FORMATS = {"coco": coco_dataset, "yolo": yolo_dataset, "labelme": labelme_dataset, "masks": cvat_dataset}
