"""decord's errors."""

from mediaio._errors import DecodeError, MediaError

DECORDError = MediaError


class DECORDLimitReachedError(DecodeError, RuntimeError):
    """More frames were damaged than `fault_tol` allows."""
