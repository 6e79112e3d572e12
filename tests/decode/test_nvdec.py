"""What needs the hardware: that it is used, agrees with software, and keeps its decoders in bounds."""

import contextlib
import os
import threading

import numpy as np
import pytest

import mediaio
import mediaio._decode.backends.software_backend
from mediaio import transforms as T
from tests import media
from tests.decode.support import packets_fed
from tests.helpers import barcodes, host, in_order, open_case
from tests.media import makers

pytestmark = pytest.mark.cuda

EXACT = [
    "plain", "h264_open_gop", "deep_pyramid", "edit_two_spans", "headers_once", "raw_h264", "interlaced",
    "field_pairs_ts", "cropped_size", "rotate_90", "size_change", "matrix_change", "intra_refresh",
    "hevc_open_gop", "hevc_radl", "hevc_leading_ts", "hevc_temporal_layers", "bt2020_10bit", "hevc_12bit",
    "yuv444_hevc", "depth_change", "vp8_altref", "vp9_altref", "vp9_10bit", "odd_size", "size_change_webm", "av1",
]  # fmt: skip
# These standards leave the inverse transform's rounding open.
CLOSE = ["dvd_ps", "mpeg1", "mpeg4_bframes", "avi_dropped", "jpeg"]


@pytest.mark.parametrize("name", EXACT + CLOSE)
def test_nvdec_decodes_what_software_does(name, many_cores):
    with open_case(name, device="cuda", decoder="software", format="yuv", dtype="uint16") as video:
        expected = in_order(video).astype(int)
    before = packets_fed("cuda", hardware=False)
    decoder = "nvdec" if name.startswith("vp8") else "auto"
    with open_case(name, device="cuda", decoder=decoder, format="yuv", dtype="uint16") as video:
        if "this GPU" in video.decoder.reason:
            pytest.skip(video.decoder.reason)
        error = np.abs(in_order(video) - expected)
        sparse = np.abs(host(video[::-7]) - expected[::-7])
        assert video.decoder.hardware, video.decoder.reason
    assert packets_fed("cuda", hardware=False) == before
    assert max(error.max(), sparse.max()) <= (0 if name in EXACT else 4 * 257)


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize("name", ["vp8_altref", "vp9_altref", "plain", "hevc_open_gop"])
def test_damage_does_not_outlast_its_file(name):
    data, options = media.get(name).path.read_bytes(), {"device": "cuda", "decoder": "nvdec", "threads": 1}
    expected = host(mediaio.read_video(data, device="cuda", decoder="software").data)
    for seed in range(12):
        spoilt, rng = np.frombuffer(data, np.uint8).copy(), np.random.default_rng(seed)
        spoilt[rng.integers(len(data) // 10, len(data), 8)] ^= 0x55
        with contextlib.suppress(mediaio.MediaError):
            mediaio.read_video(spoilt.tobytes(), on_error="repeat", **options)
        np.testing.assert_array_equal(host(mediaio.read_video(data, **options).data), expected)


@pytest.mark.parametrize("name", ["plain", "bt2020_10bit", "odd_size", "rotate_90"])
def test_cpu_and_gpu_agree_within_a_level(name):
    for steps in ([], [T.Resize((224, 224))], [T.CenterCrop(101), T.Resize(37, "bicubic")]):
        cpu, gpu = (mediaio.read_video(media.get(name).path, transforms=steps, device=d) for d in ("cpu", "cuda"))
        assert np.abs(cpu.data.astype(int) - host(gpu.data)).max() <= 1


def test_fallback_says_why_and_a_demand_raises():
    with open_case("ffv1", device="cuda") as video:
        assert (video.decoder.hardware, video.decoder.name) == (False, "ffv1")
        assert "ffv1" in video.decoder.reason
        assert barcodes(video[[5]]) == [5]
    with pytest.raises(mediaio.HardwareError, match="ffv1"):
        open_case("ffv1", device="cuda", decoder="nvdec")
    with pytest.raises(mediaio.HardwareError, match="cuda:99"):
        open_case("plain", device="cuda:99")


def test_capabilities():
    assert mediaio.cuda.is_available()
    found = mediaio.cuda.capabilities()
    h264 = next(d for d in found.decoders if (d.codec, d.chroma, d.bit_depth) == ("h264", "4:2:0", 8))
    assert found.engines >= 1 and found.name
    assert min(h264.max_size) >= 2048


def test_bfloat16():
    torch = pytest.importorskip("torch")
    frames = mediaio.read_video(media.get("plain").path, stop=0.1, device="cuda", dtype="bfloat16")
    expected = mediaio.read_video(media.get("plain").path, stop=0.1, dtype="float32")
    np.testing.assert_allclose(torch.from_dlpack(frames).float().cpu().numpy(), expected.data, atol=1 / 256)


def test_decoders_are_reused_reconfigured_and_given_back():
    mediaio.cuda.clear_cache()
    before = mediaio.cuda.cache_info()
    for name in ("plain", "vfr", "cropped_size", "plain"):
        with open_case(name, device="cuda") as video:
            assert barcodes(video[[40]]) + barcodes(video[[3]]) == [40, 3]
    after = mediaio.cuda.cache_info()
    assert (after.created - before.created, after.reconfigured - before.reconfigured) == (1, 2)
    assert (after.decoders, after.in_use) == (1, before.in_use)
    mediaio.cuda.clear_cache()
    assert (mediaio.cuda.cache_info().decoders, mediaio.cuda.cache_info().bytes) == (0, 0)


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="other test processes change the free memory")
def test_clearing_the_cache_returns_gpu_memory(many_cores):
    import cupy

    mediaio.read_video(media.get("plain").path, device="cuda")
    mediaio.cuda.clear_cache()
    empty = cupy.cuda.runtime.memGetInfo()[0]
    mediaio.read_video(media.get("plain").path, device="cuda")
    assert cupy.cuda.runtime.memGetInfo()[0] < empty - (16 << 20)
    mediaio.cuda.clear_cache()
    assert cupy.cuda.runtime.memGetInfo()[0] >= empty - (2 << 20)


def test_many_open_readers_hold_few_decoders():
    readers = [open_case("plain", device="cuda") for _ in range(40)]
    for video in readers:
        assert barcodes([host(video[i]) for i in (2, 5, 9)]) == [2, 5, 9]
    info = mediaio.cuda.cache_info()
    assert info.in_use <= 16 and info.decoders <= info.capacity
    del readers, video
    assert mediaio.cuda.cache_info().in_use == 0


def test_memory_that_queued_kernels_still_read_is_not_overwritten(tmp_path):
    torch = pytest.importorskip("torch")
    makers.video(makers.x264(), count=300)(tmp_path / "long.mp4")
    copies = []
    with mediaio.VideoReader(tmp_path / "long.mp4", device="cuda") as video:
        for chunk in video.chunks(4):
            torch.cuda._sleep(10_000_000)
            copies.append(torch.from_dlpack(chunk).clone())
    assert barcodes(torch.cat(copies).cpu().numpy()) == list(range(300))


@pytest.mark.parametrize("name", ["jpeg", "plain", "hevc_open_gop", "vp9_altref", "mpeg1"])
def test_a_busy_default_stream_changes_no_pixel(name):
    """The driver queues some work of its own there, and a picture must not be read before that is done."""
    torch = pytest.importorskip("torch")
    with open_case(name, device="cuda", decoder="software", format="yuv") as video:
        expected = host(video[:3]).astype(int)
    done = threading.Event()

    def keep_busy():
        while not done.is_set():
            for _ in range(2):
                torch.cuda._sleep(20_000_000)
            torch.cuda.default_stream().synchronize()

    torch.cuda.init()
    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for turn in range(6):
            if turn % 2:
                mediaio.cuda.clear_cache()
            with open_case(name, device="cuda", decoder="nvdec", format="yuv") as video:
                assert np.abs(host(video[:3]) - expected).max() <= (0 if name in EXACT else 4)
    finally:
        done.set()
        thread.join()
