"""Audio and clips from every kind of source, and readers in threads, forked children and pickles."""

import io
import os
import pickle
import subprocess
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from tests.audio.cases import ffmpeg, path_of, scratch
from tests.helpers import Pipe, in_child
from tests.servers import WebServer, tcp_server

# One for each way of finding packets: by sample, from tables, by byte and by time.
NAMES = ["flac", "aac_faststart", "aac_ts", "opus_ogg", "mp3_gapless"]
SMALL = {"sample_rate": 16000, "channels": 1}


@pytest.mark.parametrize("name", NAMES)
def test_sources_that_can_seek(name):
    path = path_of(name)
    data, full = path.read_bytes(), read_audio(path, **SMALL).data
    with WebServer({"sound": data}) as server, path.open("rb") as file:
        buffers = [data, np.frombuffer(data, np.uint8), io.BytesIO(data)]
        for source in (str(path), path.as_uri(), *buffers, file, server.url("sound")):
            with AudioReader(source, **SMALL) as audio:
                assert_array_equal(audio[40000:41000], full[40000:41000])
                assert_array_equal(audio.samples_between(0.5, 1).data, full[8000:16000])
                assert len(audio) == len(full)
        assert not file.closed


@pytest.mark.parametrize("name", NAMES)
def test_sources_that_cannot(name):
    path = path_of(name)
    data, full = path.read_bytes(), read_audio(path, **SMALL).data
    with (
        WebServer({"sound": data}, ranges=False) as server,
        tcp_server(data) as tcp,
        subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat,
    ):
        server.chunked = True
        for source in (server.url("sound"), tcp, cat.stdout):
            assert_array_equal(read_audio(source, start=1, **SMALL).data, full[16000:])


def test_a_pipe_refuses_random_access_and_loses_nothing_by_it():
    path = path_of("opus_browser")
    with AudioReader(Pipe(path.read_bytes())) as audio:
        for use in (len, pickle.dumps, lambda audio: audio[:5], lambda audio: audio.samples_between(0, 1)):
            with pytest.raises(mediaio.NotSeekableError, match="chunks"):
                use(audio)
        assert audio.info.codec == "opus"
        assert_array_equal(np.concatenate([chunk.data for chunk in audio.chunks(5000)]), read_audio(path).data)
        with pytest.raises(mediaio.NotSeekableError, match="only once"):
            audio.chunks(5000)


def test_a_generated_source_and_a_playlist():
    tone = read_audio("aevalsrc=sin(1000*t):s=8000", container="lavfi", start=1, stop=2).data[:, 0]
    np.testing.assert_allclose(tone, np.sin(1000 * np.arange(8000, 16000) / 8000), atol=1e-6)
    ffmpeg("-i", path_of("aac_ts"), "-c copy -hls_time 1 -hls_playlist_type vod", playlist := scratch("list.m3u8"))
    full = read_audio(path_of("aac_ts")).data
    with AudioReader(playlist) as audio:
        for start in (100000, 50000, 0):
            assert_array_equal(audio[start:], full[start:])


def test_a_range_of_a_remote_file_fetches_little_of_it():
    data = ffmpeg("-f lavfi -i anoisesrc=d=300:r=48000:seed=1 -c:a pcm_s16le -f wav pipe:1")
    with WebServer({"long.wav": data}) as server:
        second = read_audio(server.url("long.wav"), start=150, stop=151, dtype="int16").data
        assert second.tobytes() == data[-150 * 96000 : -149 * 96000]
        assert server.bytes_sent < len(data) / 3


@pytest.mark.parametrize("name", NAMES)
def test_a_failed_read_is_an_error_and_the_reader_goes_on(name):
    class Flaky(io.BytesIO):
        failing = False

        def read(self, size=-1):
            if self.failing:
                raise ConnectionResetError("gone")
            return super().read(size)

        readinto = None

    data = path_of(name).read_bytes()
    with AudioReader(file := Flaky(data)) as audio:
        file.failing = True
        try:
            first = audio[:]
        except OSError as error:
            first = str(error)
        file.failing = False
        assert_array_equal(audio[:], full := read_audio(data).data)
        # A small file may have been read whole on opening.
        assert "gone" in first if isinstance(first, str) else np.array_equal(first, full)


def test_a_silent_server_times_out():
    with tcp_server(path_of("wav_24").read_bytes()[:500_000], stall=True) as url:  # noqa: SIM117
        with pytest.raises(mediaio.SourceTimeoutError):
            read_audio(url, timeout=0.2)


def test_chunks_take_bounded_memory():
    with AudioReader("sine=d=300", container="lavfi") as audio:
        tracemalloc.start()
        try:
            assert sum(map(len, audio.chunks(44100))) == 300 * 44100
            assert tracemalloc.get_traced_memory()[1] < 3e6
        finally:
            tracemalloc.stop()


def test_readers_leave_no_file_open():
    path = path_of("mp3_gapless")
    before = len(os.listdir("/proc/self/fd"))
    read_audio(path, start=2)
    AudioReader(path)[5]
    with pytest.raises(mediaio.NoSuchStreamError):
        AudioReader(path, stream=3)
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("name", NAMES[:3])
def test_threads_share_a_reader(name):
    def work(seed):
        for start in np.random.default_rng(seed).integers(0, len(full), 4):
            assert_array_equal(audio[start : start + 999], full[start : start + 999])
        assert_array_equal(np.concatenate([chunk.data for chunk in audio.chunks(9000)]), full)

    full = read_audio(path_of(name), **SMALL).data
    with AudioReader(path_of(name), **SMALL) as audio, ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_closing_while_other_threads_read():
    def work():
        with pytest.raises(mediaio.ClosedError):
            while True:
                assert len(audio[:]) == 3 * 44100

    for delay in (0.001, 0.02):
        audio = AudioReader(path_of("mp3_gapless"))
        with ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(work) for _ in range(3)]
            time.sleep(delay)
            audio.close()
            for future in futures:
                future.result()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("name", "graph"), [*((name, None) for name in NAMES), ("flac", "aecho")])
def test_a_reader_and_its_loop_go_on_in_a_forked_child(name, graph):
    full = read_audio(path_of(name), filter=graph, **SMALL).data
    with AudioReader(path_of(name), filter=graph, **SMALL) as audio:
        chunks = audio.chunks(5000)
        next(chunks)

        def read():
            return np.concatenate([*(chunk.data for chunk in chunks), audio[100:200]])

        for data in (in_child(read), read()):
            assert_array_equal(data, np.concatenate([full[5000:], full[100:200]]))


def test_a_pickle_holds_the_source_and_the_settings():
    path, options = path_of("opus_ogg"), {"dtype": np.int16, "filter": mediaio.Filter("volume", volume=0.5), **SMALL}
    expected = read_audio(path, **options).data
    for source in (path, path.read_bytes()):
        with AudioReader(source, **options) as audio:
            stored = pickle.dumps(audio)
        assert_array_equal(pickle.loads(stored)[:], expected, strict=True)


def test_a_pickle_of_format_1_opens():
    """This is the stored form, spelt out. A later release must still open it."""
    settings = {
        "stream": None, "sample_rate": 8000, "channels": None, "dtype": "int16", "filter": "volume=2",
        "on_error": "raise", "continuous": False, "container": None, "options": None, "timeout": 30.0,
    }  # fmt: skip
    state = {"version": 1, "source": str(path_of("flac")), "settings": settings}
    audio = AudioReader.__new__(AudioReader)
    audio.__setstate__(state)
    assert audio[:].shape == (24000, 2)
    assert audio.__getstate__() == state
    assert b"mediaio._" not in pickle.dumps(audio)
    with pytest.raises(mediaio.FormatError, match="upgrade"):
        audio.__setstate__(state | {"version": 2})
