"""Threads for what may block a loader's planning."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

THREAD_NAME = "mediaio-loader"


class HelperThreads:
    """As many as there are calls at once. Unlike an executor's, they never hold up the interpreter's exit."""

    def __init__(self) -> None:
        self.threads: list[threading.Thread] = []
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle: deque[None] = deque()

    def submit(self, call: Callable[[], None]) -> None:
        """From one thread only. The call must not raise."""
        self._calls.put(call)
        if self._idle:
            return self._idle.pop()
        thread = threading.Thread(target=self._serve, name=THREAD_NAME, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # No more are to be had, so the call waits for one that there is.
            if not self.threads:
                raise
        else:
            self.threads.append(thread)

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            call()
            del call
            self._idle.append(None)

    def dismiss(self) -> None:
        for _ in self.threads:
            self._calls.put(None)
