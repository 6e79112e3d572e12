"""Local files. Each is written under a temporary name and renamed, so a failure never harms what was there."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from typing import Any

from mediaio._errors import MediaError
from mediaio._io.destination import Destination, failure
from mediaio_ext.io.bytestream import CallbackBytes, CallbackGuard
from mediaio_ext.io.outlet import Outlet

_FIELD = re.compile(r"%%|%(\d*)d")
# Names end at 255 bytes, and ours add to the caller's.
_LONGEST_STEM = 200


@contextlib.contextmanager
def system_errors(name: str) -> Iterator[None]:
    try:
        yield
    except MediaError:
        raise
    except OSError as error:
        raise failure(name, error.errno) from error


def check_replaceable(path: str, overwrite: bool) -> None:
    if os.path.isdir(path) or path.endswith(os.sep):
        raise failure(path, errno.EISDIR)
    if os.path.exists(path):
        if not overwrite:
            raise failure(path, errno.EEXIST)
        # A rename would get round the file's own permissions.
        if not os.access(path, os.W_OK):
            raise failure(path, errno.EACCES)


def _beside(path: str, template: str) -> str:
    directory, name = os.path.split(path)
    stem, extension = (os.fsencode(part) for part in os.path.splitext(name))
    return os.path.join(directory, template.format(os.fsdecode(stem[:_LONGEST_STEM]), os.fsdecode(extension[:20])))


def temporary_name(path: str) -> str:
    return _beside(path, f".{{}}.{os.urandom(6).hex()}.tmp")


def _move(source: str, target: str, overwrite: bool) -> None:
    if not overwrite:
        try:
            os.link(source, target)  # Unlike a rename, this fails if the name has been taken meanwhile.
        except OSError:
            if os.path.lexists(target):
                raise FileExistsError(errno.EEXIST, target) from None
        else:
            os.unlink(source)
            return
    os.replace(source, target)


def _partial_names(path: str) -> Iterator[str]:
    return (_beside(path, f"{{}}.partial{n if n > 1 else ''}{{}}") for n in itertools.count(1))


def descriptor_outlet(guard: CallbackGuard, descriptor: int, name: str) -> Outlet:
    written = CallbackBytes(
        lambda number: failure(name, number), lambda offset, size: os.pread(descriptor, size, offset), None, True
    )
    return Outlet(guard, descriptor, True, written)


class File(Destination):
    rereadable = True

    def __init__(self, path: str, overwrite: bool) -> None:
        super().__init__(path)
        check_replaceable(path, overwrite)
        self._overwrite = overwrite
        self._path = os.path.realpath(path)  # Write through a link, and where the working directory is now.
        self._temporary = temporary_name(self._path)
        self._descriptor: int | None = None

    def open(self, guard: CallbackGuard, options: Mapping[str, Any]) -> tuple[Outlet | None, dict[str, Any]]:
        with system_errors(self.name):
            descriptor = self._descriptor = os.open(self._temporary, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(os.stat(self._path).st_mode))
        return descriptor_outlet(guard, descriptor, self.name), dict(options)

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)  # A network file system may only now say that it is full.

    def commit(self) -> None:
        with system_errors(self.name):
            self._close()
            _move(self._temporary, self._path, self._overwrite)

    def keep_partial(self) -> str | None:
        with system_errors(self.name):
            self._close()
            partial = next(name for name in _partial_names(self._path) if not os.path.lexists(name))
            _move(self._temporary, partial, overwrite=False)
        return partial

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._close()
        with contextlib.suppress(OSError):
            os.unlink(self._temporary)


def is_pattern(path: str) -> bool:
    """Whether the file's name has one field for a number, such as %04d."""
    return sum(field[0] != "%%" for field in _FIELD.finditer(os.path.basename(path))) == 1


def numbered(pattern: str, number: object) -> str:
    """The path with a number in that field."""
    name = os.path.basename(pattern)
    filled = _FIELD.sub(lambda field: "%" if field[0] == "%%" else str(number).zfill(int(field[1] or 0)), name)
    return pattern[: -len(name)] + filled


class NumberedFiles(Destination):
    """Pictures, which FFmpeg's image2 muxer writes into a temporary directory."""

    def __init__(self, pattern: str, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._directory, self._pattern = os.path.split(os.path.abspath(pattern))
        self._temporary = temporary_name(os.path.join(self._directory, "pictures"))
        extension = os.path.splitext(pattern)[1]
        super().__init__(pattern, os.path.join(self._temporary.replace("%", "%%"), f"%d{extension}"))

    def open(self, guard: CallbackGuard, options: Mapping[str, Any]) -> tuple[Outlet | None, dict[str, Any]]:
        with system_errors(self.name):
            os.mkdir(self._temporary)
        return None, dict(options)

    def _moves(self, directory: str) -> list[tuple[str, str]]:
        return [
            (
                os.path.join(self._temporary, name),
                os.path.join(directory, numbered(self._pattern, name.partition(".")[0])),
            )
            for name in os.listdir(self._temporary)
        ]

    def _move_to(self, directory: str) -> None:
        with system_errors(self.name):
            moves = self._moves(directory)
            for _, target in moves:
                check_replaceable(target, self._overwrite)
            for source, target in moves:
                _move(source, target, self._overwrite)
            os.rmdir(self._temporary)

    def commit(self) -> None:
        self._move_to(self._directory)

    def keep_partial(self) -> str | None:
        names = _partial_names(os.path.join(self._directory, "pictures"))
        partial = next(name for name in names if not os.path.lexists(name))
        with system_errors(self.name):
            os.mkdir(partial)
        self._move_to(partial)
        return partial

    def discard(self) -> None:
        shutil.rmtree(self._temporary, ignore_errors=True)
