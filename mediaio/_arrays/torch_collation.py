"""Teaches torch's `default_collate` our results, without importing torch."""

from __future__ import annotations

import dataclasses
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from mediaio._errors import ArgumentError

_Class = TypeVar("_Class", bound=type)
# Its `default_collate_fn_map` is torch's documented way to add a type.
_COLLATE = "torch.utils.data._utils.collate"
_collators: dict[type, Callable[..., Any]] = {}


def collated(*shared: str) -> Callable[[_Class], _Class]:
    """Makes a batch of a dataclass one of the same class, whose fields are stacked tensors, but for those `shared`."""

    def register(kind: _Class) -> _Class:
        def collate(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
            stacked = (field.name for field in dataclasses.fields(kind) if field.name not in shared)
            fields = {name: _stack(name, [getattr(item, name) for item in batch], collate_fn_map) for name in stacked}
            return kind(**fields, **{name: _same(name, [getattr(item, name) for item in batch]) for name in shared})

        _collators[kind] = collate
        if _COLLATE in sys.modules:
            _register(importlib.import_module(_COLLATE))
        return kind

    return register


def _same(name: str, values: list[Any]) -> Any:
    if len(found := set(values)) > 1:
        raise ArgumentError(f"The items of a batch must have one {name}, but have {sorted(found)}")
    return values[0]


def _stack(name: str, values: list[Any], collators: Any) -> Any:
    if missing := sum(value is None for value in values):
        if missing < len(values):
            raise ArgumentError(f"The items of a batch must all have {name} or all lack it, but {missing} lack it")
        return None
    if hasattr(values[0], "__cuda_array_interface__") and not isinstance(values[0], np.ndarray):
        values = list(map(sys.modules["torch"].from_dlpack, values))
    return sys.modules[_COLLATE].collate(values, collate_fn_map=collators)


def _register(module: ModuleType) -> None:
    module.default_collate_fn_map.update(_collators)


class _LateTorch:
    """An import hook for the one module, as a program may import torch after it has read its frames."""

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != _COLLATE:
            return None
        found = (finder.find_spec(name, *where) for finder in sys.meta_path[sys.meta_path.index(self) + 1 :])
        if (spec := next(filter(None, found), None)) is not None:
            spec.loader = _RegisteringLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _RegisteringLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _register(module)


if _COLLATE not in sys.modules:
    sys.meta_path.insert(0, _LateTorch())
