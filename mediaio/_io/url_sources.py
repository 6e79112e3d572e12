"""Picks the client for a URL. Each is imported on first use, as is this module: urllib3 and fsspec load slowly."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

from mediaio._errors import ArgumentError
from mediaio._io.local_sources import open_path
from mediaio._io.named_sources import open_live
from mediaio._io.protocol_sources import open_protocol, speaks
from mediaio._io.redaction import name_of
from mediaio._io.source import RemoteStamp, Source

_SESSIONS = {"rtsp": "rtsp", "rtsps": "rtsp", "satip": "rtsp", "rtp": "rtp"}


def open_url(url: str, timeout: float | None, options: Mapping[str, Any], known: RemoteStamp | None = None) -> Source:
    """Open a str that starts with `scheme://`. A stamp that is `known` from an earlier opening saves a request."""
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    url = f"{scheme}://{rest}"
    if scheme == "file":
        return open_path(path_of(url), timeout)
    if scheme in ("http", "https"):
        from mediaio._io.http_client import HttpClient
        from mediaio._io.http_source import open_http

        return open_http(url, HttpClient(url, timeout, options), known)
    if scheme in _SESSIONS:
        return open_live(url, _SESSIONS[scheme], timeout)
    if speaks(scheme):
        return open_protocol(url, timeout, options)
    from mediaio._io.fsspec_source import open_filesystem

    return open_filesystem(url, timeout, options, known)


def path_of(url: str) -> str:
    """The path in a file:// URL."""
    host, slash, path = url.partition("://")[2].partition("/")
    if host not in ("", "localhost"):
        raise ArgumentError(f"{name_of(url)} names a file on another host. A local one is written file:///path.")
    return os.fsdecode(unquote_to_bytes(os.fsencode(slash + path)))
