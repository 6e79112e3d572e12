"""Threads that hand work on through bounded queues, and that all stop at the first failure."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias

Work: TypeAlias = Callable[[], object]
TICK = 0.1
_BATCHES_AHEAD = 2


class _StageFailed(Exception):
    """Another stage has failed, so nothing more is taken."""


class Stage:
    """A work queue between two threads.

    Does work in the order in which it was given. `put` waits while `depth` pieces are waiting.
    """

    def __init__(self, pipeline: StagePipeline, depth: int) -> None:
        self._pipeline = pipeline
        # A bounded queue.Queue is written in Python, and its cost shows on small frames.
        self._queue: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._room: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(depth):
            self._room.put(None)
        self._closed = False

    def put(self, work: Work) -> None:
        self._pipeline.check()
        self._room.get()
        self._queue.put(work)

    def drain(self) -> None:
        """Wait until what has been given is done."""
        self.put((done := threading.Event()).set)
        while not done.wait(TICK):
            self._pipeline.check()

    def close(self) -> None:
        self._closed = True  # The None alone is lost if Ctrl-C comes just as it is taken.
        self._queue.put(None)

    def serve(self, tick: Work | None = None) -> None:
        """Until it is closed. After a failure it throws work away, so that nobody is left waiting to give more."""
        try:
            while self._expects_more():
                try:
                    work = self._queue.get(timeout=None if tick is None else TICK)
                except queue.Empty:
                    pass
                else:
                    self._room.put(None)
                    if work is not None:
                        work()
                    del work  # so that its memory can serve the next
                if tick is not None:
                    tick()
        except BaseException as error:
            self._pipeline.fail(error)
            while self._expects_more():
                self._room.put(None)
                self._queue.get()

    def _expects_more(self) -> bool:
        return not (self._closed and self._queue.empty())


class InlineStage(Stage):
    """Does work at once, in the thread that gives it."""

    def __init__(self, pipeline: StagePipeline) -> None:
        super().__init__(pipeline, 0)

    def put(self, work: Work) -> None:
        self._pipeline.check()
        work()


class StagePipeline:
    """An edit's threads.

    A reader, then the calling thread, then encoders. `interrupt` ends a read that is waiting for its source.
    """

    def __init__(self, interrupt: Work) -> None:
        self.caller = Stage(self, 1)
        self._encoders: list[Stage] = []
        self._muxing: Stage | None = None
        self._interrupt, self._begun = interrupt, False
        self._errors: list[BaseException] = []
        # Before Python 3.13, a thread whose `join` was interrupted is taken to have ended. So each has an event.
        self._threads: list[tuple[threading.Thread, threading.Event]] = []

    @property
    def is_running(self) -> bool:
        """After `run`, only if a second Ctrl-C has cut its wait short."""
        return not all(ended.is_set() for _, ended in self._threads)

    def encoder(self, depth: int) -> Stage:
        """A stage with a thread of its own, which starts when the pipeline runs."""
        self._encoders.append(stage := Stage(self, depth))
        if self._begun:
            self._start("mediaio-encode", stage.serve)
        return stage

    def mux(self, work: Work) -> None:
        """For the reading thread: have copied packets muxed while it demuxes the next."""
        self._muxing = self._muxing or self.encoder(_BATCHES_AHEAD)
        self._muxing.put(work)

    def finish(self, stages: Sequence[Stage]) -> None:
        """Wait for some encoders' stages to do their work, and let their threads end."""
        for stage in stages:
            stage.drain()
            stage.close()

    def check(self) -> None:
        if self._errors:
            raise _StageFailed

    def fail(self, error: BaseException) -> None:
        self._errors.append(error)
        if self._errors[0] is error:
            self._interrupt()

    def run(self, read: Work, tick: Work) -> None:
        """Return, or raise the first failure, once every thread has ended. `tick` is called often meanwhile."""
        try:
            self._start_all(read)
            self.caller.serve(tick)
        finally:
            for stage in self._encoders:
                stage.close()
        try:
            self._join()
        except BaseException as error:  # Ctrl-C, while the encoders catch up
            self.fail(error)
            self._join()
        if self._errors:
            try:
                # A thread that finds the muxer broken may say so before the one that broke it does.
                raise next((error for error in self._errors if error is self._errors[0].__cause__), self._errors[0])
            finally:
                self._errors.clear()  # their tracebacks refer to this object

    def _start_all(self, read: Work) -> None:
        encoders = len(self._encoders)
        try:
            for stage in self._encoders:
                self._start("mediaio-encode", stage.serve)
            self._begun = True
            self._start("mediaio-demux", lambda: self._read(read))
        except BaseException as error:  # Ctrl-C, or no more threads
            self.fail(error)
            # A thread that has not begun by now will find the failure, and do nothing.
            self._threads = [(thread, ended) for thread, ended in self._threads if thread.is_alive()]
            if len(self._threads) <= encoders:
                self.caller.close()

    def _start(self, name: str, work: Work) -> None:
        def run() -> None:
            try:
                work()
            finally:
                ended.set()

        thread, ended = threading.Thread(target=run, name=name, daemon=True), threading.Event()
        self._threads.append((thread, ended))
        try:
            thread.start()
        except RuntimeError:  # no more threads
            self._threads.pop()
            raise

    def _join(self) -> None:
        for thread, ended in self._threads:
            ended.wait()
            thread.join()

    def _read(self, read: Work) -> None:
        try:
            self.check()
            read()
        except BaseException as error:
            self.fail(error)
        finally:
            self.caller.close()
