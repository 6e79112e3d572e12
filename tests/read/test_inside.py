"""`packets`, `planes` and `motion_vectors`."""

import json
import subprocess
from itertools import pairwise

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from tests import media
from tests.audio.cases import mostly_heavy
from tests.helpers import Pipe, host, open_case
from tests.media import damage
from tests.media.makers import ffmpeg

pytestmark = pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")


def probed(path, entries):
    command = ["ffprobe", "-v", "quiet", "-select_streams", "V:0", "-show_entries", entries, "-of", "json", path]
    return json.loads(subprocess.check_output(command))


def raw(path, *arguments):
    output = "-map 0:V:0 -fps_mode passthrough -noautoscale -f rawvideo -"
    return ffmpeg("-noautorotate", "-flags", "+unaligned", "-i", f"file:{path}", *arguments, *output.split())[0]


def interleaved(planes):
    return b"".join(host(plane[i]).tobytes() for i in range(len(planes[0])) for plane in planes)


TYPED = ["plain", "edit_trim", "h264_open_gop_ts", "hevc_open_gop", "vp9_altref", "av1", "mpeg2_leading", "xvid_packed"]
MORE_TYPED = [
    "hevc_open_gop_mkv", "hevc_temporal_layers", "h264_leading_mp4", "slices", "field_pairs", "field_pairs_mp4",
    "vp8_altref", "mpeg4_bframes", "dvd_ps", "flags_all_key", "flags_none", "size_change", "size_change_mp4", "wmv",
    "flv_sorenson", "theora", "prores", "intra_refresh", "headers_once_ts", "fragmented", "raw_hevc", "interlaced",
]  # fmt: skip


@pytest.mark.parametrize("name", mostly_heavy(TYPED + MORE_TYPED, TYPED))
@pytest.mark.one_in(2)
def test_packets_have_the_types_that_a_decoder_finds(name):
    frames = probed(media.get(name).path, "frame=pict_type")["frames"]
    with open_case(name) as video:
        packets = video.packets
        assert packets.dtype.names == ("pts", "size", "keyframe", "type")
        assert "".join(packets["type"]) == "".join(frame["pict_type"] for frame in frames)
        np.testing.assert_array_equal(packets["pts"], video.timestamps)
        np.testing.assert_array_equal(packets["keyframe"].nonzero()[0], video.keyframes)
        assert not packets.flags.writeable


@pytest.mark.parametrize("name", ["plain", "hevc_open_gop_mkv", "ts_plain"])
def test_packets_have_their_sizes_in_display_order_and_nothing_is_decoded(name, monkeypatch):
    listed = sorted(probed(media.get(name).path, "packet=pts,size")["packets"], key=lambda packet: packet["pts"])
    with open_case(name) as video:
        monkeypatch.delattr("mediaio._decode.indexed_frames.DecodeJob")
        assert video.packets["size"].tolist() == [int(packet["size"]) for packet in listed]


def test_both_fields_count_towards_a_frames_size():
    listed = probed(media.get("field_pairs_mp4").path, "packet=size")["packets"]
    with open_case("field_pairs_mp4") as video:
        assert video.packets["size"].sum() == sum(int(packet["size"]) for packet in listed)


PLANAR = ["plain", "odd_size", "hevc_12bit", "gray_16bit", "rotate_90", "rgb_h264"]
MORE_PLANAR = ["yuv422", "yuv444_hevc", "yuv411", "vp9_10bit", "av1", "prores", "cropped_corner", "jpeg", "alpha"]


@pytest.mark.parametrize("name", mostly_heavy(PLANAR + MORE_PLANAR, PLANAR))
@pytest.mark.one_in(2)
def test_planes_are_the_decoders_samples(name, device):
    if (name, device) == ("jpeg", "cuda"):
        pytest.skip("JPEG's decoders differ in their rounding")
    with open_case(name, device=device, transforms=[T.Resize(16)], dtype="float32") as video:
        planes = video.planes(slice(None))
        assert interleaved(planes) == raw(media.get(name).path)
        assert all(plane.flags.c_contiguous for plane in planes)
        chosen = np.array([[70, 3], [3, 41]]) % len(video)
        for part, plane in zip(video.planes(chosen), planes, strict=True):
            np.testing.assert_array_equal(host(part), host(plane)[chosen])
        assert [plane.shape for plane in video.planes([])] == [(0, *plane.shape[1:]) for plane in planes]


@pytest.mark.parametrize(
    ("stored", "planar", "order"),
    [
        ("nv12", "yuv420p", [0, 1, 2]),
        ("uyvy422", "yuv422p", [0, 1, 2]),
        ("gray16be", "gray16le", [0]),
        ("rgb24", "gbrp", [2, 0, 1]),
        ("bgra", "gbrap", [1, 0, 2, 3]),
        ("rgb48be", "gbrp16le", [2, 0, 1]),
    ],
)
@pytest.mark.one_in(2)
def test_interleaved_and_swapped_samples_are_taken_apart(stored, planar, order, device, tmp_path):
    ffmpeg(*f"-f lavfi -i testsrc=s=600x8:d=0.1 -pix_fmt {stored} -c:v rawvideo {tmp_path}/a.nut".split())
    with mediaio.VideoReader(tmp_path / "a.nut", device=device) as video:
        planes = video.planes(range(len(video)))
    assert interleaved([planes[i] for i in np.argsort(order)]) == raw(tmp_path / "a.nut", "-pix_fmt", planar)


def test_depth_comes_back_unscaled(device, tmp_path):
    depth = np.random.default_rng(0).integers(0, 4096, (3, 144, 160), np.uint16)
    coded = f"-f rawvideo -pix_fmt gray12le -s 160x144 -i - -c:v libx265 -x265-params lossless=1 {tmp_path}/a.mp4"
    ffmpeg(*coded.split(), data=depth.tobytes())
    with mediaio.VideoReader(tmp_path / "a.mp4", device=device) as video:
        (found,) = video.planes([2, 0])
    assert found.dtype == np.uint16
    np.testing.assert_array_equal(host(found), depth[[2, 0]])


def test_planes_are_not_deinterlaced(device):
    with open_case("interlaced", device=device, deinterlace=True) as video:
        before = host(video[3])
        assert interleaved(video.planes(range(len(video)))) == raw(media.get("interlaced").path)
        np.testing.assert_array_equal(host(video[3]), before)


@pytest.mark.parametrize("name", ["size_change", "size_change_webm"])
def test_planes_have_each_frames_own_size(name, device):
    with open_case(name, device=device) as video:
        for first, width, height in media.get(name).sizes:
            assert video.planes([first, first + 1])[0].shape == (2, height, width)
        with pytest.raises(mediaio.ArgumentError, match="read them separately"):
            video.planes([0, -1])


def test_lost_frames_follow_on_error():
    for data in (damage.spoiled(*recipe) for recipe in damage.DAMAGED.values() if recipe[0] == "plain"):
        with mediaio.VideoReader(data) as video, mediaio.VideoReader(data, on_error="repeat") as lenient:
            try:
                video[:]
            except mediaio.DecodeError as error:
                lost = error.index
            else:
                continue
            for read in (video.planes, video.motion_vectors):
                with pytest.raises(mediaio.DecodeError, match=f"frame {lost} "):
                    read([lost])
            np.testing.assert_array_equal(lenient.planes(lost)[0], lenient.planes(lost - 1)[0])
            assert len(lenient.motion_vectors(lost)[0]) == 0
            return
    pytest.fail("no case loses a frame")


ENCODERS = {
    "h264.mp4": "-c:v libx264 -bf 2 -x264-params ref=1:b-adapt=0:open-gop=1:scenecut=0",
    "mpeg2.ts": "-c:v mpeg2video -bf 2 -q:v 2",
    "mpeg4.avi": "-c:v mpeg4 -q:v 2",
    "mpeg4_b.mp4": "-c:v mpeg4 -bf 1 -q:v 2",
    "sorenson.flv": "-c:v flv -q:v 2",
    "wmv2.avi": "-c:v wmv2 -q:v 2",
}


@pytest.fixture(scope="module", params=ENCODERS)
def pan(request, tmp_path_factory):
    """A texture that moves 2 pixels to the left and 1 up in each of 40 frames."""
    path = tmp_path_factory.mktemp("pan") / request.param
    texture = np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8).tobytes()
    moving = "scale=240:160,loop=39:1,crop=128:96:2*n:n:exact=1"
    source = f"-f rawvideo -pix_fmt gray -s 60x40 -i - -vf {moving} -pix_fmt yuv420p -g 12 {ENCODERS[request.param]}"
    ffmpeg(*source.split(), str(path), data=texture)
    return path


@pytest.mark.one_in(2)
def test_motion_vectors_follow_a_pan_in_any_order(pan, device, many_cores):
    with mediaio.VideoReader(pan, device=device) as video:
        types, every = video.packets["type"], video.motion_vectors(slice(None))
        references = np.flatnonzero(types != "B")
        # FFmpeg's MPEG decoders export nothing with the last picture of a stream that has B-frames.
        for before, frame in pairwise(references[:-1]):
            vectors = every[frame]
            if types[frame] == "I":
                assert len(vectors) == 0
                continue
            assert np.median(vectors["src_x"] - vectors["dst_x"]) == 2 * (frame - before)
            assert np.median(vectors["motion_y"] / vectors["motion_scale"]) == frame - before
        order = np.random.default_rng(0).permutation(40)
        for chosen in (*order[:, None], order[:7], order[7:12], [5, 5]):
            for frame, vectors in zip(chosen, video.motion_vectors(chosen), strict=True):
                np.testing.assert_array_equal(vectors, every[frame])
        assert video.motion_vectors([]) == []
    with pytest.raises(mediaio.ClosedError):
        video.motion_vectors(1)


def test_motion_vectors_are_those_of_a_sequential_decode(pan):
    av = pytest.importorskip("av")
    with av.open(pan) as container, mediaio.VideoReader(pan) as video:
        container.streams.video[0].codec_context.options = {"flags2": "+export_mvs", "threads": "1"}
        ours = zip(video.motion_vectors(slice(None)), video.packets["type"], strict=True)
        for frame, (vectors, kind) in zip(container.decode(video=0), ours, strict=True):
            exported = frame.side_data.get("MOTION_VECTORS")
            # What FFmpeg exports for MPEG-4's B-frames and WMV2's I-frames is left over from other pictures.
            stale = (kind == "I" and "wmv2" in pan.name) or (kind == "B" and "mpeg4" in pan.name)
            expected = [] if exported is None or stale else exported.to_ndarray()
            assert vectors.tolist() == [tuple(row) for row in expected]


@pytest.mark.parametrize(("name", "codec"), [("hevc_open_gop", "hevc"), ("vp9_altref", "vp9"), ("prores", "prores")])
def test_a_codec_without_motion_vectors_is_named(name, codec):
    with open_case(name) as video, pytest.raises(mediaio.FormatError, match=f"no motion vectors from {codec}"):
        video.motion_vectors([1])


def test_bad_requests():
    with open_case("plain") as video:
        for read in (video.planes, video.motion_vectors):
            with pytest.raises(mediaio.OutOfRangeError):
                read([75])
            with pytest.raises(mediaio.ArgumentTypeError):
                read([0.5])
    with mediaio.VideoReader(Pipe(media.get("ts_plain").path.read_bytes())) as video:
        for read in (lambda: video.packets, lambda: video.planes(0), lambda: video.motion_vectors(0)):
            with pytest.raises(mediaio.NotSeekableError):
                read()
