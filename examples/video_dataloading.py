"""Decode every video in a list, whole and to a fixed size, and report how fast that goes.

Each worker is a process with its own share of the list, and its own GPU if there are any.
"""

import argparse
import contextlib
import ctypes
import logging
import multiprocessing
import multiprocessing.connection
import signal
import sys
import time
from pathlib import Path

import mediaio
from mediaio import samplers
from mediaio import transforms as T

SIZE = (224, 224)
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
log = logging.getLogger("video_dataloading")


class Counters(ctypes.Structure):
    """A worker's progress, in memory that it shares with the main process. A time is 0 until it has come."""

    _fields_ = tuple((name, ctypes.c_double) for name in ("clips", "frames", "failed", "began", "ended"))


def count(text: str) -> int:
    """An argument that must be at least 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--input-flist", required=True, help="a text file with a path or a URL on each line")
    add("--prefix", help="a directory, or other text, to put before each line")
    add("--max-samples", type=count, help="read only so many videos, over all workers")
    add("--num-threads", type=count, help="the cores for each worker; by default they share all")
    add("--num-workers", type=count, default=1, help="processes, one for each GPU (default: 1)")
    add("--queue-size", type=count, help="the videos that a worker loads ahead; by default, what keeps it busy")
    add("--nvdec", action="store_true", help="decode on the GPU's engines as well as on the cores")
    add("--debug", action="store_true", help="log each video, and FFmpeg's messages")
    add("--trace", type=Path, help="write a Chrome trace here; with several workers, each adds its number")
    add("--report-every", type=float, default=15, metavar="SECONDS", help="default: %(default)s")
    return parser.parse_args()


def device_of(rank: int, nvdec: bool) -> str:
    if mediaio.cuda.is_available():
        import cupy

        return f"cuda:{rank % cupy.cuda.runtime.getDeviceCount()}"
    if nvdec and rank == 0:
        log.warning("--nvdec needs an NVIDIA GPU and CuPy; decoding on the CPU")
    return "cpu"


def load(rank: int, options: argparse.Namespace, counters: Counters) -> None:
    """One worker's share."""
    listed = mediaio.ClipLoader(options.input_flist, samplers.All(), prefix=options.prefix).sources
    sources = listed[: options.max_samples]
    loader = mediaio.ClipLoader(
        sources,
        samplers.All(),
        transforms=[T.Resize(SIZE)],
        device=device_of(rank, options.nvdec),
        decoder="auto" if options.nvdec else "software",
        rank=rank,
        world_size=options.num_workers,
        workers=options.num_threads or max(multiprocessing.cpu_count() // options.num_workers, 1),
        prefetch=options.queue_size,
    )
    counters.began = time.monotonic()
    try:
        for batch in loader:
            if not batch.padded[0]:
                counters.clips += 1
                counters.frames += batch.video.indices.size
                log.debug("%s: %s", sources[batch.source_indices[0]], batch.video.data.shape[1:])
            elif rank + options.num_workers * (loader.stats.clips - 1) < len(sources):
                counters.failed += 1  # otherwise the repeat only evens out the workers
    finally:
        counters.ended = time.monotonic()
        log.info("%s", loader.stats)


def work(rank: int, options: argparse.Namespace, counters: Counters) -> None:
    def stop(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        sys.exit(0)  # leaving the loop stops the loader

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    logging.basicConfig(level=logging.DEBUG if options.debug else logging.INFO, format=f"[worker {rank}] %(message)s")
    logging.getLogger("mediaio.ffmpeg").disabled = not options.debug
    path = options.trace
    if path and options.num_workers > 1:
        path = path.with_suffix(f".{rank}{path.suffix}")
    try:
        with mediaio.trace(path) if path else contextlib.nullcontext():
            load(rank, options, counters)
    except (mediaio.MediaError, OSError) as error:
        sys.exit(f"{type(error).__name__}: {error}")


def summary(counters: list[Counters]) -> str:
    """The rates of these workers together."""
    clips, frames = sum(each.clips for each in counters), sum(each.frames for each in counters)
    failed = sum(each.failed for each in counters)
    started = [each for each in counters if each.began]
    ended = max((each.ended or time.monotonic() for each in started), default=0)
    seconds = ended - min((each.began for each in started), default=0)
    frame_rate, clip_rate = (amount / seconds if seconds else 0 for amount in (frames, clips))
    return (
        f"{frame_rate:.0f} frames/s, {clip_rate:.2f} clips/s "
        f"({frames:.0f} frames, {clips:.0f} clips, {failed:.0f} failed, {seconds:.1f} s)"
    )


def report(title: str, counters: list[Counters]) -> None:
    print(title)
    for rank, each in enumerate(counters):
        print(f"  worker {rank}: {summary([each])}")
    print(f"  total: {summary(counters)}", flush=True)


def main() -> int:
    options = parse()
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    counters = [context.RawValue(Counters) for _ in range(options.num_workers)]
    workers = [context.Process(target=work, args=(rank, options, each)) for rank, each in enumerate(counters)]
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    for worker in workers:
        worker.start()
    due = time.monotonic() + options.report_every
    while not stopping and (running := [worker.sentinel for worker in workers if worker.is_alive()]):
        multiprocessing.connection.wait(running, 0.1)
        if time.monotonic() >= due:
            report("So far", counters)
            due = time.monotonic() + options.report_every
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join()
    report("Stopped" if stopping else "Finished", counters)
    # A worker that is told to stop before it has set its handler is ended by the signal.
    clean = {0, *(-number for number in STOP_SIGNALS if stopping)}
    return int(any(worker.exitcode not in clean for worker in workers))


if __name__ == "__main__":
    sys.exit(main())
