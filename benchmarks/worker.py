"""Runs a library in a process of its own, so that its threads, its crashes and its hangs touch no other."""

import faulthandler
import importlib
import multiprocessing
import os
import time
import traceback
from contextlib import nullcontext
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Literal

from benchmarks import memory
from benchmarks.footage import Clip
from benchmarks.job import Job
from benchmarks.libraries import Adapter, Library, UnsupportedError
from benchmarks.training_loop import time_training_loop
from benchmarks.transcoding import time_transcoding
from benchmarks.workloads import Table
from benchmarks.writing import time_writing

# Importing torch from a cold disk can take most of a minute.
_START_TIMEOUT = 90.0


class WorkerError(Exception):
    """The library gave no timing."""

    def __init__(self, kind: Literal["unsupported", "failed", "timed out"], detail: str) -> None:
        super().__init__(kind, detail)
        self.kind, self.detail = kind, detail


@dataclass(frozen=True)
class Started:
    """The library is imported, and CUDA is ready."""

    version: str
    seconds: float


@dataclass(frozen=True)
class Timing:
    """One run of a job."""

    seconds: float
    peak: memory.Peak | None
    loop_seconds: float | None  # what the job's training loop takes with no loader beside it


class Worker:
    """A library's process. It starts at once, and after a failure it starts again when next needed."""

    def __init__(self, library: Library, table: Table, timeout: float) -> None:
        self.library, self._table, self._timeout = library, table, timeout
        self._started: Started | None = None
        self._launch()

    def ready(self) -> Started:
        """Wait for the library to load."""
        if self._connection.closed:
            self._launch()
        if self._started is None:
            self._started = self._receive(_START_TIMEOUT)
        assert self._started is not None
        return self._started

    def run(self, job: Job, watch_memory: bool = False) -> Timing:
        """Time the job once."""
        self.ready()
        timing: Timing = self._receive(self._timeout, (job, watch_memory))
        return timing

    def close(self) -> None:
        """End the process. It is killed because some peers hang or crash while they shut down."""
        self._process.kill()
        self._process.join(10)
        self._connection.close()
        self._started = None

    def _launch(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self.library, self._table), daemon=True)
        self._process.start()
        theirs.close()

    def _receive(self, timeout: float, request: object = None) -> Any:
        try:
            if request is not None:
                self._connection.send(request)
            if self._connection.poll(timeout):
                reply = self._connection.recv()
            else:
                reply = WorkerError("timed out", f"no answer in {timeout:g} s")
        except (EOFError, OSError):
            self._process.join(5)
            reply = WorkerError("failed", f"its process ended with status {self._process.exitcode}")
        if not isinstance(reply, WorkerError):
            return reply
        if reply.kind != "unsupported":
            self.close()  # an error may have spoilt its CUDA context
        raise reply


def _serve(connection: Connection, library: Library, table: Table) -> None:
    faulthandler.enable()
    os.dup2(2, 1)  # standard output is for the tables
    os.environ["no_proxy"] = "127.0.0.1"
    if table.one_core:
        # Before the import, when libraries size their thread pools. Core 0 tends to serve interrupts.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        os.environ["OMP_NUM_THREADS"] = "1"
    multiprocessing.current_process().daemon = False  # or a DataLoader could start no workers
    try:
        start = time.perf_counter()
        adapter = library.load(table.device)
        if any(workload.kernels for workload in table.workloads):
            importlib.import_module("torch")  # now, while the longer timeout applies
        connection.send(Started(adapter.version, time.perf_counter() - start))
        while True:
            job, watch_memory = connection.recv()
            try:
                with memory.watch(job.device) if watch_memory else nullcontext() as peak:
                    seconds, alone = (
                        time_training_loop(adapter, job) if job.workload.kernels else (_time(adapter, job), None)
                    )
                connection.send(Timing(seconds, peak, alone))
            except UnsupportedError as error:
                connection.send(WorkerError("unsupported", str(error)))
    except Exception as error:
        traceback.print_exc()
        connection.send(WorkerError("failed", f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"))


def _time(adapter: Adapter, job: Job) -> float:
    def read(clip: Clip) -> None:
        job.consume(clip, adapter.read(job, clip))

    if job.workload.audio_codec:
        return time_transcoding(adapter, job)
    if job.workload.preset:
        return time_writing(adapter, job)
    callers, numbers = job.workload.callers, job.workload.samples and job.random_frames()
    start = time.perf_counter()
    if numbers:
        job.consume(job.clips[0], adapter.read_samples(job, numbers), total=sum(map(len, numbers)))
    elif job.workload.batch and job.sounds:
        job.consume_sounds(adapter.load(job) or ())
    elif job.workload.batch and (batches := adapter.load(job)) is not None:
        job.consume_batches(batches)
    else:
        list(adapter.pool(callers).map(read, job.clips) if callers > 1 else map(read, job.clips))
    for sound in () if job.workload.batch else job.sounds:
        job.check_samples(sound, adapter.read_audio(job, sound))
    return time.perf_counter() - start
