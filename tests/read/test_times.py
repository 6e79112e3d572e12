"""Rounded clocks, float32, long frames, empty spans, and `nearest` and `tolerance`."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from tests.helpers import Pipe, barcodes
from tests.media import draw
from tests.media.makers import ffmpeg

COUNT = 120
H264 = "-c:v libx264 -preset ultrafast -bf 2 -g 30"
RATES = [Fraction(30), Fraction(60), Fraction(24000, 1001)]


def encoded(path, rate, arguments=H264, count=COUNT):
    pictures = b"".join(draw(n).tobytes() for n in range(count))
    source = f"-f rawvideo -pix_fmt rgb24 -s 192x160 -r {rate} -i pipe:0 -pix_fmt yuv420p {arguments}"
    ffmpeg(*source.split(), str(path), data=pictures)
    return path


@pytest.fixture(scope="module", params=[
    *(("a.mkv", rate) for rate in RATES), ("a.webm", RATES[0]), ("a.flv", RATES[2]), ("a.ts", RATES[2]),
    ("remuxed.mp4", RATES[0]),
], ids=lambda param: f"{param[0]}-{float(param[1]):.0f}")  # fmt: skip
def rounded(request, tmp_path_factory):
    """A file whose clock can't hold its frames' times, and its true rate."""
    (name, rate), folder = request.param, tmp_path_factory.mktemp("clock")
    if name == "remuxed.mp4":
        ffmpeg("-i", str(encoded(folder / "a.mkv", rate, H264 + " -bf 0")), "-c", "copy", str(folder / name))
        return folder / name, float(rate)
    codec = "-c:v libvpx -deadline realtime -b:v 1M" if name == "a.webm" else H264
    return encoded(folder / name, rate, codec), float(rate)


@pytest.mark.parametrize("form", [
    np.asarray, list, np.float32, lambda t: list(np.float32(t)), lambda t: np.float32(t).tolist(),
], ids=["float64", "list", "float32", "float32-items", "float32-tolist"])  # fmt: skip
@pytest.mark.one_in(4)
def test_a_frames_true_time_gives_that_frame(rounded, form):
    path, rate = rounded
    every = np.arange(COUNT)
    with mediaio.VideoReader(path) as video:
        assert barcodes(video.frames_at(form(every / rate)).data) == every.tolist()
        assert video.sample(samplers.At(form(every / rate), tolerance=0)).indices.tolist() == every.tolist()


def test_a_time_between_frames_still_gives_the_earlier(rounded):
    path, rate = rounded
    every = np.arange(COUNT)
    with mediaio.VideoReader(path) as video:
        assert video.frames_at((every + 0.8) / rate).indices.tolist() == every.tolist()


@pytest.mark.parametrize("step", [1, 2, 3])
def test_rates_neither_repeat_nor_skip(rounded, step):
    path, rate = rounded
    with mediaio.VideoReader(path) as video:
        assert video.sample(samplers.Fps(rate / step)).indices.tolist() == list(range(0, COUNT, step))
        assert video.frames_between(7 / rate, 50 / rate, rate / step).indices.tolist() == list(range(7, 50, step))
        clips = video.sample(samplers.RandomClips(8, num_clips=12, fps=rate / step), seed=0).indices
        assert (np.diff(clips) == step).all()


@pytest.mark.parametrize(("first", "stop"), [(1, 5), (2, 34), (31, 62), (58, COUNT)])
@pytest.mark.one_in(2)
def test_a_span_holds_its_frames_on_every_path(rounded, first, stop):
    path, rate = rounded
    span, wanted = {"start": first / rate, "stop": stop / rate}, list(range(first, stop))
    assert barcodes(mediaio.read_video(path, **span).data) == wanted
    assert barcodes(mediaio.read_video(path, samplers.Fps(rate), **span).data) == wanted
    assert barcodes(mediaio.read_video(path, **{k: np.float32(v) for k, v in span.items()}).data) == wanted
    if path.suffix != ".mp4":
        assert barcodes(mediaio.read_video(Pipe(path.read_bytes()), **span).data) == wanted


def test_float32_is_allowed_for_late_in_a_long_file(tmp_path):
    path = tmp_path / "long.mp4"
    ffmpeg(*"-f lavfi -i color=s=16x16:r=30:d=10 -preset ultrafast".split(), str(tmp_path / "a.mp4"))  # noqa: SIM905
    ffmpeg("-stream_loop", "359", "-i", str(tmp_path / "a.mp4"), "-c", "copy", str(path))
    late = np.arange(107_900, 107_960)
    with mediaio.VideoReader(path) as video:
        for times in (np.float32(late / 30), np.float32(late) * np.float32(1 / 30)):
            assert video.frames_at(times.tolist()).indices.tolist() == late.tolist()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Frames at 0, 0.1 and 0.2 s, and then at 10, 10.1 and 10.2 s."""
    path = tmp_path_factory.mktemp("screen") / "a.mkv"
    return encoded(path, 10, f"{H264} -bf 0 -vf setpts=PTS+gte(N\\,3)*97 -fps_mode passthrough", 6)


@pytest.mark.parametrize(
    ("start", "stop", "wanted"), [(5, 8, [2, 2, 2]), (8, 10.2, [2, 2, 3]), (9.8, 10.2, [3]), (9.7, 10.2, [2])]
)
def test_a_rate_begins_with_the_picture_on_screen_unless_the_next_is_near(recording, start, stop, wanted):
    assert barcodes(mediaio.read_video(recording, samplers.Fps(1), start=start, stop=stop).data) == wanted


def test_a_clip_by_rate_fits_inside_one_long_frame(recording):
    clip = mediaio.read_video(recording, samplers.RandomClips(4, fps=2, policy="error"), start=3, stop=6)
    assert barcodes(clip.data) == [2] * 4


@pytest.mark.parametrize("span", [{"start": 20, "stop": 30}, {"start": 4, "stop": 4}, {"start": 6, "stop": 2}])
def test_an_empty_span_raises_or_keeps_its_axes(recording, span):
    for kind in (samplers.RandomClips, samplers.RegularClips):
        with pytest.raises(mediaio.OutOfRangeError, match="no frame appears"):
            mediaio.read_video(recording, kind(8, policy="error"), **span)
        assert mediaio.read_video(recording, kind(8, num_clips=3), **span).data.shape == (0, 8, 160, 192, 3)
        assert mediaio.read_video(recording, kind(8), **span).data.shape == (0, 160, 192, 3)
    assert mediaio.read_video(recording, samplers.Uniform(8), **span).data.shape == (0, 160, 192, 3)


def test_nearest_takes_the_closest_time(recording):
    times = [0.04, 0.06, 5.0, 5.2, 10.29]
    with mediaio.VideoReader(recording) as video:
        assert barcodes(video.frames_at(times).data) == [0, 0, 2, 2, 5]
        assert barcodes(video.frames_at(times, nearest=True).data) == [0, 1, 2, 3, 5]
        assert barcodes(video.sample(samplers.At(times, nearest=True)).data) == [0, 1, 2, 3, 5]


def test_tolerance_refuses_a_frame_that_is_too_far(recording):
    with mediaio.VideoReader(recording) as video:
        assert video.frames_at(9.99, nearest=True, tolerance=0.02).indices.tolist() == [3]
        with pytest.raises(mediaio.OutOfRangeError, match=r"on screen at 9\.99 s appears at 0\.2 s"):
            video.frames_at(9.99, tolerance=0.02)
        with pytest.raises(mediaio.OutOfRangeError, match=r"nearest to 9\.9 s"):
            video.sample(samplers.At([0, 9.9], nearest=True, tolerance=0.02))
        with pytest.raises(mediaio.ArgumentError, match="tolerance"):
            video.frames_at(1, tolerance=-1)


def test_named_frames_are_the_whole_videos_whatever_the_span(recording):
    sampler = pickle.loads(pickle.dumps(samplers.Indices([[4, 3], [-1, 4]])))
    frames = mediaio.read_video(recording, sampler, start=10)
    assert [barcodes(clip) for clip in frames.data] == [[4, 3], [5, 4]]
    for outside in (samplers.Indices([1]), samplers.At([0.1])):
        with pytest.raises(mediaio.OutOfRangeError, match="outside the span"):
            mediaio.read_video(recording, outside, start=10)
