"""Every way through the library gives the same frames, sizes, times, damage marks and samples.

VideoReader and AudioReader on a path are the reference here; other tests hold those to the ffmpeg command. A case that
is added to the test media joins these tests by itself.
"""

import functools
import warnings

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from tests import media
from tests.audio import cases as sounds
from tests.helpers import Pipe, barcodes, host
from tests.media import damage, mp4

pytestmark = pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
VIDEOS = [*media.CASES, *damage.DAMAGED]
every_video = pytest.mark.parametrize("name", VIDEOS)
every_sound = pytest.mark.parametrize(
    "name", sounds.mostly_heavy(sounds.CASES | sounds.UNEVEN | sounds.LONG, [*sounds.CASES, *sounds.UNEVEN])
)
# Matroska, which the transcodes write, rounds times to this many seconds.
TICK = 1e-3


def every_video_in_turn(turn):
    """For the three slowest tests. Without the heavy ones, each case goes through one of them."""
    return pytest.mark.parametrize("name", sounds.mostly_heavy(VIDEOS, VIDEOS[turn::3]))


@functools.lru_cache(1)
def video_bytes(name):
    return damage.spoiled(*damage.DAMAGED[name]) if name in damage.DAMAGED else media.get(name).path.read_bytes()


@pytest.fixture
def path(name, device, tmp_path):
    if (name, device) == ("concealed_mpeg4", "cuda"):
        pytest.skip("NVDEC reports no damage in MPEG-4, and a pipe's is left to FFmpeg, which does")
    if name in media.CASES:
        return media.get(name).path
    (spoiled := tmp_path / media.get(damage.DAMAGED[name][0]).path.name).write_bytes(video_bytes(name))
    return spoiled


def pipe(data):
    return Pipe(mp4.index_first(data) if data[4:8] == b"ftyp" else data)


def piped(name):
    """A list of the case as a pipe, unless no pipe can play it."""
    return [] if name in media.CASES and media.CASES[name].goes_back else [pipe(video_bytes(name))]


def reference(path, device):
    return mediaio.read_video(path, device=device, on_error="repeat")


def decodable(path, frames, device):
    """Which frames are not lost. StreamReader and transcode leave those out, where the readers repeat another."""
    kept = np.ones(len(frames), bool)
    with mediaio.VideoReader(path, device=device) as video:
        for number in np.flatnonzero(frames.damaged):
            try:
                video.frames([number])
            except mediaio.DecodeError:
                kept[number] = False
    return kept


def assert_same_pictures(found, expected, sound, levels=0):
    """What a decoder conceals may depend on where it started, so only sound frames are compared."""
    found, expected = host(found), host(expected)
    assert found.shape == expected.shape
    assert barcodes(found[sound]) == barcodes(expected[sound])
    if not np.array_equal(found[sound], expected[sound]):
        assert np.abs(found[sound].astype(np.int16) - expected[sound]).mean((1, 2, 3)).max() <= levels


def assert_same_frames(found, expected, levels=0):
    assert found.indices.tolist() == expected.indices.tolist()
    assert found.damaged.tolist() == expected.damaged.tolist()
    np.testing.assert_allclose(found.pts, expected.pts, rtol=0, atol=1e-6)
    assert_same_pictures(found.data, expected.data, ~expected.damaged, levels)


def rounding(path, device):
    """NVDEC and FFmpeg round these codecs' transforms differently, and a pipe's MPEG-4 is left to FFmpeg."""
    return 2 if device == "cuda" and mediaio.probe(path).video.codec.startswith(("mpeg", "mjpeg")) else 0


@every_video
@pytest.mark.one_in(2)
def test_a_pipe_and_the_loader(name, path, device, many_cores):
    expected = reference(path, device)
    if not piped(name):
        with pytest.raises(mediaio.NotSeekableError, match="go back"):
            reference(pipe(video_bytes(name)), device)
    for found in (reference(source, device) for source in piped(name)):
        assert_same_frames(found, expected, rounding(path, device))
        np.testing.assert_allclose(found.duration[:-1], expected.duration[:-1], rtol=0, atol=1e-6)
    (batch,) = mediaio.ClipLoader([path], samplers.All(), device=device, on_error="repeat", on_failure="raise")
    fields = (getattr(batch.video, field)[0] for field in ("data", "pts", "duration", "indices", "damaged"))
    assert_same_frames(mediaio.Frames(*fields), expected)


def streamed(reader):
    chunks = [chunk for (chunk,) in reader.stream()]
    return np.concatenate([host(chunk) for chunk in chunks]), np.array([chunk.pts for chunk in chunks])


@every_video_in_turn(0)
@pytest.mark.one_in(3)
def test_stream_reader_from_the_start_and_after_seeks(name, path, device, many_cores):
    expected, levels = reference(path, device), rounding(path, device)
    kept, count = decodable(path, expected, device), len(expected)

    def check(reader, first):
        part = np.flatnonzero(kept[first:]) + first
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            data, pts = streamed(reader)
        np.testing.assert_allclose(pts, expected.pts[part], rtol=0, atol=1e-6)
        assert_same_pictures(data.transpose(0, 2, 3, 1), host(expected.data)[part], ~expected.damaged[part], levels)
        return any("damaged" in str(warning.message) for warning in warned)

    for source in (*piped(name), path):
        reader = mediaio.StreamReader(source)
        reader.add_basic_video_stream(1, hw_accel=device)
        assert check(reader, 0) == expected.damaged.any()
    for first in dict.fromkeys((count * 7 // 10, count * 2 // 5, np.flatnonzero(kept)[-1], 0)):
        reader.seek(max(expected.pts[first] - 1e-5, 0))
        check(reader, first)


@every_video_in_turn(1)
@pytest.mark.one_in(3)
def test_a_lossless_transcode_with_and_without_start(name, path, device, many_cores, tmp_path):
    expected, out = reference(path, device), tmp_path / "out.mkv"
    kept, late = decodable(path, expected, device), len(expected) * 3 // 5
    with mediaio.VideoReader(path) as video:
        turned = video.info.rotation or video.info.mirrored
    # Turning, or bringing a frame to the stream's first size or format, rounds once more.
    scaled = turned or any(word in name for word in ("size_change", "shrinks", "format_change"))
    levels = 3 if scaled else 1 if "change" in name else rounding(path, device) or 0.5 * (device == "cuda")
    for first in dict.fromkeys((0, late)):
        part, start = np.flatnonzero(kept[first:]) + first, expected.pts[first] - 1e-5 if first else None
        for source in (path, *piped(name)):
            result = mediaio.transcode(source, out, codec="ffv1", start=start, audio=False, device=device)
            found = mediaio.read_video(out)
            assert result.frames == len(found) == len(part)
            np.testing.assert_allclose(found.pts + result.start, expected.pts[part], rtol=0, atol=1.01 * TICK)
            assert_same_pictures(found.data, host(expected.data)[part], ~expected.damaged[part], levels)


@every_video_in_turn(2)
@pytest.mark.one_in(4)
def test_transcodes_function_is_given_the_readers_frames(name, path, device, many_cores, tmp_path):
    expected = reference(path, device)
    kept, late = decodable(path, expected, device), len(expected) * 3 // 5
    for source, first in zip((path, *piped(name)), (late, 0), strict=False):
        part, given = np.flatnonzero(kept[first:]) + first, []
        mediaio.transcode(
            source, tmp_path / "out.nut", codec="rawvideo", audio=False, device=device, dtype="uint8",
            start=expected.pts[first] - 1e-5 if first else None, pixel_format="gray",
            fn=lambda frames, given=given: given.append(frames) or frames.data,
        )  # fmt: skip
        fields = ("data", "pts", "duration", "indices", "damaged")
        found = mediaio.Frames(*(np.concatenate([host(getattr(each, field)) for each in given]) for field in fields))
        wanted = mediaio.Frames(*(host(getattr(expected, field))[part] for field in fields))
        assert_same_frames(found, wanted, rounding(path, device))


SIZE = 500


def chunks_of(audio):
    chunks = list(audio.chunks(SIZE))
    return np.concatenate([chunk.data for chunk in chunks]), np.array([chunk.pts for chunk in chunks])


@every_sound
@pytest.mark.parametrize("rate", [None, 16000])
@pytest.mark.one_in(5)
def test_audio_from_a_pipe_and_stream_reader(name, rate):
    path = sounds.path_of(name)
    with mediaio.AudioReader(path, sample_rate=rate) as audio:
        expected, times = chunks_of(audio)
        late = [audio.samples_between(times[0] + (times[-1] - times[0]) * share, None) for share in (0.9, 0.43)]
    found = [chunks_of(mediaio.AudioReader(pipe(path.read_bytes()), sample_rate=rate))]
    for source in (pipe(path.read_bytes()), path):
        reader = mediaio.StreamReader(source)
        reader.add_basic_audio_stream(SIZE, sample_rate=rate)
        found.append(streamed(reader))
    for data, pts in found:
        np.testing.assert_array_equal(data, expected)
        np.testing.assert_allclose(pts, times, rtol=0, atol=1e-9)
    for part in late:
        reader.seek(part.pts)
        data, pts = streamed(reader)
        np.testing.assert_array_equal(data, part.data)
        assert pts[0] == pytest.approx(part.pts, abs=1e-9)


def as_played(path):
    """The first sample's time, and the samples with silence in the gaps. Of those that overlap, the later are kept."""
    with mediaio.AudioReader(path) as audio:
        data, rate, first = audio[:], audio.sample_rate, audio.samples_between(None, 0.1).pts
        # Times are exact to the sample only in a small range, so each jump is found by halving.
        time = functools.cache(lambda sample: round((audio._read(sample, sample + 1).pts - first) * rate))

        def stretches(start, stop):
            if time(stop - 1) - time(start) == stop - 1 - start:
                return [(start, stop)]
            return stretches(start, (start + stop) // 2) + stretches((start + stop) // 2, stop)

        played = np.zeros((time(len(data) - 1) + rate, data.shape[1]), data.dtype)
        for start, stop in stretches(0, len(data)):
            played[time(start) : time(start) + stop - start] = data[start:stop]
    return first, rate, played[: time(len(data) - 1) + 1]


@every_sound
@pytest.mark.one_in(4)
def test_a_lossless_transcode_of_audio_with_and_without_start(name, tmp_path):
    path, out = sounds.path_of(name), tmp_path / "out.wav"
    first, rate, expected = as_played(path)
    for skipped in (0, len(expected) * 2 // 5):
        for source in (path, pipe(path.read_bytes())):
            start = first + skipped / rate if skipped else None
            result = mediaio.transcode(source, out, audio_codec="pcm_f32le", start=start)
            assert result.start == pytest.approx(first + skipped / rate, abs=1 / rate)
            np.testing.assert_array_equal(mediaio.read_audio(out).data, expected[skipped:])


@pytest.mark.parametrize("name", sounds.UNEVEN)
@pytest.mark.one_in(2)
def test_the_sound_of_a_clip(name, tmp_path):
    path = tmp_path / "both.nut"
    sounds.ffmpeg("-f lavfi -i testsrc2=s=32x32:d=2.5 -i", sounds.path_of(name), "-c:v ffv1 -c:a copy", path)
    first, rate, played = as_played(path)
    clip = mediaio.read_clip(path)
    (batch,) = mediaio.ClipLoader([path], samplers.All(), sample_rate=rate)
    skipped = round((clip.audio.pts - first) * rate)
    for found in (clip.audio.data, batch.audio.data[0]):
        np.testing.assert_array_equal(found[max(-skipped, 0) :], played[max(skipped, 0) : skipped + len(found)])
