"""The caller's arrays, from any library, as NumPy or CuPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from mediaio._arrays.cuda_device import device_of, get_gpu
from mediaio._arrays.device import Array
from mediaio._errors import ArgumentError, ArgumentTypeError, warn

_CUDA_DEVICES = (2, 13)  # DLPack's codes for device and managed memory
# Filters and models overshoot a little, which is clipped without a word. Far beyond, the scale must be another.
_OVERSHOOT = 0.25
_WRONG_SCALE = 16.0


def is_array(data: object) -> bool:
    return hasattr(data, "__dlpack_device__") or hasattr(data, "__array__") or hasattr(data, "__array_interface__")


def is_timed(data: object) -> bool:
    """Whether it is `Frames` or `Samples`. A StreamReader's chunk has `pts` too, but is an array itself."""
    return hasattr(data, "pts") and (hasattr(data, "damaged") or not hasattr(data, "shape"))


def as_array(data: Any, what: str) -> tuple[Array, int | None]:
    """A view if there can be one, and the GPU that it is on."""
    if is_timed(data):
        data = data.data
    if not is_array(data):
        raise ArgumentTypeError(f"{what} must be an array of NumPy, CuPy, torch or JAX, not a {type(data).__name__}")
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack_device__"):
        return np.asarray(data), None
    if hasattr(data, "detach"):  # torch exports nothing that has a gradient.
        data = data.detach()
    if "bfloat16" in str(getattr(data, "dtype", "")):  # NumPy can't import it.
        data = data.float() if hasattr(data, "float") else data.astype("float32")
    try:
        kind, number = data.__dlpack_device__()
        if kind not in _CUDA_DEVICES:
            return np.from_dlpack(data), None
        return get_gpu(number).view(data), int(number)
    except (BufferError, TypeError, ValueError) as error:
        raise ArgumentTypeError(f"{what} can't be read as an array: {error}") from error


def on_host(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return array
    with device_of(array.device.id):
        return array.get()


def is_float(array: Array) -> bool:
    return bool(array.dtype.kind == "f" or array.dtype.name == "bfloat16")


def check_floats(array: Array, low: float, what: str) -> None:
    """That the values are numbers, and on the scale from `low` to 1."""
    if not array.size:
        return
    least, most = float(array.min()), float(array.max())
    if not np.isfinite([least, most]).all():
        raise ArgumentError(f"{what} hold NaN or infinity; replace those, as with nan_to_num")
    found = f"{what} go from {least:g} to {most:g}, but floats must go from {low:g} to 1"
    if max(-least, most) > _WRONG_SCALE:
        raise ArgumentError(f"{found}; scale them, or convert them to an integer dtype")
    if low == 0 and (least < -_OVERSHOOT or most > 1 + _OVERSHOOT):
        warn(f"{what} go well outside 0 to 1, and are clipped")
