import io
import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

import mediaio
from tests.write.support import (
    boxes,
    decoded,
    error,
    ffprobe,
    flat_colours,
    frame_times,
    need,
    noise,
    on,
    reference_planes,
    stream_of,
)

FRAMES = flat_colours(7)
SHAPE = FRAMES.shape[1:]


def test_defaults_are_for_browsers(tmp_path, device):
    path = tmp_path / "a.mp4"
    mediaio.write_video(path, on(device, FRAMES), 30000 / 1001, metadata={"title": "Tête", "take": 3})
    stream = stream_of(path)
    tags = [stream[key] for key in ("color_space", "color_primaries", "color_transfer", "color_range")]
    assert (stream["codec_name"], stream["pix_fmt"], tags) == ("h264", "yuv420p", ["bt709", "bt709", "bt709", "tv"])
    assert stream["r_frame_rate"] == stream["avg_frame_rate"] == "30000/1001"
    assert stream["duration_ts"] * Fraction(stream["time_base"]) == Fraction(7 * 1001, 30000)
    assert boxes(path.read_bytes()).index("moov") < boxes(path.read_bytes()).index("mdat")
    assert ffprobe(path)["format"]["tags"].items() >= {"title": "Tête", "take": "3"}.items()
    assert error(decoded(path, SHAPE), FRAMES) <= 4


@pytest.mark.parametrize(
    ("name", "codec", "encoder", "stored"),
    [
        ("a.mp4", "hevc", "libx265", "hevc"),
        ("a.mkv", None, "libx264", "h264"),
        ("a.ts", None, "libx264", "h264"),
        ("a.webm", None, "libvpx-vp9", "vp9"),
        ("a.webm", "vp8", "libvpx", "vp8"),
        ("a.mp4", "av1", "libsvtav1", "av1"),
        ("a.mkv", "libaom-av1", "libaom-av1", "av1"),
        ("a.mov", "prores", "prores_ks", "prores"),
        ("a.avi", None, "mpeg4", "mpeg4"),
        ("a.mp4", "mpeg4", "mpeg4", "mpeg4"),
        ("a.avi", "mjpeg", "mjpeg", "mjpeg"),
        ("a.y4m", None, "wrapped_avframe", "rawvideo"),
        ("a.gif", None, "gif", "gif"),
    ],
)
@pytest.mark.one_in(2)
def test_codecs_keep_count_time_and_colour(tmp_path, capfd, name, codec, encoder, stored):
    need(encoder)
    path = tmp_path / name
    mediaio.write_video(path, FRAMES, 25, codec=codec)
    assert capfd.readouterr() == ("", "")
    assert stream_of(path)["codec_name"] == stored
    assert stream_of(path)["r_frame_rate"] == "25/1"
    assert error(decoded(path, SHAPE), FRAMES) <= 8
    with mediaio.VideoReader(path) as video:
        frames = video.frames(range(len(video)))
    assert error(frames.data, FRAMES) <= 8
    assert frames.pts == pytest.approx(np.arange(7) / 25)
    assert frames.duration == pytest.approx([1 / 25] * 7)


@pytest.mark.parametrize(
    ("name", "arguments", "channels", "dtype"),
    [
        ("a.mkv", {"codec": "ffv1"}, 3, np.uint8),
        ("a.mkv", {"codec": "ffv1"}, 3, np.uint16),
        ("a.mkv", {"codec": "ffv1", "format": "rgba"}, 4, np.uint8),
        ("a.mkv", {"codec": "ffv1", "format": "gray"}, 1, np.uint16),
        ("a.mkv", {"codec": "ffv1", "format": "yuv"}, 3, np.uint8),
        ("a.mov", {"codec": "png", "format": "bgr"}, 3, np.uint16),
        ("a.mp4", {"crf": 0}, 3, np.uint8),
        ("a.mp4", {"crf": 0, "format": "yuv"}, 3, np.uint8),
        ("a.mp4", {"crf": 0, "format": "gray"}, 1, np.uint8),
        ("a.mp4", {"crf": 0, "codec": "libx264rgb"}, 3, np.uint8),
        ("a.mp4", {"crf": 0, "codec": "hevc"}, 3, np.uint8),
        ("a.webm", {"crf": 0}, 3, np.uint8),
    ],
)
def test_lossless_settings_round_trip(tmp_path, device, name, arguments, channels, dtype):
    frames = noise((3, 33, 47, channels), dtype)
    mediaio.write_video(tmp_path / name, on(device, frames), 10, **arguments)
    back = mediaio.read_video(tmp_path / name, format=arguments.get("format", "rgb"), dtype=frames.dtype.name)
    np.testing.assert_array_equal(back.data, frames)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("pixel_format", "matrix", "weights"),
    [
        ("yuv420p", "bt709", (0.2126, 0.0722)),
        ("yuv444p", "bt601", (0.299, 0.114)),
        ("yuv420p10le", "bt2020", (0.2627, 0.0593)),
    ],
)
@pytest.mark.one_in(2)
def test_conversion_matches_the_formula(tmp_path, device, dtype, pixel_format, matrix, weights):
    peak = {"uint8": 255, "uint16": 65535}.get(dtype, 1)
    frame = (noise((37, 71, 3), np.uint16) / 65535 * peak).astype(dtype)
    path, depth = tmp_path / "a.mkv", 10 if "10" in pixel_format else 8
    mediaio.write_video(path, on(device, frame), 1, codec="ffv1", pixel_format=pixel_format, color_matrix=matrix)
    planes = reference_planes(frame.astype(float) / peak, *weights, depth, "420" in pixel_format)
    expected = np.concatenate([plane.ravel() for plane in planes])
    assert error(decoded(path, expected.shape, pixel_format, "u2" if depth > 8 else "u1")[0], expected) <= 0.501


@pytest.mark.parametrize("pixel_format", ["yuv420p", "nv12", "nv21"])
@pytest.mark.parametrize("width", [14, 16, 46, 64])
def test_every_layout_of_bytes_gives_the_same_samples(pixel_format, width):
    def packed(frame, **arguments):
        arguments |= {"container": "rawvideo", "pixel_format": pixel_format}
        mediaio.write_video(file := io.BytesIO(), frame, 1, **arguments)
        return file.getvalue()

    frame = noise((6, width, 3))
    # Pixels that are far apart take the general path.
    expected = packed(frame.repeat(2, 1)[:, ::2])
    assert packed(frame) == expected
    assert packed(frame[::-1].copy()[::-1]) == expected
    assert packed(frame[..., ::-1].copy(), format="bgr") == expected
    assert packed(frame.transpose(2, 0, 1).copy(), layout="NCHW") == expected
    assert packed(frame[..., 0].copy(), format="gray") == packed(frame[..., 0], format="gray")


@pytest.mark.parametrize(("codec", "pixel_format"), [("ffv1", "yuv411p"), ("rawvideo", "yuyv422"), ("png", "pal8")])
def test_formats_that_the_kernel_lacks(tmp_path, codec, pixel_format):
    mediaio.write_video(tmp_path / "a.avi", FRAMES, 5, codec=codec, pixel_format=pixel_format)
    assert stream_of(tmp_path / "a.avi")["pix_fmt"] == pixel_format
    assert error(decoded(tmp_path / "a.avi", SHAPE), FRAMES) <= 3


def test_any_strides_and_layout(tmp_path, device):
    whole = on(device, noise((6, 20, 40, 4)))
    views = [whole[..., :3], whole[::-2, ::-1, 1::3, 3:0:-1], whole.transpose(0, 2, 1, 3)[..., 1:]]
    for view in views:
        expected = view if device == "cpu" else view.get()
        for layout, given in (("NHWC", view), ("NCHW", view.transpose(0, 3, 1, 2).copy())):
            mediaio.write_video(tmp_path / "a.mkv", given, 2, codec="ffv1", layout=layout)
            np.testing.assert_array_equal(decoded(tmp_path / "a.mkv", view.shape[1:]), expected)


def test_arrays_of_torch_and_jax(tmp_path):
    program = """
import sys, jax.numpy as jnp, numpy as np, torch, mediaio
frames = np.random.default_rng(0).integers(0, 2, (2, 8, 12, 3), np.uint8) * 255
tensor = torch.from_numpy(frames)
for given in (
    tensor, tensor.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1), (tensor / 255).requires_grad_(),
    (tensor / 255).bfloat16(), jnp.asarray(frames), jnp.asarray(frames / 255, jnp.bfloat16), list(tensor),
):
    mediaio.write_video(sys.argv[1], given, 2, codec="ffv1")
    assert (mediaio.read_video(sys.argv[1]).data == frames).all()
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "a.mkv"], capture_output=True, text=True)
    if "ModuleNotFoundError" in done.stderr:
        pytest.skip("needs torch and JAX")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm"])
def test_variable_rate(tmp_path, name):
    times = [0, 0.04, 0.05, 0.31, 0.333, 1.5, 1.6]
    with mediaio.Writer(tmp_path / name) as out:
        video = out.add_video(10)
        video.write(FRAMES[0])
        video.write(FRAMES[1:5], times[1:5])
        video.write(FRAMES[5:], 1.5)
    assert frame_times(tmp_path / name) == pytest.approx(times)
    assert float(ffprobe(tmp_path / name)["format"]["duration"]) == pytest.approx(1.7)
    assert error(mediaio.read_video(tmp_path / name).data, FRAMES) <= 8


@pytest.mark.parametrize("gaps", [[0.01] * 7 + [1, 2], [2, 1] + [0.01] * 7, [0.01] * 9, [1], [0.01] * 5 + [3]])
@pytest.mark.one_in(2)
def test_reordered_frames_leave_the_duration_exact(tmp_path, gaps):
    times, path = np.cumsum([0, *gaps]), tmp_path / "a.mp4"
    mediaio.write_video(path, flat_colours(1).repeat(len(times), 0), 10, pts=times)
    assert frame_times(path) == pytest.approx(times)
    assert float(stream_of(path)["duration"]) == pytest.approx(times[-1] + 0.1)
    assert mediaio.read_video(path).duration == pytest.approx([*gaps, 0.1])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_the_default_audio_does_not_move_the_frames(tmp_path, name):
    mediaio.write_video(tmp_path / name, FRAMES, 25, audio=np.zeros(2240), sample_rate=8000)
    assert frame_times(tmp_path / name) == pytest.approx(np.arange(7) / 25)
    assert float(ffprobe(tmp_path / name)["format"]["duration"]) == pytest.approx(7 / 25)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_shortest_videos_have_their_length(tmp_path, count):
    mediaio.write_video(tmp_path / "a.mp4", FRAMES[:count], 24)
    assert float(stream_of(tmp_path / "a.mp4")["duration"]) == pytest.approx(count / 24, abs=1e-6)
    assert len(decoded(tmp_path / "a.mp4", SHAPE)) == count


@pytest.mark.parametrize(
    "codec", ["libx264", "libopenh264", "libx265", "libvpx-vp9", "libvpx", "libsvtav1", "mpeg4", "mjpeg"]
)
def test_a_lower_crf_is_a_larger_file(tmp_path, codec):
    need(codec)
    sizes = []
    for crf in (23 if codec == "libopenh264" else 10, 45):
        mediaio.write_video(tmp_path / "a.mkv", noise((2, 64, 64, 3)), 10, codec=codec, crf=crf)
        sizes.append((tmp_path / "a.mkv").stat().st_size)
    assert sizes[0] > 1.3 * sizes[1]


def test_openh264_writes_noise_by_default_and_explains_its_limits(tmp_path):
    need("libopenh264")
    path, frames = tmp_path / "a.mp4", noise((3, 128, 128, 3)) // 128 * 255
    mediaio.write_video(path, frames, 10, codec="libopenh264")
    try:
        mediaio.write_video(path, frames, 10, codec="libopenh264", crf=5, options={"threads": 2})
    except mediaio.EncodeError as error:  # Only its older releases refuse.
        assert "crf of 23" in str(error)
    with pytest.raises(mediaio.ArgumentError, match="16x16"):
        mediaio.write_video(path, frames[:, :14], 10, codec="libopenh264")
    assert len(decoded(path, frames.shape[1:])) == 3


def test_uint16_keeps_ten_bits(tmp_path):
    mediaio.write_video(tmp_path / "a.mp4", FRAMES.astype(np.uint16) * 257, 10, codec="hevc")
    stream = stream_of(tmp_path / "a.mp4")
    assert (stream["pix_fmt"], stream["codec_tag_string"]) == ("yuv420p10le", "hvc1")


def test_filters_may_change_size_and_rate(tmp_path, device):
    mediaio.write_video(tmp_path / "a.mp4", on(device, FRAMES[:6, :33, :47]), 10, filter="pad=48:34,fps=5")
    assert frame_times(tmp_path / "a.mp4") == pytest.approx([0, 0.2, 0.4])
    assert error(decoded(tmp_path / "a.mp4", (34, 48, 3))[:, :16, :16], FRAMES[:6:2, :16, :16]) <= 8
    frames = noise((3, 8, 8, 3))
    mediaio.write_video(tmp_path / "a.mkv", frames, 10, codec="ffv1", format="bgr", filter="reverse,setpts=PTS/2")
    np.testing.assert_array_equal(decoded(tmp_path / "a.mkv", (8, 8, 3), "bgr24"), frames[::-1])
    assert frame_times(tmp_path / "a.mkv") == pytest.approx([0, 0.05, 0.1])


@pytest.mark.parametrize(("extension", "tolerance"), [("png", 0), ("jpg", 3)])
def test_numbered_pictures(tmp_path, extension, tolerance):
    directory = tmp_path / "100%d"
    directory.mkdir()
    mediaio.write_video(directory / f"%%f%03d.{extension}", FRAMES[:3], 1, container="image2")
    paths = sorted(directory.iterdir())
    assert [path.name for path in paths] == [f"%f00{number}.{extension}" for number in (1, 2, 3)]
    assert error(np.stack([mediaio.read_video(path).data[0] for path in paths]), FRAMES[:3]) <= tolerance
    mediaio.write_video(tmp_path / f"%d.{extension}", FRAMES[0], 1)
    assert error(mediaio.read_video(tmp_path / f"%d.{extension}").data, FRAMES[:1]) <= tolerance


@pytest.mark.parametrize(
    ("name", "frames", "arguments", "message"),
    [
        ("a.mp4", FRAMES[:, :33], {}, "even height and width.*32x96"),
        ("a.mp4", FRAMES.astype(np.int32), {}, "int32.*uint8"),
        ("a.mp4", FRAMES.astype(np.float32), {}, "from 0 to 1; scale them"),
        ("a.mp4", FRAMES * np.nan, {}, "NaN"),
        ("a.mp4", FRAMES.transpose(0, 3, 1, 2), {}, "layout='NCHW'"),
        ("a.mp4", FRAMES[:0], {}, "no frames"),
        ("a.mp4", FRAMES, {"filter": "select=0"}, "nothing was written"),
        ("a.mp4", "frames", {}, "must be an array"),
        ("a.mp4", FRAMES, {"options": {"prest": "fast"}}, "no option 'prest'.*'preset'"),
        ("a.mp4", FRAMES, {"options": {"g": "often"}}, "bad value"),
        ("a.mp4", FRAMES, {"options": {"preset": "soon"}}, "preset"),
        ("a.mp4", FRAMES, {"options": {"x264-params": "nonsense=1"}}, "nonsense"),
        ("a.mp4", FRAMES, {"preset": "fast"}, "options={'preset'"),
        ("a.mp4", FRAMES, {"container_options": {"nonsense": 1}}, "no option 'nonsense'"),
        ("a.mp4", FRAMES, {"codec": "h267"}, "no video encoder for 'h267'.*'libx264'"),
        ("a.webm", FRAMES, {"codec": "h264"}, "can't hold h264.*'libvpx-vp9'"),
        ("a.wav", FRAMES, {}, "holds no video"),
        ("a.what", FRAMES, {}, "container='mp4'"),
        ("a.png", FRAMES, {}, "image2"),
        ("a.mp4", FRAMES, {"crf": 52}, "0 .best. to 51"),
        ("a.mp4", FRAMES, {"crf": 20, "bit_rate": 10**6}, "only one"),
        ("a.mkv", FRAMES, {"codec": "ffv1", "crf": 20}, "lossless"),
        ("a.mp4", FRAMES, {"codec": "mpeg4", "pixel_format": "yuv420p10le"}, "can't keep 10 bits.*'libx265'"),
        ("a.mp4", FRAMES.astype(np.uint16), {"codec": "mpeg4"}, "can't keep 10 bits.*'libx265'"),
        ("a.mp4", FRAMES.astype(np.uint16), {"crf": 0}, "can't keep 16 bits.*'ffv1'"),
        ("a.gif", FRAMES.astype(np.uint16), {}, "pixel_format='pal8'"),
        ("a.mp4", FRAMES, {"pixel_format": "rgb24"}, "takes yuv420p"),
        ("a.mp4", FRAMES, {"pts": [0, 1, 2, 2, 3, 4, 5]}, "must increase"),
        ("a.mp4", FRAMES, {"pts": [0, 1]}, "one time each"),
        ("a.avi", FRAMES, {"pts": np.arange(7) * 0.15}, "constant rate"),
        ("a.mp4", FRAMES, {"filter": "volume=2"}, "one video input"),
        ("a.mp4", FRAMES, {"audio": np.zeros(5)}, "sample_rate="),
    ],
)
def test_mistakes_are_explained_and_leave_nothing(tmp_path, name, frames, arguments, message):
    with pytest.raises(mediaio.MediaError, match=message):
        mediaio.write_video(tmp_path / name, frames, 10, **arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_refused_array_leaves_the_stream_usable(tmp_path):
    with mediaio.Writer(tmp_path / "a.mp4") as out:
        video = out.add_video(10)
        video.write(FRAMES[:3])
        with pytest.raises(mediaio.ArgumentError, match="were 64x96 and are now 32x96"):
            video.write(FRAMES[:, :32])
        with pytest.raises(mediaio.ArgumentError, match="before writing"):
            out.add_audio(8000)
        video.write(FRAMES[3:])
    assert error(decoded(tmp_path / "a.mp4", SHAPE), FRAMES) <= 4
    assert video.encoder == mediaio.EncoderInfo("libx264", False, "it is the default for mp4")
    with pytest.raises(mediaio.ClosedError):
        video.write(FRAMES)


def test_what_is_lost_is_announced(tmp_path):
    with pytest.warns(mediaio.MediaWarning, match="transparency"):
        mediaio.write_video(tmp_path / "a.mp4", noise((1, 16, 16, 4)), 1, format="rgba")
    with pytest.warns(mediaio.MediaWarning, match="clipped"):
        mediaio.write_video(tmp_path / "a.png", np.array([[[-1, 0.2, 2]]]), 1)
    assert decoded(tmp_path / "a.png", (3,)).tolist() == [[0, 51, 255]]
    with pytest.warns(mediaio.MediaWarning, match="lacks its audio"), mediaio.Writer(tmp_path / "b.mp4") as out:
        out.add_audio(8000)
        out.add_video(10).write(FRAMES)
    assert len(ffprobe(tmp_path / "b.mp4")["streams"]) == 1


def test_an_earlier_refusal_does_not_hide_that_nothing_was_written(tmp_path):
    with pytest.raises(mediaio.EncodeError, match="nothing was written"), mediaio.Writer(tmp_path / "a.mp4") as out:
        video = out.add_video(10, filter="select=0")
        with pytest.raises(mediaio.ArgumentError):
            video.write(FRAMES * np.nan)
        video.write(FRAMES)


@pytest.mark.parametrize("size", [(144, 144), (144, 112), (70, 101), (4, 5), (2, 2), (64, 1)])
def test_rpza_survives_any_size(tmp_path, size):
    need("rpza")
    path, frames = tmp_path / "a.mov", np.concatenate([flat_colours(3, *size), noise((3, *size, 3))])
    if min(size) < 4 and mediaio.ffmpeg_utils.get_versions()["libavcodec"] < (61,):
        with pytest.raises(mediaio.ArgumentError, match="at least 4x4"):
            mediaio.write_video(path, frames, 25, codec="rpza", pixel_format="rgb555le")
        return
    mediaio.write_video(path, frames, 25, codec="rpza", pixel_format="rgb555le")
    written = decoded(path, (*size, 3))
    assert len(written) == 6
    assert error(written[:3], frames[:3]) <= 16  # Two steps of 5 bits: one for dithering, and one for the codec.


# VC-2 takes each tick for a frame when it shares out its bits. SMC's fixed palette has four levels of blue.
@pytest.mark.parametrize(("codec", "tolerance"), [("vc2", 4), ("smc", 255 / 3 / 2)])
def test_rare_codecs_keep_every_frames_colour(tmp_path, codec, tolerance):
    need(codec)
    frames = flat_colours(4, 144, 176)  # FFmpeg's VC-2 spoils the edge of some smaller sizes.
    mediaio.write_video(tmp_path / "a.mov", frames, 25, codec=codec)
    assert error(decoded(tmp_path / "a.mov", frames.shape[1:]).mean((1, 2)), frames[:, 0, 0]) <= tolerance


def test_hevc_of_one_or_two_frames(tmp_path):
    """x265 leaves their decoding times to chance, so glibc is told to hand out memory that is not zero."""
    need("libx265")
    script = """
import mediaio, numpy
for count in 1, 2:
    mediaio.write_video(f"{count}.mp4", numpy.zeros((count, 64, 64, 3), "u1"), 25, codec="hevc")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"MALLOC_PERTURB_": "90"}, check=True)
    assert frame_times(tmp_path / "1.mp4") == [0]
    assert frame_times(tmp_path / "2.mp4") == pytest.approx([0, 0.04])
