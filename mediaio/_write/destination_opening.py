"""Turns whatever the caller calls a destination into a Destination and a muxer's description."""

from __future__ import annotations

import os
from typing import Protocol, TypeAlias

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.destination import Destination
from mediaio._io.file_destinations import File, NumberedFiles, check_replaceable, is_pattern
from mediaio._io.object_destinations import FileObject, SpecialFile, file_name_of
from mediaio._io.source_opening import scheme_of
from mediaio._write.containers import choose_container, is_device, single_picture
from mediaio_ext.core.descriptions import MuxerInfo


class Writable(Protocol):
    """A binary file object."""

    def write(self, data: bytes, /) -> object: ...


DestinationLike: TypeAlias = "str | os.PathLike[str] | os.PathLike[bytes] | Writable"


def locate(
    destination: object, container: str | None, overwrite: bool, timeout: float | None
) -> tuple[Destination, MuxerInfo]:
    """Nothing is created or connected to yet."""
    if isinstance(destination, str | os.PathLike):
        path = os.fsdecode(destination)
        if not path or "\0" in path:
            raise ArgumentError(f"{path!r} is not the name of a file")
        scheme = scheme_of(path) if isinstance(destination, str) else None
        if scheme == "file":
            from mediaio._io.url_sources import path_of

            path = path_of(path)
        elif scheme is not None:
            from mediaio._io.url_destinations import locate_url

            return locate_url(path, container, overwrite, timeout)
        return _locate_path(path, container, overwrite)
    if not callable(getattr(destination, "write", None)):
        raise ArgumentTypeError(
            f"A destination is a path, a URL or an object with `write`, not {type(destination).__name__}."
        )
    file = FileObject(destination)
    return file, for_one_file(choose_container(container, file_name_of(destination), file.name), file.name)


def for_one_file(info: MuxerInfo, name: str) -> MuxerInfo:
    if info.name == "image2":
        return single_picture(info)
    if info.opens_files:
        raise ArgumentError(f"{name}: the container {info.name!r} opens its own files, so it needs a path")
    return info


def _locate_path(path: str, container: str | None, overwrite: bool) -> tuple[Destination, MuxerInfo]:
    if os.path.isdir(path):
        check_replaceable(path, overwrite)
    info = choose_container(container, path, path)
    if container == "image2" and is_pattern(path):
        return NumberedFiles(path, overwrite), info
    if info.opens_files and info.name != "image2":
        if container is not None and is_device(info):  # Its name, such as "default", need not be a file's.
            return Destination(path, path), info
        check_replaceable(path, overwrite)
        return Destination(path, os.path.abspath(path)), info
    special = (os.path.exists(path) and not os.path.isfile(path)) or path == "/dev/stdout"
    return SpecialFile(path) if special else File(path, overwrite), for_one_file(info, path)
