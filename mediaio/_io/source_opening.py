"""Turns whatever the caller calls a source into bytes that can be read by position."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.local_sources import open_buffer, open_path, printable
from mediaio._io.named_sources import find_demuxer, open_live, open_pictures
from mediaio._io.object_sources import open_object
from mediaio._io.redaction import redact
from mediaio._io.source import Source, SourceOptions
from mediaio._io.tar_members import TarMember, open_member
from mediaio_ext.demux.container import NO_FILE

if TYPE_CHECKING:
    from typing_extensions import Buffer

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


class Readable(Protocol):
    """A binary file object. With `seek` too, it allows random access."""

    def read(self, size: int, /) -> bytes | None: ...


SourceLike: TypeAlias = (
    "str | os.PathLike[str] | os.PathLike[bytes] | Buffer | Readable | Mapping[str, Any] | TarMember"
)


def scheme_of(text: str) -> str | None:
    """The scheme in lower case, or None if `text` is not a URL."""
    match = _SCHEME.match(text)
    return match[1].lower() if match else None


def check_source(source: object, where: str = "") -> None:
    """Raise ArgumentTypeError for what is no source, without opening anything. `where` is the caller's name for it."""
    if isinstance(source, str | os.PathLike | bytes | Source | TarMember) or callable(getattr(source, "read", None)):
        return
    hint = ""
    if isinstance(source, Mapping):
        if (held := unwrapped(source)) is not source:
            return check_source(held, where)
        hint = ' A dict is a source if it has "bytes" or "path", and no other key.'
    elif isinstance(source, tuple | list):
        hint = " To give a source a span or a label, use Segment(source, start, stop, extra=label)."
    elif not isinstance(source, numbers.Number):  # NumPy's numbers are buffers
        with contextlib.suppress(TypeError, ValueError), memoryview(source):  # type: ignore[arg-type]
            return
    raise ArgumentTypeError(
        f"{where and f'{where} is no source. '}A source is a path, a URL, bytes or another buffer, or an object with "
        f"`read`, not {type(source).__name__}.{hint}"
    )


def unwrapped(source: Any) -> Any:
    """The bytes, or else the path, of a dict in which Hugging Face's `datasets` stores a file. Others are unchanged."""
    if isinstance(source, str) or not isinstance(source, Mapping) or not source.keys() <= {"bytes", "path"}:
        return source
    return next((source[key] for key in ("bytes", "path") if source.get(key) is not None), source)


def open_source(source: object, opening: SourceOptions) -> Source:
    """Open a path, a URL, a buffer or a file object."""
    if not isinstance(source, Source):
        given, timeout = source, checked_timeout(opening.timeout)
        source = _open(unwrapped(given), opening.container, opening.options, timeout)
        source.opening = opening
        if isinstance(given, Mapping) and given.get("bytes") is not None and isinstance(given.get("path"), str):
            source.name = redact(printable(given["path"])) if given["path"] else source.name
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
    if isinstance(source, TarMember):
        return open_member(source, open_shard(source, timeout, options or {}), timeout)
    return _open_content(source, timeout)


def open_shard(member: TarMember, timeout: float | None, options: Mapping[str, Any]) -> Source:
    """The shard that holds a member. That takes no request."""
    if scheme_of(member.shard) is None:
        return open_path(member.shard, timeout)
    from mediaio._io.url_sources import open_url

    return open_url(member.shard, timeout, {**member._options, **options}, member._stamp)


def _open_content(source: Any, timeout: float | None) -> Source:
    check_source(source)
    try:
        view = memoryview(source)
    except TypeError:
        pass
    else:
        return open_buffer(view, type(source).__name__, lambda: source if type(source) is bytes else view.tobytes())
    return open_object(source, timeout)


def checked_timeout(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, numbers.Real) or isinstance(timeout, bool):
        raise ArgumentTypeError(f"timeout must be a number of seconds or None, not {timeout!r}.")
    seconds = float(timeout)
    if not seconds > 0:
        raise ArgumentError(f"timeout must be more than 0 seconds, or None to wait for ever, not {timeout!r}.")
    return None if math.isinf(seconds) else seconds
