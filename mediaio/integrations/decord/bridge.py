"""`decord.bridge`: which library's arrays the readers return. As in decord, each thread has its own choice."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mediaio._arrays.foreign_arrays import as_array
from mediaio._errors import ArgumentError
from mediaio.integrations._errors import not_offered
from mediaio.integrations.decord.ndarray import NDArray

__all__ = ["bridge_in", "bridge_out", "reset_bridge", "set_bridge", "use_torch"]

_BRIDGES: dict[str, Callable[[NDArray], Any]] = {
    "native": lambda array: array,
    "torch": lambda array: importlib.import_module("torch").from_dlpack(array),
}
_REMEDY = "the bridges are 'native' and 'torch', and other libraries take a native array through DLPack"

__getattr__ = not_offered("decord.bridge", dict.fromkeys(("use_mxnet", "use_tensorflow", "use_tvm"), _REMEDY))


class _Choice(threading.local):
    name = "native"


_choice = _Choice()


def set_bridge(new_bridge: str) -> None:
    """Choose "native" or "torch"."""
    if new_bridge not in _BRIDGES:
        raise ArgumentError(f"mediaio does not offer the bridge {new_bridge!r}; {_REMEDY}")
    _choice.name = new_bridge


def reset_bridge() -> None:
    """Go back to native arrays."""
    set_bridge("native")


@contextmanager
def use_torch() -> Iterator[None]:
    """Tensors, within a `with` block."""
    before, _choice.name = _choice.name, "torch"
    try:
        yield
    finally:
        _choice.name = before


def bridge_out(native_arr: NDArray) -> Any:
    """An array as the chosen library's, without a copy."""
    return _BRIDGES[_choice.name](native_arr)


def bridge_in(arr: Any) -> NDArray:
    """Any library's array as a native one, without a copy."""
    return NDArray(as_array(arr, "arr")[0])
