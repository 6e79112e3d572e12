"""How much memory a piece of work adds at its peak."""

import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Peak:
    """Bytes above what was in use before."""

    host: int = 0
    gpu: int = 0


@contextmanager
def watch(device: str) -> Iterator[Peak]:
    """Fills in the peak when the block ends. The host's is the process's high-water mark, so use a new process."""
    peak = Peak()
    done = threading.Event()

    # NVDEC's surfaces are in no allocator's books, so ask the driver. It counts the GPU's other users too.
    def poll(free_before: int) -> None:
        finished = False
        while not finished:
            finished = done.wait(0.005)
            peak.gpu = max(peak.gpu, free_before - cupy.cuda.runtime.memGetInfo()[0])

    poller = None
    if device == "cuda":
        import cupy

        poller = threading.Thread(target=poll, args=cupy.cuda.runtime.memGetInfo()[:1])
        poller.start()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    try:
        yield peak
    finally:
        done.set()
        if poller:
            poller.join()
    # ru_maxrss would be the parent's, if that is larger.
    most = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    peak.host = max(0, most - resident)
