"""StreamReader's video, against barcodes, VideoReader and the ffmpeg command."""

import subprocess

import numpy as np
import pytest

import mediaio
import mediaio._decode.decoder_factory
from mediaio import transforms as T
from tests import media
from tests.helpers import barcodes, host
from tests.torchaudio.support import collect, planes, video_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(truncated|damaged at):mediaio.MediaWarning")
CUVID = {"decoder": "h264_cuvid", "hw_accel": "cuda:0"}


def by_ffmpeg(path, graph, shape):
    command = ["ffmpeg", "-v", "error", "-i", path, "-vf", graph, "-fps_mode", "passthrough", "-f", "rawvideo", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.uint8).reshape(-1, *shape)


@pytest.mark.parametrize(
    "name", ["plain", "h264_open_gop", "h264_open_gop_ts", "vp8_altref", "raw_h264", "avi_bframes"]
)
@pytest.mark.one_in(2)
def test_key_mode_starts_at_a_keyframe_and_any_mode_at_the_time(name):
    path = media.get(name).path
    with mediaio.VideoReader(path, layout="NCHW") as video, video_of(path, 4) as reader:
        key = video.keyframes[1]
        for mode, first in (("key", key), ("any", key + 3)):
            reader.seek(video.timestamps[key + 3], mode)
            data, pts = collect(reader)
            np.testing.assert_array_equal(data, video[first:])
            np.testing.assert_allclose(pts, video.timestamps[first::4])
        reader.seek(1e6)
        assert list(reader.stream()) == []


@pytest.mark.parametrize(
    ("name", "format", "options"),
    [
        ("bt709", "rgb24", {}),
        ("bt709", "bgr24", {"format": "bgr"}),
        ("bt709", "gray", {"format": "gray"}),
        ("bt709", "yuv420p", {"format": "yuv"}),
        ("bt709", "yuv444p", {"format": "yuv"}),
        ("bt709", None, {"format": "yuv"}),
        ("alpha_png", None, {"format": "rgba"}),
        ("bt2020_10bit", None, {"format": "yuv", "dtype": "uint16"}),
        ("bt2020_10bit", "rgb48le", {"dtype": "uint16"}),
        ("rotate_90", "rgb24", {}),
    ],
)
@pytest.mark.one_in(2)
def test_formats(name, format, options):
    path = media.get(name).path
    reader = video_of(path, 7, format=format)
    info = reader.get_out_stream_info(0)
    data, expected = collect(reader)[0], planes(path, **options).data
    assert data.dtype == expected.dtype and (info.height, info.width) == data.shape[2:]
    np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize("format", ["argb", "abgr", "bgra", "rgb24"])
@pytest.mark.one_in(2)
def test_channels_are_in_the_order_of_a_filters_format(format):
    path, graph = media.get("rotate_90").path, f"tmix=2,crop=32:48,fps=10,format={format}"
    data, pts = collect(video_of(path, filter_desc=graph))
    np.testing.assert_array_equal(data.transpose(0, 2, 3, 1), by_ffmpeg(path, graph, (48, 32, data.shape[1])))
    np.testing.assert_allclose(pts, np.arange(len(data)) / 10)


@pytest.mark.parametrize("rate", [10, 120])
def test_a_frame_rate_and_a_size(rate, device):
    path = media.get("plain").path
    reader = video_of(path, 2, frame_rate=rate, width=200, hw_accel=device)
    info, (data, pts) = reader.get_out_stream_info(0), collect(reader)
    truth = media.get("plain")
    expected = by_ffmpeg(path, f"fps={rate},format=rgb24", (truth.height, truth.width, 3))
    assert barcodes(data.transpose(0, 2, 3, 1)) == barcodes(expected)
    assert (info.frame_rate, info.height, info.width) == (rate, truth.height, 200) == (rate, *data.shape[2:])
    np.testing.assert_allclose(pts, np.arange(len(pts)) * 2 / rate)


def test_a_filter_outlives_a_change_of_size():
    truth = media.get("size_change")
    data, _ = collect(video_of(truth.path, 8, filter_desc="reverse,format=rgb24"))
    assert barcodes(data.transpose(0, 2, 3, 1)) == truth.barcodes[::-1]


@pytest.mark.parametrize("graph", [None, "hflip"])
@pytest.mark.parametrize(
    "how",
    [{}, pytest.param(CUVID, marks=pytest.mark.cuda), pytest.param({"decoder": "h264_cuvid"}, marks=pytest.mark.cuda)],
)
def test_crop_and_resize_as_decoder_options(how, graph):
    truth = media.get("plain")
    steps = [T.Crop(2, 6, truth.height - 6, truth.width - 14), T.Resize((48, 64))]
    expected = planes(truth.path, format="yuv", transforms=steps).data
    reader = video_of(truth.path, 5, filter_desc=graph, decoder_option={"crop": "2x4x6x8", "resize": "64x48"}, **how)
    (first,) = next(reader.stream())
    assert isinstance(first, np.ndarray) == ("hw_accel" not in how) and first.pts == 0
    data = np.concatenate([host(first), collect(reader)[0]])
    assert np.abs(data.astype(int) - (expected[..., ::-1] if graph else expected)).max() <= (2 if how else 0)


@pytest.mark.parametrize("how", [{}, pytest.param(CUVID | {"decoder": "hevc_cuvid"}, marks=pytest.mark.cuda)])
def test_raw_ten_bit_hevc_in_one_chunk(tmp_path, how):
    path = tmp_path / "deep.hevc"
    source = "-f lavfi -i testsrc2=s=256x144:d=1 -pix_fmt yuv420p10le -preset ultrafast -x265-params log-level=none"
    subprocess.run(["ffmpeg", "-v", "error", *source.split(), path], check=True)
    reader = video_of(path, -1, filter_desc=None, **how)
    reader.process_all_packets()
    (chunk,) = reader.pop_chunks()
    assert (chunk.shape, chunk.dtype, chunk.pts) == ((25, 3, 144, 256), np.uint16, 0)
    luma = by_ffmpeg(path, "extractplanes=y", (144, 512)).view("<u2")
    np.testing.assert_array_equal(np.rint(host(chunk)[:, 0] * (1023 / 65535)), luma)
    assert reader.pop_chunks() == [None]


@pytest.mark.parametrize("how", [{}, pytest.param(CUVID, marks=pytest.mark.cuda)])
def test_outputs_of_one_stream_share_a_decoder(how, monkeypatch):
    opened, real = [], mediaio._decode.decoder_factory.OpenDecoder.__init__
    monkeypatch.setattr(
        "mediaio._decode.decoder_factory.OpenDecoder.__init__", lambda *a, **k: opened.append(1) or real(*a, **k)
    )
    truth = media.get("plain")
    reader = video_of(truth.path, -1, **how)
    reader.add_basic_video_stream(-1, width=200, height=100, **how)
    reader.add_video_stream(-1, filter_desc="framestep=5,format=rgb24", **how)
    reader.process_all_packets()
    found = [barcodes(host(chunk).transpose(0, 2, 3, 1)) for chunk in reader.pop_chunks()]
    assert found == [truth.barcodes, truth.barcodes, truth.barcodes[::5]] and len(opened) == 1


@pytest.mark.parametrize(
    ("how", "asked"),
    [
        ({"decoder": "h264_cuvid", "hw_accel": "cuda:1"}, "cuda:1"),
        ({"decoder": "h264_cuvid", "decoder_option": {"gpu": "2"}}, "cuda:2"),
        ({"decoder": "h264_cuvid"}, "cuda"),
    ],
)
def test_a_cuvid_name_demands_a_gpu(how, asked, monkeypatch):
    def absent(device):
        raise mediaio.HardwareError(f"no {device}.")

    monkeypatch.setattr("mediaio._torchaudio.video_decoding.get_device", absent)
    with pytest.raises(mediaio.HardwareError, match=rf"no {asked}\."):
        video_of(media.get("plain").path, **how)


def test_options_reach_ffmpegs_decoder():
    path = media.get("plain").path
    with mediaio.VideoReader(path) as video:
        _, pts = collect(video_of(path, decoder="h264", decoder_option={"skip_frame": "nokey", "threads": "1"}))
        np.testing.assert_allclose(pts, video.timestamps[video.keyframes])


def test_damage_is_reported_once_and_reading_goes_on():
    truth = media.get("ts_plain")
    data = bytearray(truth.path.read_bytes())
    at = len(data) // 188 // 3 * 188
    del data[at : at + 3 * 188]
    with pytest.warns(mediaio.MediaWarning, match="damaged") as caught:
        frames, _ = collect(video_of(data))
    assert len(caught) == 1 and barcodes(frames[-5:].transpose(0, 2, 3, 1)) == truth.barcodes[-5:]
