"""Downloads over HTTP, by the rules of RFC 9110: validators (8.8), conditions (13) and ranges (14)."""

import gzip
import hashlib
import logging
import netrc
import re
import shutil
import ssl
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import httpx

from allentrain.common.checks import DataError
from allentrain.common.config.credentials import redact
from allentrain.common.file_utils import write_atomically
from allentrain.common.files.downloads.entry import Entry, OutOfReach, Version

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 15.0
STALL_SECONDS = 60.0
"""For each read. The whole download has no limit."""
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)
"""The seconds before each further try. The count starts again whenever a try gets further than any before it."""
LONGEST_RETRY_AFTER = 300.0

_GZIP_SUFFIXES = (".gz", ".tgz")
_GZIP_MAGIC = b"\x1f\x8b"
_NO_CONNECTION = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
_BROKEN_CONNECTION = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)


class _TryAgain(Exception):
    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def refresh(url: str, entry: Entry) -> None:
    """Returns once the entry's latest copy is what the server has."""
    with _client(httpx.URL(url), entry) as client:
        pauses, furthest = iter(PAUSES), 0
        while True:
            try:
                return _try_once(client, url, entry)
            except (_TryAgain, *_NO_CONNECTION, *_BROKEN_CONNECTION) as error:
                failure = error
            reason = str(failure) if isinstance(failure, _TryAgain) else repr(failure)
            if isinstance(failure, _NO_CONNECTION) and entry.latest() is not None:
                raise OutOfReach(reason)  # Whoever works offline should not wait at every URL.
            if _resumable_bytes(entry) > furthest:
                pauses, furthest = iter(PAUSES), _resumable_bytes(entry)
            pause = next(pauses, None)
            asked = getattr(failure, "seconds", 0)
            if asked > LONGEST_RETRY_AFTER:
                raise OutOfReach(f"{reason} It asks to be tried in {asked:.0f} seconds.")
            if pause is None:
                raise OutOfReach(reason)
            logger.info("%s", redact(f"Trying {url} again in {max(pause, asked):.1f} seconds: {reason}"))
            time.sleep(max(pause, asked))


def _client(url: httpx.URL, entry: Entry) -> httpx.Client:
    auth = None
    if not url.userinfo:
        with suppress(OSError, netrc.NetrcParseError):
            auth = httpx.NetRCAuth()
    return httpx.Client(
        auth=auth,
        # Google Cloud unpacks a stored .gz for a client that does not accept gzip. Other files are asked for as they
        # are, since what a server compresses on the way cannot be resumed.
        headers={"Accept-Encoding": "gzip" if entry.suffix in _GZIP_SUFFIXES else "identity"},
        timeout=httpx.Timeout(STALL_SECONDS, connect=CONNECT_SECONDS),
        follow_redirects=True,
        verify=ssl.create_default_context(),  # The system's certificates, which may have a company's own.
    )


def _try_once(client: httpx.Client, url: str, entry: Entry) -> None:
    known = entry.record.version
    offset = _resumable_bytes(entry)
    headers = {}
    if offset:
        headers = {"Range": f"bytes={offset}-", "If-Range": _strong_validator(entry.record.partial_version)}
    elif known.get("etag"):
        headers = {"If-None-Match": known["etag"]}
    elif known and _version(client.head(url)) == known:  # If-Modified-Since would miss an older file that is put back.
        return
    with client.stream("GET", url, headers=headers) as response:
        status = response.status_code
        if status == httpx.codes.NOT_MODIFIED and "If-None-Match" in headers:
            if _place(response) == known["place"]:
                return
            entry.record.version = {}
            raise _TryAgain("it now leads to another file.")
        if offset and status in (httpx.codes.PARTIAL_CONTENT, httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE):
            _check_continues(response, entry, offset)
        else:
            _check_status(response)
            if known and _version(response) == known:
                return
            logger.info("Downloading %s", redact(url))
            entry.begin(_version(response))
        with entry.partial.open("ab") as file:
            file.writelines(response.iter_raw())
    size = _whole_size(response)
    if size not in (None, entry.partial.stat().st_size):
        raise _TryAgain(f"the server sent only a part of {size:,} bytes.")
    _decode(entry, _encoding(response))
    entry.finish()


def _check_status(response: httpx.Response) -> None:
    status = response.status_code
    if status in (httpx.codes.OK, httpx.codes.NON_AUTHORITATIVE_INFORMATION):
        return
    answer = f"the server answered {status} {response.reason_phrase}."
    is_busy = status in (httpx.codes.ACCEPTED, httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
    if is_busy or response.is_server_error:
        raise _TryAgain(answer, _retry_after(response))
    if status in (httpx.codes.BAD_REQUEST, httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        answer += " If the URL has a token or a signature, that may have expired: give a new one."
    raise DataError(f"could not be downloaded: {answer}")


def _check_continues(response: httpx.Response, entry: Entry, offset: int) -> None:
    """Some servers ignore If-Range, and would have one version's end put after another's start."""
    started, sent = entry.record.partial_version, _version(response)
    is_same = all(sent[key] == started[key] for key in sent if sent[key] is not None)
    if not is_same or not response.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
        entry.partial.unlink()
        raise _TryAgain("the server did not go on from where it had stopped.")


def _version(response: httpx.Response) -> Version:
    etag, modified = response.headers.get("ETag"), response.headers.get("Last-Modified")
    changed_at, sent_at = _timestamp(modified), _timestamp(response.headers.get("Date"))
    if etag or changed_at is None or sent_at is None or sent_at <= changed_at:
        modified = None  # The file may change again within the second that it names.
    if not response.is_success or not (etag or modified):
        return {}
    return {
        "etag": etag,
        "modified": modified,
        "size": _whole_size(response),
        "encoding": _encoding(response),
        "place": _place(response),
    }


def _place(response: httpx.Response) -> str:
    """Where the redirects ended. A validator tells apart only the versions of one file."""
    return hashlib.sha256(response.url.path.encode()).hexdigest()


def _strong_validator(version: Version) -> str:
    validator = version.get("etag") or version.get("modified") or ""
    return "" if validator.startswith("W/") else validator


def _resumable_bytes(entry: Entry) -> int:
    if not _strong_validator(entry.record.partial_version) or not entry.partial.exists():
        return 0
    return entry.partial.stat().st_size


def _whole_size(response: httpx.Response) -> int | None:
    is_part = response.status_code == httpx.codes.PARTIAL_CONTENT
    size = re.search(r"\d+$", response.headers.get("Content-Range" if is_part else "Content-Length", ""))
    return int(size[0]) if size else None


def _encoding(response: httpx.Response) -> str:
    return response.headers.get("Content-Encoding", "identity").lower()


def _decode(entry: Entry, encoding: str) -> None:
    """Only gzip is ever asked for. Some servers put other things here, such as UTF-8, which change no byte."""
    if encoding in ("deflate", "br", "zstd", "compress"):
        entry.partial.unlink()
        raise DataError(f"could not be downloaded: the server sent it as {encoding}, which was not asked for.")
    if "gzip" not in encoding:
        return
    with gzip.open(entry.partial) as packed:
        # Servers say this both of a .gz file as it is, and of one that they have compressed again.
        if entry.suffix in _GZIP_SUFFIXES and packed.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
            return
    with write_atomically(entry.partial) as temporary, gzip.open(entry.partial) as packed, temporary.open("wb") as file:
        shutil.copyfileobj(packed, file)


def _retry_after(response: httpx.Response) -> float:
    text = response.headers.get("Retry-After", "")
    if text.isdecimal():
        return float(text)
    return (_timestamp(text) or 0) - time.time()


def _timestamp(text: str | None) -> int | None:
    date = parsedate_tz(text)
    return mktime_tz(date) if date else None
