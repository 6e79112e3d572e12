from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.io.support import Stalling, ffmpeg
from tests.servers import S3, Certificate, WebServer, s3_server, tcp_server


@pytest.fixture(scope="session")
def clips(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with the same 8 s of video and sound, about 2 MB, in several containers."""
    folder = tmp_path_factory.mktemp("clips")
    late = ffmpeg(
        "-f lavfi -i testsrc2=s=160x120:r=25:d=8,noise=alls=40:allf=t -f lavfi -i sine=d=8:r=16000 "
        "-c:v libx264 -preset ultrafast -bf 2 -g 25 -b:v 2M -c:a aac -metadata title=Café",
        folder / "late.mp4",
    )
    ffmpeg(f"-i {late} -c copy -movflags +faststart", folder / "a.mp4")
    ffmpeg(f"-i {late} -c copy -movflags frag_keyframe+empty_moov", folder / "fragmented.mp4")
    ffmpeg(f"-i {late} -c copy", folder / "a.mkv")
    ffmpeg(f"-i {late} -c copy", folder / "a.ts")
    return folder


@pytest.fixture(scope="session")
def files(clips: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in clips.iterdir()}


@pytest.fixture
def server(files: dict[str, bytes]) -> Iterator[WebServer]:
    with WebServer(dict(files)) as running:
        yield running


@pytest.fixture(scope="session")
def certificate(tmp_path_factory: pytest.TempPathFactory) -> Certificate:
    return Certificate.make(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="package")
def s3() -> Iterator[S3]:
    with s3_server() as running:
        yield running


@pytest.fixture(params=["fifo", "pipe object", "object", "tcp", "http", "http without ranges"])
def stalled(request, files, tmp_path, server):
    """A source that gives the start of a file and then nothing."""
    start = files["a.mkv"][:50_000]
    with contextlib.ExitStack() as stack:
        if request.param == "object":
            source = Stalling(start)
            stack.callback(source.resume.set)
        elif request.param == "tcp":
            source = stack.enter_context(tcp_server(start, stall=True))
        elif request.param.startswith("http"):
            server.ranges, server.stall_at, source = request.param == "http", 200_000, server.url("a.mkv")
        else:
            os.mkfifo(source := tmp_path / "fifo")
            stack.enter_context(open(source, "r+b", buffering=0)).write(start)
            if request.param == "pipe object":
                source = stack.enter_context(open(source, "rb"))
        yield source
