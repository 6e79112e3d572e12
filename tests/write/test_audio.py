import wave

import numpy as np
import pytest

import mediaio
from tests.write.support import decoded_audio, error, ffprobe, flat_colours, need, on, stream_of, tone


@pytest.mark.parametrize(
    ("name", "dtype", "codec", "raw"),
    [
        ("a.wav", np.int16, "pcm_s16le", "s16le"),
        ("a.wav", np.int32, "pcm_s32le", "s32le"),
        ("a.wav", np.float32, "pcm_f32le", "f32le"),
        ("a.wav", np.float64, "pcm_f64le", "f64le"),
        ("a.flac", np.int16, "flac", "s16le"),
        ("a.mka", np.int16, "flac", "s16le"),
    ],
)
@pytest.mark.one_in(2)
def test_lossless_files_round_trip(tmp_path, device, name, dtype, codec, raw):
    samples = tone(40_001, 22050, 3)
    samples = (samples * (np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1)).astype(dtype)
    mediaio.write_audio(tmp_path / name, on(device, np.asfortranarray(samples)), 22050)
    assert stream_of(tmp_path / name, "audio")["codec_name"] == codec
    np.testing.assert_array_equal(decoded_audio(tmp_path / name, 3, raw, dtype), samples)


@pytest.mark.parametrize(
    ("name", "encoder"), [("a.m4a", "aac"), ("a.mp3", "libmp3lame"), ("a.opus", "libopus"), ("a.ogg", "libvorbis")]
)
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.one_in(2)
def test_lossy_files_start_on_time_and_have_their_length(tmp_path, name, encoder, dtype):
    need(encoder)
    samples, path = tone(100_011, 48000), tmp_path / name
    given = samples if dtype is np.float32 else (samples * 32768).astype(dtype)
    mediaio.write_audio(path, np.array_split(given, 7), 48000, bit_rate=192_000)
    back = decoded_audio(path, 2)
    if encoder == "aac":  # The ffmpeg command does not trim the last packet to the edit list.
        assert stream_of(path, "audio")["duration_ts"] == len(samples)
        back = back[: len(samples)]
    assert len(back) == len(samples)
    gain = 0.97 if encoder == "libmp3lame" else 1  # LAME leaves this headroom at this bit rate.
    # FFmpeg's AAC encoder has bursts of noise on pure tones. A shift of one sample gives 0.018.
    assert np.median(abs(back - gain * samples)) < 0.01


def test_a_rate_that_the_encoder_lacks(tmp_path):
    mediaio.write_audio(tmp_path / "a.opus", tone(44100, 44100, 1)[:, 0], 44100)
    assert error(decoded_audio(tmp_path / "a.opus", 1)[2000:-2000], tone(48000, 48000, 1)[2000:-2000]) < 0.05


def test_a_filter_sets_the_rate_and_channels(tmp_path):
    mediaio.write_audio(tmp_path / "a.wav", tone(16000, 16000), 16000, filter="pan=mono|c0=0.5*c0,aresample=8000")
    assert error(decoded_audio(tmp_path / "a.wav", 1)[99:-99], tone(8000, 8000, 1)[99:-99] / 2) < 1e-3


@pytest.mark.parametrize("together", [True, False])
def test_sound_is_interleaved_with_the_frames(tmp_path, together):
    frames, samples, path = flat_colours(60, 16, 16), tone(240_000, 8000), tmp_path / "a.mkv"
    if together:
        mediaio.write_video(path, iter(frames), 2, audio=samples, sample_rate=8000)
    else:
        with mediaio.Writer(path) as out:
            video, audio = out.add_video(2), out.add_audio(8000)
            audio.write(samples[:5])
            video.write(frames)
            audio.write(samples[5:])
    packets = ffprobe(path, "-show_entries", "packet=pts_time")["packets"]
    assert np.diff([float(packet["pts_time"]) for packet in packets]).min() > -3
    assert [float(stream["start_time"]) for stream in ffprobe(path)["streams"]] == [0, 0]
    assert error(decoded_audio(path, 2), samples) < 1e-6


@pytest.mark.parametrize(
    ("name", "samples", "arguments", "message"),
    [
        ("a.wav", tone(999, 8000).T, {}, "transpose"),
        ("a.wav", np.arange(9), {}, "int64"),
        ("a.wav", tone(99, 8000) * 32767, {}, "from -1 to 1"),
        ("a.wav", tone(99, 8000), {"bit_rate": 64000}, "lossless"),
        ("a.mp3", tone(99, 8000, 3), {}, "3 channels"),
        ("a.m4a", tone(99, 8000), {"codec": "libx264"}, "no audio encoder.*'aac'"),
        ("a.gif", tone(99, 8000), {}, "holds no audio"),
        ("a.wav", [], {}, "nothing was written"),
        *((f"a.{kind}", np.zeros(0), {}, "nothing was written") for kind in ("m4a", "mp3")),
    ],
)
def test_mistakes_are_explained_and_leave_nothing(tmp_path, name, samples, arguments, message):
    with pytest.raises(mediaio.MediaError, match=message):
        mediaio.write_audio(tmp_path / name, samples, 8000, **arguments)
    assert list(tmp_path.iterdir()) == []


def test_no_samples_make_an_empty_file_where_the_format_allows(tmp_path):
    mediaio.write_audio(path := tmp_path / "a.wav", np.zeros((0, 2), np.int16), 8000)
    with wave.open(str(path)) as file:
        assert (file.getnframes(), file.getnchannels(), file.getframerate()) == (0, 2, 8000)
