"""HTTP through urllib3: which pool, proxy, credentials and cookies a request gets, and what its failures mean."""

from __future__ import annotations

import base64
import contextlib
import contextvars
import errno
import functools
import http.client
import logging
import os
import re
import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from http.cookiejar import CookieJar
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit
from urllib.request import Request, getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, InvalidHeader, NewConnectionError

from mediaio._errors import ArgumentError, ArgumentTypeError, SourceError
from mediaio._io.redaction import name_of, redact
from mediaio._io.retrying import RemoteHost, host_named
from mediaio._io.source import failure
from mediaio._io.waiting import Waiter
from mediaio._runtime.fork import PerProcess

OPTIONS = ("headers", "ca_file")
DROPPED = "the connection was dropped before the end of the file"
_REDIRECTS = 10
_HOSTS, _IDLE_CONNECTIONS = 16, 256  # the second for each host
_LEFTOVER = 1 << 16  # Reading this much of an unwanted body is cheaper than a new connection.
_URL_CHARACTERS = "%/:?=&+,;@!$'()*[]~|"
_HARMLESS_HEADERS = {"user-agent", "accept", "accept-language"}
# A NAT gateway forgets an idle connection without a word, and the next request on it would wait out its timeout.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)]
_QUERY = re.compile(r"""\?[^\s'"]*""")

_requesting = contextvars.ContextVar("requesting", default=False)


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


class PoolChoice(NamedTuple):
    """What decides which pool of connections a request may use."""

    proxy: SplitResult | None
    tls: ssl.SSLContext | None


class Reply:
    """A response whose body has yet to be read. One that the server has compressed is decompressed."""

    def __init__(self, url: str, response: urllib3.BaseHTTPResponse, host: RemoteHost, waiter: Waiter) -> None:
        self.url, self.status, self.headers = url, response.status, response.headers
        self.compressed = self.headers.get("Content-Encoding", "").lower() in ("gzip", "br", "deflate", "zstd")
        self.length = None if self.compressed else response.length_remaining
        self._response, self._host, self._waiter = response, host, waiter

    @property
    def answer(self) -> str:
        return f"the server answered {self.status} {http.client.responses.get(self.status, '')}".rstrip()

    @property
    def retry_after(self) -> float:
        with contextlib.suppress(InvalidHeader, ValueError, OverflowError):
            return urllib3.Retry().parse_retry_after(self.headers.get("Retry-After", "0"))
        return 0.0

    def read(self, size: int) -> bytes:
        """What has arrived, up to `size` bytes; nothing only at the announced end."""
        with _judged(self._host, self._waiter, DROPPED), self._waiter.woken_by(self._wake):
            data = self._response.read1(size, decode_content=self.compressed)
        if self._waiter.closed:
            raise failure(self._waiter.name, errno.EBADF)
        self._waiter.touch()
        return data

    def _wake(self) -> None:
        with contextlib.suppress(OSError, ValueError, RuntimeError):  # It may have just ended.
            self._response.shutdown()

    def discard(self) -> None:
        """Skip the rest of the body and keep the connection, if that is cheap."""
        if (self._response.length_remaining or 0) <= _LEFTOVER:
            with contextlib.suppress(HTTPError, OSError):
                self._response.read(_LEFTOVER, decode_content=self.compressed)
        self.close()

    def close(self) -> None:
        """urllib3 has taken the connection back if the body was read to its end."""
        self._response.close()


class HttpClient:
    """Requests on behalf of `url`. Its credentials and the caller's headers go to its origin and no other."""

    def __init__(self, url: str, timeout: float | None, options: Mapping[str, Any]) -> None:
        self.timeout = timeout
        self._headers = _parse_headers(options.get("headers"))
        self._cookies, self._has_cookies = CookieJar(), False
        self._choices: dict[Origin, PoolChoice] = {}
        self._home = None
        if url.startswith(("http://", "https://")):
            parts, self._home = _split(url, ArgumentError)
            self._headers = {**_basic_login(parts, "authorization"), **self._headers}
        self._ca_file = None if options.get("ca_file") is None else os.fsdecode(options["ca_file"])
        if self._ca_file is not None:
            try:
                self._tls()
            except OSError as error:
                raise ArgumentError(f"ca_file {self._ca_file!r} must be a file of PEM certificates: {error}") from None

    def get(self, url: str, headers: Mapping[str, str], waiter: Waiter) -> Reply:
        """Follow redirects and return the last response. Raises Setback for what another try may not meet."""
        for _ in range(_REDIRECTS + 1):
            reply = self._request(url, headers, waiter)
            location = reply.headers.get("Location")
            if reply.status not in (301, 302, 303, 307, 308) or not location:
                return reply
            reply.discard()
            # Headers are decoded as Latin-1, whatever they were.
            url = join(url, quote(location, _URL_CHARACTERS + "#", encoding="latin-1"))
        raise SourceError(f"{waiter.name} redirects more than {_REDIRECTS} times. Check the URL.")

    def upload(self, url: str, method: str, file: BinaryIO, size: int) -> int:
        """Send a whole file and return the status. It is sent only once, so it does not risk an idle connection."""
        origin, address, headers = self._address(url, {"content-length": str(size)})
        with _make_pool(self._choice(origin)) as pool:
            try:
                response = self._send(pool, method, address, headers, file)
            except HTTPError as error:
                raise _cause(error) from None
            response.close()
            return response.status

    def _request(self, url: str, extra: Mapping[str, str], waiter: Waiter) -> Reply:
        origin, address, headers = self._address(url, extra)
        host = host_named(origin)
        sent_at = host.admit()
        with _judged(host, waiter):
            response = self._send(_pools.get()(self._choice(origin)), "GET", address, headers)
        if "Set-Cookie" in response.headers:
            self._cookies.extract_cookies(response, Request(address))  # type: ignore[arg-type]
            self._has_cookies = True
        reply = Reply(url, response, host, waiter)
        try:
            host.judge(reply.status, reply.answer, sent_at, waiter, reply.retry_after if reply.status >= 400 else 0)
        except BaseException:
            reply.discard()
            raise
        return reply

    def _send(
        self, pool: urllib3.PoolManager, method: str, address: str, headers: dict[str, str], body: object = None
    ) -> urllib3.BaseHTTPResponse:
        before = _requesting.set(True)
        try:
            # Redirects and retries are ours: they depend on the origin, on other requests, and on being closed.
            return pool.urlopen(
                method, address, body=body, headers=headers, timeout=self.timeout, redirect=False, retries=False,
                preload_content=False,
            )  # fmt: skip
        finally:
            _requesting.reset(before)

    def _address(self, url: str, extra: Mapping[str, str]) -> tuple[Origin, str, dict[str, str]]:
        """The URL's origin, the URL in ASCII and without its login, and the headers."""
        parts, origin = _split(url, SourceError)
        own = {key: value for key, value in self._headers.items() if origin == self._home or key in _HARMLESS_HEADERS}
        headers = {"user-agent": "mediaio", **_basic_login(parts, "authorization"), **own, **extra}
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        host = (f"[{origin.host}]" if ":" in origin.host else origin.host) + (f":{parts.port}" if parts.port else "")
        address = f"{origin.scheme}://{host}{quote(target, _URL_CHARACTERS, errors='surrogateescape')}"
        if self._has_cookies:
            self._cookies.add_cookie_header(request := Request(address))
            if cookies := request.get_header("Cookie"):
                headers["cookie"] = "; ".join(filter(None, (headers.get("cookie"), cookies)))
        return origin, address, headers

    def _choice(self, origin: Origin) -> PoolChoice:
        if origin not in self._choices:
            self._choices[origin] = PoolChoice(_proxy_for(origin), self._tls() if origin.scheme == "https" else None)
        return self._choices[origin]

    def _tls(self) -> ssl.SSLContext:
        return _tls_context(self._ca_file, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


def _make_pool(choice: PoolChoice) -> urllib3.PoolManager:
    settings: dict[str, Any] = {
        "num_pools": _HOSTS,
        "maxsize": _IDLE_CONNECTIONS,
        "ssl_context": choice.tls,
        "blocksize": 1 << 18,
        "socket_options": [*HTTPConnection.default_socket_options, *_KEEP_ALIVE],
    }
    if choice.proxy is None:
        return urllib3.PoolManager(**settings)
    login = _basic_login(choice.proxy, "Proxy-Authorization")
    return urllib3.ProxyManager(f"http://{choice.proxy.netloc.rpartition('@')[2]}", proxy_headers=login, **settings)


_pools: PerProcess[Callable[[PoolChoice], urllib3.PoolManager]] = PerProcess(lambda: functools.lru_cache(8)(_make_pool))


def _cause(error: BaseException) -> BaseException:
    """The system's error behind urllib3's."""
    while isinstance(error, HTTPError) and (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    timed_out = isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(error, NewConnectionError)
    return TimeoutError() if timed_out else error


@contextlib.contextmanager
def _judged(host: RemoteHost, waiter: Waiter, reason: str = "") -> Iterator[None]:
    """Turns urllib3's errors into a Setback or a public error. They quote the URL, so none stays in its chain."""
    try:
        yield
    except HTTPError as error:
        cause, problem = _cause(error), Exception()
        if waiter.closed:
            problem = failure(waiter.name, errno.EBADF)
        elif isinstance(cause, TimeoutError) and waiter.timeout is not None:
            problem = waiter.timed_out()
        elif isinstance(cause, ssl.SSLCertVerificationError):
            problem = SourceError(
                f"{waiter.name}: the server's certificate is not trusted ({cause.verify_message}). "
                'To trust another authority, pass options={"ca_file": path} or set SSL_CERT_FILE.'
            )
        elif isinstance(error, urllib3.exceptions.DecodeError):
            problem = SourceError(f"{waiter.name}: what the server has compressed is damaged. Download the file.")
        else:
            detail = _QUERY.sub("", redact(str(cause))) or type(cause).__name__
            problem = host.unreachable(reason or f"it could not be fetched ({detail})", cause)
        try:
            raise problem
        finally:
            problem.__context__ = None


def _redact_log(record: logging.LogRecord) -> bool:
    """urllib3 logs each request with its query, which may hold a signature."""
    if _requesting.get():
        record.msg, record.args = _QUERY.sub("", record.getMessage()), ()
    return True


for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(_redact_log)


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
