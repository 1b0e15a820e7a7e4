"""Unpacks a `.tar.gz` that may have come from anyone."""

import gzip
import shutil
import tarfile
import zlib
from pathlib import Path, PureWindowsPath

from allentrain.common import limits
from allentrain.common.checks import DataError

_CHUNK = 2**20


class _Metered(gzip.GzipFile):
    """Refuses to read beyond `end`. tarfile keeps a header in memory, whatever size it claims."""

    end = _CHUNK

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0 or self.tell() + size > self.end:
            raise tarfile.TarError("it has a header or a tail that is far too long")
        return super().read(size)


def unpack(path: Path, folder: Path) -> Path:
    """Only plain files, and only inside the folder."""
    try:
        with _Metered(path) as stream:
            allowed = limits.FREE_ARCHIVE_BYTES + limits.MAX_ARCHIVE_EXPANSION * path.stat().st_size
            room = min(allowed, limits.MAX_ARCHIVE_BYTES)
            with tarfile.open(fileobj=stream, mode="r:") as archive:
                for number, member in enumerate(archive, 1):
                    _check(member, number, room)
                    stream.end = member.offset_data + member.size + _CHUNK  # With room for the next header.
                    if content := archive.extractfile(member):
                        target = folder / member.name
                        target.parent.mkdir(parents=True, exist_ok=True)
                        with target.open("wb") as file:
                            shutil.copyfileobj(content, file, _CHUNK // 2)
            stream.end = room + _CHUNK
            while stream.read(_CHUNK):  # gzip's checksum is compared only at the end.
                pass
    except (tarfile.TarError, OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":")[:200]
        raise DataError(f"this cannot be unpacked as a .tar.gz archive: {cause}.", path) from None
    return folder


def _check(member: tarfile.TarInfo, number: int, room: int) -> None:
    name = PureWindowsPath(member.name)  # The stricter reading: either slash parts it, and it may name a drive.
    if name.anchor or ".." in name.parts:
        raise tarfile.TarError(f"{member.name!r} would be outside its folder")
    if not (member.isfile() or member.isdir()) or member.issparse():
        raise tarfile.TarError(f"{member.name!r} is a link or a special file")
    if number > limits.MAX_ARCHIVE_MEMBERS:
        raise tarfile.TarError(f"it has more than {limits.MAX_ARCHIVE_MEMBERS:,} files")
    if not 0 <= member.size <= room - member.offset_data:
        raise tarfile.TarError(f"it would unpack to more than {room:,} bytes")
