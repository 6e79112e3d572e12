"""FFmpeg's hwaccel API. Its "cuda" type runs on a GPU, and without one against simulated_nvdec.c."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio_ext.decode.hardware_device import HardwareDevice
from mediaio_ext.decode.software import accelerated_decoders
from tests import media
from tests.edit.support import ffmpeg
from tests.helpers import Pipe, barcodes, host
from tests.test_agreement import assert_same_frames, assert_same_pictures, decodable, piped, rounding, streamed
from tests.write.simulated import idle_driver

SIMULATED = "NVDEC_HEADERS" in os.environ
needs_nvdec = (lambda test: test) if SIMULATED else pytest.mark.cuda
X264, X265 = "-c:v libx264 -g 8 -bf 2", "-c:v libx265 -x265-params log-level=none:keyint=8:open-gop=0"
FIELDS = "data", "pts", "duration", "indices", "damaged"
VP9 = "-c:v libvpx-vp9 -g 8 -cpu-used 8"
# The size, the pixel format and the encoder's options.
STREAMS = {
    "h264": ("200x150", "yuv420p", X264),
    "h264, full range": ("200x150", "yuvj420p", X264),
    "h264, cropped": ("208x160", "yuv420p", f"{X264} -bsf:v h264_metadata=crop_left=6:crop_top=10:crop_right=2"),
    "hevc, 10 bits": ("200x150", "yuv420p10le", X265),
    "hevc, 12 bits": ("200x150", "yuv420p12le", X265),
    "hevc, 4:4:4": ("200x150", "yuv444p10le", X265),
    "vp9": ("202x150", "yuv420p", VP9),
}


def make(folder, size, pixel_format, encoder):
    if encoder.split()[1] not in mediaio.ffmpeg_utils.get_video_encoders():
        pytest.skip(f"needs {encoder.split()[1]}")
    path = folder / "clip.mkv"
    ffmpeg(f"-f lavfi -i testsrc=s={size}:d=0.8,noise=alls=20:allf=t -pix_fmt {pixel_format} {encoder}", path)
    if SIMULATED:
        headers = Path(os.environ["NVDEC_HEADERS"])
        headers.write_bytes(b"")
        if kind := {"libx264": "h264", "libx265": "hevc"}.get(encoder.split()[1]):
            units = "7|8" if kind == "h264" else "32|33|34"
            ffmpeg("-i", path, f"-c copy -frames 1 -bsf {kind}_mp4toannexb,filter_units=pass_types={units} -f data",
                   "-map 0 -y", headers)  # fmt: skip
    return path


@needs_nvdec
@pytest.mark.parametrize("name", STREAMS)
def test_the_samples_are_the_ffmpeg_commands(name, tmp_path):
    path = make(tmp_path, *STREAMS[name])
    ffmpeg("-flags unaligned -i", path, "-f rawvideo", tmp_path / "raw")
    expected, order = np.fromfile(tmp_path / "raw", np.uint8).reshape(20, -1), [17, 3, 9, 10, 0, 19]
    with mediaio.VideoReader(path, decoder="cuda") as video:
        planes, frames = video.planes(order), video[order]
        assert (video.decoder.name, video.decoder.hardware) == ("cuda", True), video.decoder.reason
    for place, number in enumerate(order):
        assert b"".join(plane[place].tobytes() for plane in planes) == expected[number].tobytes()
    np.testing.assert_array_equal(frames, mediaio.read_video(path).data[order])


@needs_nvdec
def test_every_way_of_reading(tmp_path, many_cores):
    path, options = make(tmp_path, *STREAMS["h264"]), {"transforms": T.Resize(40), "deinterlace": True}
    expected = mediaio.read_video(path, **options)
    for source in (path, Pipe(path.read_bytes())):
        with mediaio.VideoReader(source, decoder="cuda:0", **options) as video:
            np.testing.assert_array_equal(np.stack(list(video)), expected.data)
            assert video.decoder.hardware
    with mediaio.VideoReader(path, decoder="cuda", filter="hflip") as video:
        np.testing.assert_array_equal(video[3:7], mediaio.read_video(path, filter="hflip").data[3:7])
        assert video.decoder.hardware
    loader = mediaio.ClipLoader([path] * 4, samplers.Indices([2, 11, 18]), decoder="cuda", **options)
    for batch in loader:
        np.testing.assert_array_equal(batch.video.data[0], expected.data[[2, 11, 18]])
    assert loader.stats.decoders == {"cuda": 1, "nvdec": 0, "software": 0}
    result = mediaio.transcode(path, tmp_path / "out.mkv", codec="ffv1", decoder="cuda")
    assert result.decoder.name == "cuda"
    np.testing.assert_array_equal(mediaio.read_video(tmp_path / "out.mkv", **options).data, expected.data)
    stream = mediaio.StreamReader(path)
    stream.add_basic_video_stream(20, decoder="cuda")
    ((chunk,),) = stream.stream()
    np.testing.assert_array_equal(chunk.transpose(0, 2, 3, 1), mediaio.read_video(path).data)


@needs_nvdec
@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        (("200x150", "yuv420p", "-c:v ffv1"), "can't decode ffv1"),
        (("200x150", "yuv422p10le", X264), "cuda failed on this stream"),
        (("200x150", "gray", X264), "monochrome"),
        (("200x150", "gray10le", f"{X264} -f mpegts"), "monochrome"),
        (("200x151", "yuv420p", VP9), "odd height"),
        (("201x150", "yuv420p", VP9), "or width"),
        (("32x8", "yuv420p", X264), "cuda failed on this stream"),
    ],
)
def test_software_takes_what_the_device_does_not(stream, reason, tmp_path):
    path = make(tmp_path, *stream)
    for source in (path, Pipe(path.read_bytes())):
        with mediaio.VideoReader(source, decoder="cuda") as video:
            np.testing.assert_array_equal(np.stack(list(video)), mediaio.read_video(path).data)
            assert not video.decoder.hardware and reason in video.decoder.reason


@needs_nvdec
def test_doctor_lists_what_it_decodes(tmp_path):
    make(tmp_path, *STREAMS["vp9"])
    shown = subprocess.check_output([sys.executable, "-m", "mediaio", "doctor"], text=True)
    assert re.search("cuda decodes: .*vp9", shown)


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize(
    ("name", "device"),
    [*((name, "cpu") for name in media.CASES), *((name, "cuda") for name in ("plain", "bt2020_10bit", "size_change"))],
)
def test_the_awkward_files(name, device, many_cores):
    path, options = media.get(name).path, {"on_error": "repeat", "device": device}
    expected, levels = mediaio.read_video(path, on_error="repeat"), rounding(path, "cuda") or 0.5 * (device == "cuda")
    for source in (path, *piped(name)):
        assert_same_frames(mediaio.read_video(source, decoder="cuda", **options), expected, levels)
    order = np.random.default_rng(0).integers(len(expected), size=8)
    with mediaio.VideoReader(path, decoder="cuda", **options) as video:
        for number in order[~expected.damaged[order]]:
            assert barcodes(host(video[[number]])) == barcodes(expected.data[[number]])
        assert name != "plain" or video.decoder.hardware


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize("name", media.CASES)
def test_the_loader_stream_reader_and_transcode_agree(name, tmp_path):
    path, decoder = media.get(name).path, "cuda"
    expected, levels = mediaio.read_video(path, on_error="repeat"), rounding(path, "cuda")
    (batch,) = mediaio.ClipLoader([path], samplers.All(), decoder=decoder, workers=1, on_error="repeat")
    assert_same_frames(mediaio.Frames(*(getattr(batch.video, field)[0] for field in FIELDS)), expected, levels)

    kept, first = decodable(path, expected, "cpu"), len(expected) * 3 // 5
    part, start, given = np.flatnonzero(kept[first:]) + first, max(expected.pts[first] - 1e-5, 0), []
    wanted = mediaio.Frames(*(getattr(expected, field)[part] for field in FIELDS))
    reader = mediaio.StreamReader(path)
    reader.add_basic_video_stream(1, decoder=decoder)
    reader.seek(start)
    data, pts = streamed(reader)
    np.testing.assert_allclose(pts, wanted.pts, rtol=0, atol=1e-6)
    assert_same_pictures(data.transpose(0, 2, 3, 1), wanted.data, ~wanted.damaged, levels)

    mediaio.transcode(
        path, tmp_path / "out.nut", codec="rawvideo", audio=False, decoder=decoder, dtype="uint8", start=start,
        pixel_format="gray", fn=lambda frames: given.append(frames) or frames.data,
    )  # fmt: skip
    found = mediaio.Frames(*(np.concatenate([getattr(each, field) for each in given]) for field in FIELDS))
    assert_same_frames(found, wanted, levels)


@pytest.mark.heavy
@pytest.mark.skipif(SIMULATED, reason="this is that run")
def test_all_that_on_a_simulated_gpu(tmp_path):
    packages = ["ffnvcodec", "libavcodec", "libavutil"]
    found = subprocess.run(["pkg-config", "--cflags", "--libs", *packages], capture_output=True, text=True)
    if found.returncode or not accelerated_decoders(HardwareDevice("cuda")):
        pytest.skip("needs NVIDIA's codec headers, and an FFmpeg with NVDEC")
    source, flags = Path(__file__).with_name("simulated_nvdec.c"), found.stdout.split()
    own = set(re.findall(r"^CUresult (\w+)", source.read_text(), re.MULTILINE))
    (tmp_path / "idle.c").write_text(idle_driver([flag for flag in flags if flag.startswith("-I")], own))
    command = [os.environ.get("CC", "cc"), "-O1", "-shared", "-fPIC", "-o", "libcuda.so.1", "idle.c", source, *flags]
    subprocess.run(command, check=True, cwd=tmp_path)
    (tmp_path / "libnvcuvid.so.1").symlink_to("libcuda.so.1")
    libraries = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "not cuda", "-k", "not missing", __file__],
        env=os.environ | {"LD_LIBRARY_PATH": libraries, "NVDEC_HEADERS": str(tmp_path / "headers")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("decoder", "remedy"),
    [("vaapi:/dev/dri/none", "VA driver|--enable-vaapi"), ("cuda:99", "NVIDIA's driver|--enable-nvdec"),
     ("videotoolbox", "macOS")],
)  # fmt: skip
def test_a_missing_device(decoder, remedy, tmp_path):
    path = media.get("plain").path
    for call in (
        lambda: mediaio.VideoReader(path, decoder=decoder),
        lambda: mediaio.ClipLoader([path], samplers.Uniform(2), decoder=decoder),
        lambda: mediaio.transcode(path, tmp_path / "out.mp4", decoder=decoder),
    ):
        with pytest.raises(mediaio.HardwareError, match=remedy):
            call()
    assert not list(tmp_path.iterdir())
