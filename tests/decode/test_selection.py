"""Decoder selection and the pool's policy, without a driver."""

from types import SimpleNamespace

import pytest

import mediaio
from mediaio._decode import decoder_factory
from mediaio._decode.backends.nvdec_backend import DecodeLimits, NvdecBackend
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._demux.stream_packets import StreamPackets
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio_ext.decode.decoder_cache import DecoderCache
from mediaio_ext.decode.software import SoftwareDecoder, SoftwareSetup
from tests import media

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


@pytest.mark.parametrize(("pixel_format", "taken"), [("yuv420p", True), ("yuv420p10le", False), ("yuv422p", False)])
def test_mbaff_is_left_to_software_in_high_10_and_422(monkeypatch, pixel_format, taken):
    monkeypatch.setattr(NvdecBackend, "limits", staticmethod(lambda _: GPU(H264)))
    codec = SimpleNamespace(name="h264", decoders=lambda: ["h264"])
    factory = decoder_factory.DecoderFactory("a.mp4", codec, {}, DecodeOptions())
    found = picture(pixel_format=pixel_format)
    assert factory.choose(Section(0, found, b"")).hardware
    assert factory.choose(Section(0, found, b"", interlaced=True)).hardware == taken


@pytest.mark.parametrize(("container", "taken"), [("mpegts", True), ("asf", False), ("matroska", False)])
def test_vc1_is_left_to_software_where_it_may_lack_start_codes(monkeypatch, container, taken):
    monkeypatch.setattr(NvdecBackend, "limits", staticmethod(lambda _: GPU(H264)))
    packets = SimpleNamespace(
        name="a",
        header=SimpleNamespace(metadata={}, height=720, width=1280),
        codec=SimpleNamespace(name="vc1", decoders=lambda: ["vc1"]),
        reader=SimpleNamespace(kind=container),
    )
    chosen = OpenVideo(packets, DecodeOptions()).factory.choose(Section(0, picture(), b""))
    assert chosen.hardware == taken and ("start codes" in chosen.reason) != taken


def test_software_on_request():
    for request, name in (("software", "h264"), ("libopenh264", "libopenh264")):
        chosen = choose(picture(), request, "h264", ["h264", "libopenh264"])
        assert (chosen.name, chosen.hardware) == (name, False)


def test_alpha_is_never_dropped_in_silence():
    with pytest.raises(mediaio.FormatError, match="libvpx"):
        choose(picture(), "auto", "vp9", ["vp9"], {"ALPHA_MODE": "1"}, alpha=True)


def test_the_cache_is_bounded_and_empties_decoders_that_failed():
    codec = StreamPackets.open(open_source(media.get("plain").path, SourceOptions()), "video", None).codec
    cache, setup = DecoderCache(SoftwareDecoder, 4, 1 << 30), SoftwareSetup(codec, "h264")
    failed, *others = (cache.acquire(setup, 1) for _ in range(8))
    assert cache.counts()["in_use"] == 8
    cache.release(failed, False)
    assert cache.counts()["decoders"] == 0
    for decoder in others:
        cache.release(decoder, True)
    assert (cache.counts()["decoders"], cache.counts()["in_use"]) == (4, 0)
    assert cache.acquire(setup, 1) is others[-1] and cache.counts()["reused"] == 1
    assert cache.acquire(setup, 2) in [failed, *others[:3]] and cache.counts()["reused"] == 1
    cache.clear()
    assert cache.counts()["bytes"] == 0
