"""`decord.ndarray`: the contexts, and the array that readers return."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mediaio._arrays import foreign_arrays
from mediaio._errors import ArgumentError

__all__ = ["DECORDContext", "NDArray", "array", "cpu", "gpu"]

# DLPack's numbers, which are decord's.
_CPU, _GPU = 1, 2


@dataclass(frozen=True)
class DECORDContext:
    """A device, as `cpu` and `gpu` name it."""

    device_type: int
    device_id: int

    def __repr__(self) -> str:
        return f"{'gpu' if self.device_type == _GPU else 'cpu'}({self.device_id})"

    @property
    def _device(self) -> str:
        return f"cuda:{self.device_id}" if self.device_type == _GPU else "cpu"


def cpu(dev_id: int = 0) -> DECORDContext:
    """The host. The number has no effect."""
    return DECORDContext(_CPU, dev_id)


def gpu(dev_id: int = 0) -> DECORDContext:
    """An NVIDIA GPU."""
    return DECORDContext(_GPU, dev_id)


class NDArray:
    """A NumPy or CuPy array with decord's methods. As in decord, its length is its number of values."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape: tuple[int, ...] = array.shape
        self.dtype: str = array.dtype.name
        self.ctx = self.context = DECORDContext(*map(int, array.__dlpack_device__()))

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """The values on the host. If they are there already, this is no copy."""
        return np.asarray(foreign_arrays.on_host(self._array))

    def to_dlpack(self) -> Any:
        """A DLPack capsule."""
        return self._array.__dlpack__()

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        array = np.asarray(self.asnumpy(), dtype)
        return array.copy() if copy else array

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self._array.__dlpack__(*args, **kwargs)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"<NDArray shape={self.shape}, {self.ctx}>"


def array(arr: Any, ctx: DECORDContext = DECORDContext(_CPU, 0)) -> NDArray:
    """A copy of these values, on the host."""
    if ctx.device_type != _CPU:
        raise ArgumentError("mediaio does not offer decord.nd.array on a GPU; use NDArray(cupy.asarray(values))")
    return NDArray(np.array(arr))
