"""Turns whatever the caller calls a destination into a Destination and a muxer's description."""

from __future__ import annotations

import os
from typing import Protocol, TypeAlias

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.destination import Destination
from mediaio._io.file_destinations import File, NumberedFiles, check_replaceable, is_pattern
from mediaio._io.object_destinations import FileObject, SpecialFile, file_name_of
from mediaio._io.redaction import name_of
from mediaio._io.source_opening import scheme_of
from mediaio._write.containers import choose_container, is_device, single_picture
from mediaio_ext.core.descriptions import MuxerInfo
from mediaio_ext.encode.muxer import output_protocols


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
            return _locate_url(path, container, overwrite, timeout)
        return _locate_path(path, container, overwrite)
    if not callable(getattr(destination, "write", None)):
        raise ArgumentTypeError(
            f"A destination is a path, a URL or an object with `write`, not {type(destination).__name__}."
        )
    file = FileObject(destination)
    return file, _for_one_file(choose_container(container, file_name_of(destination), file.name), file.name)


def _locate_url(
    url: str, container: str | None, overwrite: bool, timeout: float | None
) -> tuple[Destination, MuxerInfo]:
    # HTTP and fsspec are slow to load.
    from mediaio._io.protocol_sources import WRAPPERS
    from mediaio._io.url_destinations import HttpUpload, StoreUpload

    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    url = f"{scheme}://{rest}"
    name = name_of(url)
    info = choose_container(container, name.partition("://")[2].partition("/")[2] or rest, name, scheme)
    live = scheme == "rtsp" or (scheme in output_protocols() and scheme not in WRAPPERS | {"tee", "md5"})
    if scheme not in ("http", "https") and not live:
        return StoreUpload(url, overwrite), _for_one_file(info, name)
    if not overwrite:
        raise ArgumentError(f"{name}: overwrite=False can't be honoured over {scheme}")
    if scheme in ("http", "https"):
        return HttpUpload(url, timeout), _for_one_file(info, name)
    return Destination(name, url), info if scheme == "rtsp" else _for_one_file(info, name)


def _for_one_file(info: MuxerInfo, name: str) -> MuxerInfo:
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
    return SpecialFile(path) if special else File(path, overwrite), _for_one_file(info, path)
