import gzip
import io
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mediaio
from mediaio._demux.container_opening import open_container
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from tests.io.support import Seekable, Stalling, Stream, ctrl_c, drain, in_child, next_packet, opened, packets
from tests.servers import tcp_server


class Refusing(Stream):
    def seek(self, *_):
        raise io.UnsupportedOperation("seek")


class Hesitant(Stream):
    """A non-blocking object, which has nothing on every other call."""

    ready = False

    def read(self, size):
        self.ready = not self.ready
        return super().read(size) if self.ready else None


@pytest.mark.parametrize(
    "wrap",
    [bytes, bytearray, memoryview, io.BytesIO, Seekable, lambda data: Seekable(data, 999), np.frombuffer],
)
def test_seekable_kinds(clips, files, wrap):
    data = files["late.mp4"] + bytes(-len(files["late.mp4"]) % 8)
    assert packets(wrap(data)) == packets(clips / "late.mp4")


def test_real_files_are_left_open_and_unmoved(clips, files, tmp_path):
    expected = packets(clips / "late.mp4")
    with open(clips / "late.mp4", "rb") as file:
        file.read(5)
        assert packets(file) == expected
        assert file.read() == files["late.mp4"][5:]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            assert packets(mapped) == expected
    with tempfile.NamedTemporaryFile(buffering=1 << 23) as file:
        file.write(files["late.mp4"])
        assert packets(file) == expected
    # Both have a descriptor, or a parent with one, that holds other bytes.
    (tmp_path / "a.gz").write_bytes(gzip.compress(files["late.mp4"], 0))
    with gzip.open(tmp_path / "a.gz") as file:
        assert packets(file) == expected
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.mp4", files["late.mp4"])
    with zipfile.ZipFile(tmp_path / "a.zip") as archive, archive.open("a.mp4") as file:
        assert packets(file) == expected


def test_a_buffer_is_not_copied_and_is_let_go(files):
    data = bytearray(files["a.mp4"])
    for source in (data, io.BytesIO(files["a.mp4"])):
        tracemalloc.start()
        mediaio.probe(source)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < len(data) / 10
    data.clear()


def test_wrong_kinds_of_object(clips, tmp_path):
    with open(clips / "a.mp4") as text, open(tmp_path / "a", "wb") as output:
        for source in (text, output, np.zeros((8, 8), np.uint8)[:, ::2]):
            with pytest.raises(mediaio.ArgumentTypeError):
                mediaio.probe(source)


@pytest.mark.parametrize("name", ["a.mp4", "fragmented.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("wrap", [Stream, Refusing, Hesitant, lambda data: Stream(data, 4001)])
@pytest.mark.one_in(2)
def test_unseekable_objects(files, name, wrap):
    assert packets(wrap(files[name])) == packets(files[name])


def test_one_byte_at_a_time(files):
    assert mediaio.probe(Stream(files["a.mkv"][:1500], 1)).video.width == 160


def test_an_index_at_the_end_is_refused_at_once(files):
    stream = Stream(files["late.mp4"])
    with pytest.raises(mediaio.NotSeekableError, match="faststart"):
        mediaio.probe(stream)
    assert stream.file.tell() < 100_000


def test_an_index_at_the_end_behind_a_long_box_is_refused(files):
    data, padding = files["late.mp4"], (2 << 20).to_bytes(4) + b"free" + bytes((2 << 20) - 8)
    with pytest.raises(mediaio.NotSeekableError):
        packets(Stream(data[:32] + padding + data[32:]))


def test_an_unseekable_source_reopens_only_near_its_start(files):
    source = open_source(Stream(files["a.ts"]), SourceOptions(timeout=5))
    assert (source.seekable, source.size, source.remote, source.stamp()) == (False, None, True, None)
    next_packet(open_container(source))
    assert len(drain(open_container(source))) == len(packets(files["a.ts"]))
    with pytest.raises(mediaio.NotSeekableError):
        drain(open_container(source))


def test_pipes(clips, files, tmp_path):
    expected = packets(files["a.mkv"])
    os.mkfifo(tmp_path / "fifo")
    threading.Timer(0.1, (tmp_path / "fifo").write_bytes, [files["a.mkv"]]).start()
    assert packets(tmp_path / "fifo") == expected
    with subprocess.Popen(["cat", clips / "a.mkv"], stdout=subprocess.PIPE) as process:
        assert process.stdout.peek(1)
        assert packets(process.stdout) == expected


@pytest.mark.parametrize("source", ["'/dev/stdin'", "sys.stdin.buffer"])
def test_standard_input(files, source):
    program = f"import sys, mediaio; print(mediaio.probe({source}).video.width)"
    done = subprocess.run([sys.executable, "-c", program], input=files["a.mkv"], capture_output=True)
    assert (done.stdout, done.stderr) == (b"160\n", b"")


def test_tcp(files):
    with tcp_server(files["a.ts"]) as url:
        assert packets(url) == packets(files["a.ts"])
    with tcp_server(files["a.ts"]) as url, pytest.raises(mediaio.ArgumentError, match="'nonsense'"):
        mediaio.probe(url, options={"tcp_nodelay": True, "nonsense": 1})


def test_a_stall_times_out(stalled):
    started = time.monotonic()
    with pytest.raises(mediaio.SourceTimeoutError, match=r"nothing for 0\.3 s"):
        packets(stalled, timeout=0.3)
    assert 0.3 <= time.monotonic() - started < 2


def test_ctrl_c_ends_a_stall(stalled):
    with ctrl_c():
        packets(stalled, timeout=None)


def test_closing_ends_a_stall_on_another_thread(stalled):
    source = open_source(stalled, SourceOptions(timeout=20))
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(drain, open_container(source))
        time.sleep(0.1)
        source.close()
        assert isinstance(reading.exception(1), mediaio.ClosedError)


def test_a_silent_rtsp_server():
    with tcp_server(b"", stall=True) as url, pytest.raises(mediaio.SourceTimeoutError) as caught:
        mediaio.probe(url.replace("tcp://", "rtsp://me:secret@"), timeout=0.3)
    assert "secret" not in str(caught.value)
    with tcp_server(b"", stall=True) as url, ctrl_c():
        mediaio.probe(url.replace("tcp://", "rtsp://"))


def test_a_read_that_was_given_up_loses_nothing():
    file = Stalling(b"abc", b"def")
    source = open_source(file, SourceOptions(timeout=0.1))
    with pytest.raises(TimeoutError):
        source.content.read(0, 6)
    file.resume.set()
    assert source.content.read(0, 9) == b"abcdef"


def test_a_file_that_shrinks_is_an_error(files, tmp_path):
    (path := tmp_path / "a.ts").write_bytes(files["a.ts"])
    with opened(path) as container, pytest.raises(mediaio.SourceError, match="changed"):
        os.truncate(path, 500_000)
        drain(container)


def test_readers_share_one_object(files):
    class Slow(Seekable):
        def read(self, size):
            time.sleep(0.001)
            return super().read(size)

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(packets, [Slow(files["a.mkv"])] * 3)) == [packets(files["a.mkv"])] * 3


@settings(max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2_500_000), st.integers(0, 300_000)), max_size=12))
def test_any_reads_through_the_cache(files, reads):
    source = open_source(Seekable(files["a.ts"], 50_000), SourceOptions(timeout=5))
    for offset, size in reads:
        assert source.content.read(offset, size) == files["a.ts"][offset : offset + size]


def test_sources_work_on_both_sides_of_a_fork(clips, files, server):
    with opened(files["a.mkv"]) as container:
        expected = drain(container)
    with open(clips / "a.mkv", "rb") as file:
        for given_source in (clips / "a.mkv", file, files["a.mkv"], Seekable(files["a.mkv"]), server.url("a.mkv")):
            source = open_source(given_source, SourceOptions(timeout=5))
            container = open_container(source)

            def child(source=source, container=container):
                container.close()
                result = drain(open_container(source))
                source.close()
                return result

            assert in_child(child) == expected
            assert drain(container) == expected


def test_a_child_does_not_take_its_parents_stream(files):
    source = open_source(Stream(files["a.ts"]), SourceOptions(timeout=5))

    def child():
        with pytest.raises(mediaio.NotSeekableError, match="forked"):
            open_container(source)

    in_child(child)


def test_portable_and_stamp(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "a.ts").write_bytes(b"one")
    first = open_source("a.ts", SourceOptions(timeout=1))
    assert first.portable() == str(path) and first.stamp() == open_source(path, SourceOptions(timeout=1)).stamp()
    os.utime(path, (1, 1))
    assert first.stamp() != open_source(path, SourceOptions(timeout=1)).stamp()
    with open("a.ts", "rb") as file:
        for source in (file, memoryview(b"one"), io.BytesIO(b"one"), Seekable(b"one")):
            copy = pickle.loads(pickle.dumps(open_source(source, SourceOptions(timeout=1)).portable()))
            assert open_source(copy, SourceOptions(timeout=1)).content.read(0, 9) == b"one"
    locked = Seekable(b"one")
    locked.lock = threading.Lock()
    with tempfile.TemporaryFile() as nameless:
        for source in (Stream(b"one"), locked, nameless):
            with pytest.raises(mediaio.ArgumentTypeError, match="can't be pickled"):
                open_source(source, SourceOptions(timeout=1)).portable()
