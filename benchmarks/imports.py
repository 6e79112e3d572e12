"""The time that importing mediaio adds to importing NumPy, and the time that it puts off until a name is used."""

import subprocess
import sys
from statistics import median

TARGETS = {"import mediaio": 0.05}
_STATEMENTS = (*TARGETS, "from mediaio import probe", "from mediaio import VideoReader", "from mediaio import *")
# Without compiled modules on disk, this would time Python's compiler.
_TIMER = """
import numpy, sys, time
sys.dont_write_bytecode = False
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def measure(repeats: int) -> dict[str, float]:
    """The median seconds of each statement, each time in a new process."""

    def seconds(statement: str) -> float:
        command = [sys.executable, "-c", _TIMER.format(statement)]
        timings = [subprocess.check_output(command) for _ in range(repeats + 1)]
        return median(map(float, timings[1:]))

    return {statement: seconds(statement) for statement in _STATEMENTS}
