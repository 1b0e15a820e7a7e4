"""Knows files by their first bytes, so that an error names what a file really is."""

import re
from typing import Literal
from zipfile import BadZipFile, ZipFile

from allentrain.common.checks import DataError
from allentrain.common.file_utils import suffixes_of

_EXPORT = "Save its data as CSV, JSON lines or Parquet."
_OTHER_FILES = {
    b"%PDF-": f"a PDF document. {_EXPORT}",
    b"SQLite format 3\0": f"an SQLite database. {_EXPORT}",
    b"ARROW1": f"an Arrow (Feather) file. {_EXPORT}",
    b"\xff\xff\xff\xff": "an Arrow stream, as `datasets` saves. Write it with `to_parquet`.",
    b"\x89HDF": f"an HDF5 file. {_EXPORT}",
    b"\x93NUMPY": f"a NumPy array. {_EXPORT}",
    b"\x80\x04\x95": f"a Python pickle. {_EXPORT}",
    b"\x80\x05\x95": f"a Python pickle. {_EXPORT}",
    b"\x89PNG": "a PNG image.",
    b"\xff\xd8\xff": "a JPEG image.",
    b"{\\rtf": "a document in rich text. Save it as plain text.",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it first.",
    b"Rar!\x1a": "a RAR archive. Unpack it first.",
}
_COMPRESSED = {b"\x1f\x8b": ".gz", b"\xfd7zXZ": ".xz", b"BZh91AY": ".bz2", b"\x28\xb5\x2f\xfd": ".zst"}
_OTHER_TEXTS = {
    r"(?i)\s*<(!doctype html|html)[^\t]*\n": "a web page. If it was downloaded, take the address of the raw file.",
    r"\s*<\?xml [^\t]*\n": f"XML. {_EXPORT}",
    r"version https://git-lfs": "a Git LFS pointer, and not the data. Fetch that with `git lfs pull`.",
    r"(?s).{257}ustar[ \0]": "a tar archive. Unpack it first.",
    r"\udcff\udcfe|\udcfe\udcff": 'UTF-16. Save it as UTF-8, or give "utf-16" as the `encoding` key or as --encoding.',
}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_OPEN_DOCUMENT_SHEET = b"application/vnd.oasis.opendocument.spreadsheet"


def binary_format_of(local: str, path: str, has_member: bool) -> Literal["parquet", "workbook"] | None:
    """`local` is where the file that the user calls `path` is. One that we cannot read is refused."""
    try:
        with open(local, "rb") as file:
            top = file.read(128)
    except OSError as error:
        raise DataError(f"cannot be read: {error}.", path) from None
    if top.startswith(b"PAR1") and (not top.isascii() or b"\x15" in top or b"\0" in top):
        return "parquet"
    if top.startswith(_OLD_OFFICE):
        return "workbook"
    if top.startswith(b"PK\x03\x04"):
        return "workbook" if _OPEN_DOCUMENT_SHEET in top or _is_excel(local, path, has_member) else None
    for start, what in _OTHER_FILES.items():
        if top.startswith(start):
            raise DataError(f"this is {what}", path)
    for start, suffix in _COMPRESSED.items():
        if top.startswith(start) and not suffixes_of(local) & {suffix}:
            raise DataError(f"this is compressed, as a {suffix} file is. Unpack it first.", path)
    return None


def _is_excel(local: str, path: str, has_member: bool) -> bool:
    try:
        with ZipFile(local) as archive:
            names = archive.namelist()
    except BadZipFile:
        raise DataError("this is a zip file or a workbook that is damaged or cut off.", path) from None
    if "xl/workbook.xml" in names or "xl/workbook.bin" in names:
        return True
    if "word/document.xml" in names:
        raise DataError(f"this is a Word document. {_EXPORT}", path)
    if not (has_member or local.endswith(".zip")):
        raise DataError("this is a zip archive. Unpack it, or end its name with .zip.", path)
    return False


def check_is_data(top: str, path: str) -> None:
    """`top` is the start of a file that was opened as text."""
    for pattern, what in _OTHER_TEXTS.items():
        if re.match(pattern, top):
            raise DataError(f"this is {what}", path)
