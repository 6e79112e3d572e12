"""Segment and Group: descriptions of parts of sources."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any

from mediaio._arguments import optional_seconds
from mediaio._convert import normalise
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._index.timeline import bounds
from mediaio._io.redaction import redact
from mediaio._io.source_opening import check_source
from mediaio._public import public
from mediaio.samplers import Sampler


@public
@dataclass(frozen=True, repr=False)
class Segment:
    """A span of a source. It opens nothing, and can be pickled if its source can.

    Times and frame numbers, given or returned, stay those of the whole source.

    Attributes:
        source: Anything that the readers open.
        start: In seconds. By default, the source's start.
        stop: The span ends just before this time. By default, at the source's end.
        sampler: Replaces the sampler of the call or the loader that reads it.
        transforms: Replace theirs. None keeps those, and an empty list leaves the frames as they are.
        extra: Anything of the caller's, such as a label. Loaders hand it back in `batch.extras`.
    """

    source: Any
    start: float | None = None
    stop: float | None = None
    _: KW_ONLY
    sampler: Sampler | None = None
    transforms: Any = None
    extra: Any = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if isinstance(self.source, Segment | Group):
            raise ArgumentTypeError(
                f"A Segment's source can't be a {type(self.source).__name__}; "
                "to change a Segment, use dataclasses.replace(segment, start=..., stop=...)"
            )
        check_source(self.source)
        start, stop = optional_seconds("start", self.start), optional_seconds("stop", self.stop)
        low, high = bounds(start, stop)
        if high < low:
            raise ArgumentError(f"A Segment's stop is a time, not a length, so {stop} can't follow start={start}")
        if self.sampler is not None:
            check_sampler(self.sampler)
        object.__setattr__(self, "start", start)
        object.__setattr__(self, "stop", stop)
        if self.transforms is not None:
            object.__setattr__(self, "transforms", normalise(self.transforms))

    def __repr__(self) -> str:
        others = {name: getattr(self, name) for name in ("start", "stop", "sampler", "transforms", "extra")}
        given = (f"{name}={value!r}" for name, value in others.items() if value is not None)
        return f"Segment({', '.join((_shown(self.source), *given))})"


@public
@dataclass(frozen=True, repr=False)
class Group:
    """Several sources that are one item, such as the cameras of a robot. It opens nothing.

    Attributes:
        parts: A dict of names to sources or Segments.
        extra: Anything of the caller's. Loaders hand it back in `batch.extras`.
    """

    parts: Mapping[str, Any]
    extra: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.parts, Mapping):
            raise ArgumentTypeError(f"parts must be a dict of names to sources, not {type(self.parts).__name__}")
        if not self.parts:
            raise ArgumentError("A Group needs at least one part")
        for name, part in self.parts.items():
            if name is None:
                raise ArgumentTypeError("A Group's parts need names, and None is not one")
            if isinstance(part, Group):
                raise ArgumentTypeError(f"The part {name!r} is a Group; a part is a source or a Segment")
            if not isinstance(part, Segment):
                check_source(part, f"The part {name!r}")
        object.__setattr__(self, "parts", MappingProxyType(dict(self.parts)))

    def __hash__(self) -> int:
        return hash(frozenset(self.parts.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Group, (dict(self.parts), self.extra)

    def __repr__(self) -> str:
        parts = ", ".join(f"{name!r}: {_shown(part)}" for name, part in self.parts.items())
        return f"Group({{{parts}}}{'' if self.extra is None else f', extra={self.extra!r}'})"


def as_segment(piece: object) -> Segment:
    """A plain source stands for the whole of itself."""
    return piece if isinstance(piece, Segment) else Segment(piece)


def check_item(item: object, where: str) -> None:
    """Raise ArgumentTypeError unless it is a source, a Segment or a Group."""
    if not isinstance(item, Segment | Group):
        check_source(item, where)


def check_sampler(sampler: object) -> None:
    if not isinstance(sampler, Sampler):
        raise ArgumentTypeError(f"sampler must be one of mediaio.samplers, such as Uniform(8), not {sampler!r}")


def _shown(source: object) -> str:
    """Neither a URL's credentials nor a whole file's bytes belong in a log."""
    if isinstance(source, str | os.PathLike):
        return repr(redact(os.fsdecode(source)))
    return f"<{type(source).__name__}>" if isinstance(source, bytes | bytearray | Mapping) else repr(source)
