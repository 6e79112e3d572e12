import io

import numpy as np
import pytest

import mediaio
from mediaio import CodecConfig, StreamWriter
from tests.write.support import (
    Sink,
    decoded,
    decoded_audio,
    error,
    ffprobe,
    flat_colours,
    frame_times,
    need,
    noise,
    on,
    reference_planes,
    stream_of,
    tone,
)

FRAMES = flat_colours(12)
CHUNK = FRAMES.transpose(0, 3, 1, 2)
SHAPE = FRAMES.shape[1:]


def write_frames(path, chunk=CHUNK, rate=10, format="rgb24", container=None, **arguments):
    writer = StreamWriter(path, container)
    writer.add_video_stream(rate, chunk.shape[3], chunk.shape[2], format, **arguments)
    with writer.open():
        writer.write_video_chunk(0, chunk)


def write_samples(path, samples, rate=8000, format="flt", container=None, **arguments):
    writer = StreamWriter(path, container)
    writer.add_audio_stream(rate, samples.shape[1], format, **arguments)
    with writer.open():
        writer.write_audio_chunk(0, samples)


def test_video_and_audio_in_chunks(tmp_path, device):
    writer = StreamWriter(path := tmp_path / "a.mp4")
    writer.set_metadata({"artist": "gone"})
    writer.add_audio_stream(8000, 2)
    writer.add_video_stream(30000 / 1001, 96, 64, hw_accel=None if device == "cpu" else "cuda:0")
    writer.set_metadata({"title": "kept"})
    with writer.open({"brand": "mp42"}) as same:
        for frames, samples in zip(np.split(CHUNK, 3), np.split(tone(3000, 8000), 3), strict=True):
            same.write_video_chunk(1, on(device, frames.copy()))
            same.write_audio_chunk(0, on(device, samples))
    found = ffprobe(path)
    audio, video = found["streams"]
    assert (audio["codec_name"], audio["duration_ts"]) == ("aac", 3000)
    assert (video["pix_fmt"], video["r_frame_rate"]) == ("yuv420p", "30000/1001")
    assert found["format"]["tags"].items() >= {"title": "kept", "major_brand": "mp42"}.items()
    assert "artist" not in found["format"]["tags"]
    assert error(decoded(path, SHAPE), FRAMES) <= 4


@pytest.mark.parametrize("format", ["gray8", "rgb24", "bgr24", "yuv444p"])
def test_raw_video_keeps_its_format(format):
    chunk = noise((3, 1 if format == "gray8" else 3, 7, 9))
    write_frames(file := io.BytesIO(), chunk, format=format, container="rawvideo")
    assert file.getvalue() == (chunk if format == "yuv444p" else chunk.transpose(0, 2, 3, 1)).tobytes()


def test_raw_yuv_is_bt601():
    frames = noise((1, 7, 9, 3))
    chunk = frames[..., ::-1].transpose(0, 3, 1, 2)
    write_frames(file := io.BytesIO(), chunk, format="bgr24", container="rawvideo", encoder_format="yuv444p")
    expected = np.ravel(reference_planes(frames[0] / 255, 0.299, 0.114, 8, False))
    assert error(np.frombuffer(file.getvalue(), np.uint8), expected) <= 0.501


@pytest.mark.parametrize(
    ("format", "dtype", "peak", "zero"),
    [
        ("u8", "u1", 2**7, 128),
        ("s16", "i2", 2**15, 0),
        ("s32", "i4", 2**31, 0),
        ("s64", "i8", 2**63, 0),
        ("flt", "f4", 1, 0),
        ("dbl", "f8", 1, 0),
    ],
)
@pytest.mark.one_in(2)
def test_every_sample_format_makes_a_plain_wav_file(tmp_path, format, dtype, peak, zero):
    steps = noise((500, 3)).astype(float) - 128
    write_samples(tmp_path / "a.wav", (steps / 128 * float(peak) + zero).astype(dtype), format=format)
    assert stream_of(tmp_path / "a.wav", "audio")["codec_name"] == "pcm_s16le"
    np.testing.assert_array_equal(decoded_audio(tmp_path / "a.wav", 3, "s16le", np.int16), steps * 256)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("a.wav", {"encoder_sample_rate": 16000, "encoder_num_channels": 1}, ("pcm_s16le", 16000, 1)),
        ("a.wav", {"encoder_format": "flt", "encoder_num_channels": 4}, ("pcm_f32le", 22050, 4)),
        ("a.ogg", {"encoder": "opus"}, ("opus", 48000, 2)),
        ("a.flac", {"encoder_format": "s16", "codec_config": CodecConfig(compression_level=1)}, ("flac", 22050, 2)),
        ("a.g722", {"encoder_num_channels": 1}, ("adpcm_g722", 16000, 1)),
    ],
)
@pytest.mark.one_in(2)
def test_the_encoders_own_rate_and_channels(tmp_path, name, arguments, expected):
    write_samples(tmp_path / name, tone(11025, 22050), 22050, **arguments)
    stream = stream_of(tmp_path / name, "audio")
    assert (stream["codec_name"], int(stream["sample_rate"]), stream["channels"]) == expected
    assert len(decoded_audio(tmp_path / name, expected[2])) == pytest.approx(expected[1] / 2, abs=2)


@pytest.mark.parametrize(
    ("arguments", "size", "rate", "frames"),
    [
        ({"encoder_width": 32, "encoder_height": 48, "encoder_frame_rate": 20}, (48, 32), 20, FRAMES.repeat(2, 0)),
        ({"encoder_width": 48}, (64, 48), 10, FRAMES),
        ({"filter_desc": "[in]framestep=2,transpose[out]", "encoder_frame_rate": 5}, (96, 64), 5, FRAMES[::2]),
    ],
)
def test_the_encoders_own_size_and_rate(tmp_path, arguments, size, rate, frames):
    write_frames(path := tmp_path / "a.mp4", **arguments)
    assert stream_of(path).get("sample_aspect_ratio", "1:1") == "1:1"
    assert frame_times(path) == pytest.approx(np.arange(len(frames)) / rate)
    assert error(decoded(path, (*size, 3))[:, :16, :16], frames[:, :16, :16]) <= 5


def test_flush_ends_the_filters_and_the_encoders():
    samples = noise((700, 1), np.int16)
    writer = StreamWriter(sink := Sink(), "s16le")
    writer.add_audio_stream(8000, 1, "s16", filter_desc="areverse")
    writer.open().write_audio_chunk(0, samples)
    writer.flush()
    assert sink.data == samples[::-1].tobytes()
    with pytest.raises(RuntimeError, match="flush"):
        writer.write_audio_chunk(0, samples)
    writer.flush()
    writer.close()
    assert sink.data == samples[::-1].tobytes()


def test_pts_snaps_to_the_grid(tmp_path):
    writer = StreamWriter(path := tmp_path / "a.nut")
    writer.add_video_stream(10, 96, 64, encoder="ffv1")
    writer.add_audio_stream(8000, 1, encoder="pcm_f32le")
    with writer.open():
        writer.write_video_chunk(0, CHUNK[:2], 0.26)
        writer.write_video_chunk(0, CHUNK[2:3])
        with pytest.raises(mediaio.ArgumentError, match="must increase"):
            writer.write_video_chunk(0, CHUNK[3:4], 0.54)
        writer.write_video_chunk(0, CHUNK[3:4], np.float32(1.04))
        for pts in 0.50001, None, 1.00008:
            writer.write_audio_chunk(1, tone(800, 8000, 1), pts)
    assert frame_times(path) == pytest.approx([0.3, 0.4, 0.5, 1.0])
    packets = ffprobe(path, "-select_streams", "a", "-show_entries", "packet=pts")["packets"]
    assert [packet["pts"] for packet in packets] == [4000, 4800, 8001]


def test_codec_config(tmp_path):
    write_frames(path := tmp_path / "a.mp4", encoder="mpeg4", codec_config=CodecConfig(gop_size=1, max_b_frames=0))
    assert all("K" in packet["flags"] for packet in ffprobe(path, "-show_entries", "packet=flags")["packets"])
    sizes = []
    for qscale in 2, 25:
        write_frames(path, noise((2, 3, 32, 32)), encoder="mpeg4", codec_config=CodecConfig(qscale=qscale))
        sizes.append(path.stat().st_size)
    assert sizes[0] > 1.5 * sizes[1]
    need("libmp3lame")
    write_samples(tmp_path / "a.mp3", tone(9000, 44100), 44100, codec_config=CodecConfig(bit_rate=96_000, gop_size=5))
    assert stream_of(tmp_path / "a.mp3", "audio")["bit_rate"] == "96000"


def test_calls_in_the_wrong_order(tmp_path):
    writer = StreamWriter(tmp_path / "a.mp4")
    with pytest.raises(RuntimeError, match="no streams"):
        writer.open()
    writer.add_video_stream(10, 96, 64)
    with pytest.raises(RuntimeError, match="call open"):
        writer.write_video_chunk(0, CHUNK)
    assert list(tmp_path.iterdir()) == []
    with writer.open():
        for call in writer.open, lambda: writer.add_audio_stream(8000, 1), lambda: writer.set_metadata({}):
            with pytest.raises(RuntimeError, match="too late"):
                call()
        writer.write_video_chunk(0, CHUNK)
    with pytest.raises(RuntimeError, match="is closed"):
        writer.write_video_chunk(0, CHUNK)


def test_what_is_refused_changes_nothing(tmp_path):
    writer = StreamWriter(path := tmp_path / "a.mp4")
    for message, call in {
        "even height": lambda: writer.add_video_stream(10, 95, 64),
        "'gray8'": lambda: writer.add_video_stream(10, 96, 64, "nv12"),
        "frame_rate": lambda: writer.add_video_stream(0, 96, 64),
        "hw_accel": lambda: writer.add_video_stream(10, 96, 64, hw_accel="cpu"),
        "no option 'fast'": lambda: writer.add_video_stream(10, 96, 64, encoder_option={"fast": "1"}),
        "CodecConfig": lambda: writer.add_video_stream(10, 96, 64, codec_config={"bit_rate": 1}),
        "'flt'": lambda: writer.add_audio_stream(8000, 1, "fltp"),
        "can't write 8001 Hz": lambda: writer.add_audio_stream(8000, 1, encoder_sample_rate=8001),
    }.items():
        with pytest.raises(mediaio.ArgumentError, match=message):
            call()
    writer.add_video_stream(10, 96, 64)
    writer.add_audio_stream(8000, 2, "s16")
    with writer.open():
        for message, call in {
            r"\(frames, 3, 64, 96\)": lambda: writer.write_video_chunk(0, FRAMES),
            "float64.*uint8": lambda: writer.write_video_chunk(0, CHUNK / 255),
            "from 0 up": lambda: writer.write_video_chunk(0, CHUNK, float("nan")),
            "stream 1 is audio": lambda: writer.write_video_chunk(1, CHUNK),
            "no stream 2": lambda: writer.write_video_chunk(2, CHUNK),
            "float32.*int16": lambda: writer.write_audio_chunk(1, tone(9, 8000)),
            r"\(frames, 2\)": lambda: writer.write_audio_chunk(1, np.zeros((2, 9), np.int16)),
        }.items():
            with pytest.raises(mediaio.MediaError, match=message):
                call()
        writer.write_video_chunk(0, CHUNK)
        writer.write_audio_chunk(1, np.zeros((800, 2), np.int16))
    assert [stream["codec_type"] for stream in ffprobe(path)["streams"]] == ["video", "audio"]
    assert error(decoded(path, SHAPE), FRAMES) <= 4


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(b"old")
    with pytest.raises(mediaio.EncodeError, match="preset"):
        write_frames(path, encoder_option={"preset": "soon"})
    writer = StreamWriter(path)
    writer.add_video_stream(10, 96, 64)
    with pytest.raises(KeyError, match="partial"), writer.open():
        writer.write_video_chunk(0, CHUNK)
        raise KeyError
    assert sorted(tmp_path.iterdir()) == [path, tmp_path / "a.partial.mp4"] and path.read_bytes() == b"old"
    assert error(decoded(writer.partial, SHAPE), FRAMES) <= 4


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_closing_without_a_chunk_leaves_the_old_file(tmp_path, name):
    def opened():
        writer = StreamWriter(path)
        writer.add_video_stream(10, 96, 64)
        writer.add_audio_stream(8000, 1)
        return writer.open()

    (path := tmp_path / name).write_bytes(b"old")
    with pytest.raises(mediaio.EncodeError, match="nothing was written"), opened() as writer:
        writer.flush()
    with opened() as writer, pytest.raises(mediaio.ArgumentError):  # Closing raises no second error.
        writer.write_video_chunk(0, FRAMES)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
    with pytest.warns(mediaio.MediaWarning, match="lacks its audio"), opened() as writer:
        writer.write_video_chunk(0, CHUNK)
    assert error(decoded(path, SHAPE), FRAMES) <= 4


def test_a_stream_readers_tensors_are_written_back(tmp_path):
    pytest.importorskip("torch")
    from mediaio.integrations import torch as io

    write_frames(tmp_path / "a.mkv", chunk := noise((5, 3, 16, 24)), encoder="ffv1")
    reader, writer = io.StreamReader(tmp_path / "a.mkv"), io.StreamWriter(tmp_path / "b.mkv")
    reader.add_basic_video_stream(2)
    writer.add_video_stream(10, 24, 16, encoder="ffv1", codec_config=io.CodecConfig(gop_size=1))
    with writer.open():
        for (tensor,) in reader.stream():
            writer.write_video_chunk(0, tensor, tensor.pts)
    np.testing.assert_array_equal(decoded(tmp_path / "b.mkv", (16, 24, 3)), chunk.transpose(0, 2, 3, 1))
