"""Uses an installed mediaio as a newcomer would. It needs no checkout, no pytest and no ffmpeg command.

`make test-install` runs it in each new environment.
"""

import argparse
import ctypes.util
import importlib
import re
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np

LENGTH, HEIGHT, WIDTH, RATE = 60, 240, 320, 48_000
LEVELS = 8 + 4 * np.arange(LENGTH)  # Each frame is known by its grey.


def host(array):
    return array.get() if hasattr(array, "get") else array


def check_files(root):
    modules = [f"{path.parent.name}/{path.name.partition('.')[0]}" for path in root.glob("mediaio_ext/*/*.so")]
    assert modules
    wanted = ["mediaio/py.typed", "mediaio_ext/py.typed", *(f"mediaio_ext/{name}.pyi" for name in modules)]
    assert not [name for name in wanted if not (root / name).exists()]
    for name in modules:
        importlib.import_module(f"mediaio_ext.{name.replace('/', '.')}")
    from mediaio._convert import cuda_kernels

    for kernel in cuda_kernels.KERNELS:
        assert kernel in cuda_kernels.kernel_source(kernel)


def check_video(path, codec, device):
    frames = np.broadcast_to(LEVELS[:, None, None, None], (LENGTH, HEIGHT, WIDTH, 3)).astype(np.uint8)
    mediaio.write_video(path, frames, 30, crf=18, codec=codec)
    assert mediaio.probe(path).video.codec == codec
    decoder = "nvdec" if device == "cuda" else "auto"
    with mediaio.VideoReader(path, device=device, decoder=decoder, transforms=[T.Resize((224, 224))]) as video:
        clip = video.sample(mediaio.samplers.Uniform(16))
        print(f"{codec}: {clip.data.shape} on {device}, by {video.decoder.name}")
    assert clip.data.shape == (16, 224, 224, 3)
    wanted = [k * (LENGTH - 1) // 15 for k in range(16)]
    np.testing.assert_allclose(host(clip.data).mean(axis=(1, 2, 3)), LEVELS[wanted], atol=1.9)


def check_audio(path):
    tone = 0.5 * np.sin(2 * np.pi * 440 / RATE * np.arange(3 * RATE, dtype=np.float32))[:, None]
    mediaio.write_audio(path, tone, RATE)
    back = mediaio.read_audio(path).data
    assert np.abs(back[: len(tone)] - tone).mean() < 0.03, path


def check_picture(path, tolerance, **options):
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    picture = np.dstack([rows, columns // 2, 255 - rows]).astype(np.uint8)
    mediaio.write_image(path, picture, **options)
    assert np.abs(mediaio.read_image(path).astype(int) - picture).mean() <= tolerance, path


def check_peers(path):
    """Each brings an FFmpeg of its own into this process, and must see the same pictures."""
    import av
    import cv2

    ours = mediaio.read_video(path).data
    with av.open(path) as container:
        np.testing.assert_allclose([f.to_ndarray(format="rgb24") for f in container.decode(video=0)], ours, atol=3)
    capture = cv2.VideoCapture(str(path))
    np.testing.assert_allclose([capture.read()[1][..., ::-1] for _ in ours], ours, atol=3)
    with av.open(path.with_name("av1.mkv"), "w") as container:
        stream = container.add_stream("libsvtav1", 30, width=WIDTH, height=HEIGHT)
        for frame in [*(av.VideoFrame.from_ndarray(picture, "rgb24") for picture in ours[:4]), None]:
            container.mux(stream.encode(frame))
    np.testing.assert_allclose(mediaio.read_video(path.with_name("av1.mkv")).data, ours[:4], atol=3)
    print(f"PyAV {av.__version__} and OpenCV {cv2.__version__} agree")


def check_self_contained(root):
    utils = mediaio.ffmpeg_utils
    assert {"libopenh264", "libvpx-vp9", "libsvtav1", "h264_nvenc", "hevc_nvenc"} <= utils.get_video_encoders().keys()
    assert {"libdav1d", "h264_cuvid"} <= utils.get_video_decoders().keys()
    assert "tls" in utils.get_input_protocols()
    package = metadata.distribution("mediaio")
    gpl = package.version.endswith("+gpl")
    assert {"libx264", "libx265"} & utils.get_video_encoders().keys() == ({"libx264", "libx265"} if gpl else set())
    assert ("--enable-gpl" in package.read_text("licenses/ffmpeg/BUILD.txt")) == gpl
    listed = package.read_text("licenses/LIBRARIES.txt")
    assert not [path for path in (root / "mediaio.libs").iterdir() if path.name not in listed]
    pattern = r"/.*/lib(?:av(?:util|codec|format|filter|device)|sw(?:scale|resample)|dav1d|vpx|opus|openh264)[-.].*"
    loaded = {Path(path) for path in re.findall(pattern, Path("/proc/self/maps").read_text())}
    assert len([path for path in loaded if path.parent.name == "mediaio.libs"]) == 11
    assert not [path for path in loaded if not path.parent.name.endswith(".libs")]
    print("No FFmpeg was loaded from the system")


def check_libva(root):
    """The wheel has none of its own, and loads the system's only for a display."""

    def loaded():
        return set(re.findall(r"/.*/libva(?:-drm)?\.so.*", Path("/proc/self/maps").read_text()))

    (stand_in,) = root.glob("mediaio.libs/libva*")
    assert not loaded()
    libva = ctypes.CDLL(str(stand_in))
    libva.vaGetDisplayDRM.restype, libva.vaErrorStr.restype = ctypes.c_void_p, ctypes.c_char_p
    assert libva.vaGetDisplayDRM(-1) is None
    if loaded():
        assert libva.vaErrorStr(0) == b"success (no error)"
    else:
        assert ctypes.util.find_library("va-drm") is None
    print("libva:", *loaded() or ["the system has none"])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
parser.add_argument("--wheel", action="store_true", help="the installation carries its own FFmpeg")
parser.add_argument("--peers", choices=["first", "last"], help="also use PyAV and OpenCV, and load them first or last")
options = parser.parse_args()
if options.peers == "first":
    importlib.import_module("av"), importlib.import_module("cv2")

import mediaio  # noqa: E402
from mediaio import transforms as T  # noqa: E402

installed = Path(mediaio.__file__).parents[1]
assert not (installed / "setup.py").exists(), f"this is the checkout at {installed}, not an installation"
check_files(installed)
with tempfile.TemporaryDirectory() as scratch:
    check_video(Path(scratch, "h264.mp4"), "h264", options.device)
    check_video(Path(scratch, "h264.mkv"), "h264", options.device)
    check_video(Path(scratch, "vp9.webm"), "vp9", options.device)
    if options.wheel:  # NVDEC may be too old for AV1.
        check_video(Path(scratch, "av1.mp4"), "av1", "cpu")
    for suffix in ("opus", "mp3", "ogg", "m4a"):
        check_audio(Path(scratch, f"tone.{suffix}"))
    for suffix, tolerance in {"png": 0, "tiff": 0, "bmp": 0, "jpg": 2, "gif": 8}.items():
        check_picture(Path(scratch, f"picture.{suffix}"), tolerance)
    if options.wheel:  # Another FFmpeg may lack their encoders.
        check_picture(Path(scratch, "picture.avif"), 2)
        check_picture(Path(scratch, "picture.webp"), 2)
        check_picture(Path(scratch, "exact.webp"), 0, quality=100)
    if options.peers:
        check_peers(Path(scratch, "h264.mp4"))
if options.wheel:
    check_self_contained(installed)
    check_libva(installed)
print(f"mediaio works from {installed}")
