"""concat, and ffconcat scripts."""

import io
import os

import numpy as np
import pytest

import mediaio
from mediaio import Segment
from mediaio import transforms as T
from tests.edit.support import FAST, RATE, codes, cues, ffmpeg, ffprobe, frame_times, lag, packets, sound, stream_of
from tests.edit.test_smart import hashes
from tests.helpers import Pipe

VP9 = {"options": {"deadline": "realtime", "cpu-used": 8}}


def flashes(path, *more, size="64x48", fps=30, rate=44100, seconds=0.4):
    """A white flash, and a click, at 0.2 s."""
    picture = f"color=s={size}:r={fps}:d={seconds},drawbox=c=white:t=fill:enable='between(t,0.199,0.29)'"
    click = f"-f lavfi -i aevalsrc='0.8*between(t,0.2,0.22)*cos(6283*t)':d={seconds}:s={rate}" if rate else ""
    ffmpeg("-f lavfi -i", picture, click, "-pix_fmt yuv420p -preset veryfast", *more, path)
    return path


def moments(path):
    """When each flash appears and each click sounds, by the ffmpeg command."""
    luma = np.frombuffer(ffmpeg("-i", path, "-vf crop=2:2 -fps_mode passthrough -pix_fmt gray -f rawvideo -"), np.uint8)
    bright = luma[::4] > 128
    loud = np.flatnonzero(abs(np.frombuffer(ffmpeg("-i", path, f"-ac 1 -ar {RATE} -f f32le -"), np.float32)) > 0.3)
    sound_starts = float(stream_of(path, "audio")["start_time"])
    if path.suffix == ".webm":  # FFmpeg 5.1's start_time is that of Opus's pre-skip.
        sound_starts = float(packets(path, "audio")[0]["pts_time"]) + 312 / RATE
    clicks = loud[np.diff(loud, prepend=-RATE) > RATE // 10] / RATE + sound_starts
    return np.array(frame_times(path))[1:][bright[1:] & ~bright[:-1]], clicks


@pytest.fixture(scope="module")
def flash(tmp_path_factory):
    return flashes(tmp_path_factory.mktemp("flash") / "a.mp4")


@pytest.mark.parametrize(("name", "how"), [("out.mp4", {}), ("out.mkv", FAST), ("out.webm", VP9)])
@pytest.mark.one_in(3)
def test_after_100_pieces_the_sound_is_with_the_picture(flash, tmp_path, name, how):
    result = mediaio.concat([flash] * 100, out := tmp_path / name, **how)
    assert (result.streams[0], result.frames) == ("encode" if how else "copy", 1200)
    assert (result.start, result.stop) == pytest.approx((0, 40))
    for times in moments(out):
        np.testing.assert_allclose(times, 0.2 + 0.4 * np.arange(100), atol=1e-3)


@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts"])
@pytest.mark.one_in(2)
def test_matching_pieces_are_copied_whatever_their_containers_and_parameter_sets(clip, tmp_path, extension):
    ffmpeg("-i", clip, "-t 1 -c:v libx264 -c:a aac -preset ultrafast -crf 30", other := tmp_path / "other.ts")
    result = mediaio.concat([Segment(clip, 1, 2), other, Segment(clip, 2)], out := tmp_path / f"out.{extension}")
    assert (result.streams, result.encoder) == ({0: "copy", 1: "encode"}, None)
    assert hashes(out) == (hashes(clip)[0][25:50] + hashes(other)[0] + hashes(clip)[0][50:], [])
    np.testing.assert_allclose(np.diff(frame_times(out)), 0.04, atol=1e-3)
    assert len(mediaio.read_video(out)) == 75


@pytest.mark.parametrize(("codec", "how"), [(None, "encode"), ("smart", "smart")])
def test_segments_are_cut_exactly(clip, tmp_path, codec, how, device):
    pieces = [Segment(clip, 2.5), Segment(clip, 0.31, 2.1)]
    result = mediaio.concat(pieces, out := tmp_path / "out.mp4", codec=codec, device=device)
    assert (result.streams[0], codes(out)) == (how, [*range(63, 75), *range(8, 53)])
    np.testing.assert_allclose(frame_times(out), 0.04 * np.arange(57), atol=1e-4)
    assert lag(sound(out)[: 12 * 1920], sound(clip)) == 63 * 1920
    assert lag(sound(out)[12 * 1920 :], sound(clip)) == 8 * 1920


def test_pieces_that_differ_are_fitted_to_the_first(flash, tmp_path, device):
    upright = flashes(tmp_path / "b.mkv", "-ac 2 -pix_fmt yuv444p", size="32x96", fps=25, rate=48000)
    mute = flashes(tmp_path / "c.mp4", size="128x96", fps=50, rate=None)
    result = mediaio.concat([flash, upright, mute, flash], out := tmp_path / "out.mp4", device=device, **FAST)
    video, audio = stream_of(out), stream_of(out, "audio")
    assert (video["width"], video["height"], video["avg_frame_rate"], result.frames) == (64, 48, "30/1", 48)
    assert (audio["sample_rate"], audio["channels"]) == ("44100", 2)
    flashed, clicked = moments(out)
    np.testing.assert_allclose(flashed, [0.2, 0.6, 1.0, 1.4], atol=1e-3)
    np.testing.assert_allclose(clicked, [0.2, 0.6, 1.4], atol=2e-3)
    row = mediaio.read_video(out).data[19, 24, :, 1]
    assert row[26:38].min() > 230
    assert max(row[:22].max(), row[42:].max()) < 20


def test_a_size_a_rate_and_silence_before_the_first_sound(flash, tmp_path):
    mute = flashes(tmp_path / "mute.mp4", rate=None)
    for size, shape in (((40, 40), (40, 40)), (24, (24, 32))):
        mediaio.concat([mute, flash], out := tmp_path / "out.mp4", size=size, fps=10, **FAST)
        assert (stream_of(out)["height"], stream_of(out)["width"], len(frame_times(out))) == (*shape, 8)
        np.testing.assert_allclose(moments(out)[1], [0.6], atol=1e-3)


def test_tracks_subtitles_and_chapters_follow_their_pieces(film, tmp_path):
    mediaio.concat([Segment(film, 2), film], out := tmp_path / "out.mkv")
    assert [time for time, _ in cues(out)][:2] == ["00:00:00,600 --> 00:00:00,900", "00:00:01,200 --> 00:00:02,500"]
    assert [float(chapter["start_time"]) for chapter in ffprobe(out)["chapters"]] == [0, 1, 2.5]
    for track in (0, 1):
        np.testing.assert_array_equal(
            sound(out, track), np.concatenate([sound(film, track)[88200:], sound(film, track)])
        )


def test_sound_alone_is_joined_to_the_sample(film, tmp_path):
    mediaio.concat([Segment(film, 0.01, 0.02), film], out := tmp_path / "out.wav", audio_stream=1, subtitles=False)
    np.testing.assert_array_equal(sound(out), np.concatenate([sound(film)[441:882], sound(film)]))


def test_pipes_buffers_a_function_and_progress(clip, film, tmp_path):
    seen, told = [], []

    def note(frames):
        seen.append(frames.data.shape[1:3])
        return frames.data

    pieces = [Segment(Pipe(film.read_bytes()), 1, 1.2), Segment(clip.read_bytes(), 2, 2.2, transforms=[T.Resize(80)])]
    mediaio.concat(pieces, out := tmp_path / "out.mp4", fn=note, progress=told.append, **FAST)
    assert (codes(out), set(seen)) == ([*range(25, 30), *range(50, 55)], {(160, 192)})
    assert (told[-1].fraction, told[-1].frames, told[-1].seconds) == (1, 10, pytest.approx(0.4))


def test_a_bad_piece_is_reported_before_anything_is_written(clip, tmp_path):
    (junk := tmp_path / "junk.mp4").write_bytes(b"not a video" * 50)
    ffmpeg("-i", clip, "-vn -t 0.1", voice := tmp_path / "voice.wav")
    for bad, more, error, text in (
        (tmp_path / "missing.mp4", {}, FileNotFoundError, "missing.mp4"),
        (junk, {}, mediaio.FormatError, "junk.mp4"),
        (voice, {}, mediaio.NoSuchStreamError, "voice.wav has no video"),
        (Segment(clip, 5, 6), {}, mediaio.OutOfRangeError, "ends at 3 s"),
        (Segment(clip, 0.5), {"codec": "copy"}, mediaio.ArgumentError, r"near 0\.520 s.*smart"),
        (clip, {"audio_codec": "copy"}, mediaio.ArgumentError, "drifting"),
        (7, {}, mediaio.ArgumentTypeError, "Piece 1"),
    ):
        with pytest.raises(error, match=text):
            mediaio.concat([clip, bad], buffer := io.BytesIO(), container="mp4", **more)
        assert not buffer.getvalue()
    with pytest.raises(mediaio.ArgumentError, match="the source itself"):
        mediaio.concat([clip, junk], junk)


def test_few_of_many_pieces_are_open_at_once(flash, tmp_path, monkeypatch):
    monkeypatch.setattr("mediaio._edit.planning._KEPT_OPEN", 2)
    monkeypatch.setattr("mediaio._edit.progress._INTERVAL", 0)
    for number in range(30):
        (tmp_path / f"{number}.mp4").write_bytes(flash.read_bytes())
    before, counts = len(os.listdir("/proc/self/fd")), []
    pieces = [tmp_path / f"{number}.mp4" for number in range(30)]
    mediaio.concat(pieces, tmp_path / "out.mp4", progress=lambda _: counts.append(len(os.listdir("/proc/self/fd"))))
    assert max(counts) < before + 8


def test_a_script_is_joined_exactly(clip, tmp_path):
    (tmp_path / "it's.mp4").write_bytes(clip.read_bytes())
    ffmpeg("-i", clip, "-c copy", tmp_path / "b.ts")
    late = float(stream_of(tmp_path / "b.ts")["start_time"])
    lines = (
        f"# two\nfile 'it'\\''s.mp4'\ninpoint 0.4\noutpoint 00:00.6\nfile b.ts\ninpoint {late + 2}\nduration 200ms\n"
    )
    (script := tmp_path / "list.ffconcat").write_text(f"ffconcat version 1.0\n{lines}")
    unsafe = {"source_options": {"safe": 0}, **FAST}
    mediaio.transcode(script, out := tmp_path / "out.mp4", **unsafe)
    assert codes(out) == [*range(10, 15), *range(50, 55)]
    assert lag(sound(out)[9600:], sound(clip)) == pytest.approx(2 * RATE, abs=2)
    mediaio.transcode(script, out, start=0.1, stop=0.3, **unsafe)
    assert codes(out) == [13, 14, 50, 51, 52]
    script.write_text(f"ffconcat version 1.0\n{lines}stream\nexact_stream_id 1\n")
    with pytest.raises(mediaio.FormatError, match="can't be joined exactly"):
        mediaio.transcode(script, out, **unsafe)


def test_a_script_of_pictures_holds_each_for_its_duration(clip, tmp_path):
    ffmpeg("-i", clip, "-frames:v 2", tmp_path / "%d.png")
    (script := tmp_path / "a.ffconcat").write_text(
        "ffconcat version 1.0\nfile 1.png\nduration 2\nfile 2.png\nduration 1\n"
    )
    mediaio.transcode(script, out := tmp_path / "out.mp4", **FAST)
    assert (codes(out), frame_times(out), float(ffprobe(out)["format"]["duration"])) == ([0, 1], [0, 2], 3)


@pytest.mark.filterwarnings("ignore:.*encoded whole")
def test_an_odd_size_is_made_even_unless_it_was_asked_for(tmp_path):
    odd, out = tmp_path / "odd.mkv", tmp_path / "out.mp4"
    ffmpeg("-f lavfi -i testsrc=s=65x49:r=25:d=0.2 -pix_fmt yuv420p -c:v ffv1", odd)
    cropped = ffmpeg("-i", odd, "-vf crop=64:48:0:0 -f rawvideo -")
    mediaio.concat([odd, odd.read_bytes()], out, crf=0, **FAST)
    assert ffmpeg("-i", out, "-f rawvideo -") == 2 * cropped
    mediaio.transcode(odd, out, codec="smart", start=0.1, crf=0, **FAST)
    assert ffmpeg("-i", out, "-f rawvideo -") == cropped[len(cropped) * 3 // 5 :]
    for asked in ({"size": (33, 65)}, {"transforms": [T.Letterbox((33, 65))]}):
        with pytest.raises(mediaio.ArgumentError, match=r"made 65 wide and 33 high\. Ask for an even size"):
            mediaio.concat([odd, odd], out, **asked)
