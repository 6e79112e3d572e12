"""Checks of the arguments that several parts take."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from mediaio._errors import ArgumentError, ArgumentTypeError


def positive(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < 1:
        raise ArgumentError(f"{name} must be at least 1, not {value}")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"seed must be None or a whole number that is not negative, not {seed!r}") from error


def optional_seconds(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise ArgumentTypeError(f"{name} must be a number or None, not {value!r}")
    return float(value)
