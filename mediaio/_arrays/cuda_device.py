"""A CUDA device: its arrays and their fences. Nothing is loaded until one is asked for."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from mediaio._arrays.device import HOST, Array, Device, Fence, Shape, parse_device, too_large
from mediaio._errors import HardwareError
from mediaio._runtime import machine
from mediaio._runtime.fork import PerProcess
from mediaio_ext.core.errors import DriverError

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

_FORK_REMEDY = (
    "CUDA does not survive a fork: start worker processes with 'spawn' or 'forkserver' "
    "(in torch's DataLoader, multiprocessing_context='spawn'), or use device='cpu' in them"
)
_CUPY_REMEDY = "install mediaio's extra cuda12 or cuda13 (`mediaio doctor` says which)"

_lock = threading.Lock()
_gpus: PerProcess[dict[int, Gpu]] | None = None  # made by the process that first uses CUDA


def check_process() -> None:
    if _gpus is not None and _gpus.inherited:
        raise HardwareError(f"this process was forked from one that uses the GPU, and {_FORK_REMEDY}")


def get_device(device: object) -> Device:
    if device == HOST.name:
        return HOST
    on_gpu, number = parse_device(device)
    return get_gpu(number) if on_gpu else HOST


def get_gpu(number: int | None) -> Gpu:
    """The GPU with this number, or the current one."""
    global _gpus
    check_process()
    if _gpus is not None and number in (known := _gpus.get()):
        return known[number]
    cupy = _import_cupy()
    try:
        from mediaio_ext.cuda.driver import Context
    except ImportError:
        raise HardwareError(
            "this mediaio was built for the CPU alone; run `sudo apt-get install libffmpeg-nvenc-dev` and rebuild"
        ) from None
    try:
        number = cupy.cuda.runtime.getDevice() if number is None else number
        with _lock:
            if number not in gpus_in_use():
                count = cupy.cuda.runtime.getDeviceCount()
                if number >= count:
                    raise HardwareError(f"there is no device 'cuda:{number}': this process sees {count} GPUs")
                gpu, _gpus = Gpu(cupy, Context(number)), _gpus or PerProcess(dict)
                _gpus.get()[number] = gpu
            return gpus_in_use()[number]
    except (cupy.cuda.runtime.CUDARuntimeError, DriverError) as error:
        forked = "initializ" in str(error).lower()
        remedy = _FORK_REMEDY if forked else "install NVIDIA's driver (check with nvidia-smi), or use device='cpu'"
        raise HardwareError(f"CUDA can't be used ({error}); {remedy}") from error


def device_of(gpu: int | None) -> AbstractContextManager[Any]:
    """Around all of CuPy's calls, which act on the current device.

    CuPy's own guard ends by setting the device that was current before. On a new thread that is GPU 0, where setting it
    makes a context, for each rank. The driver's stack of contexts touches no other device.
    """
    if gpu is None:
        return nullcontext()
    cuda = _import_cupy().cuda
    guard: AbstractContextManager[Any] = cuda.Device(gpu) if cuda.runtime.getDevice() == gpu else get_gpu(gpu).context
    return guard


def gpus_in_use() -> dict[int, Gpu]:
    return {} if _gpus is None else dict(_gpus.get())


def _import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise HardwareError(f"device='cuda' needs CuPy and NVIDIA's driver; {_CUPY_REMEDY}") from error
    return cupy


class EventFence:
    def __init__(self, gpu: Gpu, events: list[Any]) -> None:
        self._gpu, self._events = gpu, events

    def __del__(self) -> None:
        """CUDA's runtime makes a context on the current device for any call, also for destroying an event."""
        if self._events and not sys.is_finalizing() and not (_gpus and _gpus.inherited):
            with self._gpu.current():
                self._events = []

    def has_passed(self) -> bool:
        if self._events:
            with self._gpu.current():
                self._events = [event for event in self._events if not event.done]
        return not self._events

    def wait(self) -> None:
        if not self.has_passed():
            with self._gpu.current():
                for event in self._events:
                    event.synchronize()
                event, self._events = None, []


def compact_parts(first: Array, second: Array) -> list[tuple[Array, Array]]:
    """Two arrays of one shape, cut along their leading axes until both parts of each pair are compact."""
    if first.flags.c_contiguous and second.flags.c_contiguous:
        return [(first, second)]
    return [parts for i in range(len(first)) for parts in compact_parts(first[i], second[i])]


class Gpu(Device):
    context: Context

    def __init__(self, cupy: Any, context: Context) -> None:
        super().__init__()
        self.name = f"cuda:{context.device}"
        self.context = context
        self._cupy = cupy
        with context:
            self._own_stream = cupy.cuda.Stream(non_blocking=True)

    def current(self) -> Any:
        check_process()
        return device_of(self.context.device)

    def properties(self) -> dict[str, Any]:
        return dict(self._cupy.cuda.runtime.getDeviceProperties(self.context.device))

    def free_memory(self) -> int:
        with self.current():
            return int(self._cupy.cuda.runtime.memGetInfo()[0] + self._cupy.get_default_memory_pool().free_bytes())

    def return_memory(self) -> None:
        """Free what read-ahead left in CuPy's pool."""
        with self.current():
            self._cupy.get_default_memory_pool().free_all_blocks()

    def _read_ahead_limit(self) -> int:
        chosen = machine.megabytes_from_environment("MEDIAIO_GPU_READ_AHEAD_MB")
        return min(4 << 30, self.free_memory() // 4) if chosen is None else chosen

    def empty(self, shape: Shape, dtype: np.dtype[Any], name: str) -> Array:
        try:
            with self.current():
                return self._cupy.empty(shape, dtype)
        except MemoryError:
            raise too_large(name, math.prod(shape) * dtype.itemsize, self.free_memory(), "GPU memory") from None

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def current_streams(self) -> dict[int, object]:
        with self.current():
            stream = self._cupy.cuda.get_current_stream()
            streams = {stream.ptr: stream}
            torch = sys.modules.get("torch")
            if torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized():
                stream = torch.cuda.current_stream(self.context.device)
                streams.setdefault(stream.cuda_stream, stream)
        return streams

    @contextmanager
    def apart(self) -> Iterator[None]:
        with self.current(), self._own_stream:
            yield

    def fence(self, readers: Mapping[int, object] | None = None) -> Fence | None:
        """DLPack does not order freeing: kernels queued by CuPy or torch may still read what the pool hands out."""
        cuda = self._cupy.cuda
        with self.current():
            # The pool keeps each stream's blocks apart, and those of our own never reach the caller.
            if cuda.get_current_stream().ptr == self._own_stream.ptr:
                return None
            streams = {0, *(self.current_streams() if readers is None else readers)}
            events = [cuda.Event(block=True, disable_timing=True) for _ in streams]
            for event, stream in zip(events, streams, strict=True):
                cuda.runtime.eventRecord(event.ptr, stream)
        return EventFence(self, events)

    def copy(self, pairs: list[tuple[Array, Array]]) -> None:
        with self.current():
            stream = self._cupy.cuda.get_current_stream()
            for pair in pairs:
                for destination, source in compact_parts(*pair):
                    destination.data.copy_from_device_async(source.data, source.nbytes, stream)
            stream.synchronize()

    def view(self, out: object) -> Array:
        with self.current():
            return out if isinstance(out, self._cupy.ndarray) else self._cupy.from_dlpack(out)

    def _dlpack_device(self) -> tuple[int, int]:
        return 2, self.context.device
