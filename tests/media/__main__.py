"""`python -m tests.media [NAME...]` makes the named cases, or all of them, and lists them."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.media.cases import CASES
from tests.media.makers import UnsupportedError
from tests.media.store import build, folder


def _make(name: str) -> bool:
    try:
        sample = build(name)
    except UnsupportedError as error:
        print(f"{name:28} skipped: {error}")
    except RuntimeError as error:
        print(f"{name:28} FAILED: {error}")
        return False
    else:
        print(f"{name:28} {sample.frames:3} frames of {sample.width}x{sample.height}  {CASES[name].description}")
    return True


def main(names: list[str]) -> int:
    """Returns the exit status."""
    if unknown := set(names) - set(CASES):
        print(f"No such case: {' '.join(sorted(unknown))}\nThe cases are: {' '.join(CASES)}", file=sys.stderr)
        return 2
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        made = list(pool.map(_make, names or CASES))
    print(f"The files are in {folder()}")
    return 0 if all(made) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
