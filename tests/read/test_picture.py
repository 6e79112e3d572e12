"""HDR, interlacing, the pixels' shape, the matrix of untagged video, grey, and changes of size, on every path."""

import pickle
import warnings

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio._cli.main import main
from tests.convert.hdr import HLG, PQ, tone_mapped
from tests.convert.raw_pictures import distance
from tests.edit.support import ffmpeg
from tests.helpers import Pipe, host
from tests.write.support import ffprobe

H, W = 160, 192
SOURCE = f"-f lavfi -i testsrc2=s={W}x{H}:r=25:d=0.4"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=0"
NAMES = {PQ: "smpte2084", HLG: "arib-std-b67"}
LOSSLESS = {"codec": "ffv1"}


def raw(path, pixel_format, shape, arguments="", dtype=np.uint8):
    data = ffmpeg("-i", path, arguments, f"-fps_mode passthrough -f rawvideo -pix_fmt {pixel_format} -")
    return np.frombuffer(data, dtype).reshape(-1, *shape)


def stream_of(path):
    return ffprobe(path)["streams"][0]


def every_reader(path, **options):
    """The frames by number and backwards, from a pipe, from a pickle and from the loader."""
    with mediaio.VideoReader(path, **options) as video:
        yield host(video[::-1])[::-1]
        yield host(pickle.loads(pickle.dumps(video))[:])
    yield host(mediaio.read_video(Pipe(path.read_bytes()), **options).data)
    yield host(next(iter(mediaio.ClipLoader([path], samplers.All(), on_failure="raise", **options))).video.data[0])


def hdr_file(path, transfer, source=SOURCE):
    tags = f"-color_primaries bt2020 -color_trc {NAMES[transfer]} -colorspace bt2020nc -movflags faststart"
    # From FFmpeg 7.1 on, the command takes an encoder's tags from the frames.
    tagged = f"-vf format=yuv420p10le,setparams=color_primaries=bt2020:color_trc={NAMES[transfer]}:colorspace=bt2020nc"
    ffmpeg(source, tagged, X265, tags, path)
    return path


@pytest.fixture(scope="module", params=[PQ, HLG], ids=["pq", "hlg"])
def hdr(request, tmp_path_factory):
    """A smooth picture, and its frames as SDR by the formulas."""
    source = f"-f lavfi -i nullsrc=s={W}x{H}:d=0.2,format=yuv420p10le,geq=100+3*X+20*N:440+Y:540-Y/2"
    path = hdr_file(tmp_path_factory.mktemp("hdr") / "hdr.mp4", request.param, source)
    planes = raw(path, "yuv420p10le", (H * W * 3 // 2,), dtype="<u2").astype(np.float64)
    y = (planes[:, : H * W].reshape(-1, H, W) - 64) / 876
    u, v = (planes[:, H * W :].reshape(-1, 2, H // 2, W // 2).repeat(2, 2).repeat(2, 3).swapaxes(0, 1) - 512) / 896
    r, b = y + 1.4746 * v, y + 1.8814 * u
    signal = np.stack([r, (y - 0.2627 * r - 0.0593 * b) / 0.678, b], -1).clip(0, 1)
    return path, tone_mapped(signal, request.param) * 255


@pytest.mark.parametrize("filter", [None, "null"])
@pytest.mark.one_in(2)
def test_every_reader_maps_tones(hdr, device, filter):
    for frames in every_reader(hdr[0], device=device, tone_map=True, filter=filter):
        assert (distance(frames, hdr[1]) < 0.6).mean() > 0.999


@pytest.mark.parametrize("more", [{}, {"filter": "null"}, {"fn": lambda frames: frames.data}])
@pytest.mark.one_in(3)
def test_a_transcode_that_maps_tones_is_plain_sdr(hdr, device, tmp_path, more):
    mediaio.transcode(hdr[0], out := tmp_path / "out.mp4", tone_map=True, crf=1, device=device, **more)
    tags = [stream_of(out)[name] for name in ("pix_fmt", "color_space", "color_primaries", "color_transfer")]
    assert tags == ["yuv420p", "bt709", "bt709", "bt709"]
    assert distance(raw(out, "rgb24", (H, W, 3), "-sws_flags accurate_rnd+full_chroma_int"), hdr[1]).mean() < 1.2


def test_a_stream_that_turns_from_sdr_to_hdr(hdr, device, tmp_path):
    ffmpeg(SOURCE, "-pix_fmt yuv420p", X265, first := tmp_path / "sdr.ts")
    second = ffmpeg("-i", hdr[0], "-c copy -output_ts_offset 1 -f mpegts -")
    (path := tmp_path / "both.ts").write_bytes(first.read_bytes() + second)
    for frames in every_reader(path, device=device, tone_map=True):
        assert distance(frames[:10], mediaio.read_video(first).data).max() <= 1
        assert (distance(frames[10:], hdr[1]) < 0.6).mean() > 0.999


def test_washed_out_rgb_is_warned_of_once(hdr, tmp_path):
    path = hdr[0]
    uses = (
        lambda: [(video := mediaio.VideoReader(path))[0], video[1:], list(video)],
        lambda: [list(loader) for loader in [mediaio.ClipLoader([path] * 3, samplers.Uniform(1))] * 2],
        lambda: mediaio.transcode(path, tmp_path / "o.mkv", fn=lambda frames: frames.data, dtype="uint8", **LOSSLESS),
    )
    for use in uses:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            use()
        assert sum("tone_map=True makes it SDR" in str(warning.message) for warning in caught) == 1


@pytest.mark.filterwarnings("error")
def test_who_has_chosen_is_not_warned(hdr):
    assert len(mediaio.VideoReader(hdr[0])) == 5
    for options in ({"tone_map": False}, {"dtype": "uint16"}, {"dtype": "float32"}, {"format": "yuv"}):
        assert len(mediaio.read_video(hdr[0], **options)) == 5


@pytest.mark.filterwarnings("error")
def test_tone_map_changes_nothing_in_sdr(tmp_path):
    ffmpeg(SOURCE, "-pix_fmt yuv420p", path := tmp_path / "a.mp4")
    mediaio.transcode(path, out := tmp_path / "o.mkv", tone_map=True, deinterlace=True, square_pixels=True, **LOSSLESS)
    assert np.array_equal(raw(out, "yuv420p", (W,)), raw(path, "yuv420p", (W,)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tone_map": "yes"}, "tone_map must be"),
        ({"deinterlace": None}, "deinterlace must be"),
        ({"square_pixels": 1.0}, "square_pixels must be"),
        ({"tone_map": True, "format": "yuv"}, "can't go with tone_map"),
        ({"color_matrix": "hd"}, "'auto', 'bt601'"),
    ],
)
def test_bad_arguments(tmp_path, options, message):
    with pytest.raises(mediaio.MediaError, match=message):
        mediaio.VideoReader(b"", **options)
    with pytest.raises(mediaio.MediaError, match=message):
        mediaio.transcode(b"", tmp_path / "o.mp4", fn=len, **options)


@pytest.mark.parametrize("name", ["tone_map", "deinterlace", "square_pixels"])
def test_a_copy_refuses_to_change_the_picture(tmp_path, name):
    with pytest.raises(mediaio.ArgumentError, match=f"{name} would change the video"):
        mediaio.transcode(b"", tmp_path / "o.mp4", codec="copy", **{name: True})


def first_field(planes, top):
    """Each row of the other field is the mean of its neighbours."""
    padded = np.concatenate([planes[:, 1:2], planes, planes[:, -2:-1]], 1).astype(int)
    result = planes.copy()
    result[:, top::2] = ((padded[:, :-2] + padded[:, 2:] + 1) >> 1)[:, top::2]
    return result


def interlaced_file(path, codec, top):
    weave = f"-vf tinterlace=interleave_{'top' if top else 'bottom'},setfield={'tff' if top else 'bff'}"
    ffmpeg(SOURCE, weave, "-flags +ildct+ilme -c:v", codec, path)
    return path


@pytest.mark.parametrize("top", [1, 0])
@pytest.mark.parametrize("codec", ["mpeg2video", "libx264", "ffv1 -level 3 -pix_fmt yuv420p10le"])
@pytest.mark.one_in(3)
def test_deinterlacing_keeps_the_first_field(tmp_path, device, codec, top):
    path = interlaced_file(tmp_path / "i.mkv", codec, top)
    pixel_format, dtype, peak = ("yuv420p10le", "<u2", 1023) if "10" in codec else ("yuv420p", "u1", 255)
    woven = raw(path, pixel_format, (H * W * 3 // 2,), dtype=dtype)
    luma = first_field(woven[:, : H * W].reshape(-1, H, W), top)
    chroma = first_field(woven[:, H * W :].reshape(-1, H // 2, W // 2), top).reshape(-1, 2, H // 2, W // 2)
    expected = np.concatenate([luma[:, None], chroma.repeat(2, 2).repeat(2, 3)], 1)
    options = {"format": "yuv", "layout": "NCHW", "dtype": "float32", "device": device, "deinterlace": True}
    for frames in [*every_reader(path, **options), *every_reader(path, filter="null", **options)]:
        assert np.array_equal(np.rint(frames * peak), expected)
    for more in ({}, {"transforms": [T.Crop(0, 0, H, W)]}):
        mediaio.transcode(path, out := tmp_path / "o.mkv", deinterlace=True, device=device, **LOSSLESS, **more)
        assert np.array_equal(raw(out, pixel_format, (H * 3 // 2, W), dtype=dtype)[:, :H], luma)
        assert stream_of(out).get("field_order", "progressive") == "progressive"
    exact = {"decoder": "software"} if codec == "mpeg2video" else {}  # NVDEC rounds its transform otherwise.
    plain = host(mediaio.read_video(path, **options | exact | {"deinterlace": False}).data)
    assert np.array_equal(np.rint(plain[:, 0] * peak).reshape(len(woven), -1), woven[:, : H * W])


@pytest.mark.parametrize("codec", ["mpeg2video", "libx264"])
def test_progressive_frames_are_not_deinterlaced(tmp_path, device, codec):
    ffmpeg(SOURCE, "-c:v", codec, path := tmp_path / "p.mkv")
    frames = mediaio.read_video(path, format="yuv", deinterlace=True, device=device).data
    assert np.array_equal(host(frames)[..., 0], raw(path, "yuv420p", (H * 3 // 2, W))[:, :H])


@pytest.fixture(scope="module")
def anamorphic(tmp_path_factory):
    """A disc that is round on the screen, which is 160 high and 273 wide."""
    path = tmp_path_factory.mktemp("anamorphic") / "a.mp4"
    disc = "geq='16+219*lt(hypot((X-95.5)*64/45,Y-79.5),50)':128:128,setsar=64/45"
    ffmpeg(f"-f lavfi -i nullsrc=s={W}x{H}:d=0.2,{disc} -pix_fmt yuv420p -crf 5 -movflags faststart", path)
    return path


def extent(frame):
    """The height and width of what is bright."""
    bright = host(frame)[..., 0] > 128
    return int(bright.any(1).sum()), int(bright.any(0).sum())


@pytest.mark.parametrize("filter", [None, "null"])
def test_square_pixels_come_before_the_transforms(anamorphic, device, filter):
    options = {"square_pixels": True, "device": device, "filter": filter}
    for frames in every_reader(anamorphic, **options):
        assert frames.shape == (5, 160, 273, 3) and extent(frames[0]) == pytest.approx((100, 100), abs=1)
    frame = mediaio.VideoReader(anamorphic, transforms=[T.CenterCrop(120), T.Resize(60)], **options)[0]
    assert extent(frame) == pytest.approx((50, 50), abs=1)


def test_square_pixels_of_a_rotated_video(anamorphic, tmp_path):
    data = bytearray(anamorphic.read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (path := tmp_path / "r.mp4").write_bytes(data)
    for filter in (None, "null"):
        frame = mediaio.VideoReader(path, square_pixels=True, filter=filter)[0]
        assert frame.shape == (192, 112, 3) and extent(frame) == pytest.approx((70, 70), abs=1)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"square_pixels": True}, (160, 274)),
        ({"square_pixels": True, "filter": "hflip"}, (160, 274)),
        ({"square_pixels": True, "transforms": [T.Resize(80)]}, (80, 138)),
        ({"transforms": [T.Letterbox((90, 160))]}, (90, 160)),
        ({"transforms": [T.Crop(0, 16, 160, 160), T.Letterbox(200)]}, (200, 200)),
    ],
)
@pytest.mark.one_in(2)
def test_a_transcode_with_square_pixels(anamorphic, tmp_path, device, options, size):
    mediaio.transcode(anamorphic, out := tmp_path / "o.mp4", device=device, **options)
    stream = stream_of(out)
    assert (stream["height"], stream["width"], stream.get("sample_aspect_ratio", "1:1")) == (*size, "1:1")
    height, width = extent(raw(out, "gray", (*size, 1))[0])
    assert height > 40 and width == pytest.approx(height, abs=2)


@pytest.mark.parametrize(
    ("size", "tag", "assumed"),
    [("1280x160", "", "bt709"), ("160x578", "", "bt709"), ("1278x576", "", "bt601"), ("1280x160", "bt470bg", "bt601")],
)
@pytest.mark.parametrize("codec", ["libx264 -preset ultrafast", "ffv1"])
@pytest.mark.one_in(2)
def test_the_matrix_of_untagged_video_by_its_size(tmp_path, device, size, tag, assumed, codec):
    source = f"-f lavfi -i color=0x14C81E:s={size}:d=0.04,format=rgb24 -vf scale=out_color_matrix={assumed}"
    untag = f",format=yuv420p,setparams=colorspace={tag or 'unknown'}"
    ffmpeg(source + untag, f"-colorspace {tag or 'unknown'} -c:v", codec, path := tmp_path / "a.mkv")
    mediaio.transcode(path, out := tmp_path / "o.mp4", color_matrix="auto", options={"preset": "ultrafast"})
    for frames in [*every_reader(path, color_matrix="auto", device=device), mediaio.read_video(out).data]:
        assert frames[0, 80, 80] == pytest.approx([20, 200, 30], abs=3)


@pytest.mark.parametrize(("pixel_format", "depth"), [("gray", 8), ("gray10le", 10), ("gray12le", 12)])
def test_grey_keeps_its_values_whatever_its_tag(tmp_path, device, pixel_format, depth):
    codes = np.random.default_rng(0).integers(1 << depth, size=(2, H, W)).astype("u1" if depth == 8 else "<u2")
    source = f"-f rawvideo -pix_fmt {pixel_format} -s {W}x{H} -i -"
    ffmpeg(source, X265 + ":lossless=1:range=limited", path := tmp_path / "g.mkv", data=codes.tobytes())
    mediaio.transcode(path, out := tmp_path / "o.mkv", transforms=[T.Crop(0, 0, H, W)], **LOSSLESS)
    assert np.array_equal(raw(out, pixel_format, (H, W), dtype=codes.dtype), codes)
    for options in ({"format": "gray"}, {"format": "rgb"}, {"format": "gray", "filter": "null"}):
        for frames in every_reader(path, dtype="float32", device=device, **options):
            assert np.array_equal(np.rint(frames[..., 0] * ((1 << depth) - 1)), codes)


FIT = "scale=128:128:force_original_aspect_ratio=decrease,pad=128:128:-1:-1"


@pytest.fixture(scope="module")
def turning(tmp_path_factory):
    """A white square, in landscape and then in portrait."""
    path = tmp_path_factory.mktemp("turning") / "t.h264"
    source = "-f lavfi -i color=s={}:d=0.2,drawbox=16:16:40:40:white:fill -pix_fmt yuv420p"
    parts = (source.format(each) + " -bf 0 -f h264 -" for each in ("128x72", "72x128"))
    path.write_bytes(b"".join(map(ffmpeg, parts)))
    return path


def test_a_filter_sees_the_real_size(turning, tmp_path, device):
    mediaio.transcode(turning, out := tmp_path / "o.mkv", filter=FIT, device=device, **LOSSLESS)
    with mediaio.StreamReader(turning) as reader:
        reader.add_video_stream(-1, filter_desc=FIT + ",format=rgb24")
        reader.process_all_packets()
        streamed = np.moveaxis(reader.pop_chunks()[0], 1, -1)
    for frames in [*every_reader(turning, filter=FIT, device=device), raw(out, "rgb24", (128, 128, 3)), streamed]:
        assert [extent(frame) for frame in frames] == [(40, 40)] * 10


@pytest.mark.parametrize(
    ("filter", "step"), [("hflip", 0.04), ("negate,setpts=PTS-STARTPTS", 0.04), ("negate,fps=50", 0.02)]
)
def test_a_filters_frames_keep_the_first_size_and_their_pace(turning, tmp_path, filter, step):
    mediaio.transcode(turning, out := tmp_path / "o.mkv", filter=filter, **LOSSLESS)
    frames = mediaio.read_video(out)
    assert frames.data.shape[1:] == (72, 128, 3)
    assert frames.pts == pytest.approx(np.arange(round(0.4 / step)) * step)


def test_images_for_people(hdr, anamorphic, tmp_path):
    def image(source, shape, *flags, command="frames"):
        out = tmp_path / "o.png"
        assert main([command, str(source), str(out), "-n", "1", "--overwrite", *flags]) == 0
        return raw(out, "rgb24", shape)[0]

    assert distance(image(hdr[0], (H, W, 3)), hdr[1][2]).mean() < 0.3
    assert distance(image(hdr[0], (H, W, 3), "--no-tone-map"), hdr[1][2]).mean() > 5
    sheet = image(hdr[0], (H + 23, W + 8, 3), "--width", str(W), command="sheet")
    assert distance(sheet[4 : 4 + H, 4 : 4 + W], hdr[1][2]).mean() < 0.3
    assert extent(image(anamorphic, (H, 273, 3))) == pytest.approx((100, 100), abs=1)
    woven = interlaced_file(tmp_path / "i.mkv", "mpeg2video", 1)
    assert np.array_equal(image(woven, (H, W, 3)), mediaio.VideoReader(woven, deinterlace=True)[2])
    assert main(["frames", str(anamorphic), str(tmp_path / "a.npy"), "-n", "1"]) == 0
    assert np.load(tmp_path / "a.npy").shape == (1, H, W, 3)
