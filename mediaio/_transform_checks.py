"""Checks of the transforms' arguments. Each returns the argument in its one plain form."""

from __future__ import annotations

import math
from typing import Any

from mediaio._errors import ArgumentError, ArgumentTypeError

INTERPOLATIONS = ("bilinear", "bicubic", "nearest", "nearest-exact")
# torchvision also takes Pillow's constants.
_PILLOW = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def _items(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def integer(what: str, value: Any, least: int) -> int:
    number = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(number, bool) or not isinstance(number, int):
        raise ArgumentTypeError(f"{what} must be an integer, not {value!r}")
    if number < least:
        raise ArgumentError(f"{what} must be at least {least}, not {number}")
    return number


def sides(owner: str, value: object) -> tuple[int, ...]:
    """One length or two."""
    items = _items(value)
    if len(items) not in (1, 2):
        raise ArgumentError(f"{owner}'s size must be an integer or (height, width), not {value!r}")
    return tuple(integer(f"{owner}'s size", item, 1) for item in items)


def size(owner: str, value: object) -> tuple[int, int]:
    lengths = sides(owner, value)
    return lengths[0], lengths[-1]


def numbers(what: str, value: object) -> tuple[float, ...]:
    items = _items(value)
    if not items or not all(hasattr(item, "__float__") for item in items):
        raise ArgumentTypeError(f"{what} must be a number or a sequence of numbers, not {value!r}")
    if not all(math.isfinite(item) for item in items):
        raise ArgumentError(f"{what} must be finite, not {value!r}")
    return tuple(float(item) for item in items)


def bounds(what: str, value: object) -> tuple[float, float]:
    pair = numbers(what, value)
    if len(pair) != 2 or not 0 <= pair[0] <= pair[1]:
        raise ArgumentError(f"{what} must be (lowest, highest) and not negative, not {value!r}")
    return pair[0], pair[1]


def probability(what: str, value: object) -> float:
    found = numbers(what, value)
    if len(found) != 1 or not 0 <= found[0] <= 1:
        raise ArgumentError(f"{what} must be a number from 0 to 1, not {value!r}")
    return found[0]


def jitter(what: str, value: object, same: float, least: float, most: float) -> tuple[float, float] | None:
    """A range, from a pair or from a distance to either side of `same`. None if it changes nothing."""
    found = (0.0,) if value is None else numbers(what, value)
    low, high = found if len(found) == 2 else (max(same - found[0], least), same + found[0])
    if len(found) > 2 or not least <= low <= high <= most:
        raise ArgumentError(
            f"{what} must be a number from 0 to {most - same:g}, or (lowest, highest) from {least:g} to {most:g}, "
            f"not {value!r}"
        )
    return None if low == high == same else (low, high)


def interpolation(owner: str, value: object) -> str:
    name = getattr(value, "value", value)
    if isinstance(name, int):
        name = _PILLOW.get(name, name)
    if name not in INTERPOLATIONS:
        raise ArgumentError(f"{owner} has no interpolation {name!r}; use one of {', '.join(INTERPOLATIONS)}")
    return str(name)
