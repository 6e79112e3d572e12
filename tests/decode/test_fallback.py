"""When the hardware fails, "auto" goes on in software on every path. A stand-in for NVDEC fails on cue."""

import warnings

import numpy as np
import pytest

import mediaio
from mediaio._decode import decoder_factory
from mediaio._decode.backends.software_backend import SoftwareBackend
from mediaio_ext.core.errors import DriverError
from tests import media
from tests.helpers import Pipe, barcodes, host


class Failing:
    """A decoder whose method raises, or reports damage, once so many packets have gone into all the decoders."""

    def __init__(self, real, backend):
        vars(self).update(real=real, backend=backend)

    def __setattr__(self, name, value):
        setattr(self.real, name, value)

    def __getattr__(self, name):
        backend = self.backend
        if name in backend.methods and self.real.fed >= backend.after:
            backend.failures += 1
            raise DriverError("it broke")
        if name == "take_faults" and "damage" in backend.methods and self.real.fed >= backend.after and backend.shown:
            backend.failures += 1
            return lambda: [backend.after]
        backend.shown = name in ("show", "fill") or (backend.shown and name != "peek")
        return getattr(self.real, name)


class StandIn:
    name, hardware = "nvdec", True

    def __init__(self, real, methods, after):
        self.real, self.methods, self.after, self.failures, self.shown = real, methods, after, 0, False

    def __getattr__(self, name):
        return getattr(self.real, name)

    def open(self, codec, section, threads, reorder):
        if "open" in self.methods:
            self.failures += 1
            raise DriverError("it broke")
        decoder, release = self.real.open(codec, section, threads, reorder)
        return Failing(decoder, self), release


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

    def install(codec, methods, after):
        real, made = decoder_factory.hardware_backend, {}

        def backend(device):
            inner = real(device) or SoftwareBackend(codec, {}, uploads=False)
            return made.setdefault("backend", StandIn(inner, methods, after))

        monkeypatch.setattr(decoder_factory, "hardware_backend", backend)
        return made

    return install


FAILURES = {
    "creating": (["open"], 0),
    "starting": (["start"], 0),
    "at_once": (["peek", "fill"], 0),
    "decoding": (["peek", "fill"], 25),
    "converting": (["show", "fill"], 24),
    "false_damage": (["damage"], 26),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("way", [by_reader, by_stream_reader, by_transcode])
@pytest.mark.parametrize(("name", "codec"), [("h264_open_gop_mkv", "h264"), ("hevc_open_gop_ts", "hevc")])
def test_auto_loses_no_frame(name, codec, way, piped, failure, failing, device, monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 1)
    monkeypatch.setattr("mediaio._decode.spreading._PIXELS_PER_DECODER", 1 << 40)
    monkeypatch.setattr("mediaio._decode.plan._LONGEST_JOINED", 1000)
    path, made = media.get(name).path, failing(codec, *FAILURES[failure])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data, pts = way(Pipe(path.read_bytes()) if piped else path, device, "auto")
    assert made["backend"].failures or (device == "cuda" and not piped and FAILURES[failure][1])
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
    failing("h264", *FAILURES[failure])
    with pytest.raises(mediaio.HardwareError, match="it broke"):
        way(Pipe(path.read_bytes()) if piped else path, "cpu", "nvdec")


def test_a_gop_too_long_to_keep_is_marked_until_the_next_keyframe(failing, monkeypatch):
    monkeypatch.setattr("mediaio._decode.packets_in_flight._MOST_PACKETS", 8)
    failing("h264", ["peek"], 30)
    frames = mediaio.read_video(Pipe(media.get("duplicate_pts").path.read_bytes()), on_error="repeat")
    assert len(frames) == 75 and frames.damaged[30:36].all() and not frames.damaged[36:].any()
    assert barcodes(frames.data[~frames.damaged]) == np.flatnonzero(~frames.damaged).tolist()
