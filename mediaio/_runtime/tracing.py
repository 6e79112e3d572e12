"""A record of what each thread spent its time on, in Chrome's trace format."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Self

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

    The spans are "demux", "decode" and "convert", and for a `ClipLoader` "open", "audio" and its consumer's "wait".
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


class Span:
    """A context manager that traces a piece of work. It does nothing unless a trace is being written."""

    __slots__ = ("_category", "_name", "_parts", "_recorder", "_source", "_start")

    def __init__(self, name: str, source: str, category: str = "mediaio") -> None:
        self._name, self._source, self._category = name, source, category
        self._recorder = _recorder.get()
        self._parts: dict[str, list[tuple[float, float]]] = {}

    def parts(self, name: str) -> list[tuple[float, float]] | None:
        """A list to add the start and end of inner spans to; None if nobody wants them."""
        return None if self._recorder is None else self._parts.setdefault(name, [])

    def __enter__(self) -> Self:
        self._start = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        if self._recorder is None:
            return
        where = {"ph": "X", "cat": self._category, "pid": self._recorder.process, "tid": threading.get_native_id()}
        events = [
            {"name": name, "ts": round(start * 1e6, 1), "dur": round((end - start) * 1e6, 1), **where}
            for name, spans in [(self._name, [(self._start, time.monotonic())]), *self._parts.items()]
            for start, end in spans
        ]
        events[0]["args"] = {"source": self._source}
        self._recorder.add(events)
