"""Parquet files as Hugging Face `datasets` writes them: a column of images, and one of masks or of classes."""

import dataclasses
import errno
import io
import json
import re
from collections.abc import Callable, Sequence
from typing import IO, Any, NamedTuple

from dataforge.core.errors import UsageError
from dataforge.datasets.formats.containers import BLOCKS, LARGEST_BLOCK, choose_fields, container_dataset
from dataforge.datasets.mask_names import look_like_masks
from dataforge.datasets.passes import cached_pass
from dataforge.datasets.source import Dataset, Input, Record, make_record
from dataforge.datasets.splits import WHOLE, split_in
from dataforge.datasets.tree import T, Tree, folder_of, name_of, tails
from dataforge.system.listing import IMAGE_EXTENSIONS, extension_of, without_extension
from dataforge.system.messages import log

_NUMBERED = re.compile(r"(?P<split>.+?)-\d{5}-of-\d{5}.*")
_ANNOTATION_COLUMN = re.compile(r"objects?|b?box(es)?|segment.*|annotations?|labels?|masks?|polygons?", re.IGNORECASE)


class Cell(NamedTuple):
    """Where one picture lies."""

    file: str
    version: tuple[Any, ...]  # the file's stamp
    column: str
    group: int
    row: int  # within the row group

    def __str__(self) -> str:
        return f"{self.column} of row {self.row} in group {self.group} of {self.file}"


def find(input: Input) -> list[str] | None:
    """The parquet files. One that lies among many pictures is only a table about them."""
    paths = input.tree.files({".parquet"})
    if input.tree.pictures and paths and input.options.layout != "parquet":
        return (
            paths
            if input.tree.with_file(paths[0], lambda file: _describe(file, input.tree, paths[0]))["pictures"]
            else None
        )
    return paths or None


def open_parquet(input: Input, paths: list[str]) -> Dataset:
    tree, storage = input.tree, ParquetStorage(input.tree)

    def examine(batch: Sequence[str]) -> dict[str, Any]:
        return tree.with_file(batch[0], lambda file: _describe(file, tree, batch[0]))

    def stamp(path: str) -> Any:
        return path, tree.stamp(path)

    found = cached_pass(
        examine, paths, stamp, subject=tree.place, unit="parquet files", progress=input.progress, batch_size=1
    )
    tables = dict(zip(paths, found))
    first_path, first = max(tables.items(), key=lambda item: len(item[1]["pictures"]))
    if not first["pictures"]:
        raise UsageError(f"{tree.url_of(first_path)} has no column of images, only: {', '.join(first['columns'])}.")

    def holds_masks(column: str) -> bool:
        return look_like_masks(storage, [Cell(first_path, tree.stamp(first_path), column, 0, 0)])

    image, mask = choose_fields(list(first["pictures"]), input, "column", holds_masks)
    target = None if mask else _target_column(first)
    unread = [name for name in first["columns"] if name not in (image, mask, target)]
    if unread := [name for name in unread if name in first["pictures"] or _ANNOTATION_COLUMN.fullmatch(name)]:
        log.warning(f"Passing over these columns of {tree}, which are not its masks: {', '.join(unread)}.")

    splits: dict[str, list[Record]] = {}
    for name, files in _by_split(paths, tree).items():
        splits[name] = [record for path in files for record in _records(tree, path, tables[path], image, mask, target)]
    names = first["targets"][target]["names"] if target else ()
    described = f"parquet, with the columns {' and '.join(filter(None, [image, mask, target]))}"
    return container_dataset(input, "parquet", described, storage, splits, paths, names)


def _describe(file: IO[bytes], tree: Tree, path: str) -> dict[str, Any]:
    """A file's columns, the rows of each group, and for each row its pictures' names and its classes."""
    import pyarrow
    from pyarrow import parquet, types

    try:
        opened = parquet.ParquetFile(file)
        schema, metadata = opened.schema_arrow, opened.metadata
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        pictures, targets = {}, {}
        for field in schema:
            kind = features[field.name].get("_type") if isinstance(features.get(field.name), dict) else None
            parts = [part.name for part in field.type] if types.is_struct(field.type) else []
            is_binary = types.is_binary(field.type) or types.is_large_binary(field.type)
            if ("bytes" in parts and kind in (None, "Image")) or (is_binary and kind in (None, "Value")):
                names = opened.read([f"{field.name}.path"]).column(0).to_pylist() if "path" in parts else None
                pictures[field.name] = names and [None if one is None else one["path"] or "" for one in names]
            elif types.is_integer(field.type) and (kind == "ClassLabel" or field.name == "label"):
                values = opened.read([field.name]).column(0).to_pylist()
                targets[field.name] = {"values": values, "names": features[field.name].get("names", []) if kind else []}
    except (pyarrow.ArrowException, ValueError, AttributeError) as error:
        raise UsageError(f"{tree.url_of(path)} is not a whole parquet file ({error}). Download it again.") from None
    if (largest := max((group.total_byte_size for group in groups), default=0)) > LARGEST_BLOCK:
        raise UsageError(
            f"{tree.url_of(path)} has a row group of {largest >> 20} MB, which is over the limit of "
            f"{LARGEST_BLOCK >> 20} MB. Save it with smaller row groups."
        )
    rows = [group.num_rows for group in groups]
    return {"columns": schema.names, "rows": rows, "pictures": pictures, "targets": targets}


def _target_column(table: dict[str, Any]) -> str | None:
    columns = list(table["targets"])
    return "label" if "label" in columns else columns[0] if len(columns) == 1 else None


def _by_split(paths: list[str], tree: Tree) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for path in paths:
        numbered = _NUMBERED.fullmatch(name_of(path))
        name = numbered["split"] if numbered else split_in(name_of(path)) or split_in(path)
        if numbered and not split_in(name or ""):
            name = split_in(path) or name
        files = splits.setdefault(name or WHOLE, [])
        if files and folder_of(files[0]) != folder_of(path):
            raise UsageError(
                f"{tree} holds several configurations of a dataset. Give `input` the folder of one, such as "
                f"{tree.url_of(folder_of(path))}."
            )
        files.append(path)
    return splits


def _records(
    tree: Tree, path: str, table: dict[str, Any], image: str, mask: str | None, target: str | None
) -> list[Record]:
    if image not in table["pictures"]:
        raise UsageError(f"{tree.url_of(path)} lacks the column {image}, which the other files have.")
    places = [(group, row) for group, count in enumerate(table["rows"]) for row in range(count)]
    names = [(tails(name or "") or [""])[-1] for name in table["pictures"][image] or [""] * len(places)]
    if len(set(names)) < len(names) or any(extension_of(name) not in IMAGE_EXTENSIONS for name in names):
        names = [f"{index:06d}.png" for index in range(len(places))]
    # A null cell has no name, not even an empty one.
    mask_names = (table["pictures"][mask] or [""] * len(places)) if mask in table["pictures"] else [None] * len(places)
    targets = table["targets"][target]["values"] if target in table["targets"] else [None] * len(places)
    version, records = tree.stamp(path), []
    for (group, row), name, mask_name, number in zip(places, names, mask_names, targets):
        label = None if mask is None or mask_name is None else Cell(path, version, mask, group, row)
        where = Cell(path, version, image, group, row), label
        known = number if number is not None and number >= 0 else None  # a test split has -1
        records.append(make_record(f"{without_extension(path)}/{name}", where, known, block=f"{path} {group}"))
    return records


@dataclasses.dataclass(frozen=True)
class ParquetStorage:
    """A `Storage` of `Cell`s."""

    tree: Tree

    def with_file(self, file: Cell, work: Callable[[IO[bytes]], T]) -> T:
        key = self.tree.url, *file[:-1]
        column = BLOCKS.get(key, lambda: self.tree.with_file(file.file, lambda opened: _read_column(opened, file)))
        if (data := column[file.row].as_py() if file.row < len(column) else None) is None:
            raise OSError(errno.ENODATA, "the row holds no picture, at most its path. Save the dataset with to_parquet")
        return work(io.BytesIO(data))

    def stamp(self, file: Cell) -> tuple[Any, ...]:
        return (*file.version, file.column)

    @property
    def place(self) -> str:
        return self.tree.place

    def unreachable_path(self) -> str | None:
        return self.tree.unreachable_path()


def _read_column(file: IO[bytes], cell: Cell) -> tuple[Any, int]:
    """The bytes of each picture in one column of a row group, and their size in all."""
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(file).read_row_group(cell.group, [cell.column], use_threads=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise OSError(errno.EBADMSG, f"its row group is damaged ({error})") from None
    table = table.flatten()
    column = table.column(cell.column if cell.column in table.column_names else f"{cell.column}.bytes")
    return column, table.nbytes
