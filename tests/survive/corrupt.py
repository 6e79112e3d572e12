"""Reads seeded truncations and corruptions of the test files, under caps on memory and time.

Each must give frames or a MediaError, and leave the process able to decode a good file. The reading is done by
child processes, so that a crash or a hang is reported as one case's failure, and the run goes on.
"""

import argparse
import collections
import contextlib
import errno
import faulthandler
import logging
import multiprocessing
import random
import resource
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np

import mediaio
from tests import media
from tests.helpers import host
from tests.survive import corpus, ways
from tests.survive.damage import damaged

KEPT = Path("build/survive/corrupt")
_GOOD_EVERY = 25
_MOST_FAILURES = 20
# A deadlock uses no CPU time. This is long, because the machine may be busy.
_WALL_SECONDS = 300


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def _was_refused_memory(error):
    """LimitError would hide that a huge allocation was tried, and stopped only by our cap on the address space."""
    while error is not None:
        is_plain = isinstance(error, MemoryError) and not isinstance(error, mediaio.MediaError)
        if is_plain or getattr(error, "code", None) == -errno.ENOMEM:
            return True
        error = error.__context__
    return False


class Cases:
    """`only` names some ways, which are then the only ones."""

    def __init__(self, videos, sounds=(), pictures=(), shards=(), subtitles=(), only=None):
        self.videos, self._only = videos, only
        kinds = ((videos, ways.VIDEO), (sounds, ways.AUDIO), (pictures, ways.PICTURE), (shards, ways.SHARD),
                 (subtitles, ways.SUBTITLES))  # fmt: skip
        # A kind of file is drawn in proportion to its ways.
        self._choices = [
            (files, main, way)
            for files, (main, *others) in kinds
            for way in (main, *others)
            if files and (not only or way.__name__ in only)
        ]

    def __getitem__(self, seed):
        """The original, its damaged bytes, and the ways to read them."""
        rng = random.Random(seed)
        files, main, way = rng.choice(self._choices)
        original = rng.choice(files)
        readings = [way] if self._only else [*dict.fromkeys((ways.probe, main, way))]
        return original, damaged(original.read_bytes(), rng), readings


class Reader:
    """What a child process does."""

    def __init__(self, cases, options):
        self.cases, self.options = cases, options
        self.stray = []
        self.good = {}
        faulthandler.enable()
        faulthandler.register(signal.SIGPROF, chain=True)
        sys.unraisablehook = threading.excepthook = lambda event: self.stray.append(event.exc_value)
        if options.device != "cpu":
            # The pool hands a decoder that has just seen damage to the next file of its kind.
            self.good = {path: self.decode(path) for path in cases.videos}
        else:
            self.good = {cases.videos[0]: self.decode(cases.videos[0])}
            # CUDA reserves far more address space than this.
            resource.setrlimit(resource.RLIMIT_AS, (_address_space() + (4 * options.megabytes << 20), -1))
        self.floor = _peak_megabytes()
        warnings.simplefilter("error", RuntimeWarning)  # NumPy's, of overflow or NaN
        warnings.simplefilter("ignore", mediaio.MediaWarning)
        logging.getLogger("mediaio").setLevel(logging.CRITICAL)

    def decode(self, path):
        with mediaio.VideoReader(path, device=self.options.device) as video:
            return host(video[::7]), video.decoder

    def read(self, seed, folder):
        original, data, readings = self.cases[seed]
        path = Path(folder, "damaged" + original.suffix)
        path.write_bytes(data)
        outcomes = []
        for way in readings:
            try:
                way(path, random.Random(seed), self.options.device)
                outcomes.append("read")
            except (mediaio.ArgumentError, mediaio.SourceError):
                raise  # these blame the caller or the storage, and the cause is neither
            except mediaio.MediaError as error:
                assert not _was_refused_memory(error), "a huge allocation was refused"
                outcomes.append(type(error).__name__)
            used = _peak_megabytes() - self.floor
            assert used < self.options.megabytes, f"{way.__name__} took {used} MB"
        if self.stray:
            raise self.stray[0]
        if original in self.good or seed % _GOOD_EVERY == 0:
            good = original if original in self.good else next(iter(self.good))
            (now, by), (before, was_by) = self.decode(good), self.good[good]
            np.testing.assert_array_equal(now, before, f"a good file decodes differently now, by {by} after {was_by}")
        return outcomes[-1]


def _address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def _serve(pipe, cases, options, folder):
    reader = Reader(cases, options)
    while True:
        seed = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, options.seconds)
        faulthandler.dump_traceback_later(_WALL_SECONDS, exit=True)
        try:
            pipe.send((reader.read(seed, folder), None))
        except Exception:
            pipe.send(("FAILED", traceback.format_exc()))


class Child:
    def __init__(self, cases, options):
        self.folder = tempfile.TemporaryDirectory(prefix="mediaio-corrupt-")
        self.pipe, theirs = multiprocessing.Pipe()
        arguments = theirs, cases, options, self.folder.name
        self.process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments, daemon=True)
        self.process.start()
        theirs.close()

    def give(self, seed):
        self.seed = seed
        with contextlib.suppress(BrokenPipeError):
            self.pipe.send(seed)

    def result(self):
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            code = self.process.exitcode
            return "FAILED", "it ran out of CPU time" if code == -signal.SIGPROF else f"the process ended with {code}"

    def stop(self):
        self.process.kill()
        self.process.join()
        self.folder.cleanup()


def run(cases, seeds, options):
    """Yields each seed, how reading it ended, and what was wrong if anything."""
    seeds, busy = collections.deque(seeds), {}
    idle = []
    try:
        while seeds or busy:
            while seeds and len(busy) < options.jobs:
                child = idle.pop() if idle else Child(cases, options)
                child.give(seeds.popleft())
                busy[child.pipe] = child
            for pipe in wait(busy):
                child = busy.pop(pipe)
                outcome, problem = child.result()
                if problem:
                    child.stop()
                else:
                    idle.append(child)
                yield child.seed, outcome, problem
    finally:
        for child in (*idle, *busy.values()):
            child.stop()


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.survive.corrupt", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="read only these")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", nargs="+", choices=ways.NAMES, metavar="WAY", help="functions of ways.py")
    parser.add_argument("--files", nargs="+", choices=media.CASES, metavar="CASE", help="start from only these videos")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=20, help="the cap on a case's CPU time")
    parser.add_argument("--megabytes", type=int, default=1024, help="the cap on the growth of resident memory")
    return parser.parse_args(arguments)


def main(arguments):
    options = parse(arguments)
    on_cpu = options.device == "cpu"
    videos = corpus.videos(options.files or (media.CASES if on_cpu else corpus.FOR_NVDEC))
    if options.files:
        cases = Cases(videos, only=options.only)
    elif on_cpu:
        cases = Cases(videos, corpus.sounds(), corpus.pictures(), corpus.shards(), corpus.subtitles(), options.only)
    else:
        cases = Cases(videos, pictures=corpus.pictures(), only=options.only)
    outcomes, started = collections.Counter(), time.monotonic()
    seeds = options.seeds or range(options.first, options.first + options.count)
    for seed, outcome, problem in run(cases, seeds, options):
        outcomes[outcome] += 1
        if problem:
            original, data, _ = cases[seed]
            KEPT.mkdir(parents=True, exist_ok=True)
            (kept := KEPT / f"{seed}-{original.name}").write_bytes(data)
            print(f"Seed {seed} FAILED, and is kept as {kept}:\n{problem}\n", flush=True)
        if outcomes.total() % 1000 == 0:
            print(f"{outcomes.total()} cases, {outcomes['FAILED']} failures", flush=True)
        if outcomes["FAILED"] == _MOST_FAILURES:
            break
    print(f"{outcomes.total()} cases in {time.monotonic() - started:.0f} s:", dict(outcomes.most_common()))
    return int(outcomes["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
