"""The `shards` argument, with the patterns that WebDataset's users write."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import islice
from typing import Any

from mediaio._errors import ArgumentError, ArgumentTypeError, LimitError
from mediaio._io.local_sources import absolute
from mediaio._io.redaction import redact
from mediaio._io.source_opening import scheme_of

_MOST_SHARDS = 1_000_000
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)(?:\.\.(\d+))?|([^{}]*,[^{}]*))\}")
# WebDataset joins patterns with "::", which in an fsspec URL names a file inside another.
_JOINT = re.compile(r"(?<=\.tar)::")


def shard_names(shards: Any) -> list[str]:
    """Absolute paths and URLs."""
    given = [shards] if isinstance(shards, str | os.PathLike) else shards
    if not isinstance(given, Iterable) or isinstance(given, bytes | Set | Mapping) or hasattr(given, "read"):
        raise ArgumentTypeError(
            f"shards must be a path, a URL, a pattern or a list of them, not {type(given).__name__}"
        )
    names = [*islice((name for pattern in given for name in _names(pattern)), _MOST_SHARDS + 1)]
    if len(names) > _MOST_SHARDS:
        raise LimitError(f"shards names more than {_MOST_SHARDS:,} files; check the pattern")
    if not names:
        raise ArgumentError("shards is empty; check the list, or the pattern that made it")
    return [name if scheme_of(name) else absolute(name) for name in names]


def _names(pattern: object) -> Iterator[str]:
    if not isinstance(pattern, str | os.PathLike):
        raise ArgumentTypeError(f"A shard is named by a path or a URL, not by a {type(pattern).__name__}")
    text = os.fsdecode(pattern)
    if text.startswith("pipe:"):
        raise ArgumentError(
            f"{redact(text)!r} is a command, whose output can't be read in place; pass the shard's own path or URL"
        )
    if os.path.isdir(text):
        raise ArgumentError(f"{text!r} is a directory; pass a pattern, such as {os.path.join(text, '*.tar')!r}")
    if os.path.exists(text):
        yield text
        return
    for part in [text] if text.startswith("zip://") else _JOINT.split(text):
        for name in _expanded(part):
            is_pattern = scheme_of(name) is None and glob.has_magic(name) and not os.path.exists(name)
            yield from (sorted(glob.glob(name, recursive=True)) if is_pattern else ()) or [name]


def _expanded(pattern: str) -> Iterator[str]:
    """As a shell expands {000..127} and {train,val}."""
    if (match := _BRACES.search(pattern)) is None:
        yield pattern
        return
    first, last, stride, listed = match.groups()
    choices: Iterable[str]
    if listed is not None:
        choices = listed.split(",")
    else:
        width = max(len(first), len(last)) if any(end[0] == "0" != end for end in (first, last)) else 0
        sign = 1 if int(first) <= int(last) else -1
        choices = (f"{n:0{width}}" for n in range(int(first), int(last) + sign, sign * (int(stride or 1) or 1)))
    names = (
        name for choice in choices for name in _expanded(pattern[: match.start()] + choice + pattern[match.end() :])
    )
    # Inner braces are expanded first, which repeats the other choices of the outer ones.
    yield from dict.fromkeys(islice(names, _MOST_SHARDS + 1)) if "{" in pattern[: match.start()] else names
