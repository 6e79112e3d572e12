"""A record of what each thread spent its time on, in Chrome's trace format."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from mediaio._errors import ArgumentError
from mediaio._runtime.fork import PerProcess


class _Recorder:
    """Writes events as they come, so that a long trace takes no memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.process = os.getpid()
        self._file = file
        self._lock = threading.Lock()
        self._error: OSError | None = None
        file.write(b'{"traceEvents": [\n')

    def add(self, events: list[dict[str, Any]]) -> None:
        text = "".join(f"{json.dumps(event)},\n" for event in events).encode()
        with self._lock:
            try:
                if not self._file.closed:
                    self._file.write(text)
            except OSError as error:
                self._error = error  # a full disk must not pass for a broken video

    def finish(self) -> None:
        name = {"name": "process_name", "ph": "M", "pid": self.process, "args": {"name": "mediaio"}}
        with self._lock, self._file:
            self._file.write(f"{json.dumps(name)}\n]}}\n".encode())
        if self._error is not None:
            raise self._error


_recorder: PerProcess[_Recorder | None] = PerProcess(lambda: None)


@contextmanager
def trace(path: str | os.PathLike[str]) -> Iterator[None]:
    """Write what this process's threads do inside the block to a file that Perfetto and chrome://tracing show.

    The spans are "demux", "decode" and "convert", and for a loader "open", "audio", "fn" and its consumer's "wait".
    """
    if _recorder.get() is not None:
        raise ArgumentError("a trace is already being written; a process can write one at a time")
    # Unbuffered, or a forked child would write the parent's events again.
    with open(path, "wb", buffering=0) as file:
        _recorder.set(recorder := _Recorder(file))
        try:
            yield
        finally:
            _recorder.set(None)
            recorder.finish()


def is_on() -> bool:
    return _recorder.get() is not None


def record(name: str, source: str, category: str, start: float, parts: Sequence[tuple[float, float]] = ()) -> None:
    """A span of this thread's that ends now, with the starts and ends of the conversions inside it."""
    if (recorder := _recorder.get()) is not None:
        where = {"ph": "X", "cat": category, "pid": recorder.process, "tid": threading.get_native_id()}
        events = [
            {"name": title, "ts": round(since * 1e6, 1), "dur": round((until - since) * 1e6, 1), **where}
            for title, since, until in [(name, start, time.monotonic()), *(("convert", *part) for part in parts)]
        ]
        events[0]["args"] = {"source": source}
        recorder.add(events)


class Span:
    """A context manager that traces a piece of work. It does nothing unless a trace is being written."""

    __slots__ = ("_about", "_start")

    def __init__(self, name: str, source: str, category: str = "mediaio") -> None:
        self._about = name, source, category

    def __enter__(self) -> None:
        self._start = time.monotonic()

    def __exit__(self, *_: object) -> None:
        record(*self._about, self._start)
