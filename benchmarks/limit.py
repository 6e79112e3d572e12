"""Builds and runs limit.c, which finds how fast this machine can decode a job's frames if it does nothing else."""

import contextlib
import functools
import os
import shlex
import subprocess
from pathlib import Path

from benchmarks import machine
from benchmarks.job import Job
from benchmarks.workloads import CLIP_FRAMES, CLIP_STRIDE

# Feeding seven NVDEC engines with small pictures takes this many cores.
_FEEDING_CORES = 2
_TIMEOUT = 30


class LimitError(Exception):
    """The program could not be built, or could not decode the file."""


def _run(*command: object) -> str:
    words = list(map(str, command))
    name = Path(words[0]).name
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT)
    except OSError as error:
        raise LimitError(f"{name} could not be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise LimitError(f"{name} took more than {_TIMEOUT} s") from None
    if done.returncode:
        raise LimitError(f"{name} failed: {' '.join(done.stderr.split())[:300] or f'status {done.returncode}'}")
    return done.stdout


class LimitProgram:
    """It is compiled into `folder` when first needed, and times the decoders for `seconds`."""

    def __init__(self, folder: Path, seconds: float = 1.5) -> None:
        self._folder, self._seconds = folder, seconds

    def measure(self, job: Job) -> float:
        """The limit in the workload's unit, on the decoders that mediaio may use for it."""
        workload, nvdec, cores = job.workload, job.device == "cuda", machine.cores()
        if nvdec:
            cores = max(cores - _FEEDING_CORES, 0) if workload.hybrid else 0
        request = (CLIP_FRAMES, CLIP_STRIDE) if workload.read == "clip" else (1, 1)
        rate = float(_run(self._executable, job.clips[0].path, *request, self._seconds, cores, int(nvdec)))
        requests_in_a_unit = len(job.clips) if workload.samples else 1
        return float(f"{rate / requests_in_a_unit:.3g}")

    @functools.cached_property
    def _executable(self) -> Path:
        flags = _run("pkg-config", "--cflags", "--libs", "libavformat", "libavcodec", "libavutil")
        with contextlib.suppress(LimitError):
            flags += f" {_run('pkg-config', '--cflags', 'ffnvcodec')} -DHAVE_NVDEC -ldl"
        source, executable = Path(__file__).with_suffix(".c"), self._folder / "limit"
        compiler = shlex.split(os.environ.get("CC") or "cc")
        words = shlex.split(flags)
        # As in setup.py, an FFmpeg outside the system's folders must load without LD_LIBRARY_PATH.
        words += [f"-Wl,--disable-new-dtags,-rpath,{word[2:]}" for word in words if word.startswith("-L")]
        _run(*compiler, "-O2", "-pthread", source, "-o", executable, *words)
        return executable
