"""Real servers on the loopback interface, which count what they send and can be told to misbehave."""

from __future__ import annotations

import contextlib
import os
import re
import select
import socket
import ssl
import subprocess
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]  # with names in lower case
    time: float


Answer = tuple[int, bytes, dict[str, str]]


@dataclass(frozen=True)
class Certificate:
    """A self-signed certificate for 127.0.0.1. `path` is also the ca_file that trusts it."""

    path: Path
    key: Path

    @classmethod
    def make(cls, folder: Path) -> Certificate:
        made = cls(folder / "certificate.pem", folder / "key.pem")
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", str(made.path), "-keyout", str(made.key)]
        subprocess.run([*command.split(), *names], check=True, capture_output=True)
        return made


class WebServer:
    """Serves `files`, a dict from names to bytes. Use it in a `with`. Its attributes may be changed as it runs.

    It also acts as a proxy: it answers a request for a whole URL itself, and tunnels CONNECT to loopback ports.
    """

    def __init__(self, files: dict[str, bytes], *, ranges: bool = True, certificate: Certificate | None = None) -> None:
        self.files = files
        self.ranges = ranges
        self.redirects: dict[str, str] = {}
        self.authorization: str | None = None  # the header that every request must have
        self.statuses: list[int] = []  # answers for the next requests
        self.rule: Callable[[Request], Answer | None] = lambda _: None  # may answer with a status, body and headers
        self.latency = 0.0  # seconds before each answer
        self.speed: float | None = None  # bytes a second, on each connection
        self.chunked = False  # send no Content-Length
        self.drop_after: int | None = None  # cut every response after this many bytes of its body
        self.drop_at: int | None = None  # never send the byte at this offset or later: hang up instead
        self.stall_at: int | None = None  # the same, but go silent
        self.stalled = threading.Event()
        self.requests: list[Request] = []
        self.connections = 0
        self.sockets: set[socket.socket] = set()
        self.bytes_sent = 0
        self.counting = threading.Lock()  # Without the GIL, `+=` from two connections would lose one.
        self.stopping = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self._scheme = "http" if certificate is None else "https"
        if certificate is not None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.path, certificate.key)
            self._server.socket = context.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )

    def url(self, name: str = "", login: str = "") -> str:
        return f"{self._scheme}://{login and login + '@'}127.0.0.1:{self._server.server_port}/{name}"

    def round_trips(self) -> int:
        """The longest chain of requests in which each came a `latency` or more after the one before."""
        count, answered = 0, 0.0
        for arrival in sorted(request.time for request in self.requests):
            if arrival >= answered:
                count, answered = count + 1, arrival + self.latency
        return count

    def __enter__(self) -> WebServer:
        self._environment = mock.patch.dict(os.environ, no_proxy="127.0.0.1")
        self._environment.start()
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self.sockets):  # Clients keep theirs, and the next server may get this port.
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        self._environment.stop()


class _Server(ThreadingHTTPServer):
    owner: WebServer
    block_on_close = False
    request_queue_size = 256

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up and refuse certificates on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def setup(self) -> None:
        super().setup()
        self.owner = self.server.owner
        with self.owner.counting:
            self.owner.connections += 1
        self.owner.sockets.add(self.connection)

    def finish(self) -> None:
        self.owner.sockets.discard(self.connection)
        super().finish()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_CONNECT(self) -> None:
        self._record()
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.send_response(200)
            self.end_headers()
            self.close_connection = True
            other = {far: self.connection, self.connection: far}
            while not self.owner.stopping.is_set():
                for end in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other[end].sendall(data)

    def do_GET(self) -> None:
        request = self._record()
        owner, name = self.owner, unquote(urlsplit(self.path).path[1:])
        if owner.latency:
            time.sleep(owner.latency)
        if (answer := owner.rule(request)) is not None:
            self._answer(answer[0], len(answer[1]), **answer[2])
            self.wfile.write(answer[1])
        elif owner.statuses:
            self._answer(owner.statuses.pop(0))
        elif owner.authorization not in (None, self.headers["Authorization"]):
            self._answer(401)
        elif name in owner.redirects:
            self._answer(302, Location=owner.redirects[name])
        elif name not in owner.files:
            self._answer(404)
        else:
            self._send_file(owner.files[name])

    def _record(self) -> Request:
        headers = {key.lower(): value for key, value in self.headers.items()}
        self.owner.requests.append(request := Request(self.command, self.path, headers, time.monotonic()))
        return request

    def _answer(self, status: int, length: int | None = 0, **headers: str) -> None:
        self.send_response(status)
        self.send_header(*(("Transfer-Encoding", "chunked") if length is None else ("Content-Length", str(length))))
        for key, value in headers.items():
            self.send_header(key.replace("_", "-"), value)
        self.end_headers()

    def _send_file(self, data: bytes) -> None:
        owner, start, stop, status = self.owner, 0, len(data), 200
        headers = {"ETag": f'"{zlib.crc32(data[:4096] + data[-4096:])}"'}
        if owner.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            start, stop, status = int(wanted[1]), min(stop, int(wanted[2] or stop) + 1), 206
            if start >= stop:
                return self._answer(416, Content_Range=f"bytes */{len(data)}")
            headers["Content_Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
        self._answer(status, None if owner.chunked else stop - start, **headers)
        limits = [owner.drop_at, owner.stall_at, None if owner.drop_after is None else start + owner.drop_after]
        end = min([stop, *(limit for limit in limits if limit is not None)])
        began = time.monotonic()
        for offset in range(start, end, 1 << 16):
            part = data[offset : min(end, offset + (1 << 16))]
            if owner.speed is not None:
                time.sleep(max(began + (offset + len(part) - start) / owner.speed - time.monotonic(), 0))
            with owner.counting:
                owner.bytes_sent += len(part)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part) if owner.chunked else part)
        if end < stop:
            self.close_connection = True
            if end == owner.stall_at:
                owner.stalled.set()
                owner.stopping.wait()
        elif owner.chunked:
            self.wfile.write(b"0\r\n\r\n")


@contextlib.contextmanager
def tcp_server(data: bytes, *, stall: bool = False) -> Iterator[str]:
    """The tcp:// URL of a server that sends `data` to its first client, and then hangs up or goes silent."""
    stopping = threading.Event()

    def serve() -> None:
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            client.sendall(data)
            if stall:
                stopping.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            stopping.set()


@dataclass(frozen=True)
class S3:
    client: Any  # boto3's
    options: dict[str, Any]  # mediaio's
    bucket: str = "videos"

    def put(self, key: str, data: bytes) -> str:
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data)
        return f"s3://{self.bucket}/{key}"


@contextlib.contextmanager
def s3_server() -> Iterator[S3]:
    """moto's S3, with one bucket. The environment is set so that no client looks anywhere else for anything."""
    import boto3
    from moto.server import ThreadedMotoServer

    environment = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")} | {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with mock.patch.dict(os.environ, environment, clear=True):
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        try:
            endpoint = os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
            storage = {"endpoint_url": endpoint, "key": "testing", "secret": "testing"}
            s3 = S3(boto3.client("s3", endpoint_url=endpoint), {"storage_options": storage})
            s3.client.create_bucket(Bucket=s3.bucket)
            yield s3
        finally:
            server.stop()
