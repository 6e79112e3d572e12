"""The interpreter must exit promptly, silently and with the right status while readers, writers and loaders are open.

Faults here are races, so the program in left_open.py is run many times.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests import media
from tests.survive.left_open import STATUS


def problem(seed, device):
    """What was wrong with one exit, if anything."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-X", "faulthandler", "-m", "tests.survive.left_open", str(seed), device]
        command += [media.get("audio_first").path, folder]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=200, cwd=Path(__file__).parents[2])
        except subprocess.TimeoutExpired:
            return "it hung"
    if done.returncode != (STATUS if seed // 2 % 2 else 0) or done.stderr:
        return f"the status was {done.returncode}, and it printed:\n{done.stderr}"
    return None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.survive.exits", description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    failures = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for seed, found in enumerate(pool.map(partial(problem, device=options.device), range(options.count))):
            if found:
                failures += 1
                print(f"Seed {seed} FAILED: {found}", flush=True)
    print(f"{options.count} exits, {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
