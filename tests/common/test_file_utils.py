import bz2
import gzip
import lzma
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from allentrain.common.checks import DataError
from allentrain.common.file_utils import cached_path, numbered_lines, write_atomically
from allentrain.common.files.downloads import one_version_of_each_url

TEXT = "one\r\ntwo\u2028é\n".encode()
LINES = [(1, "one\n"), (2, "two\u2028é\n")]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The URL of `tmp_path`, and the list of paths that were downloaded."""
    downloads = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            downloads.append(self.path)
            super().do_GET()

    monkeypatch.setenv("ALLENTRAIN_CACHE_ROOT", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as httpd:
        Thread(target=httpd.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{httpd.server_port}", downloads
        httpd.shutdown()


@pytest.mark.parametrize(
    ("suffix", "compress"), [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]
)
def test_a_compressed_file_reads_as_the_plain_one(tmp_path, suffix, compress):
    path = tmp_path / f"data [1]*.txt{suffix}"
    path.write_bytes(compress(TEXT))
    assert list(numbered_lines(path)) == LINES


def test_a_file_of_a_zip_archive_is_named_after_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("x.txt", TEXT)
        archive.writestr("y.txt", "other")
    assert list(numbered_lines(f"({tmp_path}/a.zip)#x.txt")) == LINES
    with pytest.raises(DataError, match=r"It holds: x\.txt, y\.txt"):
        list(numbered_lines(tmp_path / "a.zip"))


def test_a_truncated_compressed_file_is_an_error(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(TEXT * 100)[:-10])
    with pytest.raises(DataError, match=r"a\.gz: cannot be read"):
        list(numbered_lines(tmp_path / "a.gz"))


def test_a_url_is_downloaded_once_however_many_ask_at_once(tmp_path, server):
    url, downloads = server
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(TEXT))
    with one_version_of_each_url(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda each: list(numbered_lines(each)), [f"{url}/a.txt.gz"] * 4)) == [LINES] * 4
    assert downloads == ["/a.txt.gz"]


def test_a_failed_download_is_not_cached(tmp_path, server):
    url = f"{server[0]}/late.txt"
    with pytest.raises(DataError, match=r"late\.txt: could not be downloaded"):
        cached_path(url)
    (tmp_path / "late.txt").write_bytes(TEXT)
    assert list(numbered_lines(url)) == LINES


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), write_atomically(tmp_path / "a") as temporary:
        temporary.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
