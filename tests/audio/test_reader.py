"""The interface of AudioReader, on files whose samples are known without decoding them."""

import functools
import wave

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from tests.audio.cases import decode, ffmpeg, path_of, scratch

RATE = 8000
INTEGERS = np.random.default_rng(0).integers(-32768, 32768, (2 * RATE, 2), np.int16)
FLOATS = INTEGERS / np.float32(32768)


def wav(name, samples, rate=RATE):
    with wave.open(str(path := scratch(f"{name}.wav")), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


@functools.cache
def noise():
    return wav("noise", INTEGERS)


@pytest.fixture
def audio():
    with AudioReader(noise()) as reader:
        yield reader


@pytest.mark.parametrize(
    "index",
    [0, -1, np.int32(77), *np.s_[:, 5:9, 9:5, -300:, :-15990, 10:900:7, ::-1, 900:10:-7, 15999:99999, 10**30 :]],
    ids=str,
)
def test_indexing_is_numpys(audio, index):
    data = audio[index]
    assert_array_equal(data, FLOATS[index], strict=True)
    assert data.flags.c_contiguous
    assert data.flags.writeable
    assert data.ctypes.data % 64 == 0 or not data.size


def test_what_a_reader_tells(audio):
    assert (len(audio), audio.sample_rate, audio.channels) == (2 * RATE, RATE, 2)
    assert "noise.wav" in repr(audio)
    with AudioReader(noise(), sample_rate=4000, channels=1) as small:
        assert (len(small), small.sample_rate, small.channels) == (RATE, 4000, 1)
        assert (small.info.sample_rate, small.info.channels, small.info.codec) == (RATE, 2, "pcm_s16le")


def test_arrays_are_the_callers_own(audio):
    first = audio[:100]
    first[...] = 0
    second = audio[:100]
    audio.close()
    assert_array_equal(second, FLOATS[:100])


def test_iterating_and_converting(audio):
    assert_array_equal(list(audio), FLOATS)
    assert_array_equal(np.asarray(audio), FLOATS)


def test_loops_and_reads_may_take_turns(audio):
    loops = [audio.chunks(3000) for _ in range(6)]
    for start in range(0, 2 * RATE, 3000):
        for loop in loops:
            chunk = next(loop)
            assert_array_equal(chunk.data, FLOATS[start : start + 3000])
            assert (chunk.pts, chunk.sample_rate, chunk.duration) == (start / RATE, RATE, len(chunk) / RATE)
            assert_array_equal(audio[50], FLOATS[50])
    assert next(loops[0], None) is None


@pytest.mark.parametrize(
    ("start", "stop", "first", "last"),
    [
        (None, None, 0, 16000),
        (0.1 + 0.2, 0.1 * 7, 2400, 5600),
        (0.00001, 0.00026, 1, 3),
        (-5, 0.5, 0, 4000),
        (1.5, np.inf, 12000, 16000),
        (np.float32(1), 1, 8000, 8000),
        (1.5, 0.5, 12000, 12000),
        (1e300, None, 16000, 16000),
    ],
)
def test_times_are_half_open_and_clamp(audio, start, stop, first, last):
    for samples in (audio.samples_between(start, stop), read_audio(noise(), start=start, stop=stop)):
        assert_array_equal(samples.data, FLOATS[first:last], strict=True)
        assert samples.pts == first / RATE


def test_dlpack_copies_nothing(audio):
    samples = audio.samples_between(0, 1)
    assert np.from_dlpack(samples).ctypes.data == samples.data.ctypes.data


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("int16", INTEGERS), (np.int32, INTEGERS.astype(np.int32) << 16), (float, INTEGERS / 32768)],
)
def test_dtypes(dtype, expected):
    assert_array_equal(read_audio(noise(), dtype=dtype).data, expected, strict=True)


def test_integers_clip_and_floats_do_not():
    loud = np.array([0.5, 1, 3, -1, -3], np.float32)
    ffmpeg("-f f32le -ar 8000 -ac 1 -i pipe:0 -c:a pcm_f32le", path := scratch("loud.wav"), data=loud.tobytes())
    assert_array_equal(read_audio(path).data[:, 0], loud)
    for bits in (16, 32):
        most = 1 << bits - 1
        assert read_audio(path, dtype=f"int{bits}").data[:, 0].tolist() == [most // 2, most - 1, most - 1, -most, -most]


def test_mixing():
    assert_allclose(read_audio(noise(), channels=1).data[:, 0], FLOATS.mean(1), atol=1e-7)
    assert_array_equal(read_audio(wav("mono", INTEGERS[:, :1]), channels=2).data, FLOATS[:, [0, 0]])
    array = wav("array", INTEGERS.reshape(-1, 16)[:, :12])
    assert_allclose(read_audio(array, channels=1).data[:, 0], decode(array).mean(1), atol=1e-6)
    surround = path_of("ac3_5_1")
    # FFmpeg 9's filter would take other weights from AC-3's side data.
    truth = decode(surround, "-af asidedata=delete,aresample=rematrix_maxval=1 -ac 2")
    assert_allclose(read_audio(surround, channels=2).data, truth, atol=1e-6)


def test_each_of_many_channels_is_resampled_alone():
    samples = INTEGERS.reshape(-1, 40)
    together = read_audio(wav("forty", samples), sample_rate=3000).data
    assert_array_equal(together[:, 39:], read_audio(wav("last", samples[:, 39:]), sample_rate=3000).data)


@pytest.mark.parametrize("length", [0, 1, 5, 40])
@pytest.mark.parametrize("rate", [RATE, 3000, 44100])
def test_very_short_files(length, rate):
    with AudioReader(wav("short", np.full((length, 1), 16384, np.int16)), sample_rate=rate) as audio:
        data = audio[:]
        assert len(audio) == len(data) == -(-length * rate // RATE)
        assert sum(map(len, audio.chunks(7))) == len(data)
        assert_allclose(data, 0.5, atol=1e-3)


def test_choosing_a_stream():
    inputs = "-f lavfi -i color=s=16x16:d=1 -f lavfi -i sine=d=1:r=8000 -f lavfi -i sine=d=1:r=16000"
    marks = "-disposition:a:0 0 -disposition:a:1 default"
    ffmpeg(inputs, "-map 0 -map 1 -map 2 -c:v ffv1 -c:a flac", marks, path := scratch("two.mkv"))
    assert [len(read_audio(path, stream=stream)) for stream in (None, 1, 2)] == [16000, 8000, 16000]
    with pytest.raises(mediaio.NoSuchStreamError, match=r"not audio.*1: audio \(flac\)"):
        AudioReader(path, stream=0)


@pytest.mark.parametrize("silence", [0, 40000])
def test_dts_that_poses_as_samples_is_decoded(silence):
    dts = ffmpeg("-f lavfi -i sine=d=1 -ac 2 -c:a dca -strict -2 -f dts pipe:1")
    words = np.frombuffer(bytes(silence) + dts[: len(dts) // 4 * 4], ">i2").astype(np.int16)
    with AudioReader(wav("disc", words.reshape(-1, 2), 44100)) as audio:
        assert audio.info.codec == "dts"


def test_headerless_samples():
    raw = {"container": "s16le", "options": {"sample_rate": RATE, "ch_layout": "stereo"}}
    assert_array_equal(read_audio(INTEGERS.tobytes(), start=1.5, **raw).data, FLOATS[12000:])
