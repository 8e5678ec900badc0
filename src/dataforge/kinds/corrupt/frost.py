"""The pictures that frost is cut from: the published five, which are downloaded, or a folder of the user's.

The published ones state no author or licence, so dataforge does not ship them.
"""

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING

from dataforge.core.errors import SampleError, UsageError
from dataforge.core.hashing import digest, file_digest
from dataforge.system.locations import cache_folder

if TYPE_CHECKING:
    import numpy as np

URL = "https://raw.githubusercontent.com/bethgelab/imagecorruptions/c959e659c9713837d2acd7ce785a81202d4be799/imagecorruptions/frost"
PUBLISHED = {  # each file's SHA-256
    "frost1.png": "ff9f907860bd7a835d459e32f9d588062b7f61ee267343cc7222b56753a14755",
    "frost2.png": "fe211a89b336999c207a852ce05818d4545d0b57c5beadd824b4cc9d9a9b6137",
    "frost3.png": "2d0d50b4a9bb213f38b024ef7768731bb83cc08d2f26b5766bbc167cdfa0e504",
    "frost4.jpg": "3f8b91ca1a9fa7167b09e773da53f5ae60d0a1fd88f02a783f6e328a72887f6e",
    "frost5.jpg": "5fc6a19df4a429ba68abdcc8f8a4278d4c9f81c9ccafd2c92ab0c8cf8992ebd2",
}
# The package has a sixth picture beside those, which its published scores never drew.
NEVER_DRAWN = "1f92b2f48408748085b68dd81d816ef239f42cef3029c25d041fcb6760fb4f25"
MOST_PIXELS = 100_000_000  # of a folder's pictures together, since every worker holds them all


@dataclasses.dataclass(frozen=True)
class FrostPictures:
    """The files that frost is drawn from, and what a manifest says of them."""

    files: tuple[Path, ...]
    identity: str  # "published", or their number and a hash of their contents

    @functools.lru_cache(maxsize=1)  # noqa: B019 (`apply` loads a kind for each severity, and this holds only paths)
    def load(self) -> "list[np.ndarray]":
        """Each picture as uint8, h x w x 3. Raises `UsageError` for one that is damaged, or for too many."""
        from dataforge.imaging.decode import decode_image

        pictures, pixels = [], 0
        for file in self.files:
            try:
                pictures.append(decode_image(file.read_bytes()).pixels.copy())
            except (OSError, SampleError) as error:
                raise UsageError(f"Cannot read the frost picture {file}: {error}.") from None
            pixels += pictures[-1].size // 3
            if pixels > MOST_PIXELS:
                raise UsageError(
                    f"The pictures in `frost` have over {MOST_PIXELS // 10**6} million pixels together. "
                    "Give fewer, or smaller ones."
                )
        return pictures


def find_frost(folder: Path | None) -> FrostPictures:
    """The pictures in `folder`, or else the published ones. Raises `UsageError` if they cannot be had."""
    return _in_folder(folder) if folder else _downloaded()


def _downloaded() -> FrostPictures:
    from dataforge.system.downloads import download

    remedy = (
        "Frost needs five such pictures. On a machine with a network and the same DATAFORGE_CACHE, run "
        "`dataforge fetch --kind corrupt --suite imagenet-c`. Or give `frost` a folder of them, such as the folder "
        "frost of the package imagecorruptions, or leave frost out with `corruption`."
    )
    url, folder = os.environ.get("DATAFORGE_FROST_URL", URL), cache_folder("frost")
    files = [download(f"{url}/{name}", folder / name, sha256, remedy) for name, sha256 in PUBLISHED.items()]
    return FrostPictures(tuple(files), "published")


def _in_folder(folder: Path) -> FrostPictures:
    from dataforge.system.listing import list_files

    if not folder.is_dir():
        raise UsageError(f"`frost` {folder} is no folder. Give a folder of pictures.")
    try:
        hashes = {folder / name: file_digest(folder / name) for name in list_files(folder)}
    except OSError as error:
        raise UsageError(f"Cannot read `frost` {error.filename}: {error.strerror}.") from None
    if not hashes:
        raise UsageError(f"`frost` {folder} holds no pictures.")
    if set(hashes.values()) - {NEVER_DRAWN} == set(PUBLISHED.values()):
        file_with = {sha256: file for file, sha256 in hashes.items()}
        return FrostPictures(tuple(file_with[sha256] for sha256 in PUBLISHED.values()), "published")
    files = sorted(hashes, key=hashes.__getitem__)  # by content, so that renaming one changes no pixel
    pictures = FrostPictures(tuple(files), f"{len(files)} pictures:{digest(sorted(hashes.values()))[:16]}")
    pictures.load()  # so that a damaged one stops the job before any work
    return pictures
