"""Audio and subtitles from another source than the video."""

import io
import shutil

import numpy as np
import pytest

import mediaio
from mediaio import Segment
from tests.edit.support import (
    FAST,
    RATE,
    SUBTITLES,
    audio_hashes,
    codes,
    cues,
    ffmpeg,
    ffprobe,
    kinds,
    sound,
)

FIRST, SECOND, LAST = "First", "<i>Zweiter</i> é", "Last"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracks")
    ffmpeg(f"-f lavfi -i anoisesrc=r={RATE}:d=5:a=0.3:seed=1 -ac 2 -c:a pcm_s16le", folder / "music.wav")
    (folder / "text.srt").write_text(SUBTITLES + "\n4\n00:01:00,000 --> 00:01:02,000\nToo late\n")
    return folder


@pytest.mark.parametrize("how", [FAST, {"codec": "copy"}], ids=["encoded", "copied"])
def test_sound_starts_with_the_result_and_is_cut_where_the_video_ends(clip, folder, tmp_path, how):
    out, music = tmp_path / "out.mov", folder / "music.wav"
    mediaio.transcode(clip, out, start=1, audio=Segment(music, 0.5), **how)
    assert codes(out) == list(range(25, 75))
    np.testing.assert_array_equal(sound(out), sound(music)[RATE // 2 : 5 * RATE // 2])


def test_short_sound_leaves_the_video_whole_and_takes_the_audio_arguments(film, folder, tmp_path):
    out, music = tmp_path / "out.mkv", folder / "music.wav"
    mediaio.transcode(film, out, codec="copy", audio=Segment(music, 1, 2), audio_codec="flac")
    assert kinds(out)[:3] == [("video", "h264"), ("audio", "flac"), ("subtitle", "subrip")]
    assert codes(out) == list(range(75))
    np.testing.assert_array_equal(sound(out), np.pad(sound(music)[RATE : 2 * RATE], ((0, 2 * RATE), (0, 0))))


def test_sound_that_fits_is_copied_even_from_a_pipe(clip, film, tmp_path):
    class Pipe:
        read = io.BytesIO(ffmpeg("-i", clip, "-vn -c copy -f matroska -")).read

    for number, source in enumerate((clip, Pipe())):
        out = tmp_path / f"{number}.mkv"
        mediaio.transcode(film, out, codec="copy", audio=source, audio_codec="copy" if number else None)
        assert audio_hashes(out)[:141] == audio_hashes(clip)[:141]


def test_sound_runs_through_a_join_and_starts_again_in_each_part(clip, folder, tmp_path):
    music = folder / "music.wav"
    mediaio.concat([Segment(clip, 2), Segment(clip, 0, 0.4)], tmp_path / "joined.mkv", audio=music, **FAST)
    np.testing.assert_array_equal(sound(tmp_path / "joined.mkv"), sound(music)[: RATE * 14 // 10])
    mediaio.split(clip, [(0, 1), (0.6, 1)], tmp_path / "%d.mkv", audio=music, **FAST)
    for number, length in enumerate((RATE, RATE * 4 // 10)):
        np.testing.assert_array_equal(sound(tmp_path / f"{number}.mkv"), sound(music)[:length])


def test_subtitles_keep_the_sources_clock_and_end_with_the_video(clip, film, folder, tmp_path):
    text = folder / "text.srt"
    mediaio.transcode(clip, tmp_path / "a.mp4", subtitles=text, start=1.2, **FAST)
    assert kinds(tmp_path / "a.mp4") == [("video", "h264"), ("audio", "aac"), ("subtitle", "mov_text")]
    assert cues(tmp_path / "a.mp4") == [
        ("00:00:00,000 --> 00:00:00,300", FIRST),
        ("00:00:00,500 --> 00:00:00,800", SECOND),
        ("00:00:01,400 --> 00:00:01,700", LAST),
    ]
    assert float(ffprobe(tmp_path / "a.mp4")["format"]["duration"]) == pytest.approx(1.8, abs=0.03)
    with pytest.warns(mediaio.MediaWarning, match="runs from 2.000"):
        mediaio.transcode(film, tmp_path / "b.mkv", subtitles=text, start=2.5, codec="copy", audio=False)
    assert cues(tmp_path / "b.mkv") == [("00:00:00,600 --> 00:00:00,900", LAST)]
    assert [kind for kind, _ in kinds(tmp_path / "b.mkv")] == ["video", "subtitle"]


def test_subtitles_follow_the_spans_of_one_source_and_else_the_join(clip, film, folder, tmp_path):
    out, text = tmp_path / "out.mkv", folder / "text.srt"
    mediaio.concat([Segment(clip, 2), Segment(clip, 1, 2), Segment(clip, 0, 1)], out, subtitles=text, audio=False)
    assert cues(out) == [
        ("00:00:00,600 --> 00:00:00,900", LAST),
        ("00:00:01,000 --> 00:00:01,500", FIRST),
        ("00:00:01,700 --> 00:00:02,000", SECOND),
        ("00:00:02,200 --> 00:00:03,000", FIRST),
    ]
    mediaio.concat([Segment(clip, 2), Segment(film, 2)], out, subtitles=text, audio=False)
    assert cues(out) == [("00:00:00,200 --> 00:00:01,500", FIRST), ("00:00:01,700 --> 00:00:02,000", SECOND)]


def test_a_late_span_has_the_cue_that_is_on_screen(tmp_path):
    source, out, text = tmp_path / "in.mkv", tmp_path / "out.mkv", tmp_path / "long.srt"
    ffmpeg("-f lavfi -i color=s=16x16:r=1:d=200 -c:v ffv1", source)
    text.write_text("1\n00:00:01,000 --> 00:03:01,000\nLong\n\n2\n00:02:00,000 --> 00:02:01,000\nShort\n")
    mediaio.transcode(source, out, start=180, subtitles=text, codec="ffv1")
    assert cues(out) == [("00:00:00,000 --> 00:00:01,000", "Long")]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"audio": "absent.wav"}, mediaio.SourceNotFoundError, "absent.wav"),
        ({"audio": "text.srt"}, mediaio.NoSuchStreamError, "text.srt has no audio"),
        ({"audio": Segment("out.mkv", 9)}, mediaio.ArgumentError, "the source itself"),
        ({"audio": Segment("music.wav", 9)}, mediaio.OutOfRangeError, "no sound from 9 s"),
        ({"audio": None}, mediaio.ArgumentTypeError, "audio"),
        ({"subtitles": "music.wav"}, mediaio.NoSuchStreamError, "no subtitle"),
        ({"subtitles": "latin.srt"}, mediaio.FormatError, "iconv"),
        ({"subtitles": Segment("text.srt", 1)}, mediaio.ArgumentError, "the file itself"),
    ],
)
def test_a_bad_track_is_reported_before_anything_is_written(
    clip, folder, tmp_path, monkeypatch, arguments, error, message
):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "here"))
    (tmp_path / "here/latin.srt").write_text(SUBTITLES, "latin-1")
    with pytest.raises(error, match=message):
        mediaio.transcode(clip, "out.mkv", **arguments)
    assert len(list((tmp_path / "here").iterdir())) == 3


@pytest.mark.parametrize("stop", [0.4, 2.2])
def test_sound_of_a_low_rate_is_cut_there_too(clip, tmp_path, stop):
    ffmpeg("-f lavfi -i sine=r=8000:d=9", speech := tmp_path / "speech.wav")
    mediaio.transcode(clip, out := tmp_path / "out.mkv", stop=stop, audio=speech, **FAST)
    assert len(sound(out)) == round(8000 * stop)
