import contextlib
import gc
import gzip
import http.server
import io
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from tests.write.support import Sink, boxes, decoded, error, flat_colours, frame_times, stream_of, tone

FRAMES = flat_colours(9)


def check_plays(source, frames=FRAMES):
    back = mediaio.read_video(source)
    assert error(back.data, frames) <= 4
    assert back.pts == pytest.approx(np.arange(len(frames)) / 10)


def test_a_seekable_object_gets_the_same_file_as_a_path(tmp_path):
    mediaio.write_video(tmp_path / "a.mp4", FRAMES, 10)
    memory = io.BytesIO()
    memory.write(b"before")
    mediaio.write_video(memory, FRAMES, 10, container="mp4")
    memory.write(b"after")
    with open(tmp_path / "b.mp4", "wb") as file:
        mediaio.write_video(file, FRAMES, 10)
    expected = (tmp_path / "a.mp4").read_bytes()
    assert memory.getvalue() == b"before" + expected + b"after"
    assert (tmp_path / "b.mp4").read_bytes() == expected


@pytest.mark.parametrize("container", ["mp4", "mkv", "webm"])
def test_an_object_that_can_only_write(container):
    mediaio.write_video(sink := Sink(), FRAMES, 10, container=container, crf=10)
    assert container != "mp4" or "moof" in boxes(sink.data)
    check_plays(sink.data)


def test_a_fragmented_file_keeps_its_sound_in_step(tmp_path):
    mediaio.write_video(sink := Sink(), FRAMES, 10, container="mp4", audio=tone(43200, 48000), sample_rate=48000)
    (path := tmp_path / "a.mp4").write_bytes(sink.data)
    assert frame_times(path) == pytest.approx(np.arange(9) / 10)
    # The encoder's delay lies before the start.
    assert float(stream_of(path, "audio")["start_time"]) in (0, pytest.approx(-1024 / 48000, abs=1e-6))


def test_objects_that_only_claim_to_seek(tmp_path):
    with open(tmp_path / "a.mp4", "ab") as appended, gzip.open(tmp_path / "b.gz", "wb") as packed:
        mediaio.write_video(appended, FRAMES, 10)
        mediaio.write_video(packed, FRAMES, 10, container="mp4")
    check_plays(tmp_path / "a.mp4")
    check_plays(gzip.decompress((tmp_path / "b.gz").read_bytes()))


def test_an_object_is_let_go_without_the_cycle_collector():
    gc.disable()
    try:
        mediaio.write_video(first := io.BytesIO(), FRAMES, 10, container="mp4", audio=tone(800, 8000), sample_rate=8000)
        mediaio.transcode(first.getvalue(), second := io.BytesIO(), container="mp4", audio_codec="aac")
        references = weakref.ref(first), weakref.ref(second)
        del first, second
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_an_object_that_fails():
    class Broken:
        def write(self, data):
            raise RuntimeError("out of tape")

    with pytest.raises(mediaio.DestinationError, match="out of tape") as caught:
        mediaio.write_video(Broken(), FRAMES, 10, container="mp4")
    assert isinstance(caught.value.__cause__, RuntimeError)
    with pytest.raises(TypeError, match="'wb'"):
        mediaio.Writer(io.StringIO(), container="mp4")


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.mp4")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        mediaio.write_video(pipe, FRAMES, 10)
    assert pipe.is_fifo()
    check_plays(received.result())


@pytest.mark.parametrize("name", ["-a b:c%d?#.mp4", "pipe:1.mp4", "é" * 125 + ".MP4"])
def test_any_name_is_a_file_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    mediaio.write_video(name, FRAMES, 10)
    assert os.listdir() == [name]
    check_plays(name)


def test_replacing_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.mp4"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    mediaio.write_video(link, FRAMES, 10)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    check_plays(real)


def test_places_that_cannot_be_written(tmp_path):
    with pytest.raises(FileNotFoundError, match="directory does not exist"):
        mediaio.Writer(tmp_path / "missing" / "a.mp4")
    with pytest.raises(mediaio.DestinationError, match="is a directory"):
        mediaio.Writer(tmp_path)
    path = tmp_path / "a.mp4"
    with pytest.raises(FileExistsError, match="partial"), mediaio.Writer(path, overwrite=False) as out:
        out.add_video(10).write(FRAMES)
        path.write_bytes(b"first")
    with pytest.raises(FileExistsError):
        mediaio.Writer(path, overwrite=False)
    assert path.read_bytes() == b"first"


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), mediaio.DecodeError("bad frame")])
def test_an_exception_leaves_the_old_file_and_a_playable_one(tmp_path, failure):
    (path := tmp_path / "a.mp4").write_bytes(b"old")
    (tmp_path / "a.partial.mp4").write_bytes(b"older")
    with pytest.raises(type(failure), match=r"a\.partial2\.mp4"), mediaio.Writer(path) as out:
        video, _ = out.add_video(10), out.add_audio(8000)
        video.write(FRAMES)
        raise failure
    assert path.read_bytes() == b"old"
    assert sorted(os.listdir(tmp_path)) == ["a.mp4", "a.partial.mp4", "a.partial2.mp4"]
    assert error(decoded(out.partial, FRAMES.shape[1:]), FRAMES) <= 4


def test_a_writer_that_is_never_closed(tmp_path):
    out = mediaio.Writer(tmp_path / "a.mp4")
    out.add_video(10).write(FRAMES)
    with pytest.warns(mediaio.MediaWarning, match="never closed"):
        del out
    assert os.listdir(tmp_path) == ["a.partial.mp4"]
    check_plays(tmp_path / "a.partial.mp4")


def run_child(path, before, during):
    program = f"""
import os, resource, signal, sys, numpy as np, mediaio
{before}
with mediaio.Writer(sys.argv[1]) as out:
    video = out.add_video(10, codec="ffv1")
    video.write(np.random.default_rng(0).integers(0, 255, (20, 128, 128, 3), np.uint8))
    {during}
"""
    return subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True, timeout=100)


def test_a_full_disk_and_a_kill_leave_the_old_file(tmp_path):
    (path := tmp_path / "a.mkv").write_bytes(b"old")
    full = run_child(path, "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))", "")
    assert "DestinationError" in full.stderr and "Make room" in full.stderr
    assert os.listdir(tmp_path) == ["a.mkv"]
    assert run_child(path, "", "os.kill(os.getpid(), signal.SIGKILL)").returncode == -signal.SIGKILL
    assert path.read_bytes() == b"old"


def test_a_forked_child_leaves_the_file_to_its_parent(tmp_path):
    done = run_child(tmp_path / "a.mkv", "", "os.wait() if os.fork() else sys.exit()")
    assert done.returncode == 0, done.stderr
    assert os.listdir(tmp_path) == ["a.mkv"]
    assert len(decoded(tmp_path / "a.mkv", (128, 128, 3))) == 20


def test_streams_may_be_written_from_their_own_threads(tmp_path):
    with mediaio.Writer(tmp_path / "a.mkv") as out, ThreadPoolExecutor() as pool:
        video, audio = out.add_video(10), out.add_audio(8000)
        jobs = [pool.submit(video.write, FRAMES), pool.submit(audio.write, tone(7200, 8000))]
        assert [job.result() for job in jobs] == [None, None]
    check_plays(tmp_path / "a.mkv")


def test_tcp():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)

        def receive():
            with server.accept()[0] as connection, connection.makefile("rb") as file:
                return file.read()

        received = pool.submit(receive)
        mediaio.write_video(f"tcp://127.0.0.1:{server.getsockname()[1]}", FRAMES, 10, container="mp4")
    check_plays(received.result())


def test_a_receiver_that_takes_nothing_times_out():
    frames = np.zeros((200, 512, 512, 3), np.uint8)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(TimeoutError, match="timeout"):
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        mediaio.write_video(url, frames, 10, container="nut", codec="rawvideo", timeout=0.3)


@contextlib.contextmanager
def upload_server(received):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(201 if self.headers["X-Key"] == "right" else 403)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_http(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with upload_server(received := []) as root:
        mediaio.write_video(f"{root}/a.mp4?token=1", FRAMES, 10, container_options={"headers": {"X-Key": "right"}})
        with pytest.raises(PermissionError) as caught:
            mediaio.write_video(f"{root}/a.mp4?token=secret", FRAMES, 10)
    check_plays(received[0])
    (partial,) = tmp_path.iterdir()
    assert "secret" not in str(caught.value) and str(partial) in str(caught.value)
    check_plays(partial)


def test_fsspec():
    pytest.importorskip("fsspec")
    mediaio.write_video("memory://written/a.mp4", FRAMES, 10)
    with pytest.raises(FileExistsError):
        mediaio.write_video("memory://written/a.mp4", FRAMES[:1], 10, overwrite=False)
    check_plays("memory://written/a.mp4")


def test_a_playlist_with_segments(tmp_path):
    mediaio.write_video(tmp_path / "a.m3u8", FRAMES, 10)
    check_plays(tmp_path / "a.m3u8")


def test_a_playlist_lists_every_segment_unless_old_ones_are_deleted(tmp_path):
    frames, gop = np.zeros((8, 16, 16, 3), np.uint8), {"options": {"g": 1}}
    for name, flags, listed in (("all", {}, 8), ("live", {"hls_flags": "delete_segments"}, 5)):
        with mediaio.Writer(tmp_path / f"{name}.m3u8", container_options={"hls_time": 1, **flags}) as writer:
            writer.add_video(1, **gop).write(frames)
        assert (tmp_path / f"{name}.m3u8").read_text().count("#EXTINF") == listed
