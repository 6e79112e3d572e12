"""Every awkward file, encoded and copied, whole and trimmed."""

import warnings

import numpy as np
import pytest

import mediaio
from tests import media
from tests.helpers import Pipe, barcodes, open_case
from tests.media.makers import ffmpeg

ALWAYS = {
    "vfr",
    "edit_trim",
    "h264_open_gop_mkv",
    "ts_discontinuity",
    "avi_bframes",
    "raw_h264",
    "truncated",
    "rotate_90",
    "duplicate_pts",
    "clock_slip",
}
# FFmpeg's versions disagree on whether the garbled pictures that hevc_mid_gop starts with are frames.
NAMES = [name for name in media.CASES if name != "hevc_mid_gop"]
CASES = [pytest.param(name, marks=() if name in ALWAYS else pytest.mark.heavy) for name in NAMES]
pytestmark = pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")


def truth(name):
    """The barcodes, the times, and a span that starts and stops between frames."""
    with open_case(name) as video:
        times = np.array(video.timestamps)
    first, stop = len(times) * 2 // 5, len(times) * 4 // 5
    # A trim that starts long before a frame begins with the picture that is on screen.
    edges = [max((times[i - 1] + times[i]) / 2, times[i] - 0.1) if i else None for i in (first, stop)]
    return media.get(name).barcodes, times, slice(first, stop or None), edges


def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        frames = mediaio.read_video(path, tone_map=False)
    return barcodes(frames), frames.pts


def assert_same_steps(actual, expected):
    np.testing.assert_allclose(actual - actual[0], expected - expected[0], atol=0.002)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.one_in(2)
def test_encoding_keeps_every_frame_and_its_time(name, tmp_path):
    codes, times, part, (start, stop) = truth(name)
    odd = media.get(name).width % 2 or media.get(name).height % 2
    fast = {"options": {"preset": "ultrafast"}, "pixel_format": "yuv444p" if odd else None, "audio": False}
    for span, cut in ((slice(None), {}), (part, {"start": start, "stop": stop})):
        result = mediaio.transcode(media.get(name).path, tmp_path / "out.mp4", **fast, **cut)
        found, pts = read(tmp_path / "out.mp4")
        assert found == codes[span]
        assert result.frames == len(found)
        assert_same_steps(pts, times[span])


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.one_in(2)
def test_a_copy_holds_the_frames_that_it_reports(name, extension, tmp_path):
    codes, times, part, (start, stop) = truth(name)
    out = tmp_path / f"out.{extension}"
    info = mediaio.probe(media.get(name).path).video
    if extension == "mkv" and (info.rotation or info.mirrored):
        pytest.skip("whether Matroska keeps an orientation depends on FFmpeg's version")
    for span, cut in ((slice(None), {}), (part, {"start": start, "stop": stop})):
        if cut and (name, extension) == ("mpeg1", "mp4"):
            continue  # FFmpeg's MP4 demuxer gives MPEG-1's packets their neighbours' edit-list flags.
        try:
            result = mediaio.transcode(media.get(name).path, out, codec="copy", audio=False, **cut)
        except mediaio.ArgumentError as error:
            assert "can't hold" in str(error) or "two_spans" in name
            continue
        found, pts = read(out)
        if extension == "mkv":
            if name.startswith("edit_trim") and result.start < 0:  # what the edit list hid is shown
                found, pts = (values[np.searchsorted(pts, -result.start - 0.002) :] for values in (found, pts))
            first, end = np.searchsorted(times, [result.start - 0.002, result.stop - 0.002])
            assert first <= (span.start or 0) and end >= (span.stop or len(times))
            span = slice(first, end)
        assert found == codes[span]
        assert_same_steps(pts, times[span])


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.one_in(2)
def test_a_copied_cut_brings_along_the_name_of_an_old_x264(piped, extension, tmp_path):
    """Without it, FFmpeg does not copy that encoder's bug, and the pictures are garbage."""
    path, out = media.get("old_x264_mkv").path, tmp_path / f"out.{extension}"
    result = mediaio.transcode(Pipe(path.read_bytes()) if piped else path, out, codec="copy", start=0.72)
    assert result.start == pytest.approx(0.72)
    whole, cut = (ffmpeg("-i", str(file), "-f", "rawvideo", "pipe:1")[0] for file in (path, out))
    assert cut == whole[len(whole) * 18 // 40 :]


@pytest.mark.parametrize("name", ["avi_dropped", "ts_plain", "vfr_mkv", "ts_discontinuity"])
def test_a_copied_cut_from_a_pipe_holds_the_same_frames(name, tmp_path):
    codes, _, part, (start, stop) = truth(name)
    source, out = Pipe(media.get(name).path.read_bytes()), tmp_path / "out.mp4"
    mediaio.transcode(source, out, codec="copy", start=start, stop=stop)
    assert read(out)[0] == codes[part]


def test_a_filter_ends_a_looped_picture(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48", "-frames:v", "1", str(picture := tmp_path / "one.png"))
    looped = {"source_container": "image2", "source_options": {"loop": 1}}
    assert mediaio.transcode(picture, tmp_path / "out.mkv", filter="trim=0:2", **looped).frames == 50
    assert mediaio.transcode(picture, tmp_path / "out.mkv", filter="trim=0:1", start=1, **looped).frames == 25
