"""Turns whatever the caller calls a source into bytes that can be read by position."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.local_sources import open_buffer, open_path
from mediaio._io.named_sources import find_demuxer, open_live, open_pictures
from mediaio._io.object_sources import open_object
from mediaio._io.source import Source, SourceOptions
from mediaio_ext.demux.container import NO_FILE

if TYPE_CHECKING:
    from typing_extensions import Buffer

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


class Readable(Protocol):
    """A binary file object. With `seek` too, it allows random access."""

    def read(self, size: int, /) -> bytes | None: ...


SourceLike: TypeAlias = "str | os.PathLike[str] | os.PathLike[bytes] | Buffer | Readable"


def scheme_of(text: str) -> str | None:
    """The scheme in lower case, or None if `text` is not a URL."""
    match = _SCHEME.match(text)
    return match[1].lower() if match else None


def open_source(source: object, opening: SourceOptions) -> Source:
    """Open a path, a URL, a buffer or a file object."""
    if not isinstance(source, Source):
        source = _open(source, opening.container, opening.options, checked_timeout(opening.timeout))
        source.opening = opening
    return source


def _open(source: object, container: str | None, options: Mapping[str, Any] | None, timeout: float | None) -> Source:
    if options is not None and not isinstance(options, Mapping):
        raise ArgumentTypeError(f"options must be a dict, not {type(options).__name__}.")
    demuxer, flags = (None, 0) if container is None else find_demuxer(container)

    if isinstance(source, str | os.PathLike):
        text = os.fsdecode(source)
        is_url = isinstance(source, str) and scheme_of(text) is not None
        if demuxer == "image2":
            if not is_url:
                return open_pictures(text, options or {})
        elif demuxer is not None and flags & NO_FILE:
            return open_live(text, demuxer, timeout)
        if is_url:
            from mediaio._io.url_sources import open_url

            return open_url(text, timeout, options or {})
        return open_path(text, timeout)

    if flags & NO_FILE and demuxer != "image2":
        raise ArgumentTypeError(f"container={container!r} takes a str as its source, not {type(source).__name__}.")
    return _open_content(source, timeout)


def _open_content(source: Any, timeout: float | None) -> Source:
    try:
        view = memoryview(source)
    except TypeError:
        pass
    else:
        return open_buffer(view, type(source).__name__, lambda: source if type(source) is bytes else view.tobytes())
    if callable(getattr(source, "read", None)):
        return open_object(source, timeout)
    raise ArgumentTypeError(
        f"A source is a path, a URL, bytes or another buffer, or an object with `read`, not {type(source).__name__}."
    )


def checked_timeout(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, numbers.Real) or isinstance(timeout, bool):
        raise ArgumentTypeError(f"timeout must be a number of seconds or None, not {timeout!r}.")
    seconds = float(timeout)
    if not seconds > 0:
        raise ArgumentError(f"timeout must be more than 0 seconds, or None to wait for ever, not {timeout!r}.")
    return None if math.isinf(seconds) else seconds
