"""Where arrays live. This is the host; `cuda_device.py` has the same interface for CUDA."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from mediaio._arrays import host_memory
from mediaio._errors import ArgumentError, ArgumentTypeError, LimitError
from mediaio._runtime import machine
from mediaio._runtime.memory_budget import HOST_BUDGET, Budget, host_limit

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

Array: TypeAlias = Any  # numpy.ndarray or cupy.ndarray
Shape: TypeAlias = tuple[int, ...]

# Asking the system what is free takes longer than a small allocation.
_WORTH_CHECKING = 128 << 20
_DEVICE = re.compile(r"cpu|(cuda)(?::(\d+))?")


def too_large(name: str, size: int, available: int, where: str) -> LimitError:
    return LimitError(
        f"{name}: the request needs {size / 2**30:.2f} GiB, and {available / 2**30:.2f} GiB of {where} is available; "
        "read it in pieces with `chunks`, or ask for fewer or smaller frames"
    )


class Fence(Protocol):
    """The point in other streams' work after which some memory is no longer in use."""

    def has_passed(self) -> bool: ...

    def wait(self) -> None: ...


class Device:
    name = "cpu"
    context: Context | None = None

    def __init__(self, budget: Budget | None = None) -> None:
        self.budget = budget or Budget(self._read_ahead_limit)

    def _read_ahead_limit(self) -> int:
        return host_limit()

    def empty(self, shape: Shape, dtype: np.dtype[Any], name: str) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size > _WORTH_CHECKING and size > (available := machine.available_memory()):
            raise too_large(name, size, available, "memory")
        try:
            return host_memory.empty(shape, dtype)
        except MemoryError:
            raise too_large(name, size, machine.available_memory(), "memory") from None

    def address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0])

    def current_streams(self) -> dict[int, object]:
        """The streams that this thread's frameworks queue work on, by handle, each with what keeps it alive."""
        return {}

    def apart(self) -> AbstractContextManager[None]:
        """Inside, this thread neither waits for the caller's streams nor uses them. Fence its arrays beforehand."""
        return nullcontext()

    def fence(self, readers: Mapping[int, object] | None = None) -> Fence | None:
        """What to wait for before writing to arrays allocated until now, if others may still be using their memory.

        `readers` is another thread's `current_streams`, in place of this one's.
        """
        return None

    def copy(self, pairs: list[tuple[Array, Array]]) -> None:
        """Copy each pair's second array to its first, and wait for that."""
        for destination, source in pairs:
            destination[...] = source

    def view(self, out: object) -> Array:
        if isinstance(out, np.ndarray):
            return out
        # Older NumPy can only make read-only views through DLPack; torch's own view is writable.
        return out.numpy() if hasattr(out, "numpy") else np.from_dlpack(out)  # type: ignore[arg-type]

    def _dlpack_device(self) -> tuple[int, int]:
        return 1, 0

    def writable(self, out: object, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """The caller's array as one of ours, without a copy."""
        wanted = f"a compact, writable {dtype} array of shape {shape} on {self.name}"
        if not hasattr(out, "__dlpack_device__") or type(out).__module__.startswith("jax"):
            raise ArgumentTypeError(f"out= must be {wanted}, not a {type(out).__name__}")
        kind, number = out.__dlpack_device__()
        # Pinned memory (3) is the host's too.
        if ((1, 0) if kind == 3 else (kind, number)) != self._dlpack_device():
            raise ArgumentError(f"out= must be {wanted}, but it is on another device")
        try:
            view = self.view(out)
        except (BufferError, RuntimeError, TypeError) as error:
            raise ArgumentError(f"out= must be {wanted}, but it can't be written to: {error}") from error
        for fault, problem in (
            (view.shape != shape, f"its shape is {view.shape}"),
            (view.dtype != dtype, f"its dtype is {view.dtype}"),
            (not view.flags.c_contiguous, "it is not contiguous"),
            (not getattr(view.flags, "writeable", True), "it is read-only"),
            (self.address(view) % dtype.itemsize != 0, "it is not aligned"),
        ):
            if fault:
                raise ArgumentError(f"out= must be {wanted}, but {problem}")
        return view


HOST = Device(HOST_BUDGET)


def parse_device(device: object) -> tuple[bool, int | None]:
    """Whether it names a GPU, and which one, if it says."""
    found = _DEVICE.fullmatch(str(device))
    if found is None:
        raise ArgumentError(f"device={device!r} is not 'cpu', 'cuda' or 'cuda:N'")
    return found[1] is not None, None if found[2] is None else int(found[2])
