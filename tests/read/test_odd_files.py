"""Files that were joined, cut short or thinned out, and codecs whose packets say little about themselves."""

import numpy as np
import pytest

import mediaio
from tests import media
from tests.helpers import Pipe, barcodes, host
from tests.media import edits
from tests.media.cases import H264, HEVC_OPEN, MPEG, MPEG2, MPEG4, PALETTE, VP8
from tests.media.makers import UnsupportedError, copied, edited, ffmpeg, joined, remux, spliced, video

pytestmark = pytest.mark.filterwarnings("error::mediaio.MediaWarning")


def small(args, **options):
    return video(args, **{"count": 40, "size": (144, 144), **options})


@pytest.fixture
def make(tmp_path):
    def run(extension, maker):
        path = tmp_path / f"made.{extension}"
        try:
            maker(path)
        except UnsupportedError as error:
            pytest.skip(str(error))
        return path

    return run


def plain_barcodes(path):
    args = "-fps_mode passthrough -s 144x144 -pix_fmt rgb24 -f rawvideo pipe:1"
    data, _ = ffmpeg("-threads", "1", "-i", str(path), *args.split(), log="quiet")
    return barcodes(np.frombuffer(data, np.uint8).reshape(-1, 144, 144, 3))


def trimmed(codec, seconds):
    return copied(small(codec), "mp4", f"-ss {seconds}")


TWO_TIMES_SWAPPED = r"-bsf:v 'setts=pts=PTS+80*eq(N\,21)-80*eq(N\,22):dts=DTS-200'"
FILES = {
    "trimmed_and_joined": ("mp4", spliced("mp4", trimmed(H264, 0.3), trimmed(H264, 0.3))),
    "trimmed_and_joined_hevc": ("mp4", spliced("mp4", trimmed(HEVC_OPEN, 0.3), trimmed(HEVC_OPEN, 0.3))),
    "times_out_of_order": ("mp4", copied(copied(small(H264), "mkv", after=TWO_TIMES_SWAPPED), "mkv")),
    "palette_avi": ("avi", small(f"-vf {PALETTE} -c:v rawvideo", count=5)),
    "palette_mov": ("mov", small(f"-vf {PALETTE} -c:v smc", count=5)),
    # With AVX-512, FFmpeg 5.1's command crashes in this encoder unless the width is a multiple of 64.
    "all_flagged_key": ("mov", small("-c:v rpza", count=6, size=(192, 144))),
    "ffv1_without_flags": ("avi", edited(small("-c:v ffv1 -g 5", count=12), lambda d: d.replace(b"idx1", b"JUNK"))),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.one_in(4)
def test_any_order_equals_the_plain_decode(name, make, device):
    path = make(*FILES[name])
    expected = plain_barcodes(path)
    assert -1 not in expected
    with mediaio.VideoReader(path, device=device) as reader:
        assert [media.read_barcode(host(reader[i])) for i in range(len(reader))[::-1]] == expected[::-1]
        frames = reader.frames(slice(None))
    assert barcodes(frames) == expected
    assert not frames.damaged.any()
    assert (np.diff(frames.pts) > 0).all()


def test_tables_whose_order_the_decoder_contradicts_are_given_up(make, device):
    swapped = r"-bsf:v 'setts=pts=PTS+40*eq(N\,21)-40*eq(N\,20):dts=DTS-200'"
    path = make("mp4", copied(copied(small(H264), "mkv", after=swapped), "mkv"))
    with mediaio.VideoReader(path, device=device) as reader:
        assert barcodes(reader[:]) == list(range(40))
        assert barcodes(reader[[20]]) == [20]


def test_a_join_at_an_open_gop_gives_the_same_frames_in_any_order(make):
    with mediaio.VideoReader(make("mp4", spliced("mp4", small(HEVC_OPEN), trimmed(HEVC_OPEN, 0.9)))) as reader:
        frames = reader[:]
        assert barcodes(frames[:36]) == list(range(36))
        for i in range(len(reader) - 1, 30, -1):
            np.testing.assert_array_equal(reader[i], frames[i])


def test_short_recordings_joined_continue_the_clock(make):
    frames = mediaio.read_video(make("ts", joined(small(H264, count=10), small(H264, first=10, count=10))))
    assert barcodes(frames) == list(range(20))
    np.testing.assert_allclose(frames.pts, np.arange(20) / 25, atol=1e-6)


@pytest.mark.parametrize(("extension", "batch"), [("mp4", 256), ("mp4", 1), ("mkv", 256), ("mkv", "pipe")])
@pytest.mark.one_in(2)
def test_what_follows_a_missing_reference_is_marked(extension, batch, make, device, monkeypatch):
    # In decode order, packet 23 is the P-frame that shows picture 26.
    path = make(extension, copied(small(H264), "mkv", after=r"-bsf:v 'noise=drop=eq(n\,23)'"))
    if batch != "pipe":
        monkeypatch.setattr("mediaio._demux.stream_packets.BATCH_PACKETS", batch)
    frames = mediaio.read_video(Pipe(path.read_bytes()) if batch == "pipe" else path, device=device, on_error="repeat")
    assert np.flatnonzero(frames.damaged).tolist() == list(range(23, 35))
    assert barcodes(host(frames.data)[~frames.damaged]) == [*range(23), *range(36, 40)]


@pytest.mark.parametrize(
    ("extension", "codec"),
    [
        ("h264", H264),
        ("m2v", MPEG2),
        ("m4v", f"{MPEG4} -f m4v"),
        ("mjpeg", ""),
        ("mpg", MPEG2),
        ("nut", H264),
        ("wmv", f"-c:v wmv2 {MPEG}"),
        ("ogv", "-c:v libtheora -pix_fmt yuv420p -q:v 7 -g 6"),
        ("webm", f"{VP8} -deadline realtime -live 1"),
        ("y4m", "-pix_fmt yuv420p"),
        ("gif", ""),
    ],
)
@pytest.mark.one_in(2)
def test_a_cut_is_noticed_in_any_container(extension, codec, make):
    path = make(extension, small(codec, count=24))
    whole = mediaio.read_video(path)
    assert barcodes(whole) == list(range(24))
    with pytest.warns(mediaio.MediaWarning, match="truncated") as caught:
        frames = mediaio.read_video(edits.keep_start(0.7)(path.read_bytes()))
    assert len(caught) == 1
    assert 0 < len(frames) < 24
    assert not frames.damaged.any()
    np.testing.assert_array_equal(frames.data, whole.data[barcodes(frames)])


def test_a_stream_that_ends_with_leading_pictures_is_not_taken_for_cut(make):
    open_gop = H264 + ":open-gop=1:keyint=20"
    assert barcodes(mediaio.read_video(make("h264", small(open_gop, count=21)))) == list(range(21))


def test_the_rate_is_that_of_the_frames_not_of_empty_slots(make):
    with mediaio.VideoReader(make("avi", copied(small(H264), "mp4"))) as reader:
        assert reader.info.fps == pytest.approx(25, rel=0.001)


def test_gxf_has_only_decode_times(make):
    frames = mediaio.read_video(make("gxf", video(MPEG2, count=8, size=(720, 576))))
    assert barcodes(frames) == list(range(8))
    np.testing.assert_allclose(frames.pts, np.arange(8) / 25, atol=1e-9)


def test_video_that_starts_long_after_its_sound(make):
    late = "-f lavfi -i sine=d=12:r=16000 -itsoffset 10 -i a.mp4 -map 0 -map 1 -c:v copy -c:a mp2 -b:a 32k"
    path = make("ts", remux(late, a_mp4=small(H264)))
    with mediaio.VideoReader(path) as reader:
        assert reader.info.fps == pytest.approx(25)
    info = mediaio.probe(path).video
    assert (info.height, info.width) == (144, 144)
    assert info.fps in (None, 25)


def test_probe_sees_an_orientation_that_only_the_picture_has():
    truth = media.get("jpeg_exif")
    for source in (truth.path, Pipe(truth.path.read_bytes())):
        info = mediaio.probe(source).video
        assert (info.height, info.width, info.rotation) == (truth.height, truth.width, 270)


def test_a_picture_without_a_parser_through_a_pipe(make):
    data = make("tiff", small("-update 1", first=7, count=1)).read_bytes()
    assert barcodes(mediaio.read_video(Pipe(data))) == [7]


def test_an_endless_pipe_that_must_be_read_whole_is_refused(monkeypatch):
    monkeypatch.setattr("mediaio._demux.container_opening._LARGEST_WHOLE", 1000)
    with pytest.raises(mediaio.LimitError, match="too large to hold"):
        mediaio.VideoReader(Pipe(media.get("gif").path.read_bytes()))


def test_times_in_single_precision_find_their_frames():
    with mediaio.VideoReader(media.get("plain").path) as reader:
        frames = reader.frames_at(reader.timestamps.astype(np.float32))
    assert barcodes(np.asarray(frames)) == list(range(75))


@pytest.mark.parametrize("packs", [5, 10, 11, 12])
@pytest.mark.one_in(2)
def test_a_program_stream_entered_midway_has_even_times_through_a_pipe(packs):
    """Only some of its frames state a time, and often not the first that can be shown."""
    arguments = "-f lavfi -i testsrc2=s=160x120:d=3 -c:v mpeg2video -bf 2 -g 15 -f vob pipe:1"
    data = ffmpeg(*arguments.split())[0][2048 * packs :]
    piped = mediaio.read_video(Pipe(data))
    np.testing.assert_allclose(np.diff(piped.pts), 1 / 25)
    np.testing.assert_allclose(piped.pts, mediaio.read_video(data).pts, atol=1e-9)
