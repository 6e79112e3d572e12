"""VideoReader's interface: the ways of asking, and what comes back."""

import os
import subprocess
import sys

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from tests import media
from tests.helpers import Pipe, barcodes, host, in_order, open_case
from tests.media import makers


def test_indexing(device):
    with open_case("plain", device=device) as video:
        assert len(video) == 75
        assert video[7].shape == (160, 192, 3)
        assert barcodes([host(video[i]) for i in (7, -1, np.int32(3))]) == [7, 74, 3]
        assert barcodes(video[10:50:2]) == list(range(10, 50, 2))
        assert barcodes(video[::-20]) == [74, 54, 34, 14]
        assert barcodes(video[70:500]) == [70, 71, 72, 73, 74]
        assert barcodes(video[[9, 3, 9, -2]]) == [9, 3, 9, 73]
        assert barcodes(video.frames(range(3))) == [0, 1, 2]
        assert video[[]].shape == video[5:5].shape == (0, 160, 192, 3)
        assert video[np.array([[1, 2], [30, 2]])].shape == (2, 2, 160, 192, 3)
        assert video.keyframes.tolist() == [0, 18, 36, 54, 72]


def test_frames_carry_their_times():
    with open_case("vfr") as video:
        frames = video.frames([26, 0, 26])
    assert len(frames) == 3
    assert frames.indices.tolist() == [26, 0, 26]
    np.testing.assert_allclose(frames.pts, [0.59, 0, 0.59])
    np.testing.assert_allclose(frames.duration, [0.09, 0.02, 0.09])
    assert frames.damaged.tolist() == [False] * 3


def test_times(device):
    with open_case("plain", device=device) as video:
        assert barcodes(video.frames_at([0, 0.039, 0.04, 3 * 0.04, 2.999])) == [0, 0, 1, 3, 74]
        assert barcodes(video.frames_at(1.0)) == [25]
        assert barcodes(video.frames_between(0.1, 0.24)) == [3, 4, 5]
        assert barcodes(video.frames_between(-5, 0.05)) == [0, 1]
        assert barcodes(video.frames_between(2.9, 99)) == [73, 74]
        assert barcodes(video.frames_between(1, 2, fps=4)) == [25, 31, 37, 43]
        assert len(video.frames_between(2, 1)) == len(video.frames_between(9, 10)) == 0


@pytest.mark.parametrize("name", ["audio_first", "audio_first_ts", "late_start", "ts_plain", "ts_mid_gop"])
def test_time_counts_from_the_start_of_the_file(name):
    truth = media.get(name)
    command = ["ffprobe", "-v", "quiet", "-show_entries", "format=start_time", "-of", "csv=p=0", truth.path]
    start = float(subprocess.run(command, capture_output=True, check=True).stdout)
    with open_case(name) as video:
        assert video.timestamps[0] == pytest.approx(truth.times[0] - start, abs=1e-5)
        assert barcodes(video.frames_at([0])) == truth.barcodes[:1]


def test_tied_times_are_spread_and_restarted_clocks_continued():
    with open_case("duplicate_pts") as video:
        np.testing.assert_allclose(video.timestamps[6:10], [0.24, 0.28, 0.32, 0.36])
    for name in ("ts_discontinuity", "ts_wrap"):
        with open_case(name) as video:
            np.testing.assert_allclose(video.timestamps, np.arange(75) / 25, atol=1e-9)


def test_chunks(device):
    with open_case("plain", device=device) as video:
        chunks = list(video.chunks(32))
    assert [len(chunk) for chunk in chunks] == [32, 32, 11]
    assert [code for chunk in chunks for code in barcodes(chunk)] == list(range(75))
    np.testing.assert_allclose(np.concatenate([chunk.pts for chunk in chunks]), np.arange(75) / 25)


def test_arrays_are_compact_aligned_writable_and_the_callers_own(device):
    with open_case("odd_size", device=device) as video:
        arrays = [video[3], video[3], video[1:4], *video, *(chunk.data for chunk in video.chunks(9))]
        for array in arrays:
            assert type(array).__module__.partition(".")[0] == ("numpy" if device == "cpu" else "cupy")
            assert array.flags.c_contiguous
            assert (array.ctypes.data if device == "cpu" else array.data.ptr) % 64 == 0
        arrays[0][...] = 0
        assert barcodes([host(arrays[1]), host(video[3])]) == [3, 3]


def test_out(device):
    with open_case("plain", device=device) as video:
        out = video[[0, 0, 0]]
        assert video.frames([40, 2, 40], out=out).data is out
        assert barcodes(out) == [40, 2, 40]
        torch = pytest.importorskip("torch")
        tensor = torch.zeros((2, 160, 192, 3), dtype=torch.uint8, device=device)
        video.frames([5, 6], out=tensor)
        assert barcodes(tensor.cpu().numpy()) == [5, 6]


def test_torch_and_jax_take_frames_without_a_copy(device):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    torch = pytest.importorskip("torch")
    jnp = pytest.importorskip("jax.numpy")
    with open_case("plain", device=device, transforms=[T.Resize((224, 224))]) as video:
        frames = video.frames([1, 50])
    address = frames.data.ctypes.data if device == "cpu" else frames.data.data.ptr
    for offered in (frames, frames.data):
        assert torch.from_dlpack(offered).data_ptr() == address
        assert jnp.from_dlpack(offered).unsafe_buffer_pointer() == address
    assert barcodes(torch.from_dlpack(frames).cpu().numpy()) == [1, 50]


@pytest.mark.parametrize(("name", "red", "blue"), [("plain", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
def test_colour_against_the_formula(name, red, blue, device):
    planes, _ = makers.ffmpeg("-i", str(media.get(name).path), "-frames:v", "1", "-f", "rawvideo", "-")
    planes = np.frombuffer(planes, np.uint8).astype(float)
    y = (planes[: 160 * 192].reshape(160, 192) - 16) / 219
    u, v = (planes[160 * 192 :].reshape(2, 80, 96).repeat(2, 1).repeat(2, 2) - 128) / 224
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    expected = np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], -1).clip(0, 1)

    def first(**options):
        with open_case(name, device=device, **options) as video:
            return host(video[0]).astype(float)

    np.testing.assert_allclose(first(), expected * 255, atol=0.51)
    np.testing.assert_allclose(first(dtype="uint16", format="bgr"), expected[..., ::-1] * 65535, atol=1)
    np.testing.assert_allclose(first(dtype="float32", layout="NCHW"), expected.transpose(2, 0, 1), atol=1e-5)
    np.testing.assert_allclose(first(dtype="float16", format="gray")[..., 0], y.clip(0, 1), atol=1e-3)
    np.testing.assert_array_equal(first(format="yuv")[..., 0], np.round(y * 219 + 16))
    assert (first(format="rgba")[..., 3] == 255).all()
    own, other = ("bt601", "bt709") if name == "plain" else ("bt709", "bt601")
    np.testing.assert_array_equal(first(color_matrix=own), first())
    assert np.abs(first(color_matrix=other) - first()).max() > 10


@pytest.mark.parametrize("name", ["alpha", "alpha_vp8", "alpha_png"])
def test_alpha(name, device):
    with open_case(name, format="rgba", device=device) as video:
        frames = host(video[[len(video) - 1, 2]])
        assert barcodes(frames) == [len(video) - 1, 2]
    assert np.abs(frames[..., 3].astype(int) - 128).max() <= 2


def test_a_frame_of_another_size_goes_through_the_same_transforms(device):
    with open_case("size_change", device=device, transforms=[T.Resize(80)]) as video:
        frames = video[[3, 60]]
    assert frames.shape == (2, 80, 96, 3)
    assert barcodes(frames) == [3, 60]


def test_info_and_decoder():
    with open_case("bt2020_10bit") as video:
        info = video.info
        assert (info.codec, info.bit_depth, info.color_space, info.fps) == ("hevc", 10, "bt2020nc", 25)
        assert (info.frame_count, info.duration) == (50, pytest.approx(2))
        assert (video.decoder.name, video.decoder.hardware) == ("hevc", False)
    with open_case("rotate_90", decoder="h264") as video:
        assert video.info.rotation == mediaio.probe(media.get("rotate_90").path).video.rotation
        assert "asked for" in video.decoder.reason


def test_read_video(device):
    path = media.get("plain").path
    assert barcodes(mediaio.read_video(path, device=device)) == list(range(75))
    assert barcodes(mediaio.read_video(path, samplers.Uniform(3), start=1, stop=2, device=device)) == [25, 37, 49]
    assert barcodes(mediaio.read_video(path, samplers.Keyframes(), device=device)) == [0, 18, 36, 54, 72]
    assert len(mediaio.read_video(path, samplers.Uniform(3), start=9, device=device)) == 0
    piped = Pipe(media.get("ts_plain").path.read_bytes())
    assert barcodes(mediaio.read_video(piped, start=1, stop=1.1, device=device)) == [25, 26, 27]


def test_a_vision_language_models_input(device):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    path, mean, std = media.get("vfr").path, [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
    steps = [v2.Resize(112), v2.CenterCrop(112), v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, std)]
    frames = mediaio.read_video(
        path, samplers.Uniform(32), transforms=v2.Compose(steps), dtype="float16", layout="NCHW", device=device
    )
    assert frames.data.dtype == np.float16
    plain = mediaio.read_video(path, layout="NCHW").data[[k * 74 // 31 for k in range(32)]]
    np.testing.assert_allclose(host(frames.data), v2.Compose(steps)(torch.from_numpy(plain)).numpy(), atol=0.03)


def test_random_choices_are_drawn_per_call_per_clip_and_per_loop(device):
    def reader(seed):
        return open_case("plain", transforms=[T.RandomCrop(40)], seed=seed, device=device)

    with open_case("plain", device=device) as video:
        whole = in_order(video)

    def corners(crops, numbers):
        windows = np.lib.stride_tricks.sliding_window_view(whole, (40, 40), (1, 2))
        fits = [(windows[n] == crop.transpose(2, 0, 1)).all((2, 3, 4)) for crop, n in zip(crops, numbers, strict=True)]
        return np.logical_and.reduce(fits)

    with reader(1) as one, reader(1) as same, reader(2) as other:
        calls = [[host(video[[5, 6]]).tobytes() for _ in range(6)] for video in (one, same, other)]
        assert calls[0] == calls[1] != calls[2]
        assert len(set(calls[0])) > 1
        assert corners(in_order(one)[::25], range(0, 75, 25)).any()
        sampler = samplers.RandomClips(2, num_clips=4)
        clips, again = one.sample(sampler, seed=7), other.sample(sampler, seed=7)
    assert clips.data.shape == (4, 2, 40, 40, 3)
    np.testing.assert_array_equal(host(clips.data), host(again.data))
    places = [corners(clip, numbers) for clip, numbers in zip(host(clips.data), clips.indices, strict=True)]
    assert all(place.any() for place in places)
    assert not np.logical_and.reduce(places).any()


def test_the_cpu_needs_no_gpu_library_and_nothing_is_printed():
    program = (
        "import sys, mediaio; mediaio.read_video(sys.argv[1]); mediaio.cuda.cache_info(); mediaio.cuda.clear_cache();"
        "assert not {'cupy', 'torch', 'jax'} & set(sys.modules);"
        "assert 'libcuda.so' not in open('/proc/self/maps').read()"
    )
    done = subprocess.run([sys.executable, "-c", program, media.get("ts_mid_gop").path], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("codec", [makers.x264(), makers.x265(pix="yuv420p10le"), "-c:v vp9 -deadline realtime"])
@pytest.mark.one_in(3)
def test_large_frames_and_reused_memory(codec, tmp_path, many_cores):
    """Pictures and arrays of this size have allocators of their own."""
    torch = pytest.importorskip("torch")
    makers.video(codec, count=14, size=(1922, 1082))(tmp_path / "large.mkv")
    with mediaio.VideoReader(tmp_path / "large.mkv") as video:
        view, tensor = video[0:2][1], torch.from_dlpack(video[2:4])
        addresses = set()
        for _ in range(3):
            frames = video[12:14]
            addresses.add(frames.ctypes.data)
            assert frames.ctypes.data % 64 == 0 and frames.flags.writeable
            assert barcodes(frames) == [12, 13]
            del frames
    assert len(addresses) == 1
    assert barcodes([view, *tensor.numpy()]) == [1, 2, 3]
