"""The `sources` argument: a sequence, or a text file with one source on each line."""

from __future__ import annotations

import codecs
import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, overload

from mediaio._demux.sources import open_source, scheme_of
from mediaio._demux.sources.local import printable
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._native import name_of

_PIECE = 4 << 20
_ONE_VIDEO = "To load one video, pass it in a list."


class Listed(Sequence[str]):
    """The lines of a file. What each one names is settled only when it is needed."""

    def __init__(self, lines: list[str], folder: str | None, prefix: str) -> None:
        self._lines, self._folder, self._prefix = lines, folder, prefix

    def __len__(self) -> int:
        return len(self._lines)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Listed: ...
    def __getitem__(self, index: int | slice) -> str | Listed:
        if isinstance(index, slice):
            return Listed(self._lines[index], self._folder, self._prefix)
        line = self._lines[index]
        name = line.strip()
        if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'":
            name = name[1:-1]
        line, name = self._prefix + line, self._prefix + name
        if scheme_of(name) is not None:
            return name
        readings = [line, name]
        if self._folder is not None:
            readings += [os.path.join(self._folder, reading) for reading in readings]
        return next(filter(os.path.exists, readings), name)


def as_sequence(sources: Any, prefix: Any, options: Mapping[str, Any] | None, timeout: float | None) -> Sequence[Any]:
    """`options` and `timeout` serve a list that is itself at a URL."""
    if isinstance(sources, str | os.PathLike):
        return Listed(*_read_list(sources, options, timeout), _checked_prefix(prefix))
    if prefix is not None:
        raise ArgumentError("prefix goes before the lines of a text file; in a sequence, give each source's whole name")
    if isinstance(sources, bytes | bytearray | memoryview) or hasattr(sources, "read"):
        raise ArgumentTypeError(f"sources must be a sequence of sources, or the name of a text file. {_ONE_VIDEO}")
    if isinstance(sources, Set | Mapping):
        raise ArgumentTypeError(
            f"sources must have an order and positions, so pass sorted(...) of this {_kind(sources)}"
        )
    # pandas indexes by label.
    if hasattr(sources, "__len__") and hasattr(sources, "__getitem__") and not hasattr(sources, "iloc"):
        return sources  # type: ignore[no-any-return]
    if isinstance(sources, Iterable):
        return list(sources)
    raise ArgumentTypeError(f"sources must be a sequence of sources or the name of a text file, not {_kind(sources)}")


def label(source: object, index: int) -> str:
    """What to call a source that may not open. It holds no credentials."""
    if isinstance(source, str) and scheme_of(source) is not None:
        return name_of(source)
    return printable(os.fsdecode(source)) if isinstance(source, str | os.PathLike) else f"sources[{index}]"


def _checked_prefix(prefix: Any) -> str:
    if not isinstance(prefix, str | os.PathLike | None):
        raise ArgumentTypeError(f"prefix must be a str or a path, not {_kind(prefix)}")
    text = os.fsdecode(prefix or "")
    return os.path.join(text, "") if os.path.isdir(text) else text


def _kind(value: object) -> str:
    return type(value).__name__


def _read_list(name: Any, options: Mapping[str, Any] | None, timeout: float | None) -> tuple[list[str], str | None]:
    """The lines that are not blank, and the list's folder."""
    if os.path.isdir(name):
        raise ArgumentError(f"sources={os.fspath(name)!r} is a directory; pass sorted(Path(...).glob('*.mp4'))")
    with contextlib.closing(open_source(name, timeout=timeout, options=options)) as source:
        data = bytearray()
        while piece := source.content.read(len(data), _PIECE):
            data += piece
            # Windows PowerShell and Notepad's "Unicode" write UTF-16.
            wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            if not wide and b"\0" in bytes(piece):
                raise ArgumentError(f"{source.name} is not a text file that lists sources. {_ONE_VIDEO}")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8", "surrogateescape")
    # Lists that were joined have a mark in the middle. `splitlines` would also split at characters that names may hold.
    lines = text.replace("\ufeff", "").replace("\r", "\n").split("\n")
    return [line for line in lines if line and not line.isspace()], source.path and os.path.dirname(source.path)
