import io
import warnings

import numpy as np
import pytest

import mediaio
from tests.edit.support import (
    FAST,
    RATE,
    audio_hashes,
    codes,
    cues,
    ffmpeg,
    ffprobe,
    frame_times,
    heavy,
    kinds,
    lag,
    sound,
    stream_of,
    sweep,
)
from tests.helpers import Pipe
from tests.write.support import Sink

pytestmark = pytest.mark.filterwarnings("error::mediaio.MediaWarning")
# On frames, between them, within the first GOP, and up to the end.
MORE = [(None, 0.5), (0.3, 0.7), (2.5, None), (2.0, 99)]
SPANS = [heavy(1.2, 2.2), (1.2345, 2.0625), *(heavy(*span) for span in MORE)]


def frames_in(start, stop):
    return [n for n in range(75) if (start or 0) - 1e-9 <= n / 25 < (stop or 3) - 1e-9]


def samples_in(start, stop, rate):
    return slice(*(int(np.ceil(min(time, 3) * rate - 1e-6)) for time in (start or 0, stop or 3)))


@pytest.mark.parametrize(("start", "stop"), SPANS)
def test_an_encoded_trim_is_exact_to_the_frame_and_the_sample(film, tmp_path, device, start, stop):
    out = tmp_path / "out.mkv"
    result = mediaio.transcode(film, out, start=start, stop=stop, device=device, codec="h264", **FAST)
    assert codes(out) == frames_in(start, stop)
    np.testing.assert_allclose(frame_times(out), np.array(frames_in(start, stop)) / 25 - (start or 0), atol=1e-3)
    for track in (0, 1):
        np.testing.assert_array_equal(sound(out, track), sound(film, track)[samples_in(start, stop, 44100)])
    assert (result.start, result.stop) == pytest.approx((start or 0, min(stop or 3, 3)), abs=1e-4)


@pytest.mark.heavy
def test_a_pipe_is_trimmed_as_exactly(film, tmp_path):
    mediaio.transcode(Pipe(film.read_bytes()), out := tmp_path / "out.mkv", start=1.2345, stop=2.0625, **FAST)
    assert codes(out) == frames_in(1.2345, 2.0625)
    np.testing.assert_array_equal(sound(out), sound(film)[samples_in(1.2345, 2.0625, 44100)])


@pytest.mark.parametrize(
    "how", [FAST, {"audio_codec": "aac", **FAST}, {"codec": "copy"}], ids=["video", "both", "none"]
)
@pytest.mark.parametrize(("start", "stop"), SPANS[:5])
def test_an_mp4_is_cut_exactly_whatever_is_encoded(clip, tmp_path, how, start, stop):
    out, wanted = tmp_path / "out.mp4", samples_in(start, stop, RATE)
    result = mediaio.transcode(clip, out, start=start, stop=stop, **how)
    assert codes(out) == frames_in(start, stop)
    assert float(stream_of(out)["start_time"]) == pytest.approx(frames_in(start, stop)[0] / 25 - (start or 0), abs=1e-4)
    assert lag(sound(out), sound(clip)) == wanted.start
    assert stream_of(out, "audio")["duration_ts"] == wanted.stop - wanted.start
    assert float(ffprobe(out)["format"]["duration"]) == pytest.approx((stop or 3) - (start or 0), abs=0.04)
    assert (result.start, result.stop) == pytest.approx((start or 0, stop or 3), abs=1e-4)


def test_a_copy_is_cut_exactly_in_a_buffer_and_from_a_pipe(film, tmp_path):
    buffer = io.BytesIO()
    mediaio.transcode(Pipe(film.read_bytes()), buffer, container="mp4", codec="copy", start=1.3, stop=1.62)
    (tmp_path / "out.mp4").write_bytes(buffer.getvalue())
    assert codes(tmp_path / "out.mp4") == frames_in(1.3, 1.62)
    assert cues(tmp_path / "out.mp4") == [("00:00:00,000 --> 00:00:00,200", "First")]


@pytest.mark.parametrize("extension", ["mkv", "ts"])
def test_without_edit_lists_a_copy_says_where_it_was_cut(clip, tmp_path, extension):
    out = tmp_path / f"out.{extension}"
    with pytest.warns(mediaio.MediaWarning, match=r"runs from 1\.000 s to 1\.680 s"):
        result = mediaio.transcode(clip, out, codec="copy", start=1.3, stop=1.55)
    assert (result.start, result.stop) == pytest.approx((1, 1.68))
    assert codes(out) == frames_in(result.start, result.stop)
    delay = float(stream_of(out, "audio")["start_time"]) - float(stream_of(out)["start_time"])
    assert lag(sound(out), sound(clip)) / RATE == pytest.approx(1 + delay, abs=1e-3)


@pytest.mark.heavy
def test_a_timecode_track_does_not_outlast_the_cut(clip, tmp_path):
    ffmpeg("-i", clip, "-c copy -timecode 01:00:00:00", source := tmp_path / "in.mov")
    mediaio.transcode(source, out := tmp_path / "out.mov", codec="copy", stop=1.55)
    assert stream_of(out)["tags"]["timecode"] == "01:00:00:00"
    assert float(ffprobe(out)["format"]["duration"]) == pytest.approx(1.55)


@pytest.mark.parametrize(("given", "name"), [("mp4", "mp4"), heavy("mp4", "mkv"), ("mkv", "mp4"), heavy("avi", "mkv")])
def test_packets_are_copied_the_same_in_batches_as_one_by_one(clip, tmp_path, monkeypatch, given, name):
    ffmpeg("-i", clip, "-c copy", source := tmp_path / f"in.{given}")
    warnings.simplefilter("ignore", mediaio.MediaWarning)
    for cut in ({}, {"start": 0.5, "stop": 2.5}):
        files = []
        for size in (1, 7):
            monkeypatch.setattr("mediaio._edit.source_pass._COPIED_AT_ONCE", size)
            buffer, same_bytes = io.BytesIO(), {"fflags": "+bitexact"}
            mediaio.transcode(source, buffer, container=name, codec="copy", container_options=same_bytes, **cut)
            files.append(buffer.getvalue())
        assert files[0] == files[1]


@pytest.mark.heavy
def test_a_fragmented_copy_says_where_it_ends(clip, tmp_path):
    sink = Sink()
    with pytest.warns(mediaio.MediaWarning, match="to 1.680 s"):
        result = mediaio.transcode(clip, sink, container="mp4", codec="copy", start=1, stop=1.55)
    (tmp_path / "out.mp4").write_bytes(sink.data)
    assert codes(tmp_path / "out.mp4") == frames_in(result.start, result.stop)


def test_subtitles_and_chapters_are_cut_too(film, tmp_path):
    mediaio.transcode(film, out := tmp_path / "out.mkv", start=1.2, stop=1.9, **FAST)
    assert cues(out) == [
        ("00:00:00,000 --> 00:00:00,300", "First"),
        ("00:00:00,500 --> 00:00:00,700", "<i>Zweiter</i> é"),
    ]
    chapters = ffprobe(out)["chapters"]
    assert [(float(c["start_time"]), float(c["end_time"])) for c in chapters] == [(0, 0.3), (0.3, 0.7)]


@pytest.mark.heavy
def test_sound_alone_is_encoded_for_an_exact_cut_unless_a_copy_is_asked_for(tmp_path):
    source, out = tmp_path / "in.mp3", tmp_path / "out.mp3"
    ffmpeg(sweep(), source)
    mediaio.transcode(source, out, start=1, stop=2)
    assert (lag(sound(out), sound(source)), len(sound(out))) == (RATE, RATE)
    with pytest.warns(mediaio.MediaWarning, match="runs from 0.9"):
        result = mediaio.transcode(source, out, start=1, stop=2, audio_codec="copy")
    assert set(audio_hashes(out)) < set(audio_hashes(source))
    assert result.stop - result.start == pytest.approx(len(audio_hashes(out)) * 1152 / RATE)


@pytest.mark.heavy
def test_deep_pcm_stays_as_it_is(tmp_path):
    ffmpeg(sweep(), "-c:a pcm_s24le", source := tmp_path / "in.wav")
    mediaio.transcode(source, out := tmp_path / "out.wav", start=0.5, stop=0.75)
    assert kinds(out) == [("audio", "pcm_s24le")]
    np.testing.assert_array_equal(sound(out), sound(source)[24000:36000])


@pytest.mark.parametrize("how", [{}, {"codec": "copy"}])
@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_a_span_past_the_end_is_an_error_and_leaves_nothing(clip, tmp_path, how, name):
    with pytest.raises(mediaio.OutOfRangeError, match="nothing from 5 s on"):
        mediaio.transcode(clip, tmp_path / name, start=5, **how)
    assert not list(tmp_path.iterdir())
