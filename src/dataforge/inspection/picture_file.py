"""The file that a preview is written to."""

import io
from pathlib import Path

from PIL import Image

from dataforge.core.errors import UsageError
from dataforge.shards.disk_store import DiskStore
from dataforge.shards.owned import OwnedFiles
from dataforge.system.writing import output_folder

_LONGEST_SIDE = {"PNG": 2**31, "JPEG": 65500, "WEBP": 16383}


class PictureFile:
    """Made before any drawing, so that a file that cannot be written or replaced costs no work."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self._name, self._format = path.name, Image.registered_extensions().get(path.suffix.lower(), "")
        if self._format not in _LONGEST_SIDE:
            raise UsageError(f"`output` {path} must end in .png, .jpg or .webp.")
        self._owned = OwnedFiles(DiskStore(output_folder(path.parent)), overwrite=overwrite)
        self._owned.check(path.name)

    def write(self, picture: Image.Image) -> None:
        if max(picture.size) > _LONGEST_SIDE[self._format]:
            raise UsageError(
                f"A sheet of {picture.width}x{picture.height} is too large for {self._format}. Write a .png."
            )
        data = io.BytesIO()
        picture.save(data, self._format, compress_level=1, quality=92)
        self._owned.write(self._name, data.getvalue())
