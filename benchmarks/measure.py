"""Takes the measurements. Results are yielded as they come, so that an interrupted run keeps what it has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from benchmarks import machine
from benchmarks.job import Job
from benchmarks.libraries import MEDIAIO, SOUNDFILE_WORKERS, TORCHCODEC_WORKERS, TORCHVISION_WORKERS, Library
from benchmarks.results import Cell, Cost, Row
from benchmarks.worker import Timing, Worker, WorkerError
from benchmarks.workloads import CONNECTION_SPEED, LATENCY, Table
from tests.servers import WebServer

# A library that hangs this often is left out of the remaining rows, rather than have each wait for it.
_MAX_TIMEOUTS = 2
# Loaders warm up, and try their worker counts, on this many files, or on so many batches if that is more.
_TRIAL_FILES, _TRIAL_BATCHES = 56, 4
# In a workload that names its peers, one that takes longer than this is timed only once.
_SLOW_SECONDS = 5.0


@dataclass(frozen=True)
class PeerLoaders:
    """How the peers run the workloads that have batches."""

    workers: Sequence[int] | None = None  # the counts to try; 0 stands for the workload's own threads
    files: int | None = None  # fewer than mediaio reads, where time is short

    def counts(self, library: Library, job: Job) -> Sequence[int]:
        """The worker counts to try."""
        cores = machine.cores()
        if library in (TORCHCODEC_WORKERS, SOUNDFILE_WORKERS, TORCHVISION_WORKERS):
            return [count for count in self.workers or () if count] or [cores]
        if job.workload.peers:
            return [0]
        return self.workers or ((0, 7, 14, 28) if job.device == "cuda" else (0, cores, cores * 3 // 2 + 1))

    def share(self, job: Job) -> Job:
        """The part of the job that a peer does."""
        return job.first((job.workload.batch and self.files) or job.workload.peer_share)


def _as_peers_see_it(job: Job) -> Job:
    """The job without its labels, and without what only mediaio heeds."""
    workload = replace(job.workload, name="", description="", files=0, hybrid=False, target=None, limit=None)
    return replace(job, workload=replace(workload, grouped=False))


def _trial(library: Library, job: Job) -> Job:
    """Enough of the job to warm a library up."""
    workload = job.workload
    if workload.batch:
        return job.first(max(_TRIAL_FILES, _TRIAL_BATCHES * workload.batch))
    if workload.peer_share and library != MEDIAIO:  # a single file takes it many seconds
        return replace(job, workload=replace(workload, spread=2))
    return job


def _served(job: Job, server: WebServer) -> Job:
    """The job with URLs for its paths. The server runs in this process, which does nothing else meanwhile."""
    server.latency, server.speed = LATENCY, CONNECTION_SPEED
    server.files = {Path(clip.path).name: Path(clip.path).read_bytes() for clip in job.clips}
    return replace(job, clips=tuple(replace(clip, path=server.url(quote(Path(clip.path).name))) for clip in job.clips))


def _record(cell: Cell, job: Job, timing: Timing, server: WebServer | None) -> None:
    if job.workload.unit == "round trips" and server is not None:
        cell.rates.append(server.round_trips())
        if not cell.note:
            cell.add_note(f"{len(server.requests)} requests, {timing.seconds:.2f} s")
        return
    if timing.loop_seconds is None:
        cell.rates.append(job.amount / timing.seconds)
        return
    if not cell.rates:
        cell.add_note(f"alone, the loop would take {job.amount / timing.loop_seconds:.0f} clips/s")
    cell.rates.append(100 * timing.loop_seconds / timing.seconds)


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
        self._measured: dict[tuple[str, Job], Cell] = {}
        self.versions: dict[str, str] = {}
        for name, worker in self._workers.items():
            try:
                self.versions[name] = worker.ready().version
            except WorkerError as error:
                self._retired[name] = error

    def row(self, job: Job) -> Row:
        """Warm each library up, then let them take turns, so that a busy spell on the machine hits all alike."""
        workload, share = job.workload, self._loaders.share(job)
        same = _as_peers_see_it(share)
        cells, jobs = {}, {}
        for name, worker in self._workers.items():
            if not worker.library.does(workload):
                cells[name] = Cell(missing="not timed")
            elif earlier := self._measured.get((name, same)):
                cells[name] = earlier
            else:
                cells[name], jobs[name] = Cell(), job if worker.library == MEDIAIO else share
        with WebServer({}) if workload.remote else nullcontext() as server:
            if server is not None and MEDIAIO.name in jobs:
                jobs[MEDIAIO.name] = _served(job, server)
            self._take_turns(jobs, cells, server)
        if workload.peers:
            self._measured |= {(name, same): cell for name, cell in cells.items() if name != MEDIAIO.name}
        row = Row(workload.name, workload.description, workload.unit, workload.target, workload.limit, cells)
        return replace(row, target_kind=workload.target_kind, baseline=next(iter(workload.peers), ""))

    def _take_turns(self, jobs: dict[str, Job], cells: dict[str, Cell], server: WebServer | None) -> None:
        """Fills in the cells. A library's job leaves `jobs` when it is not to run again."""
        for turn in range(1 + self._repeats):
            for name, job in list(jobs.items()):
                worker = self._workers[name]
                if server is not None:
                    server.requests.clear()
                try:
                    if turn == 0:
                        jobs[name] = self._warm_up(worker, job, cells[name])
                        continue
                    _record(cells[name], job, timing := worker.run(job), server)
                    if turn == 1 and job.workload.peers and name != MEDIAIO.name and timing.seconds > _SLOW_SECONDS:
                        cells[name].add_note("timed once")
                        del jobs[name]
                except WorkerError as error:
                    cells[name] = self._give_up(name, error)
                    del jobs[name]

    def _warm_up(self, worker: Worker, job: Job, cell: Cell) -> Job:
        """Returns the job in the form that this library can do."""
        if retired := self._retired.get(worker.library.name):
            raise retired
        library, trial = worker.library, _trial(worker.library, job)
        try:
            worker.run(trial)
        except WorkerError as error:
            if error.kind != "failed" or not (job.device == "cuda" and worker.library.optional_reuse):
                raise
            job, trial = replace(job, reuse_decoders=False), replace(trial, reuse_decoders=False)
            worker.run(trial)
            cell.add_note(f"timed with a new decoder for each file, because reusing them failed ({error.detail})")
        if job.workload.batch and library.package != MEDIAIO.package:
            job = replace(job, workers=self._best_workers(worker, trial, cell) if library.loader else None)
            how = f"{library.loader} with {job.workers} workers" if job.workers else f"{job.workload.callers} threads"
            cell.add_note(f"{job.amount} {'samples' if job.workload.samples else 'clips'} from {how}")
        return job

    def _best_workers(self, worker: Worker, trial: Job, cell: Cell) -> int | None:
        """Tries each count, and leaves the best one warm."""
        counts, rates = self._loaders.counts(worker.library, trial), {}
        for count in counts if len(counts) > 1 else ():
            job = replace(trial, workers=count or None)
            try:
                worker.run(job.first(2 * count or 1))
                rates[count] = job.amount / worker.run(job).seconds
            except WorkerError:
                rates[count] = 0  # another count may work
        tried = ", ".join(
            f"{count or 'threads'}: {f'{rate:.1f}' if rate else 'failed'}" for count, rate in rates.items()
        )
        if tried:
            cell.add_note(f"tried {tried}")
        best = max(rates, key=rates.__getitem__, default=counts[0]) or None
        worker.run(replace(trial, workers=best).first(2 * (best or trial.workload.callers)))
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
        if job.workload.kernels or job.workload.remote:  # the time would be torch's, or the network's
            continue
        # Its further files are there to steady a rate, and would blur a cold start.
        if job.workload.callers == 1 and not job.workload.batch:
            job = replace(job, clips=job.clips[:1], sounds=job.sounds[:1])
        cost = Cost(job.workload.name, job.workload.description, job.workload.unit)
        alone = replace(table, workloads=(job.workload,))
        with closing(Worker(MEDIAIO, alone, timeout * max(len(job.clips) // 1000, 1))) as worker:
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
