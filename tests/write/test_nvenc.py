"""On a real GPU, with or without NVENC."""

import subprocess

import numpy as np
import pytest

import mediaio
from mediaio._write.packing import Packing, Pictures
from mediaio._write.pixel_formats import layout_of
from mediaio_ext.core.descriptions import Colour
from tests.conftest import has_gpu
from tests.write.support import (
    decoded,
    error,
    flat_colours,
    frame_times,
    need,
    noise,
    on,
    reference_planes,
    stream_of,
)

FRAMES = flat_colours(40, 144, 256)
SHAPE = FRAMES.shape[1:]


def limits_of(codec):
    encoders = mediaio.cuda.capabilities().encoders if has_gpu() else ()
    return next((limits for limits in encoders if limits.codec == codec), None)


def need_nvenc(codec, *abilities):
    need(f"{codec}_nvenc")
    limits = limits_of(codec)
    if limits is None or not all(getattr(limits, ability) for ability in abilities):
        pytest.skip(f"needs NVENC for {' '.join([codec, *abilities])}")


@pytest.mark.cuda
def test_the_probe_agrees_with_the_ffmpeg_command():
    need("h264_nvenc")
    found = mediaio.cuda.capabilities()
    command = "ffmpeg -nostdin -f lavfi -i testsrc2=d=0.1 -c:v h264_nvenc -gpu 0 -f null -"
    assert (subprocess.run(command.split(), capture_output=True).returncode == 0) == bool(limits_of("h264"))
    assert bool(found.no_encoders_reason) == (not found.encoders)


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_a_named_encoder_that_is_missing(tmp_path, capfd, device, codec):
    if limits_of(codec):
        pytest.skip("this GPU has it")
    with pytest.raises(mediaio.HardwareError, match=f"{codec}_nvenc is not available: .*codec='{codec}'"):
        mediaio.write_video(tmp_path / "a.mp4", on(device, FRAMES), 25, codec=f"{codec}_nvenc")
    with pytest.raises(mediaio.HardwareError, match="not available"):
        mediaio.StreamWriter(tmp_path / "a.mp4").add_video_stream(25, 256, 144, encoder=f"{codec}_nvenc")
    assert list(tmp_path.iterdir()) == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.cuda
def test_with_no_codec_named_the_choice_is_explained(tmp_path):
    encoder = mediaio.write_video(tmp_path / "a.mp4", on("cuda", FRAMES), 25)
    if limits_of("h264"):
        assert encoder == mediaio.EncoderInfo("h264_nvenc", True, "the frames are on cuda:0")
    else:
        assert encoder == mediaio.EncoderInfo("libx264", False, mediaio.cuda.capabilities().no_encoders_reason)
    assert error(decoded(tmp_path / "a.mp4", SHAPE), FRAMES) <= 6


@pytest.mark.cuda
@pytest.mark.parametrize("pixel_format", ["nv12", "yuv444p", "p010le"])
def test_ffmpegs_cuda_frames_match_the_formula(pixel_format):
    from mediaio_ext.cuda.cuda_packer import download

    frames, layout = noise((2, 90, 530, 3)), layout_of(pixel_format)
    packing = Packing(Pictures((90, 530), "rgb", "uint8", Colour()), layout, Colour(1, 1), 0, True, "test")
    packed = [packing.pack(picture) for picture in on("cuda", frames)]
    for frame, picture in zip(packed, frames, strict=True):
        assert frame.format == "cuda"
        subsampled = pixel_format != "yuv444p"
        y, u, v = reference_planes(picture / 255, 0.2126, 0.0722, layout.depth, subsampled)
        expected = np.concatenate([y.ravel(), np.stack([u, v], -1 if subsampled else 0).ravel()])
        actual = np.empty(expected.shape, "u1" if layout.depth == 8 else "<u2")
        download(frame).copy_to(actual.view(np.uint8))
        assert error(actual if layout.depth == 8 else actual / 64, expected) <= 0.501


@pytest.mark.cuda
def test_tensors_that_are_still_being_made_on_another_stream(tmp_path):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs torch for CUDA")
    frames = noise((3, 32, 48, 3))
    given = torch.from_numpy(frames).cuda().permute(0, 3, 1, 2)
    tensor = torch.zeros(given.shape, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), mediaio.Writer(tmp_path / "a.mkv") as out:
        video = out.add_video(1, layout="NCHW", codec="ffv1")
        video.write(tensor[:1])  # The kernel is compiled now, so that nothing hides a missing wait below.
        torch.cuda._sleep(200_000_000)
        video.write(tensor.copy_(given))
    np.testing.assert_array_equal(decoded(tmp_path / "a.mkv", frames.shape[1:])[1:], frames)


@pytest.mark.cuda
def test_clear_cache_gives_back_what_a_closed_writer_held(tmp_path):
    import cupy

    frames, pool = on("cuda", flat_colours(2, 1080, 1920)), cupy.get_default_memory_pool()
    mediaio.cuda.clear_cache()
    before = pool.total_bytes()
    with mediaio.Writer(tmp_path / "a.y4m") as out:
        out.add_video(25).write(frames)
        during = pool.total_bytes()
    mediaio.cuda.clear_cache()
    assert pool.total_bytes() <= before < during


@pytest.mark.cuda
@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("codec", "pixel_format", "abilities"),
    [
        ("h264", "yuv420p", ()),
        ("h264", "yuv444p", ("yuv444",)),
        ("hevc", "yuv420p", ()),
        ("hevc", "yuv444p", ("yuv444",)),
        ("hevc", "yuv420p10le", ("ten_bit",)),
        ("av1", "yuv420p", ()),
        ("av1", "yuv420p10le", ("ten_bit",)),
    ],
)
def test_nvenc_keeps_count_time_and_colour(tmp_path, where, codec, pixel_format, abilities):
    need_nvenc(codec, *abilities)
    path, times = tmp_path / "a.mp4", np.cumsum(np.resize([0.04, 0.01, 0.3], len(FRAMES))) - 0.04
    arguments = {"codec": f"{codec}_nvenc", "pixel_format": pixel_format, "options": {"gpu": 0}}
    assert mediaio.write_video(path, on(where, FRAMES), 25, pts=times, crf=15, **arguments).hardware
    stream = stream_of(path)
    assert (stream["codec_name"], stream["pix_fmt"], stream["color_space"]) == (codec, pixel_format, "bt709")
    assert frame_times(path) == pytest.approx(times)
    assert error(decoded(path, SHAPE), FRAMES) <= 8


@pytest.mark.cuda
@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize(("codec", "format", "abilities"), [("h264", "yuv", ()), ("hevc", "rgb", ("ten_bit",))])
def test_lossless_nvenc_round_trips(tmp_path, where, codec, format, abilities):
    need_nvenc(codec, "lossless", "yuv444", *abilities)
    frames = noise((5, *SHAPE))
    mediaio.write_video(tmp_path / "a.mp4", on(where, frames), 25, codec=f"{codec}_nvenc", format=format, crf=0)
    np.testing.assert_array_equal(mediaio.read_video(tmp_path / "a.mp4", format=format).data, frames)


@pytest.mark.cuda
@pytest.mark.parametrize("hw_accel", [None, "cuda:0"])
def test_nvenc_through_a_stream_writer(tmp_path, hw_accel):
    need_nvenc("h264")
    writer = mediaio.StreamWriter(tmp_path / "a.mp4")
    writer.add_video_stream(25, 256, 144, encoder="h264_nvenc", encoder_option={"gpu": "0"}, hw_accel=hw_accel)
    with writer.open():
        writer.write_video_chunk(0, on(hw_accel or "cpu", FRAMES).transpose(0, 3, 1, 2))
    assert error(decoded(tmp_path / "a.mp4", SHAPE), FRAMES) <= 8
