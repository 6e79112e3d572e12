"""Decoder selection and the pool's policy, without a driver."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import mediaio
from mediaio._decode import decoder_factory
from mediaio._decode.backends.nvdec_backend import DecodeLimits, NvdecBackend
from mediaio._decode.backends.session_cache import MOST_IDLE, SessionCache
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat

H264 = ("h264", "4:2:0", 8)
GPU = {H264: DecodeLimits(*H264, (16, 48), (4096, 4096), 40_000, 7)}.get


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr(NvdecBackend, "limits", staticmethod(GPU))
    monkeypatch.setattr(decoder_factory, "hardware_backend", lambda _: NvdecBackend(SimpleNamespace(device=0)))


def choose(found, request, codec, decoders, tags=None, **options):
    codec, options = SimpleNamespace(name=codec, decoders=lambda: decoders), DecodeOptions(decoder=request, **options)
    return decoder_factory.DecoderFactory("a.mp4", codec, tags or {}, options).choose(Section(0, found, b""))


def picture(height=720, width=1280, pixel_format="yuv420p"):
    return PictureFormat(height, width, pixel_format, 2, None, None, None, None, (1, 1), None, 0)


def test_auto_takes_nvdec_where_it_can():
    for pixel_format in ("yuv420p", "yuvj420p"):
        chosen = choose(picture(pixel_format=pixel_format), "auto", "h264", ["h264"])
        assert (chosen.name, chosen.hardware) == ("nvdec", True)


@pytest.mark.parametrize(
    ("codec", "found", "words"),
    [
        ("av1", picture(), "can't decode av1"),
        ("h264", picture(pixel_format="yuv420p10le"), "yuv420p10le"),
        ("h264", picture(pixel_format="gbrp"), "gbrp"),
        ("h264", picture(pixel_format="yuva420p"), "alpha"),
        ("h264", picture(32, 32), "not 32x32"),
        ("h264", picture(2160, 5000), "not 2160x5000"),
        ("h264", picture(4000, 4000), "macroblocks"),
    ],
)
def test_auto_falls_back_with_the_reason_and_a_demand_raises_it(codec, found, words):
    chosen = choose(found, "auto", codec, ["first", "second"])
    assert (chosen.name, chosen.hardware) == ("first", False)
    assert words in chosen.reason
    for request in ("nvdec", f"{codec}_cuvid"):
        with pytest.raises(mediaio.HardwareError, match=f"a.mp4: .*{words}"):
            choose(found, request, codec, ["first"])


def test_software_on_request():
    for request, name in (("software", "h264"), ("libopenh264", "libopenh264")):
        chosen = choose(picture(), request, "h264", ["h264", "libopenh264"])
        assert (chosen.name, chosen.hardware) == (name, False)


def test_alpha_is_never_dropped_in_silence():
    with pytest.raises(mediaio.FormatError, match="libvpx"):
        choose(picture(), "auto", "vp9", ["vp9"], {"ALPHA_MODE": "1"}, alpha=True)


@dataclass(eq=False)
class FakeSession:
    max_height: int = 1088
    max_width: int = 1920
    max_surfaces: int = 16
    closed: bool = False

    def take_counts(self):
        return 0, 0

    def close(self):
        self.closed = True


def test_the_pool_prefers_the_same_size_then_any_that_fits():
    pool = SessionCache(lambda kind: FakeSession())
    small, large = pool.acquire(H264, 360, 640), pool.acquire(H264, 720, 1280)
    for lease in (small, large):
        pool.release(lease, healthy=True)
    assert pool.acquire(("hevc", "4:2:0", 8), 360, 640).session not in (small.session, large.session)
    assert pool.acquire(H264, 2160, 3840).session not in (small.session, large.session)
    assert pool.acquire(H264, 720, 1280).session is large.session
    assert pool.acquire(H264, 480, 640).session is small.session
    assert (pool.info().decoders, pool.info().in_use, pool.info().reused) == (0, 4, 2)


def test_the_pool_is_bounded_and_drops_decoders_that_failed():
    pool = SessionCache(lambda kind: FakeSession())
    failed, *leases = (pool.acquire(H264, 360, 640) for _ in range(MOST_IDLE + 4))
    pool.release(failed, healthy=False)
    for lease in leases:
        pool.release(lease, healthy=True)
    assert failed.session.closed
    assert [lease.session.closed for lease in leases] == [True] * 3 + [False] * MOST_IDLE
    pool.clear()
    assert all(lease.session.closed for lease in leases)
    assert pool.info().bytes == 0
