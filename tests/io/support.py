"""Ways to make media and to read it at the level of packets."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import shlex
import signal
import subprocess
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from mediaio._demux.container_opening import open_container
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio_ext.demux.container import Container
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import Packet as NativePacket

Packet = tuple[int, int | None, bytes]


def ffmpeg(arguments: str, output: Path) -> Path:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *shlex.split(arguments), str(output)], check=True)
    return output


@contextlib.contextmanager
def opened(source: object, *, timeout: float | None = 10, **settings: Any) -> Iterator[Container]:
    with (
        contextlib.closing(open_source(source, SourceOptions(timeout=timeout, **settings))) as content,
        translated(content.name),
        contextlib.closing(open_container(content)) as container,
    ):
        yield container


def next_packet(container: Container) -> Packet | None:
    (batch := Packets(1)).demux(container, -1, 1)
    return (batch.stream(0), NativePacket.of(batch, 0).pts, batch.data(0)) if batch else None


def drain(container: Container) -> list[Packet]:
    return list(iter(lambda: next_packet(container), None))


def packets(source: object, **settings: Any) -> list[Packet]:
    """Every packet, by stream: demuxers interleave them differently when they can't seek."""
    with opened(source, **settings) as container:
        return sorted(drain(container), key=lambda packet: packet[0])


class Stream:
    """Has only `read`, which gives at most `most` bytes at a time."""

    def __init__(self, data: bytes, most: int = 1 << 30) -> None:
        self.file = io.BytesIO(data)
        self.most = most

    def read(self, size: int) -> bytes:
        return self.file.read(min(size, self.most))


class Seekable(Stream):
    def seek(self, offset: int, whence: int = 0) -> int:
        return self.file.seek(offset, whence)


class Stalling(Stream):
    """Blocks at the end of its data until `resume` is set, and then gives `rest`."""

    def __init__(self, data: bytes, rest: bytes = b"") -> None:
        super().__init__(data)
        self.rest = io.BytesIO(rest)
        self.resume = threading.Event()

    def read(self, size: int) -> bytes:
        return super().read(size) or (self.resume.wait() and self.rest.read(size))


@contextlib.contextmanager
def ctrl_c() -> Iterator[None]:
    """Press Ctrl-C soon, and require that it ends the block within a second."""
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    started = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert time.monotonic() - started < 1.3


def in_child(function: Callable[[], Any]) -> Any:
    """What `function` returns in a forked child."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Forking with threads alive is the point.
        child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            with open(writer, "wb") as pipe:
                pickle.dump(function(), pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    assert result, "the child failed"
    return pickle.loads(result)
