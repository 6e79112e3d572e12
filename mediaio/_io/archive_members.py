"""Where the file objects that `tarfile` and `zipfile` hand out have their bytes."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class MemberRange(NamedTuple):
    archive: Any
    """The archive's own file object."""
    start: int
    size: int
    decompress: Callable[[Any], Any] | None = None
    """Makes the member's file object from one for those bytes."""


def member_range(file: Any) -> MemberRange | None:
    """None for any other object, and for a member that is sparse, encrypted, closed or unable to seek."""
    tarfile, zipfile = sys.modules.get("tarfile"), sys.modules.get("zipfile")
    # Neither module says this in public. If one changes, its members are read as any other object is.
    with contextlib.suppress(AttributeError):
        if tarfile is not None and type(file) is tarfile.ExFileObject and not file.closed:
            raw = file.raw
            if raw.map == [(True, 0, raw.size, raw.offset)] and raw.seekable():
                return MemberRange(raw.fileobj, raw.offset, raw.size)
        elif zipfile is not None and type(file) is zipfile.ZipExtFile and not (file.closed or file._decrypter):
            info = zipfile.ZipInfo(file.name)
            info.compress_type, info.CRC = file._compress_type, file._expected_crc
            info.compress_size, info.file_size = file._orig_compress_size, file._orig_file_size
            found = MemberRange(file._fileobj._file, file._orig_compress_start, info.compress_size)
            if info.compress_type == zipfile.ZIP_STORED:
                return found
            return found._replace(decompress=lambda stored: zipfile.ZipExtFile(stored, "r", info))
    return None
