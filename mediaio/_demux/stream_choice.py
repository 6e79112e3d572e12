"""Which of a container's streams to read."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from mediaio._errors import ArgumentTypeError, NoSuchStreamError
from mediaio_ext.demux.stream_header import StreamHeader


def default_stream(headers: Sequence[StreamHeader], media_type: str) -> StreamHeader | None:
    """The first stream of a type that is marked as the default, or else the first. Cover art is not video."""
    candidates = [header for header in headers if header.media_type == media_type and not header.attached_picture]
    # A stream in a codec that FFmpeg has no name for can't be decoded, so any other is a better guess.
    return min(candidates, key=lambda header: (header.codec == "unknown", not header.default), default=None)


def best_stream(headers: Sequence[StreamHeader], media_type: str) -> StreamHeader | None:
    """FFmpeg's choice among probed streams, which other libraries take: of equals, the one with the higher bit rate."""
    best = [header for header in headers if header.best and header.codec != "unknown"]
    return default_stream(best, media_type) or default_stream(headers, media_type)


def choose_stream(headers: Sequence[StreamHeader], media_type: str, stream: int | None, name: str) -> StreamHeader:
    """The stream with the container's index `stream`, or the default one, which must be of `media_type`."""
    if stream is None:
        if (header := default_stream(headers, media_type)) is not None:
            return header
        covers = [header.index for header in headers if header.media_type == media_type]
        hint = f" To read the cover art, pass stream={covers[0]}." if covers else ""
        raise NoSuchStreamError(f"{name} has no {media_type} stream. {_listing(headers)}{hint}")
    if isinstance(stream, bool) or not hasattr(stream, "__index__") or np.ndim(stream):
        raise ArgumentTypeError(f"stream must be a stream's index or None, not {stream!r}.")
    index = operator.index(stream)
    if not 0 <= index < len(headers):
        raise NoSuchStreamError(f"{name} has no stream {index}. {_listing(headers)}")
    if headers[index].media_type != media_type:
        raise NoSuchStreamError(f"Stream {index} of {name} is not {media_type}. {_listing(headers)}")
    return headers[index]


def _listing(headers: Sequence[StreamHeader]) -> str:
    entries = [
        f"{header.index}: {'cover art' if header.attached_picture else header.media_type} ({header.codec})"
        for header in headers
    ]
    return f"Its streams are {', '.join(entries)}." if entries else "It has no streams at all."
