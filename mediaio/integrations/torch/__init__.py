"""mediaio's classes with torch tensors in place of arrays."""

from mediaio.integrations.torch._reader import StreamReader

__all__ = ["StreamReader"]
