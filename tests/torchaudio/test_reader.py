"""StreamReader's audio, buffers, sources and errors."""

import ctypes
import io
import itertools
import pickle
import subprocess
import threading
import tracemalloc
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import mediaio
from mediaio import StreamReader
from mediaio._arrays.device import Device
from mediaio._convert import ArrayFormat, Conversion, Orientation
from mediaio._decode.pipe_feeder import PipeFrame
from mediaio._decode.pipe_frames import BlockGatherer
from tests.audio import cases
from tests.helpers import Pipe
from tests.io.support import Stalling, ffmpeg
from tests.media import mp4
from tests.servers import WebServer, tcp_server
from tests.torchaudio.support import collect, planes, video_of

pytestmark = pytest.mark.filterwarnings("error::mediaio.MediaWarning")
FILES = ["a.mp4", "a.mkv", "a.ts", "a.wav", "a.flac", "a.mp3", "a.opus"]


def by_ffmpeg(path, arguments="-f f32le", dtype="float32", channels=2):
    command = ["ffmpeg", "-v", "error", "-i", path, "-vn", *arguments.split(), "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, dtype).reshape(-1, channels)


def audio_of(source, frames_per_chunk=1000, **options):
    reader = StreamReader(source)
    reader.add_basic_audio_stream(frames_per_chunk, **options)
    return reader


def test_the_source_is_described(movies):
    reader = StreamReader(movies / "a.mp4")
    assert (reader.num_src_streams, reader.default_video_stream, reader.default_audio_stream) == (2, 0, 1)
    assert reader.get_metadata()["title"] == "Café" and StreamReader(movies / "a.wav").default_video_stream is None
    video, audio = map(reader.get_src_stream_info, (0, 1))
    assert (video.media_type, video.codec, video.format, video.num_frames) == ("video", "h264", "yuv420p", 200)
    assert (video.width, video.height, video.frame_rate, video.bits_per_sample) == (160, 120, 25, 8)
    assert (audio.codec, audio.format, audio.sample_rate, audio.num_channels) == ("aac", "fltp", 16000, 2)
    reader.add_basic_video_stream(1, width=32, height=16)
    reader.add_audio_stream(800, filter_desc="aresample=8000,aformat=s16:channel_layouts=mono")
    reader.add_basic_audio_stream(1600, sample_rate=audio.sample_rate)
    assert reader.get_out_stream_info(0).filter_description == "scale=width=32:height=16,format=pix_fmts=rgb24"
    reader.remove_stream(0)
    info = reader.get_out_stream_info(0)
    assert (info.source_index, info.format, info.sample_rate, info.num_channels) == (1, "s16", 8000, 1)
    assert reader.num_out_streams == len(next(reader.stream())) == 2


@pytest.mark.parametrize("name", FILES)
@pytest.mark.one_in(2)
def test_audio_is_what_the_ffmpeg_command_decodes(movies, name):
    data, pts = collect(audio_of(movies / name, 100))
    expected, whole = by_ffmpeg(movies / name), mediaio.read_audio(movies / name)
    np.testing.assert_allclose(data, expected[: len(data)], atol=1e-6)
    assert data.dtype == np.float32 and len(data) == len(whole.data)
    np.testing.assert_allclose(pts, whole.pts + np.arange(len(pts)) * 100 / whole.sample_rate, atol=1e-9)


def test_a_chunks_time_is_exactly_its_count_of_samples():
    mediaio.write_audio(file := io.BytesIO(), np.zeros(32000, np.int16), 16000, container="flac")
    _, pts = collect(audio_of(file.getvalue(), 100))
    assert list(pts) == [count / 16000 for count in range(0, 32000, 100)]


@pytest.mark.parametrize("rate", [None, 11025])
@pytest.mark.parametrize("name", FILES)
@pytest.mark.one_in(2)
def test_audio_after_a_seek_is_the_same_slice_of_the_whole(movies, name, rate):
    reader = audio_of(movies / name, sample_rate=rate, num_channels=1)
    whole = mediaio.read_audio(movies / name, sample_rate=rate, channels=1)
    for time in (5.0, 0.2, 2.4, 0):
        reader.seek(time)
        data, pts = collect(reader)
        first = round((pts[0] - whole.pts) * whole.sample_rate)
        assert -1e-9 < pts[0] - max(time, whole.pts) < 1 / whole.sample_rate
        np.testing.assert_allclose(data, whole.data[first:], atol=2e-3)


@pytest.mark.parametrize(
    ("format", "dtype"), [("u8p", "u1"), ("s16", "i2"), ("s32p", "i4"), ("dblp", "f8"), (None, "i2")]
)
def test_sample_formats(movies, format, dtype):
    data, _ = collect(audio_of(movies / "a.wav", format=format))
    raw = {"u1": "u8", "i2": "s16le", "i4": "s32le", "f8": "f64le"}[dtype]
    assert data.dtype == dtype
    np.testing.assert_allclose(data * 1.0, by_ffmpeg(movies / "a.wav", f"-f {raw}", dtype), atol=int(dtype == "u1"))


def test_a_seek_refills_a_long_bit_reservoir():
    path = cases.path_of("mp3_lowest_rate")
    (reader := audio_of(path)).seek(4)
    np.testing.assert_allclose(collect(reader)[0], cases.decode(path)[4 * 24000 :], atol=1e-5)


def test_an_audio_filter(movies):
    graph, reader = "atempo=2,highpass=300,aformat=flt", StreamReader(movies / "a.flac")
    reader.add_audio_stream(4000, filter_desc=graph)
    data, pts = collect(reader)
    np.testing.assert_array_equal(data, by_ffmpeg(movies / "a.flac", f"-af {graph} -f f32le"))
    np.testing.assert_allclose(pts, np.arange(len(pts)) / 4)


def test_times_follow_a_gap_in_the_audio(movies, tmp_path):
    path = tmp_path / "gap.nut"
    how = ["-af", "asetnsamples=1000,aselect='not(between(t,1,1.99))'", "-c:a", "pcm_s16le"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", movies / "a.wav", *how, path], check=True)
    np.testing.assert_allclose(collect(audio_of(path, 8000))[1][:4], [0, 0.5, 2, 2.5])


@pytest.mark.parametrize("mode", ["precise", "key"])
@pytest.mark.parametrize("name", FILES[:3])
def test_video_and_audio_stay_together_after_a_seek(movies, name, mode):
    video, audio = planes(movies / name), mediaio.read_audio(movies / name)
    reader = StreamReader(movies / name)
    for frame in (160, 30, 110):
        reader.seek(video.pts[frame], mode)
        if not reader.num_out_streams:
            reader.add_basic_video_stream(5, -1)
            reader.add_basic_audio_stream(3200, -1)
        frames, samples = next(reader.stream())
        frame -= frame % 25 if mode == "key" else 0
        np.testing.assert_array_equal(frames, video.data[frame : frame + 5])
        assert frames.pts == pytest.approx(video.pts[frame]) == pytest.approx(samples.pts, abs=1e-4)
        first = round((samples.pts - audio.pts) * 16000)
        np.testing.assert_allclose(samples, audio.data[first : first + 3200], atol=1e-4)


@pytest.mark.parametrize("kind", ["path", "bytes", "pipe", "http", "tcp"])
@pytest.mark.one_in(2)
def test_one_pass_gives_every_output(movies, kind):
    path = movies / "a.ts"
    data = path.read_bytes()
    with WebServer({"a.ts": data}) as server, tcp_server(data) as address:
        source = {"path": path, "bytes": data, "pipe": Pipe(data), "http": server.url("a.ts"), "tcp": address}[kind]
        reader = video_of(source, 25)
        reader.add_basic_audio_stream(8000, sample_rate=8000, num_channels=1)
        reader.add_video_stream(5, filter_desc="fps=5,scale=32:24")
        rows = list(reader.stream(timeout=20_000))
    video, audio, small = ([chunk for chunk in column if chunk is not None] for column in zip(*rows, strict=True))
    np.testing.assert_array_equal(np.concatenate(video), planes(path).data)
    np.testing.assert_array_equal(np.concatenate(audio), mediaio.read_audio(path, sample_rate=8000, channels=1).data)
    assert np.concatenate(small).shape == (40, 3, 24, 32)


def test_an_endless_generated_source_is_read_in_flat_memory():
    reader = StreamReader("testsrc=s=64x48:r=50[out0];sine=r=8000[out1]", format="lavfi")
    reader.add_basic_video_stream(10)
    reader.add_basic_audio_stream(1600)
    chunks, used = reader.stream(), []
    tracemalloc.start()
    try:
        for _ in range(2):
            (times,) = [(video.pts, audio.pts) for video, audio in itertools.islice(chunks, 99, 100)]
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert times == pytest.approx((39.8, 39.8)) and used[1] - used[0] < 200_000


def allocated():
    """The bytes that malloc has handed out, to FFmpeg as well as to Python."""

    class Info(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    if (ask := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        pytest.skip("needs glibc 2.33")
    ask.restype = Info
    counts = ask().counts
    return counts[4] + counts[7]


@pytest.mark.parametrize("container", ["ts", pytest.param("flv", marks=pytest.mark.heavy)])
def test_a_live_stream_is_read_in_flat_memory(movies, tmp_path, container):
    data = ffmpeg(f"-stream_loop 11 -i {movies / 'a.mp4'} -c copy", tmp_path / f"long.{container}").read_bytes()
    with tcp_server(data, stall=True) as address, video_of(address, 25) as reader:
        reader.add_basic_audio_stream(8000, sample_rate=8000)
        rows = [(video.pts, audio.pts, allocated()) for video, audio in itertools.islice(reader.stream(), 90)]
    video, audio, used = np.transpose(rows)
    assert video[-1] == pytest.approx(89, abs=1) and np.abs(video - audio).max() < 1
    # To keep the packets of that minute would take two thirds of the data.
    assert np.median(used[80:]) - np.median(used[20:30]) < len(data) / 10


def test_a_live_stream_can_be_joined_between_keyframes(movies):
    data, expected = (movies / "a.ts").read_bytes(), planes(movies / "a.ts").data
    with tcp_server(data[len(data) // 188 // 5 * 188 :]) as address, warnings.catch_warnings():
        warnings.simplefilter("ignore", mediaio.MediaWarning)
        frames, pts = collect(video_of(address))
    np.testing.assert_array_equal(frames, expected[50:])
    np.testing.assert_allclose(np.diff(pts), 0.04)


def test_closing_ends_another_threads_wait(movies):
    data = (movies / "a.mkv").read_bytes()
    with tcp_server(data[: len(data) // 2], stall=True) as address:
        reader = video_of(address, -1)
        threading.Timer(0.3, reader.close).start()
        with pytest.raises(mediaio.ClosedError):
            reader.process_all_packets()


@pytest.mark.parametrize("local", [True, False])
def test_outputs_come_and_go_in_mid_stream(local, movies):
    """In a local file, a new output starts where the others are. In one shared pass, it starts at a keyframe."""
    path = movies / "a.mp4"
    expected, reader = planes(path).data, audio_of(path if local else Pipe(mp4.index_first(path.read_bytes())), 16000)
    next(reader.stream())
    reader.add_basic_video_stream(5)
    reader.remove_stream(0)
    data, pts = collect(reader)
    assert 1 <= pts[0] < 1.1 if local else pts[0] in (1, 2)
    np.testing.assert_array_equal(data, expected[round(25 * pts[0]) :])


@pytest.mark.parametrize("start", [0, 1])
def test_short_chunks_of_the_same_duration_stay_in_step(start, movies):
    reader = video_of(movies / "a.mp4", 1)
    reader.add_basic_audio_stream(640)
    reader.seek(start)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        times = np.array([(audio.pts, video.pts) for video, audio in itertools.islice(reader.stream(), 40)])
    np.testing.assert_allclose(times.T, [start + np.arange(40) / 25] * 2, atol=1e-9)


def test_a_gpus_chunk_is_not_written_until_its_fence_has_been_waited_for():
    class Fenced(Device):
        def empty(self, shape, dtype, name):
            unsafe.append(array := np.empty(shape, dtype))
            return array

        def fence(self):
            covered = {id(array) for array in unsafe}
            return SimpleNamespace(
                wait=lambda: unsafe.__setitem__(slice(None), [array for array in unsafe if id(array) not in covered])
            )

    unsafe, conversion = [], Conversion((1, 1), Orientation(), (), ArrayFormat("gray"))
    gatherer = BlockGatherer(conversion, Fenced(), 2, "test")
    for number in range(7):
        address = gatherer.place(PipeFrame(number, number, number + 1, settled=2, state=0), 0.0)[1]
        assert len(unsafe) == 1 and not 0 <= address - unsafe[0].ctypes.data < 2
        ctypes.memset(address, number, 1)
    assert [block.data.ravel().tolist() for block in gatherer.blocks(partial=True)] == [[0, 1], [2, 3], [4, 5], [6]]


def test_a_live_source_gives_chunks_before_it_ends_and_can_be_waited_for_again(movies):
    data = (movies / "a.mkv").read_bytes()
    with tcp_server(data[: len(data) // 2], stall=True) as address, video_of(address, 5) as reader:
        times = []
        for _ in range(2):
            with pytest.raises(mediaio.SourceTimeoutError, match="300 ms"):
                times.extend(chunk.pts for (chunk,) in reader.stream(timeout=300))
        assert len(times) > 10
        np.testing.assert_allclose(np.diff(times), 0.2)


def test_the_readers_own_timeout_ends_a_wait(movies):
    data = (movies / "a.mkv").read_bytes()
    source = Stalling(data[: len(data) // 2])
    try:
        with pytest.raises(TimeoutError), StreamReader(source, timeout=0.3) as reader:
            reader.add_basic_audio_stream(-1)
            reader.process_all_packets()
    finally:
        source.resume.set()


def test_a_full_buffer_drops_its_oldest_chunks_and_warns_once(movies):
    reader = video_of(movies / "a.mp4", 30, buffer_chunk_size=2)
    reader.add_basic_audio_stream(16000, -1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        reader.process_all_packets()
    assert len(caught) == 1 and "dropped" in str(caught[0].message) and reader.is_buffer_ready()
    rows = list(reader.stream())
    assert [(len(video), video.pts) for video, _ in rows[:2]] == [(30, 6.0), (20, 7.2)] and rows[2][0] is None
    np.testing.assert_array_equal(rows[0][0], planes(movies / "a.mp4").data[150:180])
    assert [audio.pts for _, audio in rows] == pytest.approx(range(8))


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("short", ["a", "v"])
@pytest.mark.one_in(2)
def test_a_stream_that_ends_early_costs_the_other_nothing(movies, tmp_path, short, container):
    inputs = f"-t 3 -i {movies / 'a.mp4'} -i {movies / 'a.mp4'} -map 0:{short} -map 1:{'av'.replace(short, '')}"
    path = ffmpeg(f"{inputs} -c copy", tmp_path / f"uneven.{container}")
    reader = video_of(path, 10)
    reader.add_basic_audio_stream(6400)
    video, audio = ([chunk for chunk in column if chunk is not None] for column in zip(*reader.stream(), strict=True))
    np.testing.assert_array_equal(np.concatenate(video), planes(path).data)
    np.testing.assert_array_equal(np.concatenate(audio), mediaio.read_audio(path).data)
    assert {len(chunk) for chunk in video[:-1]} == {10} and {len(chunk) for chunk in audio[:-1]} == {6400}


@pytest.mark.parametrize("size", [1, -1])
def test_a_loop_by_hand_loses_nothing(movies, size):
    reader, chunks, ended = video_of(movies / "a.mp4", size, buffer_chunk_size=1), [], False
    assert not reader.is_buffer_ready()
    while not ended:
        ended = reader.process_packet()
        chunks += reader.pop_chunks() if reader.is_buffer_ready() else []
    np.testing.assert_array_equal(np.concatenate(chunks), planes(movies / "a.mp4").data)
    assert reader.process_packet() == reader.fill_buffer() == 1


def test_a_chunk_is_an_ordinary_array_with_a_time(movies):
    reader = video_of(movies / "a.mp4", 10**9)
    reader.seek(7)
    (chunk,) = next(reader.stream())
    assert chunk.flags.c_contiguous and chunk.flags.writeable and chunk.ctypes.data % 64 == 0 and len(chunk) == 25
    assert type(chunk[1:]) is type(chunk + 1) is np.ndarray and type(chunk.max()) is np.uint8
    assert pickle.loads(pickle.dumps(chunk)).pts == chunk.pts == 7


def test_torch_gets_tensors(movies, device):
    torch = pytest.importorskip("torch")
    from mediaio.integrations.torch import StreamReader

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    reader = StreamReader(torch.frombuffer(bytearray((movies / "a.mp4").read_bytes()), dtype=torch.uint8))
    reader.add_basic_video_stream(5, hw_accel=device)
    reader.add_basic_audio_stream(3200)
    reader.seek(2)
    video, audio = next(reader.stream())
    assert type(video) is type(audio) is torch.Tensor and video.device.type == device
    assert (video.pts, audio.pts, audio.shape) == (2, pytest.approx(2), (3200, 2))
    assert np.abs(video.cpu().numpy().astype(int) - planes(movies / "a.mp4").data[50:55]).max() <= 1


@pytest.mark.parametrize(
    ("attempt", "kind", "message"),
    [
        (lambda r: r.stream(), RuntimeError, "no output"),
        (lambda r: r.add_basic_video_stream(0), ValueError, "frames_per_chunk"),
        (lambda r: r.add_basic_audio_stream(1, -2), ValueError, "buffer_chunk_size"),
        (lambda r: r.add_basic_video_stream(1, stream_index=1), mediaio.NoSuchStreamError, "not video"),
        (lambda r: r.add_basic_video_stream(1, format="rgb"), ValueError, "rgb24"),
        (lambda r: r.add_basic_audio_stream(1, format="float"), ValueError, "flt"),
        (lambda r: r.add_basic_video_stream(1, width=0), ValueError, "width"),
        (lambda r: r.add_video_stream(1, decoder="vp9"), ValueError, "can't decode h264"),
        (lambda r: r.add_video_stream(1, decoder="hevc_cuvid"), ValueError, "h264_cuvid"),
        (lambda r: r.add_audio_stream(1, decoder="mp3"), ValueError, "can't decode aac"),
        (lambda r: r.add_video_stream(1, decoder_option={"nonsense": 1}), ValueError, "nonsense"),
        (lambda r: r.add_audio_stream(1, decoder_option={"nonsense": 1}), ValueError, "nonsense"),
        (lambda r: r.add_video_stream(1, decoder_option={"resize": "36:24"}), ValueError, "WIDTHxHEIGHT"),
        (lambda r: r.add_video_stream(1, decoder_option={"crop": "60x60x0x0"}), ValueError, "leaves nothing"),
        (lambda r: r.add_video_stream(1, hw_accel="gpu"), ValueError, "cuda"),
        (lambda r: r.add_video_stream(1, filter_desc="scael"), mediaio.FilterError, "'scale'"),
        (lambda r: r.add_audio_stream(1, filter_desc="hflip"), mediaio.FilterError, "one audio input"),
        (lambda r: r.get_src_stream_info(2), IndexError, "no stream 2"),
        (lambda r: r.remove_stream(0), IndexError, "no output 0"),
        (lambda r: r.seek(-1), ValueError, "negative"),
        (lambda r: r.seek(1, "fast"), ValueError, "precise"),
        (lambda r: r.seek(1), mediaio.NotSeekableError, "can't seek"),
        (lambda r: pickle.dumps(r), TypeError, "pickled"),
        (lambda r: r.close() or r.process_packet(), mediaio.ClosedError, "closed"),
    ],
)
@pytest.mark.one_in(2)
def test_mistakes_are_explained(movies, attempt, kind, message):
    reader = StreamReader(Pipe((movies / "a.mp4").read_bytes()))
    with pytest.raises(kind, match=message) as caught:
        attempt(reader)
    assert isinstance(caught.value, mediaio.MediaError) and reader.num_out_streams == 0


def test_the_headers_between_joined_files_are_no_damage(movies, tmp_path):
    (path := tmp_path / "twice.opus").write_bytes((movies / "a.opus").read_bytes() * 2)
    assert collect(audio_of(path, 48000))[0].shape == by_ffmpeg(path).shape


def test_truncated_audio_warns(movies, tmp_path):
    (path := tmp_path / "cut.wav").write_bytes((movies / "a.wav").read_bytes()[:50_002])
    with pytest.warns(mediaio.MediaWarning, match="truncated") as caught:
        np.testing.assert_array_equal(collect(audio_of(path))[0], by_ffmpeg(path))
    assert len(caught) == 1


def test_audio_that_is_all_damage_is_an_error(tmp_path):
    data = ffmpeg("-f lavfi -i sine=d=0.3 -c:a aac -movflags +faststart", tmp_path / "a.m4a").read_bytes()
    start = data.index(b"mdat") + 4
    with pytest.raises(mediaio.DecodeError, match="its audio can't be decoded"):
        list(audio_of(data[:start].ljust(len(data), b"\x55")).stream())
