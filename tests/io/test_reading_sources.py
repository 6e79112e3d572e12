"""Every kind of source through VideoReader, against the ffmpeg command."""

import contextlib
import io
import os
import pickle
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from tests.io.support import Seekable, Stream, ctrl_c, ffmpeg, in_child
from tests.servers import WebServer, tcp_server

PICKS = [150, 3, 199, 77, 76, 3, 0]


def reader(source, **settings):
    return mediaio.VideoReader(source, format="yuv", **settings)


@pytest.fixture(scope="module")
def luma(clips, tmp_path_factory):
    raw = ffmpeg(f"-i {clips}/a.mp4 -vf extractplanes=y -f rawvideo", tmp_path_factory.mktemp("luma") / "y")
    return np.fromfile(raw, np.uint8).reshape(200, 120, 160)


@pytest.fixture
def make(clips, files, server, certificate, tmp_path, request):
    """Gives (source, the reader's further arguments) for a kind of source and a clip."""

    def make(kind, name):
        path, data = clips / name, files[name]
        match kind:
            case "file":
                return stack.enter_context(path.open("rb")), {}
            case "https":
                secure = stack.enter_context(WebServer(files, certificate=certificate))
                return secure.url(name), {"options": {"ca_file": certificate.path}}
            case "s3":
                s3 = request.getfixturevalue("s3")
                return s3.put(name, data), {"options": s3.options}
            case "s3 body":
                s3 = request.getfixturevalue("s3")
                s3.put(name, data)
                return s3.client.get_object(Bucket=s3.bucket, Key=name)["Body"], {}
            case "http" | "dropping" | "no ranges":
                server.ranges, server.drop_after = kind != "no ranges", 60_000 if kind == "dropping" else None
                return server.url(name), {}
            case "fifo":
                os.mkfifo(tmp_path / "fifo")
                threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[data], daemon=True).start()
                return tmp_path / "fifo", {}
            case "pipe":
                return stack.enter_context(subprocess.Popen(["cat", path], stdout=subprocess.PIPE)).stdout, {}
            case "tcp":
                return stack.enter_context(tcp_server(data)), {}
        simple = {"path": path, "bytes": data, "BytesIO": io.BytesIO(data), "object": Seekable(data, 9999)}
        return {**simple, "stream": Stream(data, 9999)}[kind], {}

    with contextlib.ExitStack() as stack:
        yield make


@pytest.mark.parametrize("name", ["late.mp4", "a.ts"])
@pytest.mark.parametrize("kind", ["path", "bytes", "BytesIO", "file", "object", "https", "dropping", "s3"])
@pytest.mark.one_in(4)
def test_seekable(make, luma, kind, name):
    source, settings = make(kind, name)
    with reader(source, **settings) as video:
        assert len(video) == 200
        assert np.array_equal(video[PICKS][..., 0], luma[PICKS])
        assert np.array_equal(in_child(lambda: video[PICKS][..., 0]), luma[PICKS])
        assert np.array_equal(video[:][..., 0], luma)
        with pickle.loads(pickle.dumps(video)) as copy:
            assert np.array_equal(copy[PICKS][..., 0], luma[PICKS])


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("stream", name) for name in ("a.mp4", "fragmented.mp4", "a.mkv", "a.ts")),
        *[("fifo", "a.mkv"), ("pipe", "a.ts"), ("tcp", "a.ts"), ("no ranges", "a.mp4"), ("s3 body", "a.mp4")],
    ],
)
@pytest.mark.one_in(2)
def test_unseekable(make, luma, kind, name):
    source, settings = make(kind, name)
    with reader(source, **settings) as video:
        with pytest.raises(mediaio.NotSeekableError):
            video[3]
        assert np.array_equal(np.stack(list(video))[..., 0], luma)


def test_hls(clips, luma, tmp_path):
    path = ffmpeg(f"-i {clips}/a.mp4 -c copy -hls_time 2 -hls_list_size 0", tmp_path / "a.m3u8")
    with WebServer({file.name: file.read_bytes() for file in tmp_path.iterdir()}) as server:
        for source in (path, server.url("a.m3u8")):
            with reader(source) as video:
                assert np.array_equal(video[PICKS][..., 0], luma[PICKS])
                assert np.array_equal(video[:][..., 0], luma)


def test_pictures_and_generated_video(tmp_path):
    graph = "testsrc=s=64x48:r=5:d=2"
    ffmpeg(f"-f lavfi -i {graph}", tmp_path / "%02d.png")
    expected = np.fromfile(ffmpeg(f"-f lavfi -i {graph} -f rawvideo", tmp_path / "rgb"), np.uint8).reshape(
        10, 48, 64, 3
    )
    with mediaio.VideoReader(tmp_path / "%02d.png", container="image2") as video:
        assert np.array_equal(video[[7, 0, 9, 2]], expected[[7, 0, 9, 2]])
        assert np.array_equal(pickle.loads(pickle.dumps(video))[:], expected)
    with mediaio.VideoReader(graph, container="lavfi") as video:
        assert np.array_equal(np.stack(list(video)), expected)


def test_one_frame_of_a_long_mp4_fetches_the_tables_and_about_one_gop(clips, luma, tmp_path):
    data = ffmpeg(f"-stream_loop 19 -i {clips}/a.mp4 -an -c copy", tmp_path / "long.mp4").read_bytes()
    tables, gop = len(data) - data.rindex(b"moov"), len(data) / 160
    with WebServer({"long.mp4": data}) as server, reader(server.url("long.mp4")) as video:
        assert np.array_equal(video[2099][..., 0], luma[99])
        assert server.bytes_sent < tables + 1.5 * gop + (4 << 16)


@pytest.mark.parametrize("on_error", ["raise", "repeat"])
def test_a_failing_source_is_not_damage_and_the_reader_recovers(files, luma, on_error):
    class Flaky(Seekable):
        error = None

        def read(self, size):
            if self.error is not None:
                raise self.error
            return super().read(size)

    file = Flaky(files["late.mp4"])
    with reader(file, on_error=on_error) as video:
        file.error = LookupError("mine")
        with pytest.raises(LookupError) as caught:
            video[90:110]
        assert caught.value is file.error
        file.error = None
        assert np.array_equal(video[90:110][..., 0], luma[90:110])


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_a_dropped_stream_is_not_a_short_video(server, name):
    server.ranges, server.drop_at = False, 188 * 5000
    with pytest.raises(mediaio.SourceError, match="dropped"):
        list(reader(server.url(name), on_error="repeat"))


def test_a_stall_times_out(stalled):
    with pytest.raises(mediaio.SourceTimeoutError), reader(stalled, timeout=0.2) as video:
        list(video)


def test_ctrl_c_ends_a_stall(stalled):
    with ctrl_c(), reader(stalled, timeout=5) as video:
        list(video)


@pytest.mark.parametrize("ranges", [True, False])
def test_ctrl_c_and_close_end_a_read_in_progress(server, luma, ranges):
    server.ranges, server.stall_at = ranges, 900_000
    with reader(server.url("a.mp4"), timeout=5) as video:
        with ctrl_c():
            video[:] if ranges else list(video)
        if ranges:
            server.stall_at = None
            started = time.monotonic()
            assert np.array_equal(video[PICKS][..., 0], luma[PICKS])
            assert time.monotonic() - started < 2
    server.stall_at = 900_000
    server.stalled.clear()
    with ThreadPoolExecutor() as pool, reader(server.url("a.mp4"), timeout=5) as video:
        reading = pool.submit(list, video)
        assert server.stalled.wait(5)
        started = time.monotonic()
        video.close()
        assert isinstance(reading.exception(1), mediaio.ClosedError) and time.monotonic() - started < 1
