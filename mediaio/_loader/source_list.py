"""The `sources` argument: a sequence, or a text file with one source on each line."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, islice
from typing import Any, TypeAlias, overload

import numpy as np

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.local_sources import printable
from mediaio._io.redaction import name_of, redact
from mediaio._io.source import SourceOptions, read_pieces
from mediaio._io.source_opening import open_source, scheme_of, unwrapped
from mediaio._io.tar_members import TarMember
from mediaio._read.segments import check_item
from mediaio._types import Indexable

_PIECE = 1 << 18
_LINES_IN_A_CHUNK = 128
_ONE_VIDEO = "To load one video, pass it in a list."
_EXTENSION = r"\.\d?[A-Za-z][A-Za-z\d]{1,3}"
_HAS_EXTENSION = re.compile(r"\.\w{1,8}(?:$|[?#])")
# "a.mp4,dancing" or "a.mp4 17". A URL's own commas and semicolons are followed by more of its path, or by a "=".
_NAME_AND_LABEL = re.compile(rf"""{_EXTENSION}["']?(?:\s*[,;\t][^/=]*|\s[\d\s.,-]+)$""")


class _PackedLines:
    """Lines that take no more memory than their text. A str for each would add 60 bytes to it."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._chunks: list[bytes] = []
        self.count = 0
        while chunk := [*islice(lines, _LINES_IN_A_CHUNK)]:
            self._chunks.append("\n".join(chunk).encode("utf-8", "surrogatepass"))
            self.count += len(chunk)

    def __getitem__(self, number: int) -> str:
        chunk, place = divmod(number, _LINES_IN_A_CHUNK)
        return self._chunks[chunk].split(b"\n", place + 1)[place].decode("utf-8", "surrogatepass")


class Listed(Sequence[str]):
    """The lines of a file. What each one names is settled only when it is needed."""

    def __init__(self, lines: _PackedLines, folder: str | None, prefix: str, numbers: range | None = None) -> None:
        self._lines, self._folder, self._prefix = lines, folder, prefix
        self._numbers = range(lines.count) if numbers is None else numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Listed: ...
    def __getitem__(self, index: int | slice) -> str | Listed:
        if isinstance(index, slice):
            return Listed(self._lines, self._folder, self._prefix, self._numbers[index])
        return self._resolve(self._lines[self._numbers[index]])

    def _resolve(self, line: str) -> str:
        name = _bare(line)
        if scheme_of(self._prefix + name) is not None:
            return self._prefix + name
        # Windows writes backslashes, and macOS keeps accents apart from their letters.
        foreign = (unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))
        paths = [self._prefix + _file_name(text) for text in dict.fromkeys((line, name, *foreign))]
        if self._folder is not None:
            paths += [os.path.join(self._folder, path) for path in paths]
        return next(filter(os.path.exists, paths), self._prefix + _file_name(name))

    def objection(self) -> str | None:
        """Why this is not a plain list. A heading, taken for a missing source, would shift every source's number.

        Only the ends are looked at, as a list may have millions of lines.
        """
        if not self._numbers:
            return None
        head = [self._lines[number] for number in self._numbers[:3]]
        first, last = head[0], self._lines[self._numbers[-1]]
        rows = head[not _looks_like_a_source(first) :]
        if all(not self._names_a_file(line) and self._has_columns(line) for line in (last, *rows)):
            return f"the line {redact(last)!r} has several columns. Read the table yourself, as with `csv`"
        # Behind a URL, only a request could tell a heading from a name.
        has_sources = any(map(_looks_like_a_source, [*head[1:2], last])) and scheme_of(self._prefix) is None
        if has_sources and not _looks_like_a_source(first) and not self._names_a_file(first):
            return f"its first line, {redact(first)!r}, names no file. Remove any heading, or read the list yourself"
        return None

    def _names_a_file(self, line: str) -> bool:
        return os.path.isfile(self._resolve(line))

    def _has_columns(self, line: str) -> bool:
        if _NAME_AND_LABEL.search(line.partition("?")[0]) and not re.search(f"{_EXTENSION}$", _bare(line)):
            return True
        return any(map(self._names_a_file, [*re.split("[,;\t]", line), line.split()[0]]))


def _bare(line: str) -> str:
    name = line.strip()
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'" else name


def _file_name(text: str) -> str:
    """The file whose name has the list's bytes, whatever the locale."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))


def _looks_like_a_source(line: str) -> bool:
    return scheme_of(name := _bare(line)) is not None or bool(_HAS_EXTENSION.search(name))


Items: TypeAlias = "Iterable[Any] | Indexable | str | os.PathLike[str] | None"


def either_name(sources: Items, items: Items) -> Any:
    """The first argument, which may be passed by either name."""
    if (sources is None) == (items is None):
        raise ArgumentTypeError(
            "pass the sources once: as the first argument, as sources= or as items="
            + (", and not None" if sources is None else "")
        )
    return items if sources is None else sources


def as_sequence(sources: Any, prefix: Any, opening: SourceOptions) -> Sequence[Any]:
    """`opening` serves a list that is itself at a URL."""
    if isinstance(sources, str | os.PathLike):
        listed = Listed(*_read_list(sources, opening), _checked_prefix(prefix))
        if (reason := listed.objection()) is not None:
            raise ArgumentError(
                f"{label(sources, 0)} must have one source on each line and nothing else, but {reason}, "
                "and pass a list of the names."
            )
        return listed
    if prefix is not None:
        raise ArgumentError("prefix goes before the lines of a text file; in a sequence, give each source's whole name")
    if isinstance(unwrapped(sources), str | bytes | bytearray | memoryview) or hasattr(sources, "read"):
        raise ArgumentTypeError(f"sources must be a sequence of sources, or the name of a text file. {_ONE_VIDEO}")
    if isinstance(sources, Set | Mapping):
        raise ArgumentTypeError(
            f"sources must have an order and positions, so pass sorted(...) of this {_kind(sources)}"
        )
    # pandas indexes by label.
    if not (hasattr(sources, "__len__") and hasattr(sources, "__getitem__")) or hasattr(sources, "iloc"):
        if not isinstance(sources, Iterable):
            raise ArgumentTypeError(
                f"sources must be a sequence of sources or the name of a text file, not {_kind(sources)}"
            )
        sources = list(sources)
    _check_items(sources)
    return sources  # type: ignore[no-any-return]


def _check_items(sources: Any) -> None:
    """Those of any other kind of sequence may be costly to fetch, and are checked when they are."""
    if isinstance(sources, np.ndarray):
        if sources.ndim > 1 and sources.dtype.kind in "OUS":
            raise ArgumentTypeError(f"sources is a table of shape {sources.shape}; pass its column of sources")
        sources = sources if sources.dtype.kind == "O" else sources[:1]
    elif type(sources) not in (list, tuple):
        return
    sound: set[type] = set()
    for index, item in enumerate(sources):
        if type(item) not in sound:
            check_item(item, f"sources[{index}]")
            if not isinstance(item, Mapping):
                sound.add(type(item))


def label(source: object, index: int) -> str:
    """What to call a source that may not open. It holds no credentials."""
    source = unwrapped(source)
    if isinstance(source, TarMember):
        return str(source)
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


def _read_list(name: Any, opening: SourceOptions) -> tuple[_PackedLines, str | None]:
    """The lines that are not blank, and the list's folder."""
    if os.path.isdir(name):
        raise ArgumentError(f"sources={os.fspath(name)!r} is a directory; pass sorted(Path(...).glob('*.mp4'))")
    if os.fsdecode(name).endswith(".tar"):
        raise ArgumentError(f"{label(name, 0)} is no list of sources; for its samples, pass mediaio.TarShards(...)")
    with contextlib.closing(open_source(name, opening)) as source:
        try:
            lines = _PackedLines(filter(str.strip, chain.from_iterable(_lines_of(read_pieces(source, _PIECE)))))
        except UnicodeError:
            raise ArgumentError(f"{source.name} is not a text file that lists sources. {_ONE_VIDEO}") from None
    return lines, source.path and os.path.dirname(source.path)


def _lines_of(pieces: Iterator[bytes]) -> Iterator[list[str]]:
    """The lines that each piece of a file completes."""
    head, rest = next(pieces, b""), ""
    # Windows PowerShell and Notepad's "Unicode" write UTF-16, which JSON allows too.
    for text in codecs.iterdecode(chain([head], pieces), json.detect_encoding(head), "surrogateescape"):
        if "\0" in text:
            raise UnicodeError
        # Lists that were joined have a mark in the middle. `splitlines` would split at characters that names may hold.
        *lines, rest = (rest + text.replace("\ufeff", "").replace("\r", "\n")).split("\n")
        yield lines
    yield [rest]
