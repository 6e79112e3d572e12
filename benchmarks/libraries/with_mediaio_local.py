"""mediaio on local files: the yardstick for the same files at URLs."""

from benchmarks.libraries.with_mediaio import Reader

__all__ = ["Reader"]
