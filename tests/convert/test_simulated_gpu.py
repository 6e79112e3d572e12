"""The CUDA kernel and its sink, run on the host and held to the C kernel, which the other files hold to formulas."""

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from tests import media
from tests.convert import simulated_gpu
from tests.convert.raw_pictures import distance
from tests.edit.support import ffmpeg
from tests.pictures.support import encoded

JITTER = T.ColorJitter(0.5, (1.4, 1.8), 0.6, 0.4)
FLOATS = {"dtype": "float32"}
CLIPS = samplers.RandomClips(3, num_clips=4)
CASES = {
    "plain": ("sdr", {}),
    "bicubic": ("sdr", {"transforms": [T.Crop(3, 5, 40, 61), T.Resize(23, "bicubic"), T.HorizontalFlip()]}),
    "half": ("sdr", {"transforms": [T.Letterbox(40, 114), T.Normalize(0.5, 1)], "dtype": "float16"}),
    "pq": ("smpte2084", {"tone_map": True, "format": "bgr", "transforms": T.Resize(30), **FLOATS}),
    "hlg": ("arib-std-b67", {"tone_map": True, "format": "gray", "dtype": "uint16"}),
    "hlg-jitter": ("arib-std-b67", {"tone_map": True, "transforms": [JITTER, T.Resize(30)], **FLOATS}),
    "jitter": ("sdr", {"transforms": [T.RandomResizedCrop(33), JITTER], "sampler": CLIPS, **FLOATS}),
    "jitter-then-crop": ("sdr", {"transforms": [JITTER, T.Crop(30, 40, 9, 9)], "format": "bgr", **FLOATS}),
    "jitter-then-letterbox": ("sdr", {"transforms": [JITTER, T.Letterbox(40, 9)], "format": "rgba", **FLOATS}),
    "between-resizes": ("sdr", {"transforms": [T.Grayscale(3), T.Resize(60), JITTER, T.Letterbox(40, 9)], **FLOATS}),
    "jitter-gray": ("sdr", {"transforms": JITTER, "format": "gray"}),
    "grayscale": ("sdr", {"transforms": [T.Grayscale(), JITTER, T.Normalize(0.5, 2)], **FLOATS}),
    "cnhw": ("sdr", {"transforms": T.Resize((9, 35)), "layout": "CNHW", "sampler": CLIPS}),
    "cnhw-turned": ("turned", {"transforms": [T.Resize(20), JITTER], "layout": "CNHW", **FLOATS}),
}
TOLERANCES = {"uint8": 1, "uint16": 20, "float16": 1e-3, "float32": 3e-4}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Twenty frames are more than one launch takes, and the fade gives each another mean."""
    folder = tmp_path_factory.mktemp("gpu")
    paths = {"turned": media.get("rotate_90").path}
    for name in ("sdr", "smpte2084", "arib-std-b67"):
        paths[name] = folder / f"{name}.mkv"
        tags = "" if name == "sdr" else f",format=yuv420p10le,setparams=color_trc={name}:color_primaries=bt2020"
        tags += tags and f" -color_trc {name} -color_primaries bt2020"  # FFmpeg before 7.1 goes by these
        ffmpeg(f"-f lavfi -i testsrc2=s=70x50:d=0.8,fade=out:0:30{tags} -c:v ffv1", paths[name])
    cases = [(paths[name], arguments | {"seed": 4}) for name, arguments in CASES.values()]
    jpegs = [encoded("JPEG", size=(45, 61 + (n % 7 == 0)), seed=n, subsampling=n % 9 // 8) for n in range(48)]
    cases.append((jpegs, {"transforms": T.Resize((16, 20))}))
    return dict(zip([*CASES, "pictures"], zip(cases, simulated_gpu.read(folder, cases), strict=True), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_the_kernels_agree(name, results):
    (path, arguments), actual = results[name]
    expected = mediaio.read_video(path, **arguments).data
    assert actual.dtype == expected.dtype and np.ptp(expected) > 0
    assert distance(actual, expected).max() <= TOLERANCES[expected.dtype.name]
    if arguments.get("tone_map"):
        assert not np.array_equal(expected, mediaio.read_video(path, **arguments | {"tone_map": False}).data)


def test_pictures_of_several_files_share_launches(results):
    (jpegs, arguments), actual = results["pictures"]
    assert distance(actual, np.stack([mediaio.read_image(data, **arguments) for data in jpegs])).max() <= 1


def test_planes_reach_a_gpu_exactly(tmp_path):
    formats = ("yuv420p", "yuv420p10le")
    for name in formats:
        ffmpeg(f"-f lavfi -i testsrc=s=71x51:d=0.12 -pix_fmt {name} -c:v ffv1", tmp_path / f"{name}.mkv")
        ffmpeg(f"-i {tmp_path}/{name}.mkv -f rawvideo", tmp_path / name)
    results = simulated_gpu.read(tmp_path, [(tmp_path / f"{name}.mkv", None) for name in formats])
    for name, (uploaded, copied) in zip(formats, results, strict=True):
        expected = (tmp_path / name).read_bytes()
        assert uploaded == expected and copied == expected[: len(expected) // 3]
