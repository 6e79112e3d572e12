"""A full decode is the ffmpeg command's, and every other way of reading gives slices of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from tests.audio.cases import CASES, LONG, Case, decode, path_of, scratch
from tests.helpers import Pipe

FORMATS = [{}, {"sample_rate": 16000, "channels": 1}, {"sample_rate": 47999, "channels": 2, "dtype": "int16"}]
NEED_SEEKING = {"m4a", "mov", "mp4", "wv"}


def ranges(length, count):
    starts = np.random.default_rng(length).integers(0, length, count).tolist()
    edges = [(length - 700, length + 9), (1, 900), (length - 1, length), (length + 5, length + 9)]
    return [*edges, *((start, start + 1 + start % 5000) for start in starts)]


def check_ranges(path, options, count=6):
    full = read_audio(path, **options).data
    with AudioReader(path, **options) as audio:
        for number, (start, stop) in enumerate(ranges(len(full), count)):
            assert_array_equal(audio[start:stop], full[start:stop], f"{start}:{stop}")
            if number % 3 == 0:
                with AudioReader(path, **options) as fresh:
                    assert_array_equal(fresh[start:stop], full[start:stop], f"{start}:{stop}, first read")
        assert len(audio) == len(full)
        assert_array_equal(np.concatenate([chunk.data for chunk in audio.chunks(len(full) // 7)]), full)
    with AudioReader(path, **options) as audio:
        assert len(audio) == len(full)
    return full


@pytest.mark.parametrize("name", CASES)
def test_a_full_decode_is_ffmpegs_with_declared_padding_trimmed(name):
    case, truth, samples = CASES[name], decode(path_of(name)), read_audio(path_of(name))
    assert (samples.sample_rate, samples.data.shape[1], samples.pts) == (case.rate, case.channels, 0)
    assert_array_equal(samples.data, truth[: len(samples)])
    if case.gapless:
        assert len(samples) == case.rate * case.seconds
    elif case.extension in ("m4a", "mp4"):  # FFmpeg before 9 keeps the padding
        assert 0 <= len(truth) - len(samples) < 1024
    else:
        assert len(samples) == len(truth)


@pytest.mark.parametrize("name", CASES)
def test_any_range_is_a_slice_of_the_full_decode(name):
    for options in FORMATS:
        check_ranges(path_of(name), options)


@pytest.mark.parametrize("name", CASES)
def test_times_count_samples(name):
    full, rate = read_audio(path_of(name)).data, CASES[name].rate
    with AudioReader(path_of(name)) as audio:
        for start, stop in [(2, 2.6), (0.2, 1.4), (2.8, 99), (-1, 0.2)]:
            samples = audio.samples_between(start, stop)
            assert_array_equal(samples.data, full[round(max(start, 0) * rate) : round(stop * rate)])
            assert samples.pts == pytest.approx(max(start, 0), abs=1e-9)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.extension not in NEED_SEEKING])
def test_a_pipe_gives_the_same(name):
    data, options = path_of(name).read_bytes(), {"sample_rate": 16000}
    full = read_audio(data, **options).data
    with AudioReader(Pipe(data), **options) as audio:
        chunks = list(audio.chunks(4000))
    joined = np.concatenate([chunk.data for chunk in chunks])
    assert_array_equal(joined, full)
    assert [chunk.pts for chunk in chunks] == pytest.approx(np.arange(len(chunks)) / 4)
    assert_array_equal(read_audio(Pipe(data), start=1, stop=2, **options).data, full[16000:32000])


@pytest.mark.parametrize("name", LONG)
def test_restarts_keep_ranges_exact_and_change_only_noise(name):
    path, truth = path_of(name), decode(path_of(name))
    full = check_ranges(path, {}, 2)
    rate = mediaio.probe(path).audio.sample_rate
    with AudioReader(path) as audio:
        for start in range(len(full) - rate, 59 * rate, -rate * 5 // 3):
            assert_array_equal(audio[start : start + 2 * rate], full[start : start + 2 * rate])
    small = read_audio(path, sample_rate=6000).data
    assert_array_equal(read_audio(path, start=66, stop=69, sample_rate=6000).data, small[66 * 6000 : 69 * 6000])
    if LONG[name].extension not in NEED_SEEKING:
        assert_array_equal(read_audio(Pipe(path.read_bytes())).data, full)

    truth = truth[: len(full)]
    assert_array_equal(full[: 60 * rate], truth[: 60 * rate])
    # The signal's noise has an RMS of 0.022, and two independent draws of it differ by 1.4 times that.
    limit = {"opus": 1e-5, "webm": 1e-5, "mp2": 2**-15}.get(LONG[name].extension, 0.031)
    assert np.sqrt(np.mean((full - truth)[60 * rate :] ** 2)) < limit
    assert_array_equal(read_audio(path, start=66, continuous=True).data, truth[66 * rate :])


@pytest.mark.parametrize(("name", "rate"), [("flac", 16000), ("wav_24", 44100), ("mp3_low_rate", 48000)])
def test_resampling_is_ffmpegs(name, rate):
    ours, truth = read_audio(path_of(name), sample_rate=rate).data, decode(path_of(name), f"-ar {rate}")
    assert len(ours) == len(truth) == 3 * rate
    assert_allclose(ours, truth, atol=1e-6)


@pytest.mark.parametrize(
    ("extension", "arguments"), [("mp3", "-write_xing 0 -id3v2_version 0"), ("aac", ""), ("ac3", ""), ("ts", "")]
)
def test_rate_and_channels_may_change(extension, arguments):
    parts = [Case(extension, arguments, 44100, 2, 2), Case(extension, arguments, 32000, 1, 2)]
    paths = [scratch(f"part{i}.{extension}") for i in range(2)]
    for part, path in zip(parts, paths, strict=True):
        part.write(path)
    joined = b"".join(path.read_bytes() for path in paths)
    first, second = decode(paths[0]), decode(paths[1], "-ar 44100")
    for options in FORMATS[:0:-1]:
        check_ranges(joined, options)
    full = check_ranges(joined, {})
    assert abs(len(full) - len(first) - len(second)) <= 1
    assert_array_equal(full[: len(first) - 2000], first[:-2000])
    for channel in full[len(first) :].T:
        assert np.corrcoef(channel[4000:80000], second[4000:80000, 0])[0, 1] > 0.99
    assert read_audio(joined, start=3).pts == pytest.approx(3, abs=1e-4)
