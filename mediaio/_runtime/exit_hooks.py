"""As the interpreter exits, no thread may be inside FFmpeg or the driver while those are unloaded."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable

_stopping = threading.Event()


def stop_at_exit(stop: Callable[[], None]) -> None:
    def hook() -> None:
        _stopping.set()
        stop()

    atexit.register(hook)


def end_thread_if_exiting() -> None:
    """For a caller whose work was stopped. A daemon thread ends silently at exit, and an error would be printed."""
    if _stopping.is_set() and threading.current_thread().daemon:
        raise SystemExit
