"""The files of the known sets: from ATTNLAB_DATA, or else downloaded once and checked."""

import os
import urllib.parse
from pathlib import Path

from attnlab.data.addresses import DOWNLOADS, HOST
from attnlab.storage import cache_directory
from configs.errors import UserError


def local_copy(name: str) -> Path | None:
    path = Path(os.environ.get("ATTNLAB_DATA", "")).expanduser() / name
    return path if os.environ.get("ATTNLAB_DATA") and path.is_file() else None


def locate(name: str) -> Path:
    if local := local_copy(name):
        return local
    import pooch  # Slow to import, and rarely needed.

    address, sha256, member = DOWNLOADS[name]
    address = urllib.parse.urljoin(HOST, address)
    unpack = (pooch.Unzip if address.endswith(".zip") else pooch.Untar)([member]) if member else None
    try:
        found = pooch.retrieve(address, sha256, path=cache_directory() / "downloads", processor=unpack)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot download {address}. Set ATTNLAB_DATA to a directory that holds {name}. The cause: {error}"
        ) from None
    return Path(found[0] if member else found)
