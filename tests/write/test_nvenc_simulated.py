"""All of the NVENC path but the hardware: FFmpeg's own wrapper hands our frames to a simulated library."""

import dataclasses
import re
from fractions import Fraction

import numpy as np
import pytest

import mediaio
from mediaio._write import quality
from mediaio._write.encoders import all_encoders
from tests.edit.support import ffmpeg
from tests.write import simulated
from tests.write.support import decoded, error, flat_colours, need, noise, reference_planes

# More frames than the wrapper has surfaces, so that those and the pool's are used again.
FRAMES = noise((43, 34, 70, 3))
DEEP = noise((5, 34, 70, 3), np.uint16)
TIMES = np.cumsum(np.resize([0.5, 0.001, 0.04, 0.002, 0.3], len(FRAMES)))
FORMATS = {
    "4:2:0": (FRAMES, {"codec": "h264_nvenc", "crf": 30, "fps": 30000 / 1001}),
    "4:4:4": (FRAMES, {"codec": "h264_nvenc", "pixel_format": "yuv444p", "options": {"gpu": 0}}),
    "4:2:0, 10 bits": (DEEP, {"codec": "hevc_nvenc"}),
    "4:4:4, 10 bits": (FRAMES, {"codec": "hevc_nvenc", "crf": 0}),
    "4:2:0, AV1": (FRAMES, {"codec": "av1_nvenc"}),
}
CASES = FORMATS | {
    "variable rate": (FRAMES, {"codec": "hevc_nvenc", "pts": TIMES}),
    "one frame": (FRAMES[:1], {"codec": "h264_nvenc"}),
    "no B-frames": (FRAMES, {"codec": "h264_nvenc", "options": {"bf": 0}}),
    "capped": (FRAMES[:2], {"codec": "h264_nvenc", "options": {"maxrate": "2M"}}),
    "bounded": (FRAMES[:2], {"codec": "h264_nvenc", "options": {"qmax": 40}}),
    "filtered": (FRAMES[:, ::-1], {"codec": "h264_nvenc", "filter": "vflip"}),
    "too small": (FRAMES[:, :8], {"codec": "h264_nvenc"}),
    "too deep": (DEEP, {"codec": "h264_nvenc"}),
    "not exact": (FRAMES, {"codec": "h264_nvenc", "crf": 0}),
    "no such GPU": (FRAMES, {"codec": "h264_nvenc", "options": {"gpu": 99}}),
    "busy": (FRAMES, {"codec": "h264_nvenc", "busy": True}),
    "unnamed": (FRAMES, {"container": "mpegts"}),
    "unnamed, too small": (flat_colours(3, 8, 8), {"container": "mp4"}),
    "unnamed, busy": (flat_colours(3), {"container": "mp4", "busy": True}),
}


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def results(device, tmp_path_factory):
    return simulated.run(tmp_path_factory.mktemp("nvenc"), device, CASES)


@pytest.fixture
def outcomes(results):
    return results[1]


def received(outcome, count):
    """Whether each picture was on the GPU, and its bytes."""
    assert isinstance(outcome.result, mediaio.EncoderInfo), outcome.result
    records = np.frombuffer(outcome.pictures, np.uint8).reshape(count, -1)
    return set(records[:, 0].tolist()), records[:, 1:].copy()


def test_the_probe_reports_each_codec(results):
    (h264, hevc, *others), reason = results[0]
    assert h264 == mediaio.cuda.EncodeLimits("h264", (16, 32), (1024, 2048), True, False, True, 2)
    assert (hevc.codec, hevc.ten_bit, reason) == ("hevc", True, "")
    assert [(limits.codec, limits.yuv444) for limits in others] in ([], [("av1", False)])


@pytest.mark.parametrize("name", FORMATS)
def test_the_pictures_that_nvenc_receives(outcomes, device, name):
    frames, arguments = CASES[name]
    need(arguments["codec"])
    on_gpu, pictures = received(outcomes[name], len(frames))
    assert on_gpu == {device == "cuda"}
    depth, subsampled = 10 if "10 bits" in name else 8, "4:2:0" in name
    for frame, picture in zip(frames / np.iinfo(frames.dtype).max, pictures, strict=True):
        y, u, v = reference_planes(frame, 0.2126, 0.0722, depth, subsampled, left_sited=True)
        expected = np.concatenate([y.ravel(), np.stack([u, v], -1 if subsampled else 0).ravel()])
        assert error(picture.view("<u2") >> 6 if depth == 10 else picture, expected) <= 0.501


def test_filtered_frames_come_from_the_host(outcomes):
    on_gpu, pictures = received(outcomes["filtered"], len(FRAMES))
    assert on_gpu == {False}
    assert error(pictures, received(outcomes["4:2:0"], len(FRAMES))[1]) <= 1


def test_the_settings_that_nvenc_receives(outcomes):
    assert outcomes["4:2:0"].settings == {"quality": 30, "lossless": 0, "rate": [30000, 1001], "h264_matrix": 1}
    assert outcomes["4:4:4, 10 bits"].settings["lossless"]
    assert outcomes["capped"].settings["quality"] == outcomes["bounded"].settings["quality"] == 23


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("4:2:0", np.arange(43) * 1001 / 30000),
        ("variable rate", TIMES),
        ("one frame", [0]),
        ("no B-frames", np.arange(43) / 25),
    ],
)
def test_packets_are_decoded_before_they_are_shown(outcomes, name, times):
    assert isinstance(outcomes[name].result, mediaio.EncoderInfo), outcomes[name].result
    lines = outcomes[name].path.read_text().splitlines()
    tick = next(float(Fraction(line.split()[-1])) for line in lines if line.startswith("#tb"))
    dts, pts = np.array([line.split(",")[1:3] for line in lines if not line.startswith("#")], int).T * tick
    assert sorted(pts) == pytest.approx(times)
    assert (dts <= pts).all() and (np.diff(dts) > 0).all()
    assert (dts == pts).all() == (name == "no B-frames")


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("too small", mediaio.HardwareError, "outside (16, 32) to (1024, 2048)"),
        ("too deep", mediaio.ArgumentError, "can't keep 10 bits"),
        ("not exact", mediaio.ArgumentError, "can't keep rgb values exactly"),
        ("no such GPU", mediaio.MediaError, "99"),
        ("busy", mediaio.HardwareError, "sessions are all taken"),
    ],
)
def test_a_named_encoder_never_falls_back(outcomes, name, kind, message):
    assert isinstance(outcomes[name].result, kind) and message in str(outcomes[name].result)
    assert not outcomes[name].path.exists()


def test_only_arrays_on_the_gpu_get_nvenc_unasked(outcomes, device):
    on_gpu = device == "cuda"
    assert outcomes["unnamed"].result.name == ("h264_nvenc" if on_gpu else "libx264")
    assert outcomes["unnamed"].pictures == (outcomes["4:2:0"].pictures if on_gpu else b"")
    for name, reason in ("unnamed, too small", "outside"), ("unnamed, busy", "NVENC failed"):
        outcome, frames = outcomes[name], CASES[name][0]
        assert outcome.result.name == "libx264" and (reason in outcome.result.reason) == on_gpu
        assert error(decoded(outcome.path, frames.shape[1:]), frames) <= 4


def test_crf_ends_where_the_encoders_own_scale_does():
    for name, traits in all_encoders().items():
        if name in ("h264_nvenc", "hevc_nvenc", "av1_nvenc"):
            largest = int(re.search(r"-cq .*from 0 to (\d+)", ffmpeg(f"-h encoder={name}").decode())[1])
            assert quality.crf_options(traits, largest, "a")["cq"] == f"{largest}.0"
            with pytest.raises(mediaio.ArgumentError, match=f"to {largest} "):
                quality.crf_options(dataclasses.replace(traits, name="av1_nvenc"), largest + 1, "a")
