"""A container's crop: MP4's clean aperture, and Matroska's pixel crop."""

import pickle
import struct

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from tests.demux.support import STSD, box, content, streamed, with_content
from tests.helpers import Pipe, host
from tests.media import makers, mp4

HEIGHT, WIDTH = 160, 192
EDGES = {"even": (8, 24, 32, 16), "odd": (3, 6, 5, 10)}  # top, bottom, left, right
CODECS = {"h264": makers.x264(), "hevc": makers.x265(), "mjpeg": "-c:v mjpeg"}


def with_aperture(data, width, height, across=0, down=0):
    """The offsets are in half pixels."""
    table = content(data, STSD)
    aperture = box("clap", struct.pack(">8i", width, 1, height, 1, across, 2, down, 2))
    return with_content(data, STSD, table[:8] + box(table[12:16].decode(), table[16:], aperture))


def with_pixel_crop(data, edges):
    """In place of the track's title, which is there to make room."""
    elements = b"".join(
        struct.pack(">HBB", code, 0x81, edge)
        for code, edge in zip((0x54BB, 0x54AA, 0x54CC, 0x54DD), edges, strict=True)
    )
    title, pixel_width = b"\x53\x6e\x8d" + b"t" * 13, b"\xb0\x81" + bytes([WIDTH])
    assert title in data
    data = bytearray(data.replace(title, b""))
    at = data.index(pixel_width)
    data[at - 1] += len(elements)
    return bytes(data[:at] + elements + data[at:])


def make(folder, name, edges):
    """A cropped file, and the same without its crop."""
    whole, cropped, (top, bottom, left, right) = folder / f"whole-{name}", folder / name, edges
    makers.video(f"{CODECS[whole.stem[6:]]} -metadata:s:v title={'t' * 13}", count=6)(whole)
    if name.endswith(".mkv"):
        cropped.write_bytes(with_pixel_crop(whole.read_bytes(), edges))
    else:
        size = WIDTH - left - right, HEIGHT - top - bottom
        cropped.write_bytes(mp4.index_first(with_aperture(whole.read_bytes(), *size, left - right, top - bottom)))
    return cropped, whole


@pytest.fixture(scope="module", params=["h264.mp4 even", "hevc.mp4 odd", "h264.mkv odd", "mjpeg.mov even"])
def case(request, tmp_path_factory):
    name, kind = request.param.split()
    top, bottom, left, right = EDGES[kind]
    cropped, whole = make(tmp_path_factory.mktemp("crop"), name, EDGES[kind])
    return cropped, mediaio.read_video(whole).data[:, top:-bottom, left:-right]


def assert_close(frames, expected, most=1):
    assert frames.shape == expected.shape
    assert np.abs(host(frames).astype(int) - expected).max() <= most


def test_readers_crop(case, device):
    path, expected = case
    for source in (path, path.read_bytes(), Pipe(path.read_bytes())):
        assert_close(mediaio.read_video(source, device=device).data, expected)
    with mediaio.VideoReader(path, device=device, transforms=[T.Crop(1, 2, 30, 40)]) as video:
        assert_close(video[4], expected[4, 1:31, 2:42])
        assert_close(pickle.loads(pickle.dumps(video))[2], expected[2, 1:31, 2:42])


def test_the_loader_crops(case):
    path, expected = case
    with mediaio.ClipLoader([path, path], samplers.Uniform(6), batch_size=2) as loader:
        assert_close(next(iter(loader)).video.data[1], expected)


def test_stream_reader_crops(case):
    path, expected = case
    assert_close(streamed(path), expected)


def test_a_filter_gets_the_cropped_picture(case):
    path, expected = case
    frames = mediaio.read_video(path, filter="hflip").data
    assert frames.shape == expected.shape
    assert np.abs(frames[:, :, ::-1].astype(int) - expected).mean() < 3


def test_transcode_decodes_the_cropped_picture(case, tmp_path):
    (path, expected), seen = case, []
    mediaio.transcode(
        path, tmp_path / "a.mkv", codec="ffv1", fn=lambda frames: seen.append(frames.data.copy()) or frames.data
    )
    assert_close(np.concatenate(seen), expected)
    mediaio.transcode(path, tmp_path / "b.mkv", codec="ffv1")
    frames = mediaio.read_video(tmp_path / "b.mkv").data
    assert frames.shape == expected.shape
    assert np.abs(frames.astype(int) - expected).mean() < 3


def test_sizes_are_those_of_the_cropped_picture(case):
    path, expected = case
    with mediaio.VideoReader(path) as video, mediaio.StreamReader(path) as reader:
        infos = video.info, mediaio.probe(path).video, mediaio.probe(Pipe(path.read_bytes())).video
        for info in (*infos, reader.get_src_stream_info(0)):
            assert (info.height, info.width) == expected.shape[1:3]


def test_the_crop_comes_before_the_rotation(tmp_path):
    cropped, whole = make(tmp_path, "h264.mp4", EDGES["even"])
    turned = mp4.matrix(0, 1, -1, 0, HEIGHT, 0)(cropped.read_bytes())
    expected = np.rot90(mediaio.read_video(whole).data[:, 8:-24, 32:-16], -1, (1, 2))
    assert_close(mediaio.read_video(turned).data, expected)
    info = mediaio.probe(turned).video
    assert (info.height, info.width) == expected.shape[1:3]


def test_an_aperture_that_makes_no_sense_is_ignored(tmp_path):
    makers.video(CODECS["h264"], count=2)(whole := tmp_path / "a.mp4")
    for aperture in ((0, 0), (WIDTH + 2, HEIGHT), (-8, 8), (64, 64, 1 << 30), (WIDTH, HEIGHT)):
        data = with_aperture(whole.read_bytes(), *aperture)
        assert_close(mediaio.read_video(data).data, mediaio.read_video(whole).data, 0)
        assert_close(mediaio.read_video(Pipe(mp4.index_first(data))).data, mediaio.read_video(whole).data, 0)
        assert mediaio.probe(data).video.width == WIDTH
