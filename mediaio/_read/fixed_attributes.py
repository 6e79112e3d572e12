"""Catches an assignment to a reader that would have no effect."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING


class FixedAttributes:
    """Its direct subclasses refuse unknown public attributes. Users' subclasses of those may have any."""

    if not TYPE_CHECKING:  # Type checkers would accept any assignment.

        def __setattr__(self, name: str, value: object) -> None:
            if name[:1] != "_" and FixedAttributes in (kind := type(self)).__bases__ and not hasattr(kind, name):
                if name in inspect.signature(kind).parameters:
                    remedy = f"Options are fixed on opening: pass {name}= to {kind.__name__}()"
                else:
                    remedy = "To keep data of your own on a reader, derive a class from it"
                raise AttributeError(f"{kind.__name__} has no attribute {name!r} to set. {remedy}")
            super().__setattr__(name, value)
