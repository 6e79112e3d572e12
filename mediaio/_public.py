"""Marks the classes that users import from mediaio and may pickle."""

from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(kind: _Class) -> _Class:
    """Have pickles name the class where users import it from, so that its private module is free to move."""
    kind.__module__ = "mediaio"
    return kind


def public_in_cuda(kind: _Class) -> _Class:
    kind.__module__ = "mediaio.cuda"
    return kind
