"""An HTTP server on loopback, whose faults a test scripts."""

import hashlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    target: str
    headers: dict


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files` with ETags and ranges. Each entry of `server.script` changes one answer."""

    def do_GET(self):
        server = self.server
        server.requests.append(Request(self.command, self.path, dict(self.headers)))
        plan = server.always | (server.script.pop(0) if server.script else {})
        path, _, query = self.path.partition("?")
        if "status" in plan:
            return self.answer(plan["status"], plan.get("headers", {}))
        if server.signature is not None and server.signature not in query:
            return self.answer(403, {})
        if path not in server.files:
            return self.answer(404, {})
        body = server.files[path]
        headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'} | plan.get("headers", {})
        if headers["ETag"] and self.headers["If-None-Match"] == headers["ETag"]:
            return self.answer(304, headers)
        is_same = self.headers["If-Range"] in (headers["ETag"], headers.get("Last-Modified"))
        if self.headers["Range"] and not plan.get("no_ranges") and (is_same or plan.get("ignores_if_range")):
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            return self.answer(206, headers, body[start:], plan)
        return self.answer(200, headers, body, plan)

    do_HEAD = do_GET

    def answer(self, status, headers, body=b"", plan=None):
        plan = plan or {}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        body = b"" if self.command == "HEAD" else body[: plan.get("cut")]
        self.server.bytes_sent += len(body)
        size = 1 if "drip" in plan else len(body) or 1
        with suppress(ConnectionError):
            for start in range(0, len(body), size):
                self.wfile.write(body[start : start + size])
                self.server.closing.wait(plan.get("drip", 0))
        if plan.get("stall"):
            self.server.closing.wait()

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.always, self.script, self.requests = {}, {}, [], []
        self.signature, self.bytes_sent, self.closing = None, 0, Event()

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextmanager
def serving(cache, monkeypatch):
    monkeypatch.setenv("ALLENTRAIN_CACHE_ROOT", str(cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Server()
    Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield server
    finally:
        server.stop()
