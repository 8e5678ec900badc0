"""Other tools' WebDataset tars. The `webdataset` library says which members are one sample."""

import contextlib
import dataclasses
import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from dataforge.core.errors import UsageError
from dataforge.datasets.formats.containers import BLOCKS, LARGEST_BLOCK, choose_fields, container_dataset
from dataforge.datasets.mask_names import look_like_masks, says_only_mask
from dataforge.datasets.passes import cached_pass
from dataforge.datasets.source import Dataset, Input, Record, make_record
from dataforge.datasets.splits import WHOLE, split_in
from dataforge.datasets.tree import T, Tree, name_of
from dataforge.datasets.zip_tree import LARGEST_MEMBER, ZipTree
from dataforge.system.listing import IMAGE_EXTENSIONS, extension_of, is_clutter
from dataforge.system.messages import log

TAR_NAME = re.compile(r"(?P<stem>.+?)\.(tar\.gz|tar|tgz)", re.IGNORECASE)
_TARGET = "cls"
_HARMLESS_FIELDS = {"txt", "json"}  # captions and metadata, in a set that has its labels
_MOST_PICTURES_BESIDE = 20  # a repository's figures


class Member(NamedTuple):
    """Where one picture lies."""

    file: str
    version: tuple[Any, ...]  # the tar's stamp
    name: str
    offset: int
    size: int

    def __str__(self) -> str:
        return f"{self.name} in {self.file}"


def find(input: Input) -> list[str] | None:
    """The tars. Among pictures they count only if they are numbered, since an archive often stays beside its files."""
    tree = input.tree
    paths = [path for path in tree.files({".tar", ".gz", ".tgz"}) if TAR_NAME.fullmatch(path)]
    are_numbered = all(re.search(r"[-_/]\d{2,}\.", f"/{path}") for path in paths)
    is_alone = not tree.pictures or (are_numbered and len(tree.pictures) <= _MOST_PICTURES_BESIDE)
    return paths if paths and (is_alone or input.options.layout == "webdataset") else None


def open_tars(input: Input, paths: list[str]) -> Dataset:
    tree, storage = input.tree, TarStorage(input.tree)

    def stamp(path: str) -> Any:
        return path, tree.stamp(path)

    def examine(batch: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
        return _samples(storage, batch[0])

    found = cached_pass(examine, paths, stamp, subject=tree.place, unit="tars", progress=input.progress, batch_size=1)
    samples = [(path, key, fields) for path, own in zip(paths, found) for key, fields in own]
    versions = {path: tree.stamp(path) for path in paths}
    _refuse_archived_folders(tree, samples)

    # A field is known by its name without the extension, so that `jpg` and `png` images may be mixed.
    is_plain_pair = any(
        sum(extension_of(f".{name}") in IMAGE_EXTENSIONS and "." not in name for name in fields) > 1
        for *_, fields in samples
    )
    rows: list[dict[str, Member]] = []
    for path, key, fields in samples:
        pictures = [name for name in fields if extension_of(f".{name}") in IMAGE_EXTENSIONS]
        rows.append(
            {
                name.rpartition(".")[0] or (name if is_plain_pair else "image"): Member(
                    path, versions[path], f"{key}.{name}", *fields[name]
                )
                for name in pictures
            }
        )
    if not (names := sorted({name for row in rows for name in row})):
        raise UsageError(f"The tars in {tree} hold no pictures.")

    def holds_masks(name: str) -> bool:
        return look_like_masks(storage, [row[name] for row in rows if name in row])

    image, mask = choose_fields(names, input, "member", holds_masks)
    splits: dict[str, list[Record]] = {}
    for (path, key, fields), row in zip(samples, rows):
        if image in row:
            source = f"{TAR_NAME.sub(lambda match: match['stem'], path)}/{key}{extension_of(row[image].name)}"
            block = path if storage.is_read_whole(path) else ""
            record = make_record(source, (row[image], row.get(mask or "")), fields.get(_TARGET), block)
            splits.setdefault(split_in(name_of(path)) or split_in(path) or WHOLE, []).append(record)
        elif row:
            raise UsageError(f"The sample {key} in {tree.url_of(path)} has no {image}, as the others do.")
    has_labels = mask or any(_TARGET in fields for *_, fields in samples)
    others = {name for *_, fields in samples for name in fields if extension_of(f".{name}") not in IMAGE_EXTENSIONS}
    if unread := sorted((others | set(names)) - {image, mask, _TARGET} - (_HARMLESS_FIELDS if has_labels else set())):
        log.warning(f"Passing over these members of the samples in {tree}: {', '.join(unread[:10])}.")
    described = f"WebDataset tars, with the members {' and '.join(filter(None, [image, mask]))}"
    return container_dataset(input, "webdataset", described, storage, splits, paths)


def _samples(storage: "TarStorage", path: str) -> list[tuple[str, dict[str, Any]]]:
    """Each sample's key and fields. A field is its member's offset and size, but `cls` is its number."""
    from webdataset.tariterators import group_by_keys

    url = storage.tree.url_of(path)

    def members(file: IO[bytes]) -> Iterator[dict[str, Any]]:
        with tarfile.TarFile(fileobj=file) as tar:
            for member in tar:
                name = member.name.removeprefix("./")
                if name.startswith("/") or ".." in name.split("/"):
                    raise UsageError(f"{url} holds {name}, which leads out of the dataset. Nothing was read.")
                if member.isreg() and not any(map(is_clutter, name.split("/"))):
                    yield {"fname": name, "data": _field(file, member), "__url__": url}
            # tarfile takes a file that ends at a header for a whole one.
            if file.seek(0, io.SEEK_END) < tar.offset + tarfile.BLOCKSIZE:
                raise tarfile.ReadError("it ends early")

    def grouped(file: IO[bytes]) -> list[tuple[str, dict[str, Any]]]:
        samples = group_by_keys(list(members(file)))
        return [(one["__key__"], {name: one[name] for name in one if not name.startswith("__")}) for one in samples]

    try:
        found = storage.with_tar(path, storage.tree.stamp(path), grouped)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{url} is not a whole tar ({error}). Download or copy it again.") from None
    except ValueError as error:
        raise UsageError(f"{url} is no WebDataset: {str(error.args[0])[:200]}. Unpack it.") from None
    if len({key for key, _ in found}) < len(found):
        raise UsageError(f"{url} is no WebDataset: the members of a sample do not follow each other. Unpack it.")
    return found


def _field(file: IO[bytes], member: tarfile.TarInfo) -> Any:
    if member.size > LARGEST_MEMBER or member.issparse():
        raise ValueError(f"{member.name} is sparse, or over the limit of {LARGEST_MEMBER >> 30} GB")
    if name_of(member.name).partition(".")[2].lower() != _TARGET:
        return member.offset_data, member.size
    file.seek(member.offset_data)
    if not re.fullmatch(rb"\s*-?\d{1,7}\s*", text := file.read(min(member.size, 32))):
        raise ValueError(f"{member.name} holds no class's number")
    return int(text) if int(text) >= 0 else None


def _refuse_archived_folders(tree: Tree, samples: list[tuple[str, str, dict[str, Any]]]) -> None:
    """In a tar of `images/` and `masks/`, or of images and one JSON, each file would be a sample of its own."""
    for path, key, fields in samples:
        has_picture = any(extension_of(f".{name}") in IMAGE_EXTENSIONS for name in fields)
        is_mask = has_picture and any(map(says_only_mask, key.split("/")[:-1]))
        is_mask |= len(fields) == 1 and key.endswith(("_mask", "_label", "_gt"))
        if is_mask or (
            not has_picture and any(name.endswith(("json", "yaml")) for name in fields) and not key.startswith("__")
        ):
            raise UsageError(
                f"{tree.url_of(path)} is an archive of a dataset's folders, not a WebDataset: {key} is a sample of its "
                "own. Unpack it, and give `input` the folder."
            )


@dataclasses.dataclass(frozen=True)
class TarStorage:
    """A `Storage` of `Member`s."""

    tree: Tree

    def with_file(self, file: Member, work: Callable[[IO[bytes]], T]) -> T:
        if self.is_read_whole(file.file):
            return work(io.BytesIO(self._whole(file.file, file.version)[file.offset : file.offset + file.size]))
        return work(io.BytesIO(self.tree.read(file.file, file.offset, file.size)))

    def with_tar(self, path: str, version: tuple[Any, ...], work: Callable[[IO[bytes]], T]) -> T:
        """`work` on a tar, uncompressed."""
        if self.is_read_whole(path):
            return work(io.BytesIO(self._whole(path, version)))
        return self.tree.with_file(path, work)

    def is_read_whole(self, path: str) -> bool:
        """A compressed tar cannot be read from its middle."""
        return extension_of(path) != ".tar" or isinstance(self.tree, ZipTree)

    def stamp(self, file: Member) -> tuple[Any, ...]:
        return (*file.version, file.offset)

    @property
    def place(self) -> str:
        return self.tree.place

    def unreachable_path(self) -> str | None:
        return self.tree.unreachable_path()

    def _whole(self, path: str, version: tuple[Any, ...]) -> bytes:
        def unpacked(file: IO[bytes]) -> tuple[bytes, int]:
            whole = io.BytesIO()
            with contextlib.nullcontext(file) if extension_of(path) == ".tar" else gzip.GzipFile(fileobj=file) as tar:
                while block := tar.read(16 << 20):
                    if whole.tell() + whole.write(block) > LARGEST_BLOCK:
                        raise UsageError(
                            f"{self.tree.url_of(path)} unpacks to over the limit of {LARGEST_BLOCK >> 30} GB for a "
                            "compressed tar. Unzip it to a plain .tar."
                        )
            return whole.getvalue(), whole.tell()

        return BLOCKS.get((self.tree.url, path, version), lambda: self.tree.with_file(path, unpacked))
