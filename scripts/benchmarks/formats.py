"""Packing the same images from each format, and planning a COCO file of train2017's size.

python -m scripts.benchmarks.formats pack [--photos FOLDER] [--samples 1000] [--size 640x480] [--workers 0]
python -m scripts.benchmarks.formats peer [--photos FOLDER]      # needs supervision
python -m scripts.benchmarks.formats plan
"""

import argparse
import functools
import io
import itertools
import json
import os
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from PIL import Image, ImageDraw
from pyarrow import parquet

import dataforge
from dataforge.core.classes import distinct_colour
from dataforge.core.size import Size
from dataforge.datasets.opening import open_source
from dataforge.datasets.options import InputOptions
from dataforge.system.listing import list_files
from dataforge.system.locations import ASSETS
from dataforge.system.memory import tune_process
from scripts.benchmarks.timing import parse_size, seconds, time_process, workspace

CLASSES = [f"object {letter}" for letter in "abcdefghij"]
# train2017 has 118,287 images and 860,001 shapes, of some 26 corners on average.
SHAPES_PER_IMAGE, CORNERS = 860_000 / 118_000, 26
_DISTINCT_IMAGES = 64
_ROWS_PER_GROUP = 100  # as Hugging Face writes images
_SAMPLES_PER_TAR = 250
# All that `generate` does before its first shard, in a process of its own. It saves its peak memory, in kB.
_PLANNING = """
import sys
from dataforge import Original
from dataforge.engine import options, plan, resume
resume.Resume(plan.make_plan(Original(), options.JobOptions(input=sys.argv[1], output=sys.argv[2])))
open(sys.argv[3], "w").write(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Scene(NamedTuple):
    jpeg: bytes
    shapes: list[tuple[int, np.ndarray]]  # a class from 0, and its corners in pixels as N x 2
    masks: dict[str, bytes]  # as PNG, by Pillow's mode


def random_shapes(random: np.random.Generator, size: Size) -> list[tuple[int, np.ndarray]]:
    """Ragged blobs, mostly small, with two decimals as COCO has."""
    shapes = []
    for _ in range(max(1, random.poisson(SHAPES_PER_IMAGE))):
        angles = np.sort(random.uniform(0, 2 * np.pi, CORNERS))
        radii = min(size) * 0.4 * random.uniform(0.1, 1) ** 2 * random.uniform(0.7, 1, CORNERS)
        corners = random.uniform(0.1, 0.9, 2) * size + (radii * [np.cos(angles), np.sin(angles)]).T
        shapes.append((int(random.integers(len(CLASSES))), corners.clip(0, np.array(size) - 1).round(2)))
    return shapes


def make_scenes(photos: Path, size: Size) -> list[Scene]:
    random, scenes = np.random.default_rng(0), []
    palette = [channel for id in range(len(CLASSES) + 1) for channel in distinct_colour(id)]
    for name in itertools.islice(itertools.cycle(list_files(photos)), _DISTINCT_IMAGES):
        shapes, mask = random_shapes(random, size), Image.new("L", size)
        for id, corners in shapes:
            ImageDraw.Draw(mask).polygon(corners.ravel().tolist(), fill=id + 1)
        indexed = mask.copy()
        indexed.putpalette(palette)
        masks = {picture.mode: _saved(picture, "PNG") for picture in (mask, indexed, indexed.convert("RGB"))}
        scenes.append(Scene(_saved(Image.open(photos / name).convert("RGB").resize(size), "JPEG"), shapes, masks))
    return scenes


def _saved(picture: Image.Image, format: str) -> bytes:
    picture.save(buffer := io.BytesIO(), format, quality=92)
    return buffer.getvalue()


Files = dict[str, bytes]


def _images(scenes: list[Scene]) -> Files:
    return {f"images/{number}.jpg": scene.jpeg for number, scene in enumerate(scenes)}


def as_masks(scenes: list[Scene], size: Size, mode: str = "L") -> Files:
    masks = {f"masks/{number}.png": scene.masks[mode] for number, scene in enumerate(scenes)}
    lines = [f"{name} {' '.join(map(str, distinct_colour(id)))}\n" for id, name in enumerate(["background", *CLASSES])]
    return _images(scenes) | masks | ({"classes.txt": "".join(lines).encode()} if mode == "RGB" else {})


def coco_json(shapes: list[list[tuple[int, np.ndarray]]], size: Size) -> bytes:
    images = [
        {"id": n, "file_name": f"{n}.jpg", "width": size.width, "height": size.height} for n in range(len(shapes))
    ]
    annotations = []
    for number, own in enumerate(shapes):
        for id, corners in own:
            box = [*corners.min(0).tolist(), *np.ptp(corners, axis=0).round(2).tolist()]
            fields = {"id": len(annotations), "image_id": number, "category_id": id + 1, "iscrowd": 0, "bbox": box}
            annotations.append(
                json.dumps(fields | {"area": box[2] * box[3], "segmentation": [corners.ravel().tolist()]})
            )
    categories = [{"id": id + 1, "name": name, "supercategory": ""} for id, name in enumerate(CLASSES)]
    start = json.dumps({"images": images, "categories": categories})[:-1]
    return f'{start}, "annotations": [{", ".join(annotations)}]}}'.encode()


def as_coco(scenes: list[Scene], size: Size) -> Files:
    return _images(scenes) | {"instances.json": coco_json([scene.shapes for scene in scenes], size)}


def as_yolo(scenes: list[Scene], size: Size) -> Files:
    files = {"data.yaml": f"train: images\nnames: {CLASSES}\n".encode()}
    for number, scene in enumerate(scenes):
        lines = [f"{id} {' '.join(f'{x:.6f}' for x in (corners / size).ravel())}\n" for id, corners in scene.shapes]
        files[f"labels/{number}.txt"] = "".join(lines).encode()
    return _images(scenes) | files


def as_labelme(scenes: list[Scene], size: Size) -> Files:
    files = {}
    for number, scene in enumerate(scenes):
        shapes = [{"label": CLASSES[id], "points": one.tolist(), "shape_type": "polygon"} for id, one in scene.shapes]
        stored = {"shapes": shapes, "imagePath": f"{number}.jpg", "imageWidth": size.width, "imageHeight": size.height}
        files[f"images/{number}.json"] = json.dumps(stored, indent=2).encode()
    return _images(scenes) | files


def as_parquet(scenes: list[Scene], size: Size) -> Files:
    columns = {"image": [scene.jpeg for scene in scenes], "label": [scene.masks["L"] for scene in scenes]}
    table = pyarrow.table({name: [{"bytes": data} for data in column] for name, column in columns.items()})
    parquet.write_table(table, buffer := io.BytesIO(), row_group_size=_ROWS_PER_GROUP, use_dictionary=False)
    return {"data/train-00000-of-00001.parquet": buffer.getvalue()}


def as_tars(scenes: list[Scene], size: Size) -> Files:
    files = {}
    for start in range(0, len(scenes), _SAMPLES_PER_TAR):
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
            for number, scene in enumerate(scenes[start : start + _SAMPLES_PER_TAR], start):
                for name, data in ((f"{number}.jpg", scene.jpeg), (f"{number}.mask.png", scene.masks["L"])):
                    header = tarfile.TarInfo(name)
                    header.size = len(data)
                    tar.addfile(header, io.BytesIO(data))
        files[f"train-{start:06d}.tar"] = buffer.getvalue()
    return files


def as_zip(scenes: list[Scene], size: Size) -> Files:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in as_masks(scenes, size).items():
            archive.writestr(name, data)
    return {"export.zip": buffer.getvalue()}


def as_class_folders(scenes: list[Scene], size: Size) -> Files:
    return {f"class{number % 10}/{number}.jpg": scene.jpeg for number, scene in enumerate(scenes)}


FORMATS: dict[str, Callable[[list[Scene], Size], Files]] = {
    "grey masks": as_masks,
    "palette masks": lambda scenes, size: as_masks(scenes, size, "P"),
    "colour masks": lambda scenes, size: as_masks(scenes, size, "RGB"),
    "coco": as_coco,
    "yolo": as_yolo,
    "labelme": as_labelme,
    "parquet": as_parquet,
    "webdataset": as_tars,
    "zip": as_zip,
    "class folders": as_class_folders,
}


def write_files(folder: Path, files: Files) -> Path:
    """Returns what to give as the input."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / "export.zip" if "export.zip" in files else folder


def time_packing(input: Path, folder: Path, workers: int) -> tuple[float, float]:
    """Seconds in all with an empty cache, and those of them that the cache would save."""
    os.environ["DATAFORGE_CACHE"] = str(folder / "cache")
    options = InputOptions(input=str(input))
    cold, cached = (seconds(lambda: open_source(options)) for _ in range(2))
    shutil.rmtree(folder / "cache", ignore_errors=True)
    whole = seconds(lambda: dataforge.generate("original", input, folder / "out", workers=workers, quiet=True))
    for name in ("cache", "out"):
        shutil.rmtree(folder / name, ignore_errors=True)
    return whole, cold - cached


def pack(scenes: list[Scene], arguments: argparse.Namespace) -> None:
    with workspace() as folder:
        names = ["grey masks", *(arguments.format or list(FORMATS)[1:])]
        inputs = {name: write_files(folder / name, FORMATS[name](scenes, arguments.size)) for name in names}
        os.sync()
        rounds = [{name: time_packing(inputs[name], folder, arguments.workers) for name in names} for _ in range(2)]
    best = {name: [min(one[name][part] for one in rounds) for part in (0, 1)] for name in names}
    for name, (whole, first_pass) in best.items():
        print(
            f"{name}: {len(scenes) / whole:.0f} images/s, {best['grey masks'][0] / whole:.0%} of grey masks' rate; "
            f"the first pass adds {first_pass / (whole - first_pass):.0%}"
        )


def convert_with_supervision(format: str, folder: Path, output: Path) -> None:
    """What a user would write: load the dataset, paint its masks into a label, and save both as PNG into a tar."""
    import cv2
    import supervision
    import webdataset

    if format == "coco":
        data = supervision.DetectionDataset.from_coco(f"{folder}/images", f"{folder}/instances.json", force_masks=True)
    else:
        paths = f"{folder}/images", f"{folder}/labels", f"{folder}/data.yaml"
        data = supervision.DetectionDataset.from_yolo(*paths, force_masks=True)
    with webdataset.TarWriter(str(output)) as tar:
        for path, image, detections in data:
            label = np.zeros(image.shape[:2], np.uint8)
            for index in np.argsort(-detections.box_area):
                label[detections.mask[index]] = detections.class_id[index] + 1
            members: dict[str, Any] = {"image.png": image, "label.png": label}
            tar.write(
                {"__key__": Path(path).stem} | {k: cv2.imencode(".png", v)[1].tobytes() for k, v in members.items()}
            )


def peer(scenes: list[Scene], arguments: argparse.Namespace) -> None:
    for format in ("coco", "yolo"):
        with workspace() as folder:
            few = write_files(folder / "few", FORMATS[format](scenes[:2], arguments.size))
            convert_with_supervision(format, few, folder / "few.tar")  # its imports are not timed
            input = write_files(folder / "in", FORMATS[format](scenes, arguments.size))
            convert = functools.partial(convert_with_supervision, format, input, folder / "peer.tar")
            rounds = [(time_packing(input, folder, arguments.workers)[0], seconds(convert)) for _ in range(2)]
        ours, theirs = map(min, zip(*rounds))
        rate, their_rate = len(scenes) / ours, len(scenes) / theirs
        print(f"{format}: {rate:.0f} images/s, {rate / their_rate:.1f}x supervision's {their_rate:.0f}")


def plan(images: int, size: Size) -> None:
    random = np.random.default_rng(0)
    distinct = [random_shapes(random, size) for _ in range(1000)]
    shapes = list(itertools.islice(itertools.cycle(distinct), images))
    with workspace() as folder:
        files = {"annotations/instances_train2017.json": coco_json(shapes, size)}
        described = f"{images} images, {sum(map(len, shapes))} shapes, {len(*files.values()) / 1e6:.0f} MB"
        write_files(folder / "in", files | {f"train2017/{number}.jpg": b"" for number in range(images)})
        os.environ["DATAFORGE_CACHE"] = str(folder / "cache")
        timing = time_process([sys.executable, "-c", _PLANNING, *(str(folder / one) for one in ("in", "out", "peak"))])
        peak = int((folder / "peak").read_text()) * 1024
    print(f"{described}: planned in {timing.seconds:.1f} s and {peak / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["pack", "peer", "plan"])
    parser.add_argument("--photos", type=Path, default=ASSETS / "sample/images")
    parser.add_argument("--samples", type=int)
    parser.add_argument("--size", type=parse_size, default=Size(640, 480))
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--format", action="append", choices=list(FORMATS))
    arguments = parser.parse_args()
    tune_process()  # as the command line does
    if arguments.what == "plan":
        plan(arguments.samples or 118_000, arguments.size)
        return
    scenes = itertools.cycle(make_scenes(arguments.photos, arguments.size))
    {"pack": pack, "peer": peer}[arguments.what](list(itertools.islice(scenes, arguments.samples or 1000)), arguments)


if __name__ == "__main__":
    main()
