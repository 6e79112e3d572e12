"""codec="smart": exact cuts that encode only the GOPs which they go through."""

import warnings

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from tests import media
from tests.edit.support import RATE, barcoded, codes, ffmpeg, frame_times, hashes, heavy, lag, sound, stream_of
from tests.helpers import Pipe, barcodes, host, open_case

ALWAYS = {"vfr", "edit_trim", "hevc_open_gop_ts", "h264_open_gop", "size_change_mp4", "vp9_altref", "av1", "rotate_90"}
# FFmpeg's versions disagree on whether the garbled pictures that hevc_mid_gop starts with are frames.
CASES = [name if name in ALWAYS else heavy(name) for name in media.CASES if name != "hevc_mid_gop"]


@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts"])
def test_only_the_cut_gops_are_encoded(clip, tmp_path, extension, device):
    out = tmp_path / f"out.{extension}"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = mediaio.transcode(clip, out, start=0.6, stop=2.3, codec="smart", device=device)
    assert (result.streams, result.frames, result.encoder.name) == ({0: "smart", 1: "copy"}, 43, "libx264")
    assert codes(out) == barcodes(mediaio.read_video(out, device=device)) == list(range(15, 58))
    np.testing.assert_allclose(np.diff(frame_times(out)), 0.04, atol=1e-3)
    (found, said), whole = hashes(out), hashes(clip)[0]
    assert found[10:40] == whole[25:55]
    assert not said
    delay = float(stream_of(out, "audio")["start_time"]) - float(stream_of(out)["start_time"])
    assert lag(sound(out), sound(clip)) / RATE == pytest.approx(0.6 + delay, abs=1e-3)


def test_a_cut_at_keyframes_encodes_nothing(clip, tmp_path):
    result = mediaio.transcode(clip, out := tmp_path / "out.mp4", start=1, stop=2, codec="smart")
    assert (result.streams[0], result.encoder, result.decoder) == ("copy", None, None)
    assert hashes(out) == (hashes(clip)[0][25:50], [])
    assert stream_of(out)["codec_tag_string"] == "avc1"


def open_gops(path, settings):
    """Noise and motion make use of every reference."""
    picture = "-vf noise=alls=12:allf=t,eq=brightness=0.1*sin(3*t):eval=frame -pix_fmt yuv420p -c:v libx264"
    return barcoded(path, picture, f"-x264-params open-gop=1:keyint=16:scenecut=0:b-adapt=0:{settings}")


@pytest.mark.parametrize(
    ("settings", "source", "extension"),
    [
        ("bframes=4", "mp4", "ts"),
        heavy("bframes=2:b-pyramid=none:ref=6", "ts", "mp4"),
        heavy("bframes=8:ref=16:direct=temporal", "mkv", "mkv"),
        heavy("bframes=3:slices=4:keyint=18:weightp=2", "mp4", "mp4"),
        heavy("bframes=3:bluray-compat=1:keyint=19", "ts", "ts"),
        heavy("bframes=3:bff=1:keyint=15", "ts", "mkv"),
        heavy("bframes=3:keyint=4:min-keyint=1", "mp4", "mp4"),
        heavy("bframes=0:ref=4", "mkv", "mp4"),
    ],
)
def test_h264_is_copied_from_an_open_gop(tmp_path, settings, source, extension, device):
    whole, out = open_gops(tmp_path / f"in.{source}", settings), tmp_path / f"out.{extension}"
    with mediaio.VideoReader(whole) as video:
        first = int(video.keyframes[video.keyframes >= 22][0])
    assert mediaio.transcode(whole, out, start=22 / 25, codec="smart", device=device).streams == {0: "smart"}
    (found, said), expected = hashes(out), hashes(whole)[0]
    assert (found[first - 22 :], said) == (expected[first:], [])
    assert barcodes(mediaio.read_video(out, device=device)) == list(range(22, 75))
    with mediaio.VideoReader(out, device=device) as cut, mediaio.VideoReader(whole, device=device) as video:
        for number in range(74, first - 1, -7):
            np.testing.assert_array_equal(host(cut[number - 22]), host(video[number]))


def test_open_gops_with_cavlc_are_encoded(tmp_path):
    with pytest.warns(mediaio.MediaWarning, match="only open GOPs there, at which H.264 with CAVLC"):
        mediaio.transcode(open_gops(tmp_path / "in.mp4", "cabac=0"), out := tmp_path / "a.mp4", start=2, codec="smart")
    assert codes(out) == list(range(50, 75))


def test_where_it_cannot_be_done_all_is_encoded_and_the_reason_given(clip, film, tmp_path):
    ffmpeg("-i", clip, "-an -c:v mpeg4 -g 25 -q:v 3", old := tmp_path / "old.mp4")
    for source, more, why in (
        (old, {}, "mpeg4 can't be spliced"),
        (Pipe(film.read_bytes()), {}, "can't seek"),
        (clip, {"transforms": [T.Resize(80)]}, "transforms changes every frame"),
    ):
        with pytest.warns(mediaio.MediaWarning, match=f"encoded whole, because .*{why}"):
            result = mediaio.transcode(source, out := tmp_path / "out.mkv", start=0.6, stop=1.3, codec="smart", **more)
        assert why in result.encoder.reason
        assert codes(out) == list(range(15, 33))


def test_turned_video_is_not_copied_to_where_it_would_lie_on_its_side(tmp_path):
    sample, out = media.get("rotate_90"), tmp_path / "out.ts"
    assert "is turned" in mediaio.concat([sample.path] * 2, out).encoder.reason
    assert codes(out) == 2 * sample.barcodes


def test_hevc_that_is_copied_to_mp4_has_the_tag_that_apple_plays(tmp_path):
    mediaio.transcode(media.get("hevc_open_gop_mkv").path, out := tmp_path / "out.mp4", codec="copy")
    assert stream_of(out)["codec_tag_string"] == "hvc1"


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.one_in(2)
def test_random_spans_of_the_awkward_files(name, tmp_path, device):
    sample, rng = media.get(name), np.random.default_rng(list(name.encode()))
    with open_case(name) as video:
        times, codec, keyframes = np.array(video.timestamps), video.info.codec, video.keyframes
    odd = {"pixel_format": "yuv444p"} if (sample.width % 2 or sample.height % 2) and codec != "h264" else {}
    extensions = ["mp4", "mkv", "ts"] if codec in ("h264", "hevc") else ["mp4", "mkv"]
    for extension in rng.permutation(extensions)[: 1 if name in ALWAYS else 2]:
        first = int(rng.integers(len(times) // 3 + 1))
        stop = max(len(times) - int(rng.integers(len(times) // 3 + 1)), first + 1)
        span = {"start": times[first], "stop": times[stop] if stop < len(times) else None}
        out = tmp_path / f"out.{extension}"
        result = mediaio.transcode(sample.path, out, codec="smart", audio=False, **span, **odd)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            frames = mediaio.read_video(out, device=device, tone_map=False)
        assert barcodes(frames) == sample.barcodes[first:stop], (extension, first, stop)
        np.testing.assert_allclose(frames.pts - frames.pts[0], times[first:stop] - times[first], atol=0.002)
        found, said = hashes(out)
        assert (len(found), result.frames >= stop - first) == (stop - first, True)
        assert not said or hashes(sample.path)[1], (said, extension, first, stop)
        inner = keyframes[(keyframes >= first) & (keyframes < stop)]
        # An edit list's second span begins and ends inside GOPs too.
        if "encode" not in result.streams.values() and len(inner) > 2 and not sample.sizes[1:] and "spans" not in name:
            same = slice(int(inner[0]), int(inner[-2]))
            with open_case(name, device=device) as again:
                np.testing.assert_array_equal(
                    host(frames.data[same.start - first : same.stop - first]), host(again[same])
                )
