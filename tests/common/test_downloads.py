import base64
import gzip
import hashlib
import io
import os
import time
import zipfile
from email.utils import formatdate
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from allentrain.common import Params
from allentrain.common.checks import DataError
from allentrain.common.file_utils import cached_path, text_lines_from_file
from allentrain.common.files.digests import data_digest
from allentrain.common.files.downloads import entry, http, one_version_of_each_url
from tests import samples
from tests.servers import serving

OLD, NEW = b"0123456789" * 10, b"abcdefghij" * 10
DATED = {"ETag": None, "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}


@pytest.fixture
def server(tmp_path, monkeypatch):
    with serving(tmp_path / "cache", monkeypatch) as server:
        server.files["/a"] = OLD
        yield server


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    return pauses


def read(url):
    return Path(cached_path(url)).read_bytes()


def test_a_slow_download_outlasts_every_timeout(server, monkeypatch):
    monkeypatch.setattr(http, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(http, "CONNECT_SECONDS", 0.5)
    server.always = {"drip": 0.012}
    assert read(f"{server.url}/a") == OLD
    assert len(server.requests) == 1


def test_a_stalled_download_goes_on_from_where_it_stopped(server, monkeypatch):
    monkeypatch.setattr(http, "STALL_SECONDS", 0.3)
    server.script = [{"cut": 30, "stall": True}]
    assert read(f"{server.url}/a") == OLD
    assert server.requests[-1].headers["Range"] == "bytes=30-"


@pytest.mark.parametrize("headers", [{}, DATED])
def test_a_connection_may_break_any_number_of_times_and_no_byte_is_sent_twice(server, headers):
    server.always = {"cut": 7, "headers": headers}
    assert read(f"{server.url}/a") == OLD
    assert server.bytes_sent == len(OLD)


@pytest.mark.parametrize("habit", [{"no_ranges": True}, {"headers": {"ETag": None}}, {"headers": {"ETag": 'W/"1"'}}])
def test_a_download_that_cannot_be_resumed_starts_again(server, habit):
    server.always, server.script = habit, [{"cut": 30}]
    assert read(f"{server.url}/a") == OLD
    assert server.bytes_sent == 30 + len(OLD)


@pytest.mark.parametrize("habit", [{}, {"ignores_if_range": True}])
@pytest.mark.parametrize("content", [OLD, NEW])
def test_a_later_command_resumes_and_never_joins_two_versions(server, habit, content):
    server.always, server.script = habit, [{"cut": 30}, *[{"status": 503}] * len(http.PAUSES)]
    with pytest.raises(DataError, match="503"):
        read(f"{server.url}/a")
    server.files["/a"], server.bytes_sent = content, 0
    assert read(f"{server.url}/a") == content
    assert (server.bytes_sent == 70) == (content == OLD)


@pytest.mark.parametrize("status", [202, 429, 500, 502, 503, 504])
def test_a_busy_server_is_tried_again_when_it_says(server, pauses, status):
    later = formatdate(time.time() + 100, usegmt=True)
    server.script = [{"status": status, "headers": {"Retry-After": when}} for when in ("7", later, "soon")]
    assert read(f"{server.url}/a") == OLD
    assert pauses == [7, pytest.approx(100, abs=20), http.PAUSES[2]]


def test_an_empty_202_is_not_cached(server):
    server.always = {"status": 202}
    with pytest.raises(DataError, match="202 Accepted"):
        read(f"{server.url}/a")
    server.always = {}
    assert read(f"{server.url}/a") == OLD


@pytest.mark.parametrize("headers", [{}, DATED])
def test_an_unchanged_source_is_not_sent_again(server, headers):
    server.always = {"headers": headers}
    assert read(f"{server.url}/a") == read(f"{server.url}/a") == OLD
    assert server.bytes_sent == len(OLD)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {}),
        ({"ETag": None}, {"ETag": None}),
        (DATED, DATED | {"Last-Modified": "Thu, 02 Jan 2020 00:00:00 GMT"}),
        (DATED, DATED | {"Last-Modified": "Tue, 01 Jan 2019 00:00:00 GMT"}),
        [DATED | {"Last-Modified": "Fri, 01 Jan 2100 00:00:00 GMT"}] * 2,
    ],
)
def test_a_changed_source_is_noticed(server, before, after):
    server.always = {"headers": before}
    read(f"{server.url}/a")
    server.always, server.files["/a"] = {"headers": after}, NEW
    assert read(f"{server.url}/a") == NEW


def test_a_redirect_that_leads_elsewhere_is_a_change_whatever_the_etag(server):
    server.files["/b"], server.always = NEW, {"headers": {"ETag": '"1"'}}
    to_a, to_b = ({"status": 302, "headers": {"Location": path}} for path in ("/a", "/b"))
    server.script = [to_a, {}, to_b, {}, to_b]
    assert [read(f"{server.url}/latest"), read(f"{server.url}/latest")] == [OLD, NEW]


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_a_change_is_noticed_in_any_file_system(server, tmp_path, scheme):
    url, digests = f"{scheme}://{tmp_path}/a", []
    for content in (OLD, NEW):
        with fsspec.open(url, "wb") as file:
            file.write(content)
        assert read(url) == content
        digests.append(data_digest(url))
    assert digests == [hashlib.sha256(content).hexdigest() for content in (OLD, NEW)]
    fsspec.filesystem(scheme).rm(url)
    with pytest.raises(DataError, match="could not be downloaded"):
        read(url)


def test_a_file_system_that_is_out_of_reach_gives_the_cached_copy(server, tmp_path, monkeypatch):
    def unreachable(*arguments, **options):
        raise RuntimeError("no endpoint") from ConnectionRefusedError()

    MemoryFileSystem().pipe(url := f"memory://{tmp_path}/a", OLD)
    read(url)
    monkeypatch.setattr(MemoryFileSystem, "info", unreachable)
    assert read(url) == OLD


@pytest.mark.parametrize("is_down", [True, False])
def test_a_server_that_is_out_of_reach_gives_the_cached_copy_and_a_word(server, caplog, pauses, is_down):
    read(f"{server.url}/a")
    server.always = {"status": 503}
    if is_down:
        server.stop()
    assert read(f"{server.url}/a") == OLD
    assert "out of reach" in caplog.text
    assert pauses == ([] if is_down else list(http.PAUSES))


@pytest.mark.parametrize(("status", "message"), [(404, "404 Not Found"), (410, "410"), (403, "may have expired")])
def test_a_refusal_is_not_out_of_reach(server, status, message):
    read(f"{server.url}/a")
    server.always = {"status": status}
    with pytest.raises(DataError, match=message):
        read(f"{server.url}/a")


def test_a_copy_that_is_known_to_be_old_is_never_used(server):
    read(f"{server.url}/a")
    server.files["/a"], server.always = NEW, {"cut": 0}
    with pytest.raises(DataError, match="could not be downloaded"):
        read(f"{server.url}/a")


def test_a_command_asks_once_and_keeps_its_version_while_another_takes_the_new_one(server, monkeypatch):
    with one_version_of_each_url():
        assert read(url := f"{server.url}/a") == OLD
        server.files["/a"] = NEW
        with monkeypatch.context() as another_command:
            another_command.delenv("ALLENTRAIN_COMMAND_ID")
            assert read(url) == NEW
        assert read(url) == OLD
    assert len(server.requests) == 2
    assert read(url) == NEW


def test_versions_that_no_command_reads_are_removed(server, monkeypatch):
    with one_version_of_each_url():
        first = cached_path(f"{server.url}/a")
    monkeypatch.setattr(entry, "PIN_SECONDS", 0)
    server.files["/a"] = NEW
    assert read(f"{server.url}/a") == NEW
    assert not os.path.exists(first)


def test_a_program_that_trains_twice_asks_once_for_each_and_sees_the_change(server, data, tmp_path):
    overrides = {"train_data_path": f"{server.url}/a", "trainer.num_epochs": 1}
    for word in ("first", "second"):
        server.files["/a"] = (data / "train.jsonl").read_bytes().replace(b"Oslo", word.encode())
        model, _ = samples.train(samples.config(data, overrides=overrides), tmp_path / word)
        assert word in model.vocab.get_token_to_index_vocabulary()
    assert len(server.requests) == 2


@pytest.mark.parametrize(("name", "layers"), [("a.txt.gz", 1), ("a.txt.gz", 2), ("a.txt", 1)])
def test_content_encoding_gzip_reads_as_the_plain_file(server, name, layers):
    body = OLD
    for _ in range(layers):
        body = gzip.compress(body)
    server.files[f"/{name}"], server.always = body, {"headers": {"Content-Encoding": "gzip"}, "cut": 20}
    assert list(text_lines_from_file(f"{server.url}/{name}")) == [OLD.decode()]


def test_escapes_reach_the_server_as_typed_and_as_redirected(server):
    target = "/a?prefix=x%2Fy%2fz%7E&sig=a%2Bb%3D&at=1%3A2"
    server.script = [{"status": 307, "headers": {"Location": target}}]
    read(server.url + target)
    assert [request.target for request in server.requests] == [target, target]


def test_a_password_in_the_url_is_sent(server):
    read(server.url.replace("://", "://ada:p%40ss@") + "/a")
    assert server.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"ada:p@ss").decode()


def test_a_chain_that_ends_in_http_is_retried_too(server):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("x.txt", OLD)
    server.files["/a.zip"], server.script = packed.getvalue(), [{"status": 503}]
    assert read(f"zip://x.txt::{server.url}/a.zip") == OLD


def test_a_config_at_a_url_imports_its_siblings(server, tmp_path):
    files = {
        "/configs/main.jsonnet": b"(import 'parts/base.libsonnet') + {note: importstr '../note.txt'}",
        "/configs/parts/base.libsonnet": b"{size: import 'size.json'}",
        "/configs/parts/size.json": b"3",
        "/note.txt": b"hello",
    }
    server.files, server.signature = files, "sig=a/b"
    for name, content in files.items():
        (path := tmp_path / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    for url in (f"{server.url}/configs/main.jsonnet?sig=a/b", f"file://{tmp_path}/configs/main.jsonnet"):
        assert Params.from_file(url).params == {"size": 3, "note": "hello"}


@pytest.mark.parametrize("content", [NEW, b""])
def test_a_copy_with_no_record_serves_only_while_the_source_is_out_of_reach(server, tmp_path, content):
    url = f"{server.url}/a"
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / hashlib.sha256(url.encode()).hexdigest()).write_bytes(content)
    server.always = {"status": 503}
    if content:
        assert read(url) == content
    else:
        with pytest.raises(DataError, match="503"):
            read(url)
    server.always = {}
    assert read(url) == OLD
