"""Threads for what may block a loader's planning."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue

THREAD_NAME = "mediaio-loader"

Chore = Callable[[], Callable[[], None]]
"""A call for a helper. It returns one for the planner."""


class HelperThreads:
    """As many as there are calls at once. Unlike an executor's, they never hold up the interpreter's exit."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self.returned: deque[Callable[[], None]] = deque()
        """What they have left for the planner to do. They `wake` it for each."""
        self.threads: list[threading.Thread] = []
        self._calls: SimpleQueue[Chore | None] = SimpleQueue()
        self._idle: deque[None] = deque()

    def submit(self, call: Chore) -> None:
        """From the planner only, which is also left to raise what the call raises."""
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
            try:
                self.returned.append(call())
            except BaseException as error:
                self.returned.append(partial(_raise, error))
            del call
            self._idle.append(None)
            self._wake()
        self.returned.clear()

    def dismiss(self) -> None:
        for _ in self.threads:
            self._calls.put(None)


def _raise(error: BaseException) -> None:
    raise error
