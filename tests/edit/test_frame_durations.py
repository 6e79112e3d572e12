"""Long frames, last frames and rounded clocks, copied and encoded."""

import numpy as np
import pytest

import mediaio
from tests.demux.support import recorder
from tests.edit.support import FAST, barcoded, codes, ffmpeg, ffprobe, frame_times, heavy, packets
from tests.helpers import Pipe

pytestmark = pytest.mark.filterwarnings("error::mediaio.MediaWarning")
both_sources = pytest.mark.parametrize("piped", [False, True], ids=["path", "pipe"])
both_routes = pytest.mark.parametrize("how", [{"codec": "copy"}, FAST], ids=["copy", "encode"])
H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -fps_mode passthrough -x264-params scenecut=0:b-adapt=0"
SOUND = "-f lavfi -i sine=d=30:r=8000"


def opened(path, piped):
    return Pipe(path.read_bytes()) if piped else path


def duration(path):
    return float(ffprobe(path)["format"]["duration"])


def shown_times(path):
    return sorted(float(packet["pts_time"]) for packet in packets(path, "video") if "D" not in packet["flags"])


@pytest.fixture(scope="module")
def long_last(tmp_path_factory):
    """2 s with B-frames, and then a frame of 5 s."""
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    mediaio.write_video(path, np.zeros((21, 48, 64, 3), np.uint8), 0.2, pts=np.arange(21) / 10)
    assert duration(path) == pytest.approx(7) and ffprobe(path)["streams"][0]["has_b_frames"]
    return path


@both_sources
@pytest.mark.parametrize("how", [{"codec": "copy"}, {}], ids=["copy", "encode"])
@pytest.mark.parametrize(
    ("name", "start", "stop"),
    [("o.mp4", 0, None), ("o.mp4", 3, 6), heavy("o.mkv", 0, None), heavy("o.mp4", 1, None), heavy("o.mkv", 0, 4)],
)
@pytest.mark.one_in(2)
def test_a_long_last_frame_keeps_its_duration(long_last, tmp_path, piped, how, name, start, stop):
    result = mediaio.transcode(opened(long_last, piped), tmp_path / name, start=start, stop=stop, **how)
    assert duration(tmp_path / name) == pytest.approx((stop or 7) - start, abs=2e-3)
    assert result.stop == pytest.approx(stop or 7, abs=2e-3)


@both_sources
def test_a_matroska_tracks_stated_length_is_its_last_frames(long_last, tmp_path, piped):
    mediaio.transcode(long_last, source := tmp_path / "in.mkv", codec="copy")
    assert mediaio.read_video(opened(source, piped)).duration[-1] == pytest.approx(5)
    for how in ({}, {"codec": "copy"}):
        mediaio.transcode(opened(source, piped), tmp_path / "o.mp4", **how)
        assert duration(tmp_path / "o.mp4") == pytest.approx(7, abs=2e-3)
    source.write_bytes(source.read_bytes().replace(b"00:00:07.0", b"00:09:07.0"))  # a tag from before a trim
    assert mediaio.read_video(opened(source, piped)).duration[-1] <= 5.001


@pytest.mark.parametrize(
    ("filter", "seconds"),
    [("setpts=2*PTS", 14), ("setpts=PTS/2", 3.5), ("yadif=1", 7), ("trim=end_frame=20,fps=10", 2)],
)
def test_a_long_last_frame_follows_a_filters_pace(long_last, tmp_path, filter, seconds):
    mediaio.transcode(long_last, tmp_path / "o.mp4", filter=filter, **FAST)
    assert duration(tmp_path / "o.mp4") == pytest.approx(seconds, abs=2e-3)


@both_sources
def test_the_last_frame_of_a_truncated_copy_is_not_stretched(tmp_path, piped):
    whole = barcoded(tmp_path / "whole.mp4", H264, "-movflags +faststart")
    (source := tmp_path / "cut.mp4").write_bytes(whole.read_bytes()[: int(packets(whole, "video")[37]["pos"])])
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        mediaio.transcode(opened(source, piped), out := tmp_path / "out.mp4", codec="copy")
    assert duration(out) == pytest.approx(frame_times(out)[-1] + 0.04, abs=1e-3)


@pytest.mark.parametrize(("name", "codec"), [("o.gif", None), ("o.gif", "copy"), heavy("o.apng", None)])
def test_an_animations_last_frame_keeps_its_delay(tmp_path, name, codec):
    ffmpeg("-f lavfi -i testsrc=s=32x32:r=10:d=0.4 -final_delay 300", source := tmp_path / "in.gif")
    mediaio.transcode(source, tmp_path / name, codec=codec)
    delays = [float(packet["duration_time"]) for packet in packets(tmp_path / name, "video")]
    assert delays == pytest.approx([0.1, 0.1, 0.1, 3], abs=1e-3)


@pytest.fixture(scope="module", params=["-bf 0", heavy("-bf 2")])
def screen(tmp_path_factory, request):
    """A new picture every 10 s, with sound."""
    path = tmp_path_factory.mktemp("screen") / "screen.mkv"
    return barcoded(path, SOUND, "-vf setpts=250*PTS -c:a aac", H264, request.param, count=4)


@both_sources
@both_routes
@pytest.mark.parametrize("audio", [True, heavy(False)])
@pytest.mark.parametrize(
    ("start", "stop", "frames", "times"), [(5, 15, [0, 1], [0, 5]), (12, 18, [1], [0]), heavy(19.8, 25, [2], None)]
)
@pytest.mark.one_in(4)
def test_a_trim_begins_with_the_picture_on_screen(screen, tmp_path, piped, how, audio, start, stop, frames, times):
    zero, out = frame_times(screen)[0], tmp_path / "out.mp4"
    zero -= float(ffprobe(screen)["format"]["start_time"])
    mediaio.transcode(opened(screen, piped), out, start=zero + start, stop=zero + stop, audio=audio, **how)
    assert codes(out) == frames
    if times:
        assert shown_times(out) == pytest.approx(times, abs=2e-3)
        assert duration(out) == pytest.approx(stop - start, abs=0.13 if audio else 2e-3)  # a packet of sound


@both_sources
def test_a_copy_keeps_the_times_of_long_frames(screen, tmp_path, piped):
    mediaio.transcode(opened(screen, piped), tmp_path / "out.mp4", codec="copy")
    assert np.diff(frame_times(tmp_path / "out.mp4")) == pytest.approx([10, 10, 10])


@pytest.fixture(scope="module")
def rounded(tmp_path_factory):
    """30 frames a second on a clock of milliseconds. Frames 10 and 40 are rounded down, and 20 and 50 up."""
    path = tmp_path_factory.mktemp("rounded") / "rounded.mkv"
    return barcoded(path, "-vf settb=1/30,setpts=N,fps=30", H264, "-g 10 -bf 2", count=60)


@both_sources
@both_routes
@pytest.mark.parametrize("number", [np.float32, heavy(float)])
@pytest.mark.parametrize(("first", "last"), [(13, 31), heavy(0, 22), heavy(20, 47), heavy(10, 40)])
def test_a_trim_allows_for_a_rounded_clock(rounded, tmp_path, piped, how, number, first, last):
    out = tmp_path / "out.mp4"
    mediaio.transcode(opened(rounded, piped), out, start=number(first / 30), stop=number(last / 30), **how)
    assert codes(out) == list(range(first, last))


@both_sources
@pytest.mark.parametrize(("first", "last"), [(20, 40), heavy(10, 50)])
def test_a_copy_from_a_rounded_keyframe_starts_there(rounded, tmp_path, piped, first, last):
    mediaio.transcode(opened(rounded, piped), tmp_path / "o.mkv", start=first / 30, stop=last / 30, codec="copy")
    assert codes(tmp_path / "o.mkv") == list(range(first, last))


@both_sources
def test_a_browsers_rate_of_1000_is_not_encoded(tmp_path, piped):
    ffmpeg(recorder(30, 0.5), "-c:v libvpx -deadline realtime -live 1", source := tmp_path / "in.webm")
    assert ffprobe(source)["streams"][0]["r_frame_rate"] == "1000/1"
    with pytest.warns(mediaio.MediaWarning, match="constant rate"):
        mediaio.transcode(opened(source, piped), tmp_path / "out.avi")
    assert duration(tmp_path / "out.avi") == pytest.approx(0.5, abs=0.05)
