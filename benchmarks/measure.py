"""Takes the measurements. Results are yielded as they come, so that an interrupted run keeps what it has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from benchmarks.job import Job
from benchmarks.libraries import MEDIAIO, Library
from benchmarks.results import Cell, Cost, Row
from benchmarks.worker import Worker, WorkerError
from benchmarks.workloads import Table

# A library that hangs this often is left out of the remaining rows, rather than have each wait for it.
_MAX_TIMEOUTS = 2


class Race(ExitStack):
    """Times libraries side by side. Each has a process for the whole table, and only one works at a time."""

    def __init__(self, table: Table, libraries: Sequence[Library], repeats: int, timeout: float) -> None:
        super().__init__()
        self._repeats = repeats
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
                        cells[name].rates.append(job.amount / worker.run(jobs[name]).seconds)
                except WorkerError as error:
                    cells[name] = self._give_up(name, error)
        workload = job.workload
        return Row(workload.name, workload.description, workload.unit, workload.target, workload.limit, cells)

    def _warm_up(self, worker: Worker, job: Job, cell: Cell) -> Job:
        """Returns the job in the form that this library can do."""
        if retired := self._retired.get(worker.library.name):
            raise retired
        try:
            worker.run(job)
        except WorkerError as error:
            if error.kind != "failed" or not (job.device == "cuda" and worker.library.optional_reuse):
                raise
            job = replace(job, reuse_decoders=False)
            worker.run(job)
            cell.note = f"timed with a new decoder for each file, because reusing them failed ({error.detail})"
        return job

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
        if job.workload.callers == 1:  # its further files are there to steady a rate, and would blur a cold start
            job = replace(job, clips=job.clips[:1])
        cost = Cost(job.workload.name, job.workload.description, job.workload.unit)
        with closing(Worker(MEDIAIO, table, timeout)) as worker:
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
