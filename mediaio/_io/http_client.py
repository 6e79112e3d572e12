"""Requests over kept-alive connections, with redirects, credentials, proxies and verified certificates."""

from __future__ import annotations

import base64
import contextlib
import errno
import functools
import http.client
import os
import socket
import ssl
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from mediaio._errors import ArgumentError, ArgumentTypeError, SourceError
from mediaio._io.redaction import name_of
from mediaio._io.source import failure
from mediaio._runtime.fork import PerProcess

OPTIONS = ("headers", "ca_file")
_REDIRECTS = 10
_IDLE_CONNECTIONS = 4
_LEFTOVER = 1 << 16  # Reading this much of an unwanted body is cheaper than a new connection.
_URL_CHARACTERS = "%/:?=&+,;@!$'()*[]~|"
_HARMLESS_HEADERS = {"user-agent", "accept", "accept-language"}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


class Reply:
    """A response whose body has yet to be read."""

    def __init__(
        self, url: str, response: http.client.HTTPResponse, connection: _HttpConnection, pool: _ConnectionPool
    ) -> None:
        self.url = url
        self.status = response.status
        self.headers = response.headers
        self.length = response.length
        self._response = response
        self._connection: _HttpConnection | None = connection
        self._pool = pool

    def read(self, size: int) -> bytes:
        """What has arrived, up to `size` bytes; nothing only at the announced end."""
        data = self._response.read1(size)
        if not data and self._response.length:
            raise http.client.IncompleteRead(b"", self._response.length)
        return data

    def discard(self) -> None:
        """Skip the rest of the body and keep the connection, if that is cheap."""
        if self._response.length is None or self._response.length <= _LEFTOVER:
            with contextlib.suppress(OSError, http.client.HTTPException):
                self._response.read(_LEFTOVER)
        self.close()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            whole = self._response.length == 0 or (self._response.chunked and self._response.isclosed())
            self._response.close()
            self._pool.give_back(connection, reusable=whole and not self._response.will_close)

    __del__ = close


class _HttpConnection:
    def __init__(self, origin: Origin, timeout: float | None, ca_file: str | None) -> None:
        self.origin = origin
        self.prefix = ""  # A proxy is asked for the whole URL.
        self.headers: dict[str, str] = {}
        self.socket: socket.socket | None = None
        self.used = False
        proxy = _proxy_for(origin)
        host, port = (origin.host, origin.port) if proxy is None else (proxy.hostname or "", proxy.port or 80)
        login = {} if proxy is None else _basic_login(proxy, "Proxy-Authorization")
        self.http: http.client.HTTPConnection
        if origin.scheme == "https":
            context = _tls_context(ca_file, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
            self.http = http.client.HTTPSConnection(host, port, timeout=timeout, context=context)
            if proxy is not None:
                self.http.set_tunnel(origin.host, origin.port, login)
        else:
            self.http = http.client.HTTPConnection(host, port, timeout=timeout)
            if proxy is not None:
                target = f"[{origin.host}]" if ":" in origin.host else origin.host
                self.prefix, self.headers = f"http://{target}:{origin.port}", login

    def get(self, target: str, headers: Mapping[str, str]) -> http.client.HTTPResponse:
        self.http.request("GET", self.prefix + target, headers={**headers, **self.headers})
        self.socket = self.http.sock  # http.client forgets it if the response is the connection's last.
        return self.http.getresponse()

    def wake(self) -> None:
        if self.socket is not None:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # SSLSocket's own is not safe during a read.

    def __del__(self) -> None:
        if hasattr(self, "http"):
            self.http.close()


class _ConnectionPool:
    """One process's connections. It needs no lock, since each step is a single list or set operation."""

    def __init__(self) -> None:
        self.idle: dict[Origin, list[_HttpConnection]] = {}
        self.busy: set[_HttpConnection] = set()
        self.closed = False

    def take_idle(self, origin: Origin) -> _HttpConnection | None:
        try:
            return self.idle[origin].pop()
        except LookupError:
            return None

    def give_back(self, connection: _HttpConnection, *, reusable: bool) -> None:
        self.busy.discard(connection)
        idle = self.idle.setdefault(connection.origin, [])
        if reusable and not self.closed and len(idle) < _IDLE_CONNECTIONS:
            connection.used = True
            idle.append(connection)
        else:
            connection.http.close()

    def close(self) -> None:
        self.closed = True
        for origin in list(self.idle):
            while connection := self.take_idle(origin):
                connection.http.close()
        for connection in list(self.busy):
            connection.wake()


class HttpClient:
    """Requests on behalf of `url`. Its credentials and the caller's headers go to its origin and no other."""

    def __init__(self, url: str, timeout: float | None, options: Mapping[str, Any]) -> None:
        self.timeout = timeout
        self._name = name_of(url)
        self._pools = PerProcess(_ConnectionPool)
        self._headers = _parse_headers(options.get("headers"))
        self._home = None
        if url.startswith(("http://", "https://")):
            parts, self._home = _split(url, ArgumentError)
            self._headers = {**_basic_login(parts, "authorization"), **self._headers}
        self._ca_file = None if options.get("ca_file") is None else os.fsdecode(options["ca_file"])
        if self._ca_file is not None:
            try:
                _tls_context(self._ca_file, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
            except OSError as error:
                raise ArgumentError(f"ca_file {self._ca_file!r} must be a file of PEM certificates: {error}") from None

    def get(self, url: str, headers: Mapping[str, str]) -> Reply:
        """Follow redirects and return the last response, whatever its status. Network errors are http.client's."""
        for _ in range(_REDIRECTS + 1):
            reply = self._request(url, headers)
            location = reply.headers["Location"]
            if reply.status not in (301, 302, 303, 307, 308) or not location:
                return reply
            reply.discard()
            # http.client decodes headers as Latin-1, whatever they were.
            url = join(url, quote(location, _URL_CHARACTERS + "#", encoding="latin-1"))
        raise SourceError(f"{self._name} redirects more than {_REDIRECTS} times. Check the URL.")

    def close(self) -> None:
        """Close the connections, which ends the requests in progress."""
        self._pools.get().close()

    def upload(self, url: str, method: str, file: BinaryIO, size: int) -> int:
        """Send a whole file and return the status. A redirect is not followed."""
        origin, target, headers = self._address(url, {"content-length": str(size)})
        connection = _HttpConnection(origin, self.timeout, self._ca_file)
        with contextlib.closing(connection.http):
            connection.http.blocksize = 1 << 18
            connection.http.request(method, connection.prefix + target, file, {**headers, **connection.headers})
            return connection.http.getresponse().status

    def _address(self, url: str, extra: Mapping[str, str]) -> tuple[Origin, str, dict[str, str]]:
        parts, origin = _split(url, SourceError)
        own = {key: value for key, value in self._headers.items() if origin == self._home or key in _HARMLESS_HEADERS}
        headers = {"user-agent": "mediaio", **_basic_login(parts, "authorization"), **own, **extra}
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return origin, quote(target, _URL_CHARACTERS, errors="surrogateescape"), headers

    def _request(self, url: str, extra: Mapping[str, str]) -> Reply:
        origin, target, headers = self._address(url, extra)
        pool = self._pools.get()
        while not pool.closed:
            connection = pool.take_idle(origin) or _HttpConnection(origin, self.timeout, self._ca_file)
            pool.busy.add(connection)
            try:
                return Reply(url, connection.get(target, headers), connection, pool)
            except BaseException as error:
                pool.give_back(connection, reusable=False)
                # A server may close an idle connection at any time.
                if not (connection.used and isinstance(error, ConnectionError | ssl.SSLError)):
                    raise
        raise failure(self._name, errno.EBADF)


def join(base: str, reference: str) -> str:
    """The URL that a redirect or a playlist at `base` refers to."""
    with contextlib.suppress(ValueError):
        return urljoin(base, reference)
    raise SourceError(f"{name_of(base)} refers to something that is not a valid URL.")


def _split(url: str, kind: type[Exception]) -> tuple[SplitResult, Origin]:
    # urllib's errors quote parts of the URL, which may be parts of a password, so they are not chained.
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme in ("http", "https") and host and host.isprintable() and " " not in host:
            return parts, Origin(parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80))
    raise kind(f'{name_of(url)} is not a valid HTTP URL. In a password, write "/", "?" and "#" as %2F, %3F and %23.')


def _basic_login(parts: SplitResult, header: str) -> dict[str, str]:
    if parts.username is None:
        return {}
    login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {header: f"Basic {base64.b64encode(login).decode()}"}


def _proxy_for(origin: Origin) -> SplitResult | None:
    proxies = getproxies()
    address = proxies.get(origin.scheme) or proxies.get("all")
    if not address or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    address = address if "://" in address else f"http://{address}"
    if not address.startswith("http://"):
        raise SourceError(f"The proxy {name_of(address)} is not an http:// one. Change it, or set no_proxy.")
    return _split(address, SourceError)[0]


def _parse_headers(headers: object) -> dict[str, str]:
    if headers is None:
        return {}
    if isinstance(headers, str):  # FFmpeg's form
        headers = dict(line.partition(":")[::2] for line in headers.splitlines() if line.strip())
    if not isinstance(headers, Mapping):
        raise ArgumentTypeError(f"The headers option must be a dict, not {type(headers).__name__}.")
    parsed = {str(key).strip().lower(): str(value).strip() for key, value in headers.items()}
    for key, value in parsed.items():
        if not (key and (key + value).isascii() and (key + value).isprintable()) or {":", " "} & set(key):
            raise ArgumentError("The headers option must map names to single lines of ASCII text.")
        if key in ("range", "accept-encoding"):
            raise ArgumentError(f"mediaio sets the {key} header itself. Leave it out of the headers option.")
    return parsed


@functools.lru_cache(maxsize=8)
def _tls_context(ca_file: str | None, *environment: str | None) -> ssl.SSLContext:
    """Cached, since loading the system's certificates takes longer than most requests. OpenSSL reads `environment`."""
    return ssl.create_default_context(cafile=ca_file)
