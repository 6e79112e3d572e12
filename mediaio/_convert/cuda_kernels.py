"""What the CUDA conversions on one device share: the compiled kernels, and memory from CuPy."""

from __future__ import annotations

import re
import threading
from importlib.resources import files
from typing import Any

from mediaio._arrays.cuda_device import device_of
from mediaio._errors import HardwareError, LimitError

_CONVERT = ("numbers.h", "picture.h", "plan.h", "tone.h", "adjust.h", "convert.cu")
KERNELS = {
    "mio_convert": _CONVERT,
    "mio_convert_adjusted": _CONVERT,
    "mio_copy_plane": ("picture.h", "planes.cu"),
    "mio_pack": ("numbers.h", "pack.h", "pack.cu"),
}
_lock = threading.Lock()
_devices: dict[int, Kernels] = {}


def kernel_source(kernel: str = "mio_convert") -> str:
    """The kernel as one text. CuPy's cache of compiled code would not notice a change in an included file."""
    text = "".join((files("mediaio_ext.convert") / "kernels" / name).read_text("ascii") for name in KERNELS[kernel])
    return re.sub(r"^#include .*$", "", text, flags=re.MULTILINE)


class Kernels:
    """One GPU's compiled conversion kernels. Get them from `Kernels.of`."""

    def __init__(self, device: int) -> None:
        import cupy

        self._cupy = cupy
        self._device = device
        with device_of(device):
            # CuPy's pool hands a freed block straight back to the stream that it was taken on, even while that stream
            # still uses it. Blocks taken on this one are freed only when idle, so any stream may use them at once.
            self._stream = cupy.cuda.Stream(non_blocking=True)
        self._kernels: dict[str, Any] = {}

    def function(self, name: str) -> int:
        """A kernel's CUfunction, compiled on first use."""
        with _lock, device_of(self._device):
            if name not in self._kernels:
                try:
                    self._kernels[name] = self._cupy.RawKernel(kernel_source(name), name).kernel
                except Exception as error:
                    raise HardwareError(
                        f"CuPy could not compile mediaio's CUDA kernel ({error}); "
                        "check that CuPy and NVRTC are installed for the driver's version of CUDA"
                    ) from error
            return int(self._kernels[name].ptr)

    @classmethod
    def of(cls, device: int) -> Kernels:
        with _lock:
            if device not in _devices:
                _devices[device] = cls(device)
            return _devices[device]

    def allocate(self, size: int) -> Any:
        with device_of(self._device), self._stream:
            try:
                return self._cupy.cuda.alloc(size)
            except MemoryError as error:
                raise LimitError(f"cuda:{self._device} has no room for {size:,} more bytes; free some") from error

    def allocate_pinned(self, size: int) -> Any:
        """From CuPy's pool, since locking pages takes longer than decoding a frame."""
        with device_of(self._device):
            try:
                return self._cupy.cuda.alloc_pinned_memory(size)
            except self._cupy.cuda.runtime.CUDARuntimeError as error:
                raise LimitError(f"{size:,} more bytes of host memory can't be page-locked ({error})") from error
