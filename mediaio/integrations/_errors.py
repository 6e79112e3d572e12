"""mediaio's errors as RuntimeErrors too, which is what callers of torchaudio, TorchCodec and decord catch."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from mediaio import _errors

_Class = TypeVar("_Class", bound=type)

_TWINS = {
    kind: type(kind.__name__, (kind, RuntimeError), {"__module__": __name__})
    for kind in vars(_errors).values()
    if isinstance(kind, type) and issubclass(kind, _errors.MediaError) and not issubclass(kind, RuntimeError)
}
# A DataLoader's workers pickle an error's class, by its name.
globals().update({twin.__name__: twin for twin in _TWINS.values()})


@contextmanager
def runtime_errors() -> Iterator[None]:
    """A block or, as a decorator, a function. An error keeps its builtin base, its fields and its traceback."""
    try:
        yield
    except _errors.MediaError as error:
        error.__class__ = _TWINS.get(type(error), type(error))
        raise


def with_runtime_errors(kind: _Class) -> _Class:
    """Put `runtime_errors` around a class's constructor, indexing and public methods, the inherited ones too."""
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_") or name in ("__init__", "__getitem__"):
            setattr(kind, name, runtime_errors()(method))
    return kind


def not_offered(library: str, remedies: dict[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`, by which these names of a library can be imported, and raise when they are called."""

    @functools.cache
    def stand_in(name: str) -> type:
        if name not in remedies:
            raise AttributeError(f"mediaio's {library} has no attribute {name!r}")

        def refuse(*arguments: object, **options: object) -> None:
            raise NotImplementedError(f"mediaio does not offer {library}.{name}; {remedies[name]}")

        return type(name, (), {"__init__": refuse})

    return stand_in
