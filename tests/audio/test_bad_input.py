"""Wrong arguments, files that are not audio, and damage."""

import contextlib
import subprocess
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from tests.audio.cases import CASES, ffmpeg, packet_places, path_of
from tests.helpers import Pipe


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("sample_rate", value) for value in (0, -1, 0.5, "16k", True, 10**12)),
        *(("channels", value) for value in (0, "mono", 10**6)),
        *(("dtype", value) for value in ("uint8", "nothing", None, ">f4")),
        ("on_error", "repeat"),
        ("continuous", "yes"),
        ("stream", "a:0"),
        ("filter", 7),
        ("timeout", -1),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(mediaio.ArgumentError, match=name):
        AudioReader(path_of("wav_plain"), **{name: value})


def test_a_bad_request_leaves_the_reader_usable():
    with AudioReader(path_of("wav_plain")) as audio:
        for index in (48000, -48001, 10**30):
            with pytest.raises(mediaio.OutOfRangeError, match="48000 samples"):
                audio[index]
        for index in (0.5, slice(0.5, 1), [1, 2], (slice(5), 0), None, True, "1"):
            with pytest.raises(mediaio.ArgumentTypeError, match="samples_between"):
                audio[index]
        for request in (
            lambda: audio[::0],
            lambda: audio.chunks(0),
            lambda: audio.chunks(0.5),
            lambda: audio.samples_between(np.nan, 1),
            lambda: audio.samples_between("0:01", 2),
        ):
            with pytest.raises(mediaio.ArgumentError):
                request()
        assert audio[5:9].shape == (4, 1)


def test_use_after_close():
    with AudioReader(path_of("flac")) as audio:
        loop = audio.chunks(10)
        next(loop)
    audio.close()
    assert "closed" in repr(audio)
    for use in (len, iter, lambda _: next(loop), lambda audio: audio[0], lambda audio: audio.info):
        with pytest.raises(mediaio.ClosedError):
            use(audio)


def test_what_is_not_audio(tmp_path):
    ffmpeg("-f lavfi -i color=s=16x16:d=0.1 -c:v ffv1", mute := tmp_path / "mute.mkv")
    for source, error, words in [
        (tmp_path / "absent.wav", FileNotFoundError, "absent.wav"),
        (tmp_path, IsADirectoryError, "directory"),
        (b"", mediaio.FormatError, "empty"),
        (b"<html>Not found</html>" * 50, mediaio.FormatError, "text"),
        (path_of("aac_m4a").read_bytes()[:9000], mediaio.FormatError, "unfinished"),
        (mute, mediaio.NoSuchStreamError, "no audio"),
        (7, TypeError, "int"),
    ]:
        with pytest.raises(error, match=words) as caught:
            read_audio(source)
        assert isinstance(caught.value, mediaio.MediaError)


def test_a_request_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.available_memory", lambda: 1 << 20)
    monkeypatch.setattr("mediaio._arrays.device._WORTH_CHECKING", 0)
    with AudioReader(path_of("wav_24")) as audio:
        with pytest.raises(mediaio.LimitError, match="chunks"):
            audio[:]
        assert sum(map(len, audio.chunks(10000))) == 3 * 48000


@pytest.mark.parametrize("graph", [None, "anull"])
@pytest.mark.parametrize("name", ["wav_24", "flac", "aac_faststart", "aac_fragments", "aac_adts", "aac_mkv", "aac_ts"])
@pytest.mark.one_in(2)
def test_a_truncated_file_gives_what_is_left_and_warns_once(name, graph):
    data, whole = path_of(name).read_bytes(), read_audio(path_of(name)).data
    with pytest.warns(mediaio.MediaWarning, match="truncated") as caught:  # noqa: SIM117
        with AudioReader(data[: len(data) * 2 // 3 + 1], filter=graph) as audio:
            left = np.concatenate([chunk.data for chunk in audio.chunks(1000)])
            assert len(audio) == len(left)
            assert_array_equal(audio[-3000:], left[-3000:])
    assert len(caught) == 1
    assert 0.5 < len(left) / len(whole) < 0.75
    assert_array_equal(left, whole[: len(left)])


@pytest.mark.parametrize("name", ["aac_m4a", "aac_mkv", "flac", "alac"])
def test_a_lost_packet_is_an_error_or_silence_and_moves_nothing(name):
    data, whole, rate = bytearray(path_of(name).read_bytes()), read_audio(path_of(name)).data, CASES[name].rate
    time, position, size = next(place for place in packet_places(path_of(name)) if place[0] > 1.3)
    data[position + 4 * (name == "aac_mkv") : position + size] = b"\xff" * (size - 4 * (name == "aac_mkv"))
    with AudioReader(data) as audio:
        for read in (lambda: audio[:], lambda: audio.samples_between(time, time + 0.1)):
            with pytest.raises(mediaio.DecodeError, match=r"at 1\.\d+ s.*on_error='silence'"):
                read()
        assert_array_equal(audio[:rate], whole[:rate])
        end = audio[2 * rate :]
    mended = read_audio(data, on_error="silence").data
    assert len(mended) == len(whole)
    # FFmpeg 7 times Matroska's AAC from after its priming, which it leaves in, so the silence may be a packet later.
    assert np.count_nonzero(~mended[round(time * rate) : round((time + 0.05) * rate)].any(1)) >= 950
    assert_array_equal(mended[2 * rate :], end)
    assert np.sqrt(np.mean((end - whole[2 * rate :]) ** 2)) < (0.031 if "aac" in name else 1e-9)  # AAC's noise moves on


@pytest.mark.parametrize("name", ["mp3_gapless", "aac_adts", "aac_ts", "opus_ogg", "vorbis_ogg", "ac3_5_1", "flac"])
@pytest.mark.one_in(2)
def test_ranges_of_a_damaged_file_are_still_slices_of_its_full_decode(name):
    for seed in range(3):
        data, rng = bytearray(path_of(name).read_bytes()), np.random.default_rng(seed)
        at = int(rng.integers(len(data) // 3, len(data) // 2))
        data[at : at + 700] = (rng.bytes(700), bytes(700), b"")[seed]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mediaio.MediaWarning)
            full = read_audio(data, on_error="silence").data
            assert len(full) > 1.5 * CASES[name].rate
            with AudioReader(data, on_error="silence") as audio:
                for start in range(len(full) - 3000, 0, -9000):
                    assert_array_equal(audio[start : start + 9000], full[start : start + 9000], f"{seed}, {start}")


@pytest.mark.parametrize("name", ["wav_plain", "flac_piped", "aac_faststart", "mp3_low_rate", "opus_browser"])
@pytest.mark.one_in(5)
def test_a_damaged_header_gives_samples_wherever_the_ffmpeg_command_does(name):
    original, rng, readable = path_of(name).read_bytes(), np.random.default_rng(0), 0
    for trial in range(20):
        data = bytearray(original[: int(rng.integers(1, 600))] if trial % 4 == 0 else original[:12000])
        data[int(rng.integers(min(len(data), 600)))] = int(rng.integers(256))
        command = ["ffmpeg", "-v", "quiet", "-i", "-", "-ac", "1", "-f", "s8", "-"]
        expected = len(subprocess.run(command, input=data, capture_output=True).stdout)
        readable, found = readable + (expected > 0), 0
        with warnings.catch_warnings(), contextlib.suppress(mediaio.MediaError):
            warnings.simplefilter("ignore", mediaio.MediaWarning)
            found = len(read_audio(Pipe(data) if trial % 2 else data, on_error="silence"))
        # The command also decodes what it can of the packet that was cut.
        assert found >= expected - 1152, trial
    assert readable >= 12
