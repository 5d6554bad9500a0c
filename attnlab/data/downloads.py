"""The files of the known sets: from ATTNLAB_DATA, or else downloaded once and checked."""

import os
import shutil
import tarfile
import urllib.parse
import zipfile
from pathlib import Path

from attnlab.data.addresses import DOWNLOADS, HOST
from attnlab.storage import cache_directory, cached
from configs.errors import UserError


def local_copy(name: str) -> Path | None:
    """The file `name` under ATTNLAB_DATA, if it is there."""
    path = Path(os.environ.get("ATTNLAB_DATA", "")).expanduser() / name
    return path if os.environ.get("ATTNLAB_DATA") and path.is_file() else None


def locate(name: str) -> Path:
    """Where the file that `DOWNLOADS` calls `name` is on this machine, after downloading it if need be."""
    if local := local_copy(name):
        return local
    download = DOWNLOADS[name]
    if not download.member:
        return _download(name)
    file_name = Path(download.member).name

    def extract(directory: Path) -> None:
        _extract(_download(name), download.member, directory / file_name)

    # pooch would extract in place, and take a file that was cut short for a whole one ever after.
    return cached("downloads", download, extract) / file_name


def _download(name: str) -> Path:
    import pooch  # Slow to import, and rarely needed.

    address = urllib.parse.urljoin(HOST, DOWNLOADS[name].address)
    try:
        return Path(pooch.retrieve(address, DOWNLOADS[name].sha256, path=cache_directory() / "downloads"))
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot download {address}. Set ATTNLAB_DATA to a directory that holds {name}. The cause: {error}"
        ) from None


def _extract(archive_path: Path, member: str, destination: Path) -> None:
    with destination.open("wb") as output:
        if archive_path.suffix == ".zip":
            with zipfile.ZipFile(archive_path) as zipped, zipped.open(member) as file:
                shutil.copyfileobj(file, output)
            return
        with tarfile.open(archive_path) as archive:
            for entry in archive:
                if Path(entry.name) == Path(member) and (content := archive.extractfile(entry)):
                    shutil.copyfileobj(content, output)
                    return
    raise UserError(f"{archive_path} does not hold {member}.")
