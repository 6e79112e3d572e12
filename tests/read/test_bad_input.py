"""Each kind of bad input has its own error, which names the cause."""

import struct
import sys
import zlib

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from tests import media
from tests.conftest import has_gpu
from tests.helpers import Pipe, barcodes, open_case
from tests.media import makers


def test_sources(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.mp4").write_text("These are not the frames you are looking for.\n" * 50)
    makers.ffmpeg("-f", "lavfi", "-i", "sine=d=0.2", str(tmp_path / "tone.wav"))
    for name, kind, words in [
        ("missing.mp4", FileNotFoundError, "no such file"),
        ("empty.mp4", mediaio.FormatError, "empty"),
        ("notes.mp4", mediaio.FormatError, "not media"),
        (".", IsADirectoryError, "directory"),
        ("tone.wav", mediaio.NoSuchStreamError, "no video"),
    ]:
        with pytest.raises(kind, match=words) as caught:
            mediaio.VideoReader(tmp_path / name)
        assert isinstance(caught.value, mediaio.MediaError)
        assert str(tmp_path / name) in str(caught.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "gpu"}, "device"),
        ({"decoder": "hevc"}, "can't decode h264"),
        ({"format": "cmyk"}, "format"),
        ({"dtype": "int8"}, "dtype"),
        ({"dtype": "bfloat16"}, "cuda"),
        ({"layout": "CHW"}, "layout"),
        ({"threads": 0}, "threads"),
        ({"on_error": "skip"}, "on_error"),
        ({"color_matrix": "srgb"}, "color_matrix"),
        ({"seed": -1}, "seed"),
        ({"stream": 3}, "no stream 3"),
        ({"transforms": [T.CenterCrop(500)]}, "500"),
        ({"transforms": [T.Crop(100, 0, 100, 10)]}, "160"),
    ],
)
def test_arguments(options, words):
    with pytest.raises(ValueError, match=words) as caught:
        open_case("plain", **options)
    assert isinstance(caught.value, mediaio.MediaError)


def test_requests():
    with open_case("plain") as video:
        for request in (75, -76, [0, 75], 10**30, np.array([2**63], np.uint64)):
            with pytest.raises(IndexError, match="75 frames"):
                video[request]
        for request in (1.5, [0.0], "3", [True, False], slice(0.5, 2), (1, 2), None):
            with pytest.raises(mediaio.ArgumentTypeError):
                video[request]
        for time in (3.0, -0.1, float("nan")):
            with pytest.raises(mediaio.OutOfRangeError, match="from 0 to 3 s"):
                video.frames_at([time])
        with pytest.raises(mediaio.ArgumentError, match="size"):
            video.chunks(0)
        with pytest.raises(mediaio.ArgumentTypeError, match="sampler"):
            video.sample(8)
        assert barcodes(video[[4]]) == [4]


def test_wrong_out():
    good = np.zeros((2, 160, 192, 3), np.uint8)
    frozen = good.copy()
    frozen.flags.writeable = False
    with open_case("plain") as video:
        for out, words in [
            (good[:1], "its shape"),
            (good.astype(np.float32), "its dtype"),
            (good[::-1], "contiguous"),
            (frozen, "read-only"),
            ([0], "not a list"),
        ]:
            with pytest.raises(mediaio.ArgumentError, match=words):
                video.frames([0, 1], out=out)
    assert not good.any()


def test_closed():
    video = open_case("plain")
    chunks = video.chunks(2)
    kept = next(chunks)
    video.close()
    video.close()
    for use in (len, list, lambda v: v[0], lambda v: v.info, lambda v: v.chunks(1), lambda v: next(chunks)):
        with pytest.raises(mediaio.ClosedError, match="closed"):
            use(video)
    assert barcodes(kept) == [0, 1]


def test_a_pipe_is_read_once_and_in_order():
    with mediaio.VideoReader(Pipe(media.get("ts_plain").path.read_bytes())) as video:
        assert video.info.width == 192
        for use in (len, lambda v: v[0], lambda v: v.timestamps, lambda v: v.frames_at([0])):
            with pytest.raises(mediaio.NotSeekableError, match="chunks"):
                use(video)
        assert barcodes(list(video)) == list(range(75))
        with pytest.raises(mediaio.NotSeekableError, match="only once"):
            list(video)


def png(height, width):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(4000))) + chunk(b"IEND", b"")


@pytest.mark.parametrize("size", [(20000, 20000), (16385, 16385), (16, 16385), (100_000, 100_000)])
@pytest.mark.parametrize("wrap", [bytes, Pipe])
def test_a_huge_frame(size, wrap):
    with pytest.raises(mediaio.LimitError, match="16384x16384"):
        mediaio.VideoReader(wrap(png(*size)))


@pytest.mark.parametrize("use", [mediaio.probe, mediaio.VideoReader])
@pytest.mark.parametrize("data", [png(20000, 20000), b"YUV4MPEG2 W20000 H20000 F25:1 C420\nFRAME\n" + bytes(4000)])
def test_a_frame_that_ffmpeg_refuses(use, data):
    with pytest.raises(mediaio.LimitError, match="16384x16384"):
        use(data)


def test_a_request_larger_than_memory(device):
    with open_case("plain", transforms=[T.Resize((8000, 8000))], dtype="float32", device=device) as video:
        with pytest.raises(mediaio.LimitError, match="chunks"):
            video[[0] * 100_000]
        assert len(video) == 75


def test_no_gpu(monkeypatch):
    with pytest.raises(mediaio.HardwareError, match="device='cuda'"):
        open_case("plain", decoder="nvdec")
    if not has_gpu():
        with pytest.raises(mediaio.HardwareError, match="driver"):
            open_case("plain", device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert not mediaio.cuda.is_available()
    with pytest.raises(mediaio.HardwareError, match="extra cuda12 or cuda13"):
        open_case("plain", device="cuda")
