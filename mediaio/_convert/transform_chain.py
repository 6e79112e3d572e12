"""The `transforms=` argument, turned into a tuple of mediaio's own transforms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from mediaio import transforms as T
from mediaio._convert.array_format import PEAKS, dtype_name
from mediaio._errors import ArgumentError, ArgumentTypeError

Chain = tuple[T.Transform, ...]


@dataclass(frozen=True)
class ToDtype(T.Transform):
    """What is left of torchvision's scaling casts: values are rounded only once, at the end, so it names a dtype."""

    dtype: str


ToDtype.__module__ = "mediaio._filters.chain"  # its name in pickled readers


_OWN = {getattr(T, name) for name in T.__all__} - {T.Transform} | {ToDtype}
_RANDOM = (
    T.RandomCrop, T.RandomResize, T.RandomResizedCrop, T.RandomHorizontalFlip, T.RandomVerticalFlip, T.ColorJitter,
    T.RandomGrayscale,
)  # fmt: skip
COLOUR_STEPS = (T.ColorJitter, T.Grayscale, T.RandomGrayscale)
# torchvision's transforms that have a twin here, with the attributes that are the twin's arguments.
_TWINS = {
    "Resize": ("size", "interpolation", "max_size", "antialias"),
    "CenterCrop": ("size",),
    "RandomCrop": ("size",),
    "RandomResizedCrop": ("size", "scale", "ratio", "interpolation", "antialias"),
    "RandomHorizontalFlip": ("p",),
    "RandomVerticalFlip": ("p",),
    "RandomResize": ("min_size", "max_size", "interpolation", "antialias"),
    "ColorJitter": ("brightness", "contrast", "saturation", "hue"),
    "Grayscale": ("num_output_channels",),
    "RandomGrayscale": ("p",),
    "Normalize": ("mean", "std"),
}
_WAY_OUT = "apply it to the frames afterwards"


def normalise(transforms: object) -> Chain:
    """Accepts None, one transform or any nesting of lists and Compose, from mediaio or torchvision."""
    return () if transforms is None else tuple(_flatten(transforms))


def is_random(chain: Chain) -> bool:
    return any(isinstance(transform, _RANDOM) for transform in chain)


def implied_dtype(chain: Chain) -> str | None:
    """The dtype that the chain's last cast asks for, if it has one."""
    return next((transform.dtype for transform in reversed(chain) if isinstance(transform, ToDtype)), None)


def _flatten(item: Any) -> Iterator[T.Transform]:
    kind = type(item)
    if kind in _OWN:
        yield item
    # By the exact class, because a subclass may do anything.
    elif kind.__module__.startswith("torchvision.transforms."):
        yield from _from_torchvision(kind.__name__, item)
    elif isinstance(item, type):
        raise ArgumentTypeError(f"transforms holds the class {item.__name__}; pass an instance: {item.__name__}(...)")
    elif isinstance(item, Iterable) and not isinstance(item, str | bytes | set) and not hasattr(item, "shape"):
        for part in item:
            yield from _flatten(part)
    else:
        name = repr(item) if isinstance(item, str) else getattr(item, "__name__", kind.__name__)
        raise ArgumentTypeError(
            f"{name} is not a transform that can run during decoding; use those in mediaio.transforms, or {_WAY_OUT}"
        )


def _from_torchvision(name: str, item: Any) -> Iterator[T.Transform]:
    if name == "Compose":
        yield from _flatten(item.transforms)
    elif name in _TWINS:
        for option in ("padding", "pad_if_needed"):
            if getattr(item, option, None):
                raise ArgumentError(f"torchvision's {name} is supported only without {option}; {_WAY_OUT}")
        yield getattr(T, name)(*(getattr(item, attribute) for attribute in _TWINS[name]))
    elif name in ("ToDtype", "ConvertImageDtype"):
        if not getattr(item, "scale", True):
            raise ArgumentError(f"torchvision's {name} is supported only with scale=True; {_WAY_OUT}")
        if dtype_name(item.dtype) not in PEAKS:
            raise ArgumentError(f"torchvision's {name} is supported only for {', '.join(PEAKS)}, not {item.dtype}")
        yield ToDtype(dtype_name(item.dtype))
    elif name == "ToTensor":
        yield ToDtype("float32")
    elif name not in ("ToImage", "ToPureTensor", "PILToTensor", "Identity"):
        raise ArgumentError(
            f"torchvision's {name} can't run during decoding; {_WAY_OUT}. These can: {', '.join(_TWINS)}, ToDtype"
        )
