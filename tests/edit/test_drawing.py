"""overlay, burn_subtitles, web and keyframe_interval."""

import re
import shutil

import numpy as np
import pytest

import mediaio
from mediaio import Overlay, Segment
from mediaio import transforms as T
from tests.edit.support import FAST, SUBTITLES, ffmpeg, frame_times, heavy, kinds, packets, stream_of

LOSSLESS = {"crf": 0, **FAST}
BACKGROUND, INK = (40, 90, 160), (230, 40, 20)
WEIGHTS = {"bt709": (0.2126, 0.0722), "smpte170m": (0.299, 0.114), "bt2020nc": (0.2627, 0.0593)}


def samples(rgb, matrix, span, depth=8):
    (red, blue), (r, g, b) = WEIGHTS[matrix], np.array(rgb) / 255
    luma = red * r + (1 - red - blue) * g + blue * b
    values = np.array([luma, (b - luma) / (2 - 2 * blue), (r - luma) / (2 - 2 * red)])
    if span == "pc":
        return values * (2**depth - 1) + np.array([0, 1, 1]) * 2 ** (depth - 1)
    return (values * (219, 224, 224) + (16, 128, 128)) * 2 ** (depth - 8)


def flat(path, matrix="bt709", span="tv", depth=8, more="", rgb=BACKGROUND, size=(48, 64), count=2):
    """Lossless 4:2:0 of one colour, at 10 frames a second."""
    chroma = -(size[0] // -2) * -(size[1] // -2)
    frame = np.repeat(samples(rgb, matrix, span, depth).round(), [size[0] * size[1], chroma, chroma])
    given = f"-f rawvideo -pix_fmt yuv420p{'10le' * (depth > 8)} -s {size[1]}x{size[0]} -r 10 -color_range {span}"
    # From FFmpeg 7.1 on, the command takes its tags from the frames, and converts those of another matrix.
    given += f" -colorspace {matrix} {' '.join(re.findall(r'-color_[a-z]+ [^ ]+', more))} -i -"
    tags = f"-c:v ffv1 -colorspace {matrix} -color_range {span} {more}"
    ffmpeg(given, tags, path, data=frame.astype("u1" if depth == 8 else "<u2").tobytes() * count)
    return path


def planes(path, depth=8, size=(48, 64)):
    """The stored Y, U and V, each as (frames, height, width)."""
    data = np.frombuffer(ffmpeg("-i", path, "-fps_mode passthrough -f rawvideo -"), "u1" if depth == 8 else "<u2")
    luma = size[0] * size[1]
    y, u, v = np.split(data.reshape(-1, luma * 3 // 2).astype(float), [luma, luma * 5 // 4], axis=1)
    return y.reshape(-1, *size), *(plane.reshape(-1, size[0] // 2, size[1] // 2) for plane in (u, v))


def logo(alpha=255, size=(8, 12)):
    return np.full((*size, 4), (*INK, alpha), np.uint8)


@pytest.mark.parametrize(
    ("matrix", "span", "depth"), [("bt709", "tv", 8), ("smpte170m", "pc", 8), ("bt2020nc", "tv", 10)]
)
@pytest.mark.parametrize("steps", [[], [T.HorizontalFlip()]], ids=["frames", "arrays"])
@pytest.mark.one_in(2)
def test_an_overlay_has_its_colours_in_any_matrix_and_range(tmp_path, device, matrix, span, depth, steps):
    source, out, image = flat(tmp_path / "in.mkv", matrix, span, depth), tmp_path / "out.mkv", logo()
    image[:, 4:8, 3], image[:, 8:, 3] = 102, 0
    mediaio.transcode(source, out, overlay=Overlay(image, 20, 10), transforms=steps, device=device, codec="ffv1")
    under, over = samples(BACKGROUND, matrix, span, depth).round(), samples(INK, matrix, span, depth)
    for plane, step, below, above in zip(planes(out, depth), (1, 2, 2), under, over, strict=True):
        expected = np.full(plane.shape, below)
        expected[:, 10 // step : 18 // step, 20 // step : 24 // step] = above
        expected[:, 10 // step : 18 // step, 24 // step : 28 // step] = 0.4 * above + 0.6 * below
        np.testing.assert_allclose(plane, expected, atol=0.51)


@pytest.mark.parametrize(("transfer", "white"), [("smpte2084", 0.58), ("arib-std-b67", 0.75)])
def test_an_overlays_white_is_graphics_white_in_hdr(tmp_path, transfer, white):
    source = flat(tmp_path / "in.mkv", "bt2020nc", "tv", 10, f"-color_primaries bt2020 -color_trc {transfer}")
    mediaio.transcode(source, tmp_path / "out.mkv", overlay=np.ones((8, 8)), codec="ffv1")
    assert planes(tmp_path / "out.mkv", 10)[0][0, 2, 2] == pytest.approx(64 + 876 * white, abs=2)


def test_overlays_are_placed_cut_off_and_timed_by_the_source(tmp_path):
    source, out, image = flat(tmp_path / "in.mkv", count=6), tmp_path / "out.mkv", tmp_path / "a'b [1]:%d.png"
    ffmpeg("-f rawvideo -pix_fmt rgba -s 12x8 -i - -f image2pipe -c:v png", image, data=logo().tobytes())
    overlays = [
        Overlay(image, 3, 1, anchor="bottom-right"),
        Overlay(logo(), -5, -3, start=0.3, stop=0.5),
        Overlay(logo(), anchor="center", opacity=0.5),
    ]
    mediaio.transcode(source, out, start=0.2, overlay=overlays, codec="ffv1")
    under, over = samples(BACKGROUND, "bt709", "tv").round(), samples(INK, "bt709", "tv")
    alpha = np.zeros((4, 48, 64))
    alpha[:, 39:47, 49:61], alpha[1:3, :5, :7], alpha[:, 20:28, 26:38] = 1, 1, 0.5
    luma, blue, _ = planes(out)
    np.testing.assert_allclose(luma, under[0] + alpha * (over[0] - under[0]), atol=0.51)
    shared = alpha.reshape(4, 24, 2, 32, 2).mean((2, 4))
    np.testing.assert_allclose(blue, under[1] + shared * (over[1] - under[1]), atol=0.51)


@pytest.mark.parametrize("format", ["bgra", "rgb48be", "pal8", "gray", "yuyv422", "yuv411p", "nv12"])
@pytest.mark.one_in(2)
def test_an_overlay_goes_on_any_pixel_format(tmp_path, format):
    source, out = tmp_path / "in.nut", tmp_path / "out.nut"
    ffmpeg(f"-f lavfi -i color=white:s=32x16:d=0.08 -pix_fmt {format} -c:v rawvideo", source)
    mediaio.transcode(source, out, overlay=Overlay(logo(), 8, 4), codec="rawvideo")
    picture = np.frombuffer(ffmpeg("-i", out, "-frames 1 -pix_fmt rgb24 -f rawvideo -"), np.uint8).reshape(16, 32, 3)
    ink = [np.dot(INK, (0.299, 0.587, 0.114))] * 3 if format == "gray" else INK
    np.testing.assert_allclose(picture[8, 13], ink, atol=30 if format in ("pal8", "yuv411p") else 4)
    assert picture[14, 30].min() > 245


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"overlay": "absent.png"}, mediaio.SourceNotFoundError, "absent.png"),
        ({"overlay": np.zeros((4, 4, 2), np.uint8)}, mediaio.ArgumentError, "shape"),
        ({"overlay": np.zeros((4, 4), np.int32)}, mediaio.ArgumentTypeError, "uint8"),
        ({"overlay": 3}, mediaio.ArgumentTypeError, "overlay"),
        ({"overlay": "in.mp4"}, mediaio.ArgumentError, "still picture"),
        ({"overlay": logo(), "codec": "copy"}, mediaio.ArgumentError, "overlay would change the video"),
        ({"burn_subtitles": "absent.srt"}, mediaio.SourceNotFoundError, "absent.srt"),
        ({"burn_subtitles": "in.mp4"}, mediaio.NoSuchStreamError, "no subtitle"),
        ({"burn_subtitles": "latin.srt"}, mediaio.FormatError, "UTF-8"),
        ({"burn_subtitles": True}, mediaio.ArgumentTypeError, "path"),
        ({"keyframe_interval": 0}, mediaio.ArgumentError, "keyframe_interval"),
        ({"web": True, "codec": "copy"}, mediaio.ArgumentError, "web would change the video"),
        ({"web": True, "pixel_format": "yuv444p"}, mediaio.ArgumentError, "leave out pixel_format"),
        ({"web": True, "codec": "ffv1"}, mediaio.ArgumentError, "browsers"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(clip, tmp_path, monkeypatch, arguments, error, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "in.mp4")
    (tmp_path / "latin.srt").write_text(SUBTITLES, "latin-1")
    with pytest.raises(error, match=message):
        mediaio.transcode("in.mp4", "out.mkv", **arguments)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mp4", "latin.srt"]


def test_an_overlay_outside_the_frames_warns(tmp_path):
    with pytest.warns(mediaio.MediaWarning, match="outside the frames"):
        mediaio.transcode(flat(tmp_path / "in.mkv"), tmp_path / "out.mkv", overlay=Overlay(logo(), 64), **FAST)


@pytest.fixture(scope="module")
def dark(tmp_path_factory):
    """3 s of black, and subtitles whose name has all that is special to a filter graph."""
    folder = tmp_path_factory.mktemp("dark")
    (text := folder / "it's [a],b;c:d=\\e %d .srt").write_text(SUBTITLES)
    return flat(folder / "dark.mkv", rgb=(0, 0, 0), size=(96, 128), count=30), text


def lettered(path):
    """The numbers of the frames with text, which must be in their lower half."""
    luma = planes(path, size=(96, 128))[0]
    assert luma[:, :48].max() < 20
    return np.flatnonzero(luma.max((1, 2)) > 60).tolist()


CUED = [*range(2, 15), *range(17, 20), *range(26, 29)]


@pytest.mark.parametrize(
    "more", [{}, {"transforms": [T.VerticalFlip()]}, {"filter": "vflip"}, {"filter": "setpts=PTS*2"}], ids=str
)
@pytest.mark.one_in(2)
def test_burnt_subtitles_keep_the_sources_clock_in_a_trim(dark, tmp_path, more):
    mediaio.transcode(dark[0], tmp_path / "out.mkv", start=1.2, burn_subtitles=dark[1], **more, **LOSSLESS)
    assert lettered(tmp_path / "out.mkv") == [number - 12 for number in CUED if number >= 12]


def test_burnt_subtitles_in_parts_and_joins(dark, tmp_path):
    source, text = dark
    mediaio.split(source, [(0, 1.8), (1.4, 3)], tmp_path / "%d.mkv", burn_subtitles=text, **LOSSLESS)
    assert (lettered(tmp_path / "0.mkv"), lettered(tmp_path / "1.mkv")) == (CUED[:14], [0, 3, 4, 5, 12, 13, 14])
    mediaio.concat([Segment(source, 2.5), Segment(source, 0, 0.4)], tmp_path / "a.mkv", burn_subtitles=text, **LOSSLESS)
    assert lettered(tmp_path / "a.mkv") == [1, 2, 3, 7, 8]
    other = shutil.copy(source, tmp_path / "other.mkv")
    mediaio.concat([Segment(source, 2), Segment(other, 2)], tmp_path / "b.mkv", burn_subtitles=text, **LOSSLESS)
    assert lettered(tmp_path / "b.mkv") == CUED[:16]


@pytest.mark.parametrize(
    ("codec", "name"),
    [("h264", "mp4"), ("hevc", "mkv"), heavy("vp9", "webm"), heavy("mpeg4", "avi"), heavy("av1", "mkv")],
)
def test_keyframes_come_at_the_interval_and_not_at_a_change_of_scene(tmp_path, codec, name):
    source, out = tmp_path / "in.mkv", tmp_path / f"out.{name}"
    ffmpeg("-f lavfi -i testsrc2=s=64x64:r=30000/1001:d=1.7,negate=enable=gt(t\\,0.8) -c:v ffv1", source)
    mediaio.transcode(source, out, codec=codec, keyframe_interval=0.5)
    keys = [number for number, packet in enumerate(packets(out, "video")) if "K" in packet["flags"]]
    assert (keys, len(frame_times(out))) == ([0, 15, 30, 45], 51)


@pytest.mark.parametrize(
    ("matrix", "span", "depth", "size"), [("smpte170m", "pc", 8, (49, 65)), ("bt2020nc", "tv", 10, (48, 64))]
)
@pytest.mark.parametrize("steps", [[], [T.HorizontalFlip()]], ids=["frames", "arrays"])
@pytest.mark.one_in(2)
def test_web_is_even_limited_8_bit_bt709(tmp_path, device, matrix, span, depth, size, steps):
    source, out = flat(tmp_path / "in.mkv", matrix, span, depth, size=size), tmp_path / "out.mp4"
    mediaio.transcode(source, out, web=True, transforms=steps, crf=1, device=device)
    found = stream_of(out)
    facts = [found[key] for key in ("codec_name", "pix_fmt", "height", "width", "color_range")]
    assert facts == ["h264", "yuv420p", 48, 64, "tv"]
    assert {found[key] for key in ("color_space", "color_primaries", "color_transfer")} == {"bt709"}
    middle = [plane[0, 10, 10] for plane in planes(out)]
    np.testing.assert_allclose(middle, samples(BACKGROUND, "bt709", "tv"), atol=1.6)


def test_web_converts_a_wide_gamut(tmp_path):
    to_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = to_2020 @ (((np.array((200, 90, 60)) / 255 + 0.099) / 1.099) ** (1 / 0.45))
    wide = 255 * (1.099 * light**0.45 - 0.099)
    source = flat(tmp_path / "in.mkv", "bt2020nc", "tv", 10, "-color_primaries bt2020 -color_trc bt2020-10", wide)
    mediaio.transcode(source, tmp_path / "out.mp4", web=True, crf=1)
    middle = [plane[0, 10, 10] for plane in planes(tmp_path / "out.mp4")]
    np.testing.assert_allclose(middle, samples((200, 90, 60), "bt709", "tv"), atol=2)


def test_web_is_progressive_square_sdr_with_sound_that_plays(tmp_path):
    source, out = tmp_path / "in.mkv", tmp_path / "out.mp4"
    ffmpeg(
        "-f lavfi -i testsrc2=s=64x48:d=0.2,setsar=3/2,setfield=tff -f lavfi -i sine=d=0.2 -c:a ac3 -c:v ffv1",
        "-vf setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc=smpte2084",
        "-pix_fmt yuv422p10le -field_order tt -colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084",
        source,
    )
    mediaio.transcode(source, out, web=True, **FAST)
    found = stream_of(out)
    facts = [found[key] for key in ("width", "field_order", "pix_fmt", "color_transfer")]
    assert (facts, found.get("sample_aspect_ratio", "1:1")) == ([96, "progressive", "yuv420p", "bt709"], "1:1")
    assert kinds(out) == [("video", "h264"), ("audio", "aac")]
