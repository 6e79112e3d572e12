"""What a stream says of itself is kept, or its loss is warned of; and so are its depth and its colours."""

import re
import struct
import warnings
from fractions import Fraction

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from mediaio_ext.demux.stream_description import FFMPEG_KNOWS_CROP
from tests.edit.support import FAST, ffmpeg, heavy, stream_of
from tests.helpers import Pipe
from tests.write import support
from tests.write.support import decoded, need

pytestmark = pytest.mark.filterwarnings("error::mediaio.MediaWarning")
PQ = "-color_primaries bt2020 -color_trc smpte2084 -colorspace bt2020nc"
LIGHT = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=1000,400"
HDR10 = {"red_x": 0.68, "green_y": 0.69, "min_luminance": 0.005, "max_luminance": 1000, "max_content": 1000}
FN = {"fn": lambda frames: frames.data}


def loses(what):
    return pytest.warns(mediaio.MediaWarning, match=what)


def frame_of(path):
    return support.ffprobe(path, "-select_streams", "v", "-show_frames")["frames"][0]


def light_in(entry):
    found = {key: value for side in entry.get("side_data_list", []) for key, value in side.items() if key in HDR10}
    return {key: float(Fraction(value)) for key, value in found.items()}


def with_box(source, path, box):
    """Appends a box to the sample entry of an MP4 whose index is last."""
    data = bytearray(source.read_bytes())
    parents = [data.rfind(b"moov") - 4]
    for name in (b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"hvc1"):
        parents.append(data.index(name, parents[-1] + 8) - 4)
    end = parents[-1] + int.from_bytes(data[parents[-1] : parents[-1] + 4])
    data[end:end] = box
    for at in parents:
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(box)).to_bytes(4)
    path.write_bytes(data)
    return path


@pytest.fixture(scope="module")
def hdr10(tmp_path_factory):
    """Its metadata is only in the bitstream."""
    path = tmp_path_factory.mktemp("hdr10") / "hdr10.mp4"
    picture = "testsrc2=s=96x64:d=0.12,format=yuv420p10le"
    picture += ",setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc=smpte2084"
    ffmpeg("-f lavfi -i", picture, PQ, f"-c:v libx265 -tag:v hvc1 -x265-params log-level=0:{LIGHT}", path)
    return path


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("o.ts", {"codec": "hevc"}),
        ("o.ts", {"codec": "copy"}),
        heavy("o.mp4", {"codec": "hevc", **FN}),
        heavy("o.mkv", {"codec": "hevc", "filter": "scale=64:64"}),
        heavy("o.ivf", {"codec": "libsvtav1"}),
    ],
)
def test_hdr10s_metadata_stays_in_the_bitstream(hdr10, tmp_path, name, how):
    need("libsvtav1" if name == "o.ivf" else "libx265")
    mediaio.transcode(hdr10, tmp_path / name, **how)
    assert light_in(frame_of(tmp_path / name)) == pytest.approx(HDR10, rel=0.01)


def test_x264_writes_hdr10s_messages(hdr10, tmp_path):
    mediaio.transcode(hdr10, tmp_path / "o.h264", **FAST)
    assert struct.pack(">6H", 13250, 34500, 7500, 3000, 34000, 16000) in (tmp_path / "o.h264").read_bytes()


@pytest.mark.parametrize(("name", "codec"), [("o.mkv", "ffv1"), heavy("o.mp4", "vp9"), heavy("o.mkv", "copy")])
def test_hdr10s_metadata_goes_into_the_container(hdr10, tmp_path, name, codec):
    mediaio.transcode(hdr10, tmp_path / name, codec=codec)
    assert light_in(stream_of(tmp_path / name)) == pytest.approx(HDR10, rel=0.01)


def test_hdr_that_nothing_can_carry_is_warned_of(hdr10, tmp_path):
    mediaio.transcode(hdr10, tmp_path / "o.mkv", codec="ffv1")
    for codec in ("ffv1", "copy"):
        with loses("HDR10's metadata"), loses("HDR transfer"):
            mediaio.transcode(tmp_path / "o.mkv", tmp_path / "o.avi", codec=codec)


@pytest.mark.parametrize(
    "how", [{"tone_map": True}, {"filter": "format=yuv420p,setparams=color_trc=bt709"}], ids=["tone_map", "filter"]
)
def test_sdr_has_no_hdr10_metadata_and_loses_its_depth_quietly(hdr10, tmp_path, how):
    mediaio.transcode(hdr10, source := tmp_path / "in.mkv", codec="copy")
    mediaio.transcode(source, out := tmp_path / "o.mp4", **how, **FAST)
    assert (stream_of(out)["pix_fmt"], stream_of(out)["color_transfer"]) == ("yuv420p", "bt709")
    assert not light_in(stream_of(out)) and not light_in(frame_of(out))


def test_dolby_visions_record_is_copied_or_warned_of(hdr10, tmp_path):
    record = struct.pack(">I4sBBHB19x", 32, b"dvvC", 1, 0, 8 << 9 | 3 << 3 | 0b101, 1 << 4)
    source = with_box(hdr10, tmp_path / "in.mp4", record)
    for name in ("o.mp4", "o.mkv"):
        mediaio.transcode(source, tmp_path / name, codec="copy")
        assert 8 in [side.get("dv_profile") for side in stream_of(tmp_path / name)["side_data_list"]]
    for name, codec in (("o.ts", "copy"), ("o.mov", "copy"), ("e.mp4", "hevc")):
        with loses("Dolby Vision"):
            mediaio.transcode(source, tmp_path / name, codec=codec)


@pytest.mark.parametrize("given", [bytes, Pipe])
def test_hdr10_plus_is_copied_or_warned_of(hdr10, tmp_path, given):
    message = b"\xb5\x00\x3c\x00\x01\x04\x01" + b"\x40" * 40
    unit = b"\0\0\1\x4e\x01\x04" + bytes([len(message)]) + message + b"\x80"
    stream = ffmpeg("-i", hdr10, "-c copy -f hevc -")
    first_slice = re.search(rb"\0\0\x01[\x26\x28]\x01", stream).start()
    source = stream[:first_slice] + unit + stream[first_slice:]
    mediaio.transcode(given(source), copy := tmp_path / "copy.mp4", codec="copy")
    assert message in copy.read_bytes()
    for each in (given(source), copy):
        with loses(r"HDR10\+"):
            mediaio.transcode(each, tmp_path / "o.mkv", codec="ffv1")
    mediaio.transcode(copy, tmp_path / "o.mp4", tone_map=True, **FAST)


def test_a_crop_is_applied_by_an_encode_and_kept_or_warned_of_by_a_copy(hdr10, tmp_path):
    source = with_box(hdr10, tmp_path / "in.mp4", struct.pack(">I4s8i", 40, b"clap", 80, 1, 48, 1, 0, 1, 0, 1))
    mediaio.transcode(source, out := tmp_path / "o.mkv", codec="ffv1")
    assert (stream_of(out)["height"], stream_of(out)["width"]) == (48, 80)
    with loses("its crop"):
        mediaio.transcode(source, tmp_path / "o.ts", codec="copy")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        mediaio.transcode(source, tmp_path / "o.mp4", codec="copy")
    assert (b"clap" in (tmp_path / "o.mp4").read_bytes()) == FFMPEG_KNOWS_CROP == (not warned)


@pytest.fixture(scope="module", params=["t", heavy("b")])
def interlaced(tmp_path_factory, request):
    path, first = tmp_path_factory.mktemp("interlaced") / "in.ts", request.param
    ffmpeg(f"-f lavfi -i testsrc2=s=96x64:d=0.2 -vf setfield={first}ff -flags +ildct+ilme -c:v mpeg2video", path)
    assert fields_of(path) == first
    return path, first


def fields_of(path):
    frame = frame_of(path)
    return "bt"[frame["top_field_first"]] if frame["interlaced_frame"] else None


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("o.mkv", {"codec": "ffv1"}),
        ("o.mp4", FN),
        heavy("o.ts", {}),
        heavy("o.mov", {"codec": "prores"}),
        heavy("o.avi", {}),
        heavy("o.y4m", {}),
        heavy("o.mpg", {"codec": "mpeg2video", "filter": "hflip"}),
        heavy("o.mkv", {"transforms": [T.HorizontalFlip()]}),
        heavy("o.mkv", {"codec": "copy"}),
    ],
)
def test_the_field_order_is_kept(interlaced, tmp_path, name, how):
    mediaio.transcode(interlaced[0], tmp_path / name, **how)
    assert fields_of(tmp_path / name) == interlaced[1]


@pytest.mark.parametrize("how", [{"deinterlace": True}, heavy({"deinterlace": True, **FN}), heavy({"filter": "yadif"})])
def test_deinterlaced_video_is_progressive(interlaced, tmp_path, how):
    mediaio.transcode(interlaced[0], out := tmp_path / "o.mkv", codec="ffv1", **how)
    assert (stream_of(out)["field_order"], fields_of(out)) == ("progressive", None)


@pytest.mark.parametrize("how", [{"codec": "vp8"}, {"transforms": [T.Resize(32)]}, {"filter": "crop=96:62:0:0"}])
def test_a_lost_field_order_is_warned_of(interlaced, tmp_path, how):
    with loses("deinterlace=True"):
        mediaio.transcode(interlaced[0], tmp_path / "o.mkv", **how)


DEPTHS = np.array([64, 1024, 2048, 4032], "<u2")


@pytest.fixture(scope="module")
def grey12(tmp_path_factory):
    """x265 tags it as limited range."""
    path = tmp_path_factory.mktemp("grey") / "grey.mp4"
    raw = "-f rawvideo -pix_fmt gray12le -s 64x48 -i - -color_range tv"
    ffmpeg(raw, "-c:v libx265 -x265-params lossless=1:log-level=0", path, data=np.repeat(DEPTHS, 64 * 48).tobytes())
    return path


@pytest.mark.parametrize(
    "how",
    [
        {"codec": "ffv1"},
        {"codec": "hevc", "transforms": [T.HorizontalFlip()]},
        heavy({"codec": "hevc", "crf": 0, "filter": "hflip"}),
        heavy({"codec": "vp9", "crf": 1}),
        heavy({"codec": "png"}),
        heavy({"codec": "ffv1", "format": "gray", **FN}),
        heavy({"codec": "h264", "crf": 0, "pixel_format": "gray10le"}),
    ],
)
def test_grey_keeps_its_values(grey12, tmp_path, how):
    mediaio.transcode(grey12, out := tmp_path / "o.mkv", **how)
    found = decoded(out, (48, 64), "gray16le", "<u2")[:, 9, 9] / 65535 * 4095
    exact = how["codec"] in ("ffv1", "png") or "filter" in how
    assert found == pytest.approx(DEPTHS, abs=0.5 if exact else 12)


def test_lost_depth_is_warned_of(grey12, hdr10, tmp_path):
    with loses("keeps 10 of the 12 bits"):
        mediaio.transcode(grey12, tmp_path / "o.mkv", **FAST)
    with loses("filter keeps only 8 of the 10 bits"):
        mediaio.transcode(hdr10, tmp_path / "o.mkv", filter="eq=contrast=1.1", **FAST)
    with loses("keeps 10 of the 16 bits"):
        mediaio.write_video(tmp_path / "o.mkv", np.zeros((1, 48, 64), np.uint16), 25, format="gray")
    mediaio.transcode(grey12, tmp_path / "o.mkv", pixel_format="yuv420p", **FAST)


def test_a_default_mp4_that_browsers_cannot_play_names_the_cure(hdr10, tmp_path):
    ffmpeg("-f lavfi -i testsrc2=s=96x64:d=0.1 -pix_fmt yuvj422p -c:v mjpeg", camera := tmp_path / "in.avi")
    out = tmp_path / "o.mp4"
    for source, cure in ((hdr10, {"tone_map": True}), (camera, {"pixel_format": "yuv420p"})):
        with loses(f"browsers.*{next(iter(cure))}="):
            mediaio.transcode(source, out)
        mediaio.transcode(source, out, **cure)
        assert stream_of(out)["profile"] == "High"
    with loses("browsers"):
        mediaio.write_video(out, np.zeros((1, 48, 64, 3), np.uint16), 25)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("decoder", {"codec": "copy", "decoder": "software"}),
        ("stream", {"video": False, "stream": 0}),
        ("seed", {"seed": 1, **FAST}),
        ("bit_rate", {"codec": "prores", "bit_rate": "1M"}),
        ("bit_rate", {"bit_rate": "1M", "options": {"crf": 30}}),
        ("crf", {"crf": 20, "options": {"crf": 30}}),
    ],
)
def test_an_argument_without_effect_is_warned_of(clip, tmp_path, name, how):
    with loses(f"{name} has no effect"):
        mediaio.transcode(clip, tmp_path / "o.mkv", stop=0.04, audio_codec="flac", **how)


@pytest.mark.parametrize(
    ("how", "shape"),
    [
        ({"transforms": [T.Letterbox((64, 64))]}, 1),
        ({"transforms": [T.Resize(32)]}, 2),
        ({"square_pixels": True}, 2),
        heavy({"transforms": [T.Resize((32, 32))]}, 2),
        heavy({"square_pixels": True, "transforms": [T.Resize(32)]}, 2),
        heavy({"transforms": [T.CenterCrop((64, 48))]}, 1),
    ],
)
def test_a_displayed_square_stays_square(tmp_path, how, shape):
    picture = "color=black:s=96x64:d=0.04,drawbox=36:16:24:32:white:fill,setsar=4/3"
    ffmpeg("-f lavfi -i", picture, "-c:v ffv1", source := tmp_path / "in.mkv")
    mediaio.transcode(source, out := tmp_path / "o.mkv", codec="ffv1", **how)
    stream = stream_of(out)
    aspect = float(Fraction(stream["sample_aspect_ratio"].replace(":", "/")))
    white = decoded(out, (stream["height"], stream["width"]), "gray")[0] > 128
    assert white.any(0).sum() * aspect == pytest.approx(white.any(1).sum(), rel=0.1)
    assert stream["width"] * aspect / stream["height"] == pytest.approx(shape, rel=0.01)
