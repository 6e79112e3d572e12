"""When the hardware fails, "auto" goes on in software on every path. A stand-in for NVDEC fails on cue."""

import warnings

import numpy as np
import pytest

import mediaio
from mediaio._decode import decoder_factory
from mediaio._decode.decode_job import DecodeJob
from mediaio_ext.core.errors import DriverError
from mediaio_ext.decode.decoder_cache import DecoderCache
from tests import media
from tests.decode.support import Engines
from tests.helpers import Pipe, barcodes, host


class Failing:
    """A one-pass decoder whose method raises, or reports damage, once so many packets have gone into it."""

    def __init__(self, real, backend):
        self.real, self.backend, self.fed, self.shown = real, backend, 0, False

    def __getattr__(self, name):
        backend, self.fed = self.backend, self.fed + (name == "push")
        if self.fed >= backend.after:
            backend.fail_in(name)
        if name == "take_faults" and "damage" in backend.methods and self.fed >= backend.after and self.shown:
            backend.failures += 1
            return lambda: [backend.after]
        self.shown = name == "show" or (self.shown and name != "peek")
        return getattr(self.real, name)


class StandIn:
    """A back end that fails on cue. A planned run meets the failure when it creates a decoder, or after a step."""

    def __init__(self, real, methods, after):
        self.real, self.methods, self.after, self.failures = real, methods, after, 0

    def __getattr__(self, name):
        return getattr(self.real, name)

    def fail_in(self, method):
        if method in self.methods:
            self.failures += 1
            raise DriverError("it broke")

    def cache(self):
        return DecoderCache(lambda: self.fail_in("open"), 1, 1) if "open" in self.methods else self.real.cache()


def by_reader(source, device, decoder):
    with mediaio.VideoReader(source, device=device, decoder=decoder) as video:
        chunks = list(video.chunks(4))
    assert not any(chunk.damaged.any() for chunk in chunks)
    return np.concatenate([host(chunk.data) for chunk in chunks]), np.concatenate([chunk.pts for chunk in chunks])


def by_stream_reader(source, device, decoder):
    reader = mediaio.StreamReader(source)
    reader.add_basic_video_stream(1, hw_accel=device, decoder=None if decoder == "auto" else decoder)
    chunks = [chunk for (chunk,) in reader.stream()]
    return np.concatenate([host(chunk) for chunk in chunks]).transpose(0, 2, 3, 1), [chunk.pts for chunk in chunks]


def by_transcode(source, device, decoder):
    given = []
    keep = {"fn": lambda frames: given.append(frames) or frames, "container": "null", "codec": "rawvideo"}
    mediaio.transcode(source, "-", device=device, decoder=decoder, **keep)
    return np.concatenate([host(each.data) for each in given]), np.concatenate([each.pts for each in given])


@pytest.fixture
def failing(monkeypatch):
    """On a GPU, NVDEC itself decodes until the failure."""

    def install(methods, after):
        real, made, opening = decoder_factory.hardware_backend, {}, decoder_factory.OpenDecoder.__init__

        def backend(device):
            return made.setdefault("backend", StandIn(real(device) or Engines(1), methods, after))

        def open_decoder(decoder, factory, backend, *arguments):
            opening(decoder, factory, backend, *arguments)
            decoder.native = Failing(decoder.native, backend) if backend.hardware else decoder.native

        def after_step(job, name, hardware, start, conversions):
            made["frames"] = made.get("frames", 0) + len(conversions)
            if hardware and made["frames"] >= after:
                made["backend"].fail_in("fill")

        monkeypatch.setattr(decoder_factory, "hardware_backend", backend)
        monkeypatch.setattr(decoder_factory.OpenDecoder, "__init__", open_decoder)
        monkeypatch.setattr(DecodeJob, "trace", after_step)
        monkeypatch.setattr("mediaio._runtime.tracing.is_on", lambda: True)
        return made

    return install


FAILURES = {
    "creating": (["open"], 0),
    "at_once": (["peek", "fill"], 0),
    "decoding": (["peek", "fill"], 25),
    "converting": (["show", "fill"], 24),
    "false_damage": (["damage", "fill"], 26),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("way", [by_reader, by_stream_reader, by_transcode])
@pytest.mark.parametrize("name", ["h264_open_gop_mkv", "hevc_open_gop_ts"])
@pytest.mark.one_in(6)
def test_auto_loses_no_frame(name, way, piped, failure, failing, device, monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 1)
    monkeypatch.setattr("mediaio._decode.spreading._PIXELS_PER_DECODER", 1 << 40)
    path, made = media.get(name).path, failing(*FAILURES[failure])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data, pts = way(Pipe(path.read_bytes()) if piped else path, device, "auto")
    assert made["backend"].failures
    assert barcodes(data) == list(range(75))
    np.testing.assert_allclose(pts, np.arange(75) / 25, atol=1e-9)
    np.testing.assert_array_equal(data, host(mediaio.read_video(path, device=device, decoder="software").data))


@pytest.mark.parametrize("failure", ["creating", "decoding"])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("way", [by_reader, by_transcode])
@pytest.mark.filterwarnings("ignore:.*constant rate")
def test_a_demand_for_hardware_raises(way, piped, failure, failing, monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 1)
    path = media.get("vfr_mkv").path
    failing(*FAILURES[failure])
    with pytest.raises(mediaio.HardwareError, match="it broke"):
        way(Pipe(path.read_bytes()) if piped else path, "cpu", "nvdec")


def test_a_gop_too_long_to_keep_is_marked_until_the_next_keyframe(failing, monkeypatch):
    monkeypatch.setattr("mediaio._decode.packets_in_flight._MOST_PACKETS", 8)
    failing(["peek"], 30)
    frames = mediaio.read_video(Pipe(media.get("duplicate_pts").path.read_bytes()), on_error="repeat")
    assert len(frames) == 75 and frames.damaged[30:36].all() and not frames.damaged[36:].any()
    assert barcodes(frames.data[~frames.damaged]) == np.flatnonzero(~frames.damaged).tolist()


@pytest.mark.parametrize("failure", ["creating", "decoding"])
def test_spans_that_begin_after_the_failure_take_the_same_pictures(failure, failing, device, tmp_path):
    made, spans = failing(*FAILURES[failure]), [(0, 2), (0, 1), (1.6, 2.8)]
    mediaio.split(media.get("h264_open_gop_mkv").path, spans, tmp_path / "%d.mkv", codec="ffv1", device=device)
    assert made["backend"].failures
    for number, (start, stop) in enumerate(spans):
        found = mediaio.read_video(tmp_path / f"{number}.mkv")
        assert barcodes(found) == list(range(round(start * 25), round(stop * 25)))


def test_vp8_goes_to_nvdec_only_on_demand(monkeypatch):
    Engines().install(monkeypatch)
    for decoder, hardware in ("auto", False), ("nvdec", True):
        with mediaio.VideoReader(media.get("vp8_altref").path, decoder=decoder) as video:
            assert video.decoder.hardware == hardware != ("damage in VP8" in video.decoder.reason)
