"""Makes each file once, and keeps it with its truth in a folder that many processes may share.

A file does not depend on the ffmpeg that made it, so the folder can be taken to a machine that lacks an encoder.
The truth does, and is kept for each version.
"""

import dataclasses
import fcntl
import hashlib
import json
import os
import tempfile
from functools import cache
from pathlib import Path

from tests.media.cases import CASES
from tests.media.makers import ffmpeg
from tests.media.truth import Sample, measure

_HERE = Path(__file__).resolve().parent


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


@cache
def folder() -> Path:
    """Where the files are kept. It is named after this package's source, so that it can't go stale."""
    root = Path(os.environ.get("MEDIAIO_TEST_MEDIA") or _HERE.parents[1] / "build" / "test-media")
    return root.resolve() / _digest(*(source.read_bytes() for source in sorted(_HERE.glob("*.py"))))


@cache
def _ffmpeg_version() -> str:
    return _digest(ffmpeg("-version")[0])


@cache
def build(name: str) -> Sample:
    """The named case, made now if need be. Raises `UnsupportedError` if this ffmpeg can't make it."""
    case = CASES[name]
    path = folder() / (name + case.file if case.file.startswith(".") else case.file)
    truth = folder() / "truth" / f"{name}.{_ffmpeg_version()}.json"
    truth.parent.mkdir(parents=True, exist_ok=True)
    with open(truth.with_name(f"{name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists() and truth.exists():
            return Sample(path=path, **json.loads(truth.read_text()))
        # Renaming finished files into place keeps an interrupted run from leaving half of one.
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            if not path.exists():
                made = Path(scratch, "out" + path.suffix)
                case.make(made)
                made.replace(path)
            sample = measure(path, case)
            written = Path(scratch, "truth.json")
            written.write_text(json.dumps({k: v for k, v in dataclasses.asdict(sample).items() if k != "path"}))
            written.replace(truth)
        return sample
