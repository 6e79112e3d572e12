"""scan=False: the frames that a whole index gives for a time, from a few GOPs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio._index import excerpt
from tests import media
from tests.helpers import barcodes, in_child
from tests.media.damage import spoiled
from tests.media.makers import ffmpeg
from tests.servers import WebServer

pytestmark = pytest.mark.filterwarnings("ignore:.*truncated")
MUXING = "-movflags dash+frag_keyframe+global_sidx -flvflags add_keyframe_index"
NUMBERED = ".mp4", ".mov", ".png", ".jpg"
UNNUMBERED = [name for name, case in media.CASES.items() if case.file not in NUMBERED or "fragm" in name]
UNNUMBERED += ["edit_two_spans", "edit_two_spans_hevc", "remuxed_raw_mp4", "field_pairs_mp4"]
USUAL = {
    "vfr_mkv", "vp8_altref", "hevc_open_gop_mkv", "h264_open_gop_ts", "old_x264_mkv", "duplicate_pts", "many_ties",
    "size_change_webm", "alpha", "browser_webm", "truncated_mkv", "fragmented_sidx", "ts_discontinuity", "ts_wrap",
    "headers_once_ts", "avi_bframes", "xvid_packed", "raw_h264", "dvd_ps", "gif", "edit_two_spans",
}  # fmt: skip


def heavy_unless(usual, value):
    return value if usual else pytest.param(value, marks=pytest.mark.heavy)


def assert_same(frames, expected):
    np.testing.assert_allclose([frames.pts, frames.duration], [expected.pts, expected.duration], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(frames.data, expected.data)
    assert not frames.damaged.any()


@pytest.mark.parametrize("name", [heavy_unless(name in USUAL, name) for name in UNNUMBERED if "name_" not in name])
@pytest.mark.one_in(2)
def test_each_time_gives_the_frame_that_a_scan_gives(name, device):
    options = {"device": device, "threads": 1}
    with mediaio.VideoReader(path := media.get(name).path, **options) as whole:
        count = len(whole)
        with mediaio.VideoReader(path, scan=False, **options) as video:
            for number in (number for number in (count - 1, 54, 38, 36, 35, 18, 17, 0) if number < count):
                expected = whole.frames([number])
                frames = video.frames_at(expected.pts + expected.duration * (number % 2) / 2)
                np.testing.assert_allclose([frames.pts, frames.duration], [expected.pts, expected.duration], atol=1e-6)
                assert (frames.data == expected.data).all() and frames.indices.tolist() == [-1], number


@pytest.fixture(
    scope="module", params=[heavy_unless(name == "a.mkv", name) for name in ("a.mkv", "a.ts", "a.flv", "a.mp4")]
)
def minute(request, tmp_path_factory):
    """With sound, open GOPs of two seconds, and no two frames alike."""
    path = tmp_path_factory.mktemp("unscanned") / request.param
    inputs = "-f lavfi -i testsrc2=s=64x48:r=25:d=60,noise=alls=60:allf=t -f lavfi -i sine=d=60:r=22050 -c:a mp3"
    options = "-c:v libx264 -preset superfast -crf 12 -x264-params keyint=50:scenecut=0:open-gop=1"
    ffmpeg(*f"{inputs} {options} {MUXING} {path}".split())
    return path


@pytest.mark.parametrize("span", [(None, None), (7.01, 31.5), (58.0, 90.0), (3.01, 3.02)])
@pytest.mark.parametrize(
    "sampler",
    [
        samplers.Uniform(5),
        samplers.Uniform(1),
        samplers.Uniform(4, snap=1.5),
        samplers.Fps(0.13),
        samplers.Fps(5, max_frames=3),
        samplers.RegularClips(4, 20, num_clips=3),
        samplers.RegularClips(3, fps=2, num_clips=2),
    ],
    ids=repr,
)
@pytest.mark.one_in(4)
def test_samplers_at_a_steady_rate(minute, sampler, span):
    options = {"start": span[0], "stop": span[1]}
    frames, expected = (mediaio.read_video(minute, sampler, scan=scan, **options) for scan in (False, True))
    assert_same(frames, expected)
    assert frames.indices.shape == expected.indices.shape and (frames.indices == -1).all()


def test_every_way_by_time(minute, monkeypatch):
    times = np.array([[41.0, 2.5], [41.03, 59.9]])
    requests = [
        lambda video: video.frames_at(times, nearest=True, tolerance=0.03),
        lambda video: video.sample(samplers.At(times), transforms=[mediaio.transforms.Resize((8, 8))]),
        lambda video: video.frames_between(19.5, 23),
        lambda video: video.frames_between(9, None, fps=0.2),
        lambda video: video.frames_between(23, 19.5),
        lambda video: list(video.chunks(3, samplers.Fps(0.1)))[1],
        lambda video: next(video.chunks(7)),
    ]
    options = {"filter": "hue=h=30*t"}
    with mediaio.VideoReader(minute, **options) as whole, mediaio.VideoReader(minute, scan=False, **options) as video:
        expected = [request(whole) for request in requests]
        with ThreadPoolExecutor(3) as pool:
            for frames, right in zip(pool.map(lambda request: request(video), requests), expected, strict=True):
                assert_same(frames, right)
                assert (frames.indices == -1).all()
        assert_same(requests[0](pickle.loads(pickle.dumps(video))), expected[0])
        assert in_child(lambda: requests[2](video).data.tobytes()) == expected[2].data.tobytes()
        assert (next(iter(video)) == whole[0]).all()
        for time in (-1, 61):
            with pytest.raises(mediaio.OutOfRangeError, match="to 60"):
                video.frames_at(time)
        monkeypatch.setattr(excerpt, "_HELD_BYTES", 20_000)
        assert_same(requests[3](video), expected[3])


def test_random_clips_are_whole_and_start_anywhere(minute):
    with mediaio.VideoReader(minute) as whole, mediaio.VideoReader(minute, scan=False) as video:
        clips = video.sample(samplers.RandomClips(3, 30, num_clips=12), seed=1)
        assert_same(clips, whole.frames_at(clips.pts))
        np.testing.assert_allclose(np.diff(clips.pts), 1.2, atol=1e-6)
        assert clips.pts.min() < 15 and clips.pts.max() > 45
        assert (video.sample(samplers.RandomClips(3, 30, num_clips=12), seed=1).pts == clips.pts).all()


def test_a_remote_file_gives_about_one_gop(minute, tmp_path):
    ffmpeg("-stream_loop", "9", "-i", str(minute), "-c", "copy", *MUXING.split(), str(long := tmp_path / minute.name))
    with WebServer({"a": long.read_bytes()}) as server:
        frames = mediaio.read_video(server.url("a"), samplers.At(331.5), scan=False)
        # A transport stream has no cues, and is searched.
        assert server.bytes_sent < long.stat().st_size / (8 if long.suffix == ".ts" else 25)
        assert_same(frames, mediaio.read_video(long, samplers.At(331.5)))
        server.requests.clear()
        server.latency = 0.02
        frames = mediaio.read_video(server.url("a"), samplers.Uniform(16), scan=False)
        assert server.round_trips() < 16 or long.suffix != ".mkv"
    assert_same(frames, mediaio.read_video(long, samplers.At(frames.pts)))
    np.testing.assert_allclose(np.diff(frames.pts), 40, atol=0.2)


@pytest.mark.parametrize(
    "options",
    [
        "-an -c:v libx264 -x264-params keyint=45:open-gop=1 -movflags dash+global_sidx+negative_cts_offsets",
        heavy_unless(False, "-an -c:v libx265 -x265-params keyint=45:log-level=none -movflags dash+global_sidx"),
        heavy_unless(False, "-c:a aac -c:v libx264 -g 100 -movflags dash+global_sidx"),
    ],
)
def test_fragments_that_begin_between_keyframes(options, tmp_path):
    inputs = "-f lavfi -i testsrc2=s=64x64:r=30:d=12 -f lavfi -i sine=d=12:r=8000"
    ffmpeg(*f"{inputs} {options} -frag_duration 400000 a.mp4".split(), cwd=tmp_path)
    with mediaio.VideoReader(path := tmp_path / "a.mp4") as whole, mediaio.VideoReader(path, scan=False) as kept:
        for number in (359, 100, 301, 224, 225, 170, 269):
            expected = whole.frames([number])
            assert_same(mediaio.read_video(path, samplers.At(expected.pts), scan=False), expected)
            assert_same(kept.frames_at(expected.pts), expected)


def test_the_loader(minute):
    items = [minute, mediaio.Segment(minute, 20, 30), mediaio.Segment(minute, 40, 41), media.get("plain").path]
    options = {"batch_size": 4, "transforms": [mediaio.transforms.Resize((8, 8))], "filter": "hue=h=30*t"}
    (batch,), (expected,) = (
        list(mediaio.ClipLoader(items, samplers.Uniform(3), scan=scan, **options)) for scan in (False, True)
    )
    assert_same(batch.video, expected.video)
    assert batch.video.indices.tolist() == [[-1] * 3] * 3 + [[0, 37, 74]]
    for frames, right in zip(*(mediaio.read_many(items[1:3], scan=scan) for scan in (False, True)), strict=True):
        assert_same(frames, right)
    with pytest.raises(mediaio.OutOfRangeError, match="no frame appears"):
        mediaio.read_many([mediaio.Segment(minute, 70, 80)], scan=False)
    assert list(mediaio.windows([minute], 7, scan=False)) == list(mediaio.windows([minute], 7))


def test_sound_comes_with_it(minute):
    clip, expected = (mediaio.read_clip(minute, start=30, stop=31, scan=scan) for scan in (False, True))
    assert_same(clip.video, expected.video)
    np.testing.assert_array_equal(clip.audio.data, expected.audio.data)


def test_what_needs_numbers_says_what_to_do():
    with mediaio.VideoReader(media.get("vfr_mkv").path, scan=False) as video:
        for request in (
            len, reversed, lambda v: v[0], lambda v: v.frames([0]), lambda v: v.timestamps, lambda v: v.keyframes,
            lambda v: v.sample(samplers.Indices([0])), lambda v: v.sample(samplers.Keyframes()),
        ):  # fmt: skip
            with pytest.raises(mediaio.NotSeekableError, match="scan=True"):
                request(video)
        assert barcodes(np.stack(list(video))) == list(range(75))
        assert (video.info.height, video.info.codec) == (160, "h264") and "not scanned" in repr(video)
        # By time: the rate falls from 50 to 11 frames a second at frame 25.
        assert barcodes(video.sample(samplers.Uniform(3))) == [0, 37, 74]
    with pytest.raises(mediaio.ArgumentTypeError, match="scan"):
        mediaio.VideoReader(media.get("vfr_mkv").path, scan="no")


def test_an_mp4_numbers_its_frames():
    with mediaio.VideoReader(media.get("vfr").path, scan=False) as video:
        assert len(video) == 75 and video.sample(samplers.Uniform(3)).indices.tolist() == [0, 37, 74]


def test_a_lost_frame_is_named_by_its_time():
    data = spoiled("fragmented", 40, 0)
    with pytest.raises(mediaio.DecodeError, match=r"the frame at 1\.6 s"):
        mediaio.read_video(data, samplers.At(1.6), scan=False)
    frames = mediaio.read_video(data, samplers.At([1.6, 2.4]), scan=False, on_error="repeat")
    assert frames.damaged.tolist() == [True, False] and barcodes(frames)[1] == 60


def test_a_cut_is_warned_of_when_it_is_reached():
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        mediaio.read_video(media.get("truncated_mkv").path, samplers.Uniform(2), scan=False)
