"""Takes the measurements. Results are yielded as they come, so that an interrupted run keeps what it has."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from benchmarks.job import Job
from benchmarks.libraries import MEDIAIO, Library
from benchmarks.results import Cell, Cost, Row
from benchmarks.worker import Worker, WorkerError
from benchmarks.workloads import Table

# A library that hangs this often is left out of the remaining rows, rather than have each wait for it.
_MAX_TIMEOUTS = 2
# Loaders warm up, and try their worker counts, on this many files.
_TRIAL_FILES = 56


@dataclass(frozen=True)
class PeerLoaders:
    """How the peers run the workloads that have batches."""

    workers: Sequence[int] | None = None  # the counts to try; 0 stands for the workload's own threads
    files: int | None = None  # fewer than mediaio reads, where time is short

    def counts(self, device: str) -> Sequence[int]:
        cores = len(os.sched_getaffinity(0))
        return self.workers or ((0, 7, 14, 28) if device == "cuda" else (0, cores, cores * 3 // 2 + 1))


class Race(ExitStack):
    """Times libraries side by side. Each has a process for the whole table, and only one works at a time."""

    def __init__(
        self,
        table: Table,
        libraries: Sequence[Library],
        repeats: int,
        timeout: float,
        loaders: PeerLoaders | None = None,
    ) -> None:
        super().__init__()
        self._repeats, self._loaders = repeats, loaders or PeerLoaders()
        self._workers = {each.name: self.enter_context(closing(Worker(each, table, timeout))) for each in libraries}
        self._timeouts: Counter[str] = Counter()
        self._retired: dict[str, WorkerError] = {}
        self.versions: dict[str, str] = {}
        for name, worker in self._workers.items():
            try:
                self.versions[name] = worker.ready().version
            except WorkerError as error:
                self._retired[name] = error

    def row(self, job: Job) -> Row:
        """Warm each library up, then let them take turns, so that a busy spell on the machine hits all alike."""
        cells = {name: Cell() for name in self._workers}
        jobs = {}
        for turn in range(1 + self._repeats):
            for name, worker in self._workers.items():
                if cells[name].missing:
                    continue
                try:
                    if turn == 0:
                        jobs[name] = self._warm_up(worker, job, cells[name])
                    else:
                        cells[name].rates.append(jobs[name].amount / worker.run(jobs[name]).seconds)
                except WorkerError as error:
                    cells[name] = self._give_up(name, error)
        workload = job.workload
        return Row(workload.name, workload.description, workload.unit, workload.target, workload.limit, cells)

    def _warm_up(self, worker: Worker, job: Job, cell: Cell) -> Job:
        """Returns the job in the form that this library can do."""
        if retired := self._retired.get(worker.library.name):
            raise retired
        library, trial = worker.library, job
        if job.workload.batch:
            job = job if library == MEDIAIO else replace(job, clips=job.clips[: self._loaders.files])
            trial = replace(job, clips=job.clips[:_TRIAL_FILES])
        try:
            worker.run(trial)
        except WorkerError as error:
            if error.kind != "failed" or not (job.device == "cuda" and worker.library.optional_reuse):
                raise
            job, trial = replace(job, reuse_decoders=False), replace(trial, reuse_decoders=False)
            worker.run(trial)
            cell.note = f"timed with a new decoder for each file, because reusing them failed ({error.detail})"
        if job.workload.batch and library != MEDIAIO:
            job = replace(job, workers=self._best_workers(worker, trial, cell) if library.loader else None)
            how = f"{library.loader} with {job.workers} workers" if job.workers else f"{job.workload.callers} threads"
            cell.note = "; ".join(filter(None, [f"{len(job.clips)} clips from {how}", cell.note]))
        return job

    def _best_workers(self, worker: Worker, trial: Job, cell: Cell) -> int | None:
        """Tries each count, and leaves the best one warm."""
        counts, rates = self._loaders.counts(trial.device), {}
        for count in counts if len(counts) > 1 else ():
            job = replace(trial, workers=count or None)
            try:
                worker.run(replace(job, clips=job.clips[: 2 * count or 1]))
                rates[count] = job.amount / worker.run(job).seconds
            except WorkerError:
                rates[count] = 0  # another count may work
        tried = ", ".join(
            f"{count or 'threads'}: {f'{rate:.1f}' if rate else 'failed'}" for count, rate in rates.items()
        )
        cell.note = "; ".join(filter(None, [cell.note, tried and f"tried {tried}"]))
        best = max(rates, key=rates.__getitem__, default=counts[0]) or None
        worker.run(replace(trial, workers=best, clips=trial.clips[: 2 * (best or trial.workload.callers)]))
        return best

    def _give_up(self, name: str, error: WorkerError) -> Cell:
        if error.kind == "unsupported":
            return Cell(missing=error.detail)
        if error.kind == "timed out":
            self._timeouts[name] += 1
            if self._timeouts[name] >= _MAX_TIMEOUTS:
                self._retired[name] = WorkerError("failed", "left out after it timed out twice")
        return Cell(missing=error.kind, note=error.detail)


def costs(table: Table, jobs: Sequence[Job], timeout: float) -> Iterator[Cost]:
    """mediaio's start-up and memory. Each job gets a new process, with no warm decoders and no pooled memory."""
    for job in jobs:
        # Its further files are there to steady a rate, and would blur a cold start.
        if job.workload.callers == 1 and not job.workload.batch:
            job = replace(job, clips=job.clips[:1], sounds=job.sounds[:1])
        cost = Cost(job.workload.name, job.workload.description, job.workload.unit)
        with closing(Worker(MEDIAIO, table, timeout * max(len(job.clips) // 1000, 1))) as worker:
            try:
                cost.start_seconds = worker.ready().seconds
                first = worker.run(job, watch_memory=True)
                assert first.peak is not None
                cost.first_seconds, cost.host_bytes, cost.gpu_bytes = first.seconds, first.peak.host, first.peak.gpu
                cost.warm_seconds = worker.run(job).seconds
                cost.warm_rate = job.amount / cost.warm_seconds
            except WorkerError as error:
                cost.error = error.detail
        yield cost
