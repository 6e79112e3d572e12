"""FFmpeg's text for a filter graph: writing it with the values escaped, and reading it back."""

from __future__ import annotations

import difflib
import numbers
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mediaio._errors import ArgumentTypeError, FilterError
from mediaio._io.ffmpeg_errors import forward_log
from mediaio._io.redaction import redact
from mediaio._public import public
from mediaio_ext.core.errors import FFmpegError

if TYPE_CHECKING:
    from mediaio_ext.filter.graph import LavfiGraph

Description: TypeAlias = "str | Filter | Sequence[Description]"

_NAME = re.compile(r"\w+(@\w+)?", re.ASCII)
_LABEL = re.compile(r"[\w:.-]+", re.ASCII)
# FFmpeg unescapes twice: the graph into filters, then a filter's arguments into values. Each trims white space.
_IN_VALUE = re.compile(r"[\\':=]|\A\s|\s\Z")
_IN_GRAPH = re.compile(r"[\\'\[\],;]|\s\Z")
_QUOTED = r"\\.|'[^']*'?"
_USE = re.compile(rf"\[[^\]]*\]|([\w@]+)\s*(?:=((?:{_QUOTED}|[^\[\],;])*))?", re.DOTALL)
_ARGUMENT = re.compile(rf"\s*(?:([\w/.-]+)\s*=)?((?:{_QUOTED}|[^:])*):?", re.DOTALL)
# These open their file through libavformat, to which "a:b.png" is an address with the protocol "a".
_OPEN_URLS = {"movie", "amovie", "subtitles"}


@public
class Filter:
    """One of FFmpeg's filters, whose values stay text whatever characters they have.

    `a | b` feeds one into the next, and `str` gives FFmpeg's description. A value is a string, a path, a number, a
    bool, or a list, whose items are joined with "|". None leaves an option out.

        Filter("scale", 640, -2) | Filter("drawtext", text="Act 1: it's 100%", fontsize=24)

    drawtext's `text` is drawn as it is. For its `%{...}` sequences, pass `expansion="normal"`.
    """

    __slots__ = ("_text",)

    def __init__(self, name: str, /, *values: Any, **options: Any) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise FilterError(f"{name!r} is not a filter's name; give its options apart, as in Filter('scale', w=640)")
        kind = name.partition("@")[0]
        named = {key: _value(value) for key, value in options.items() if value is not None}
        unnamed = [_value(value) for value in values]
        if kind == "drawtext":
            named.setdefault("expansion", "none")
        if kind in _OPEN_URLS:
            unnamed[:1] = map(_as_file, unnamed[:1])
            named |= {key: _as_file(named[key]) for key in ("filename", "f") if key in named}
        if strange := [key for key in named if not re.fullmatch(r"[\w-]+", key, re.ASCII)]:
            raise FilterError(f"{strange[0]!r} is not the name of an option of {name}")
        arguments = [_escape(_IN_VALUE, value) or "''" for value in unnamed]
        arguments += [f"{key}={_escape(_IN_VALUE, value)}" for key, value in named.items()]
        self._text = f"{name}={_escape(_IN_GRAPH, ':'.join(arguments))}" if arguments else name
        # Only a doubtful filter is tried out, because some open files as they start.
        if _suggestion(self._text):
            parse(self._text)

    @classmethod
    def _of(cls, text: str) -> Filter:
        made = cls.__new__(cls)
        made._text = text
        return made

    def inputs(self, *labels: str) -> Filter:
        """A copy that reads from these labelled links, or from the graph's inputs of these names."""
        return Filter._of(_labels(labels) + self._text)

    def outputs(self, *labels: str) -> Filter:
        """A copy whose outputs have these labels."""
        return Filter._of(self._text + _labels(labels))

    def __or__(self, other: str | Filter) -> Filter:
        return Filter._of(describe([self, other]))

    def __ror__(self, other: str) -> Filter:
        return Filter._of(describe([other, self]))

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Filter {self._text}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Filter) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "description": self._text}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._text = state["description"]


def _value(value: Any) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, Fraction | numbers.Real):
        return str(value)
    if isinstance(value, list | tuple):
        return "|".join(map(_value, value))
    raise ArgumentTypeError(f"a filter's value is a string, a path, a number, a bool or a list of them, not {value!r}")


def _as_file(name: str) -> str:
    return f"file:{name}" if ":" in name and not re.match(r"[A-Za-z][\w+.-]*://", name) else name


def _escape(special: re.Pattern[str], text: str) -> str:
    return special.sub(r"\\\g<0>", text)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)|'([^']*)'?", lambda found: found[1] or found[2], text, flags=re.DOTALL)


def _labels(labels: Sequence[str]) -> str:
    for label in labels:
        if not isinstance(label, str) or not _LABEL.fullmatch(label):
            raise FilterError(f"a label has letters, digits and any of _:.- and {label!r} does not")
    return "".join(f"[{label}]" for label in labels)


def describe(graph: object) -> str:
    """The text of a graph that is given as text, as a Filter, or as a list.

    The items of a list feed one another, unless one ends in a label or is itself a list: then a new chain starts.
    """
    if isinstance(graph, str | Filter):
        text = str(graph)
    elif isinstance(graph, list | tuple):
        text, after_chain = "", False
        for item in graph:
            part, is_chain = describe(item), isinstance(item, list | tuple)
            labelled = re.search(r"\[[^\[\]\\]*\]\s*\Z", text) and part.lstrip().startswith("[")
            text += ("" if not text else ";" if labelled or is_chain or after_chain else ",") + part
            after_chain = is_chain
    else:
        raise ArgumentTypeError(f"a filter graph is a string, a mediaio.Filter or a list of them, not {graph!r}")
    if not text.strip():
        raise FilterError("the filter graph is empty; 'null' passes video through unchanged, and 'anull' audio")
    if "\0" in text:
        raise FilterError(f"the filter graph {text!r} has a NUL character, which FFmpeg can't be given")
    return text


@dataclass(frozen=True)
class Use:
    """A filter as a description uses it. An option that is given by position has no name."""

    name: str
    options: tuple[tuple[str | None, str], ...]


def uses(description: str) -> Iterator[Use]:
    for found in _USE.finditer(description):
        if found[1] and found[1] != "sws_flags":
            arguments = [match for match in _ARGUMENT.finditer(_unescape(found[2] or "")) if match[0]]
            yield Use(found[1].partition("@")[0], tuple((match[1], _unescape(match[2])) for match in arguments))


def _suggestion(description: str) -> str:
    """About the first name that FFmpeg does not know, if there is one."""
    from mediaio_ext.filter.graph import filter_names, option_names

    for use in uses(description):
        if (known := option_names(use.name)) is None:
            return f"There is no filter named {use.name!r}; the nearest are {_nearest(use.name, filter_names())}."
        for key, _ in use.options:
            if key is not None and key.lstrip("/") not in known:
                return f"{use.name} has no option {key!r}; the nearest are {_nearest(key, known)}."
    return ""


def _nearest(name: str, known: list[str]) -> str:
    return ", ".join(map(repr, difflib.get_close_matches(name, set(known), 4, 0)))


def failure(error: FFmpegError, description: str, name: str | None = None) -> FilterError:
    """FFmpeg's last message is often the vaguest, so the earlier ones are given too."""
    earlier = [line for line in forward_log()[-4:] if line.partition(": ")[2] not in error.message]
    reason = "; ".join([*dict.fromkeys(earlier), error.message])
    message = f"the filter graph {description!r} failed: {reason}. {_suggestion(description)}".rstrip()
    error.args = (error.code, redact(error.message))
    error.message = redact(error.message)
    return FilterError(redact(message if name is None else f"{name}: {message}"))


def parse(description: str, name: str | None = None, threads: int = 1) -> LavfiGraph:
    from mediaio_ext.filter.graph import LavfiGraph

    forward_log()
    try:
        return LavfiGraph(os.fsencode(description), threads)
    except FFmpegError as error:
        raise failure(error, description, name) from error
