"""Opens, uses and closes from many threads, failures included. Memory, descriptors and threads must stay flat."""

import argparse
import ctypes
import gc
import itertools
import logging
import os
import resource
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mediaio
from mediaio._io import http_client
from mediaio._runtime import machine
from tests.servers import WebServer
from tests.survive.rounds import Rounds

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "arena a b c mapped d e used unused g".split()]  # noqa: SIM905


def _heap():
    """What malloc has handed out, which shows a leak of a few bytes a round; and what it holds unused."""
    _LIBC.mallinfo2.restype = _MallocInfo
    info = _LIBC.mallinfo2()
    return {"heap KB": (info.used + info.mapped) >> 10, "unused heap MB": info.unused >> 20}


def _return_free_memory():
    """malloc_trim leaves the free top of each thread's arena resident, which hides a leak among megabytes of noise.

    Large blocks stay on the heap, as glibc would soon choose by itself, so that fragmentation still shows.
    """
    _LIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 10)
    _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def _settle_interned_strings():
    """Their table takes a megabyte more when it is first rebuilt, as it is once enough paths have come and gone."""
    for number in range(100_000):
        sys.intern(f"soak {number}")


def measure(device):
    _settle_interned_strings()
    # Idle connections are kept, as many as were ever in use at once. One that has leaked stays open.
    http_client._pools.get().cache_clear()
    gc.collect()
    time.sleep(0.2)  # threads that have been told to end
    found = {}
    if device != "cpu":
        import cupy

        found["decoders in use"] = mediaio.cuda.cache_info().in_use
        mediaio.cuda.clear_cache()
        free, total = cupy.cuda.runtime.memGetInfo()
        found |= {"GPU MB": (total - free) >> 20, "CuPy KB": cupy.get_default_memory_pool().used_bytes() >> 10}
    _LIBC.malloc_trim(0)
    return found | {
        "resident MB": int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 20,
        **_heap(),
        "Python blocks": sys.getallocatedblocks(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
    }


def _marks(count, device):
    """After how many rounds to measure: several times after a warm-up, and as often at the end.

    On a GPU each look costs all the decoders.
    """
    looks = 8 if device == "cpu" else 2
    return [round(count * (start + 0.2 * i / (looks - 1))) for start in (0.2, 0.8) for i in range(looks)]


def _allowances(device):
    """Caches are bounded, but what they hold at a given moment varies. So does the number of idle workers."""
    common = {"Python blocks": 5000, "descriptors": 0, "decoders in use": 0, "GPU MB": 32, "CuPy KB": 1024}
    if device == "cpu":
        return common | {"resident MB": 8, "heap KB": 1024, "threads": machine.cores() // 2}
    return common | {"resident MB": 64, "heap KB": 16384, "threads": machine.cores()}


def growth(stages, device):
    """What has grown by more than it may. A leak raises the floor, so the least of early and late stages count."""
    early, late = stages[: len(stages) // 2], stages[len(stages) // 2 :]
    grown = {name: min(stage[name] for stage in late) - min(stage[name] for stage in early) for name in stages[0]}
    return {name: amount for name, amount in grown.items() if amount > _allowances(device).get(name, amount)}


def soak(one_round, count, threads, device):
    """Yields the measurements after each stage."""
    with ThreadPoolExecutor(threads) as pool:
        for start, stop in itertools.pairwise((0, *_marks(count, device))):
            for _ in pool.map(one_round, range(start, stop)):
                pass
            yield measure(device)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.survive.soak", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--threads", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", help="the names of some of the rounds, to find which one leaks")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mediaio.MediaWarning)
    logging.getLogger("mediaio").setLevel(logging.CRITICAL)
    _return_free_memory()
    stages, started = [], time.monotonic()
    with WebServer({}) as server:
        rounds = Rounds(options.device, server)
        if options.only:
            rounds.weights = {getattr(rounds, name): 1 for name in options.only}
        for stage in soak(rounds, options.count, options.threads, options.device):
            stages.append(stage)
            done = _marks(options.count, options.device)[len(stages) - 1]
            print(f"{done:6} rounds, {time.monotonic() - started:4.0f} s:", stage, flush=True)
    if grown := growth(stages, options.device):
        return f"These have grown: {grown}"
    print("All stayed flat.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
