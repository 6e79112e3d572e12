"""A full decode is the ffmpeg command's, and every other way of reading gives slices of it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from tests.audio.cases import CASES, LONG, Case, decode, ffmpeg, mostly_heavy, path_of, scratch
from tests.helpers import Pipe

FORMATS = [{}, {"sample_rate": 16000, "channels": 1}, {"sample_rate": 47999, "channels": 2, "dtype": "int16"}]
NEED_SEEKING = {"m4a", "mov", "mp4", "wv"}
PIPEABLE = [name for name, case in CASES.items() if case.extension not in NEED_SEEKING]
USUAL = [
    "wav_plain", "wav_12ch", "aac_m4a", "aac_fragments", "aac_adts", "aac_mkv", "aac_ts", "mp3_gapless", "mp3_low_rate",
    "opus_ogg", "opus_browser", "vorbis_ogg", "flac", "flac_piped", "alac", "ac3_5_1", "wma",
]  # fmt: skip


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


@pytest.mark.parametrize("name", mostly_heavy(CASES, USUAL))
@pytest.mark.one_in(2)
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


@pytest.mark.parametrize("name", mostly_heavy(CASES, USUAL))
@pytest.mark.one_in(4)
def test_any_range_is_a_slice_of_the_full_decode(name):
    for options in FORMATS:
        check_ranges(path_of(name), options)


@pytest.mark.parametrize("name", mostly_heavy(CASES, USUAL))
def test_times_count_samples(name):
    full, rate = read_audio(path_of(name)).data, CASES[name].rate
    with AudioReader(path_of(name)) as audio:
        for start, stop in [(2, 2.6), (0.2, 1.4), (2.8, 99), (-1, 0.2)]:
            samples = audio.samples_between(start, stop)
            assert_array_equal(samples.data, full[round(max(start, 0) * rate) : round(stop * rate)])
            assert samples.pts == pytest.approx(max(start, 0), abs=1e-9)


@pytest.mark.parametrize("name", mostly_heavy(PIPEABLE, USUAL))
@pytest.mark.one_in(2)
def test_a_pipe_gives_the_same(name):
    data, options = path_of(name).read_bytes(), {"sample_rate": 16000}
    full = read_audio(data, **options).data
    with AudioReader(Pipe(data), **options) as audio:
        chunks = list(audio.chunks(4000))
    joined = np.concatenate([chunk.data for chunk in chunks])
    assert_array_equal(joined, full)
    assert [chunk.pts for chunk in chunks] == pytest.approx(np.arange(len(chunks)) / 4)
    assert_array_equal(read_audio(Pipe(data), start=1, stop=2, **options).data, full[16000:32000])


@pytest.mark.parametrize("name", mostly_heavy(LONG, ["long_aac_m4a", "long_opus"]))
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


@pytest.mark.parametrize(
    ("rate", "arguments"),
    [
        (44100, "-b:a 64k"),
        (22050, "-q:a 5 -write_id3v1 1"),
        pytest.param(48000, "-q:a 8 -write_xing 0", marks=pytest.mark.heavy),
    ],
)
def test_far_into_an_mp3_whose_frames_are_found_without_the_demuxer(rate, arguments):
    Case("mp3", f"-compression_level 9 {arguments}", rate, 1, 16).write(path := scratch("walked.mp3"))
    data = path.read_bytes()
    assert_array_equal(check_ranges(data, {}), decode(path))
    for changed in (data + data, data[: len(data) * 3 // 5] + data[len(data) * 3 // 5 + 100 :]):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mediaio.MediaWarning)
            check_ranges(changed, {"on_error": "silence"}, 3)
            ours, demuxers = (
                read_audio(each, start=12, stop=13, on_error="silence") for each in (changed, Pipe(changed))
            )
            assert_array_equal(ours.data, demuxers.data)


@pytest.mark.parametrize("name", ["opus_ogg", "vorbis_ogg"])
@pytest.mark.parametrize("chained", [True, False], ids=["chained", "one serial number"])
@pytest.mark.one_in(2)
def test_ogg_files_that_were_joined(name, chained):
    first = path_of(name).read_bytes()
    second = ffmpeg("-i", path_of(name), "-c copy -f ogg pipe:1") if chained else first
    (path := scratch("joined.ogg")).write_bytes(first + second)
    assert_array_equal(whole := check_ranges(path, {}, 3), decode(path))
    assert_array_equal(read_audio(Pipe(first + second)).data, whole)


@pytest.mark.parametrize(("name", "rate"), [("flac", 16000), ("wav_24", 44100), ("mp3_low_rate", 48000)])
def test_resampling_is_ffmpegs(name, rate):
    ours, truth = read_audio(path_of(name), sample_rate=rate).data, decode(path_of(name), f"-ar {rate}")
    assert len(ours) == len(truth) == 3 * rate
    assert_allclose(ours, truth, atol=1e-6)


@pytest.mark.parametrize(
    ("extension", "arguments"),
    [
        ("mp3", "-write_xing 0 -id3v2_version 0"),
        ("aac", "-aac_coder fast"),
        *(pytest.param(extension, "", marks=pytest.mark.heavy) for extension in ("ac3", "ts")),
    ],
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
