"""Private to decord, but its tracebacks name errors by this path, so programs catch them by it."""

from mediaio.integrations.decord._ffi import base

__all__ = ["base"]
