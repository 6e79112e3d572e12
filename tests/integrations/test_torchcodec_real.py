"""mediaio.integrations.torchcodec beside the real TorchCodec, on ordinary files."""

import dataclasses
import functools
import importlib
import inspect
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mediaio
from tests.integrations.ordinary_files import SOUNDS, TURNED, VIDEOS, assert_pixels_close, path_of
from tests.media import makers

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
ours = importlib.import_module("mediaio.integrations.torchcodec")
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
WITH_SOUND = [*SOUNDS, "h264.mp4", "h264.mkv", "h264.ts", "vp9.webm", "two.mov"]


@pytest.fixture(scope="module")
def real():
    return pytest.importorskip("torchcodec")


@functools.cache
def decoder(library, name, **options):
    return library.decoders.VideoDecoder(path_of(name), **options)


def assert_same(mine, theirs, **tolerance):
    assert type(mine).__name__ == type(theirs).__name__
    if isinstance(theirs, torch.Tensor):
        return assert_pixels_close(mine, theirs, **tolerance)
    for field in ("pts_seconds", "duration_seconds"):
        assert type(getattr(mine, field)) is type(getattr(theirs, field))
        torch.testing.assert_close(getattr(mine, field), getattr(theirs, field), rtol=0, atol=0)
    assert_pixels_close(mine.data, theirs.data, **tolerance)


def assert_same_outcome(real, call, compare=assert_same):
    """Equal results, from one seed; or an error that the same `except` catches."""
    torch.manual_seed(1)
    try:
        theirs = call(real)
    except (ValueError, IndexError, TypeError, RuntimeError) as error:
        torch.manual_seed(1)
        with pytest.raises(type(error)):
            call(ours)
    else:
        torch.manual_seed(1)
        compare(call(ours), theirs)


def fields(record):
    values = dataclasses.asdict(record)
    return type(record).__name__, list(values.items())


def test_signatures_are_equal(real):
    for module in ("decoders", "samplers", "transforms", "encoders"):
        for name in getattr(ours, module).__all__:
            mine, theirs = (getattr(getattr(library, module), name) for library in (ours, real))
            members = [key for key in vars(theirs) if key[0] != "_" and inspect.isfunction(getattr(theirs, key))]
            pairs = [(getattr(mine, key), getattr(theirs, key)) for key in members]
            for pair in pairs + [(mine, theirs)] * (not name.endswith(("Stream", "Status", "DecoderTransform"))):
                got, wanted = (
                    [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()] for f in pair
                )
                if got[-1:] and got[-1][0] == "settings":  # The encoders' tests pass these.
                    got, wanted = got[:-1], [each for each in wanted if each[1] != inspect.Parameter.KEYWORD_ONLY]
                assert got == wanted, pair
        for name, thing in vars(getattr(real, module)).items():
            assert name[0] == "_" or inspect.ismodule(thing) or hasattr(getattr(ours, module), name)
    assert ours.ffmpeg_major_version == real.ffmpeg_major_version


@pytest.mark.parametrize("name", [*VIDEOS, *TURNED])
def test_video_metadata_is_equal(real, name):
    mine, theirs = decoder(ours, name), decoder(real, name)
    assert fields(mine.metadata) == fields(theirs.metadata)
    assert (len(mine), mine.stream_index, bool(mine.cpu_fallback)) == (len(theirs), theirs.stream_index, False)
    assert torch.equal(mine._get_key_frame_indices(), theirs._get_key_frame_indices())
    assert_same(mine.get_all_frames(), theirs.get_all_frames())


@pytest.mark.parametrize("name", ["h264.mp4", "ntsc.mp4"])
def test_approximate_metadata_is_equal_where_the_header_is_right(real, name):
    mine, theirs = (vars(decoder(library, name, seek_mode="approximate").metadata) for library in (ours, real))
    assert mine.pop("average_fps") == pytest.approx(theirs.pop("average_fps"))
    assert mine == theirs


@pytest.mark.parametrize("name", [*VIDEOS, *TURNED, *SOUNDS])
def test_container_metadata_is_equal(real, name):
    mine, theirs = (library.decoders.get_container_metadata(path_of(name)) for library in (ours, real))
    assert fields(mine) == fields(theirs)


@pytest.mark.parametrize(
    ("name", "more"),
    [("a.mov", "-c:s mov_text -timecode 01:00:00:00"), ("a.mkv", "-attach {} -metadata:s:t mimetype=a/b")],
)
def test_the_metadata_of_subtitles_data_and_attachments_is_equal(real, name, more, tmp_path):
    (cues := tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    makers.ffmpeg(
        "-i", path_of("ntsc.mp4"), "-i", str(cues), "-c:v", "copy", *more.format(cues).split(), str(tmp_path / name)
    )
    mine, theirs = (library.decoders.get_container_metadata(tmp_path / name) for library in (ours, real))
    assert fields(mine) == fields(theirs) and len(mine.streams) == 3


@pytest.mark.parametrize("name", VIDEOS)
@seeded
@given(data=st.data())
def test_any_request_gives_the_same(real, name, data):
    known = decoder(real, name)
    count, begin, end = len(known), known.metadata.begin_stream_seconds, known.metadata.end_stream_seconds
    number, rate = st.integers(-count - 1, count), known.metadata.average_fps_from_header
    # Times on the frames' own grid are a rounding error to either side of a change of picture.
    time = st.floats(begin - 0.05, end + 0.05) | st.integers(0, count).map(lambda n: begin + n / rate)
    spans = st.tuples(st.integers(0, count), st.integers(0, 9), st.integers(1, 4)).map(
        lambda s: (s[0], sum(s[:2]), s[2])
    )
    requests = {
        "__getitem__": st.tuples(number | spans.map(lambda span: slice(*span))),
        "get_frame_at": st.tuples(number),
        "get_frames_at": st.tuples(st.lists(number, min_size=1, max_size=5)),
        "get_frames_in_range": spans,
        "get_frames_played_at": st.tuples(st.lists(time, max_size=4)),
        "get_frames_played_in_range": st.tuples(time, time, st.none() | st.sampled_from([1, 7.5, 30000 / 1001])),
        "get_all_frames": st.tuples(st.floats(0.5, 12)),
    }
    method = data.draw(st.sampled_from(list(requests)))
    arguments = data.draw(requests[method])
    options = data.draw(st.sampled_from([{}, {"dimension_order": "NHWC"}, {"output_dtype": torch.float32}]))
    assert_same_outcome(real, lambda library: getattr(decoder(library, name, **options), method)(*arguments))


@pytest.mark.parametrize("name", ["h264.mp4", "late.mp4", "h264.ts"])
def test_the_frame_played_at_a_time(real, name):
    begin = decoder(real, name).metadata.begin_stream_seconds
    for time in begin + np.array([0.73, -0.01, 0, 0.011, 1.59, 1.7]):
        assert_same_outcome(real, lambda library, time=time: decoder(library, name).get_frame_played_at(time))


@pytest.mark.parametrize("name", ["h264.mp4", "late.mp4", "h264.mkv"])
@settings(seeded, max_examples=120)
@given(data=st.data())
def test_any_sampler_gives_the_same(real, name, data):
    known = decoder(real, name).metadata
    number = st.integers(-known.num_frames, known.num_frames + 3)
    time = st.floats(known.begin_stream_seconds - 0.1, known.end_stream_seconds + 0.2)
    common = {"num_frames_per_clip": st.integers(1, 6), "policy": st.sampled_from(["repeat_last", "wrap", "error"])}
    by_number = {
        "num_indices_between_frames": st.integers(1, 12),
        "sampling_range_start": number,
        "sampling_range_end": number,
    }
    by_time = {"seconds_between_frames": st.floats(0.01, 0.5), "sampling_range_start": time, "sampling_range_end": time}
    clips = {"num_clips": st.integers(0, 4)}
    kinds = {
        "clips_at_random_indices": (clips, by_number),
        "clips_at_regular_indices": (clips, by_number),
        "clips_at_random_timestamps": (clips, by_time),
        "clips_at_regular_timestamps": ({"seconds_between_clip_starts": st.sampled_from([0.2, 1 / 3, 0.7])}, by_time),
    }
    kind = data.draw(st.sampled_from(list(kinds)))
    options = data.draw(st.fixed_dictionaries(kinds[kind][0], optional=common | kinds[kind][1]))
    assert_same_outcome(real, lambda library: getattr(library.samplers, kind)(decoder(library, name), **options))


@pytest.mark.parametrize("name", ["h264.mp4", "turned_90.mp4"])
@pytest.mark.parametrize("from_torchvision", [False, True])
@seeded
@given(
    steps=st.lists(
        st.tuples(st.sampled_from(["Resize", "CenterCrop", "RandomCrop"]), st.tuples(*[st.integers(32, 110)] * 2)),
        max_size=2,
    )
)
def test_any_transforms_give_the_same(real, name, from_torchvision, steps):
    def read(library):
        home = pytest.importorskip("torchvision.transforms.v2") if from_torchvision else library.transforms
        transforms = [getattr(home, kind)(size) for kind, size in steps]
        return library.decoders.VideoDecoder(path_of(name), transforms=transforms).get_frames_at([0, 17])

    assert_same_outcome(real, read)


@pytest.mark.parametrize("name", ["h264.mp4", "hevc10.mp4"])
def test_the_automatic_dtype(real, name):
    assert_same_outcome(real, lambda library: decoder(library, name, output_dtype="auto")[3])


@pytest.mark.parametrize("name", ["h264.mp4", "ntsc.mp4", "vp9.webm", "mpeg4.avi", "turned_90.mp4"])
def test_swscale_gives_torchcodecs_very_pixels(real, name):
    frames = mediaio.read_video(path_of(name), layout="NCHW", filter="format=rgb24")
    assert torch.equal(torch.from_dlpack(frames), decoder(real, name)[:])


@pytest.mark.parametrize("name", WITH_SOUND)
def test_audio_metadata_is_equal(real, name):
    mine, theirs = (library.decoders.AudioDecoder(path_of(name)) for library in (ours, real))
    assert (mine.stream_index, fields(mine.metadata)) == (theirs.stream_index, fields(theirs.metadata))


def assert_same_sound(mine, theirs, tolerance=1e-4):
    assert (mine.data.shape, mine.data.dtype, mine.sample_rate) == (
        theirs.data.shape,
        torch.float32,
        theirs.sample_rate,
    )
    assert (mine.pts_seconds, mine.duration_seconds) == pytest.approx((theirs.pts_seconds, theirs.duration_seconds))
    torch.testing.assert_close(mine.data, theirs.data, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", WITH_SOUND)
@pytest.mark.parametrize("options", [{}, {"sample_rate": 12000, "num_channels": 1}], ids=["plain", "converted"])
def test_all_samples_are_the_same(real, name, options):
    mine, theirs = (
        library.decoders.AudioDecoder(path_of(name), **options).get_all_samples() for library in (ours, real)
    )
    if name in ("h264.mp4", "aac.m4a"):  # An old FFmpeg leaves the encoder's padding after the end.
        assert mine.duration_seconds == 1.6 <= theirs.duration_seconds
        mine, theirs = (
            type(each)(each.data[:, :19000], each.pts_seconds, 0, each.sample_rate) for each in (mine, theirs)
        )
    assert_same_sound(mine, theirs)


@pytest.mark.parametrize("name", ["s16.wav", "mono.flac", "lame.mp3", "aac.m4a", "h264.ts", "two.mov"])
@settings(seeded, max_examples=25)
@given(start=st.floats(-0.1, 1.5) | st.just(3), stop=st.floats(0.01, 1.5) | st.just(3.5))
def test_any_range_of_samples_is_the_same(real, name, start, stop):
    def read(library):
        audio = library.decoders.AudioDecoder(path_of(name))
        begin = audio.metadata.begin_stream_seconds
        return audio.get_samples_played_in_range(begin + start, begin + (min(stop, 1.5) if start < 3 else stop))

    assert_same_outcome(real, read, functools.partial(assert_same_sound, tolerance=0.01 if "aac" in name else 1e-4))


MISTAKES = [
    "decoders.VideoDecoder('missing.mp4')",
    "decoders.VideoDecoder(b'no video' * 99)",
    "decoders.VideoDecoder(3)",
    "decoders.VideoDecoder(open(video))",
    "decoders.VideoDecoder(sound)",
    "decoders.VideoDecoder(video, stream_index=1)",
    "decoders.VideoDecoder(video, stream_index=7)",
    "decoders.VideoDecoder(video, seek_mode='fast')",
    "decoders.VideoDecoder(video, dimension_order='CNHW')",
    "decoders.VideoDecoder(video, num_ffmpeg_threads=None)",
    "decoders.VideoDecoder(video, output_dtype=torch.int8)",
    "decoders.VideoDecoder(video, seek_mode='approximate', custom_frame_mappings='{}')",
    "decoders.VideoDecoder(video, transforms=[torch.nn.ReLU()])",
    "decoders.VideoDecoder(video)['1']",
    "decoders.VideoDecoder(video).get_all_frames(fps=0)",
    "decoders.AudioDecoder(video, stream_index=0)",
    "decoders.AudioDecoder('missing.wav')",
    "decoders.WavDecoder(video)",
    "decoders.set_cuda_backend('other').__enter__()",
    "transforms.Resize((1, 2, 3))",
    "Frame(frames, 0, 0)",
    "FrameBatch(frames, torch.zeros(3), torch.zeros(3))",
    "encoders.VideoEncoder(frames.float(), frame_rate=1)",
    "encoders.VideoEncoder(frames, frame_rate=0)",
    "encoders.VideoEncoder(frames, frame_rate=1).to_tensor('nothing')",
    "encoders.VideoEncoder(frames, frame_rate=1).to_tensor('mp4', codec='nothing')",
    "encoders.VideoEncoder(frames, frame_rate=1).to_file('missing/out.mp4')",
    "encoders.AudioEncoder(frames, sample_rate=8000)",
    "encoders.Encoder().open_file_like(io.BytesIO(), format='mp4')",
    "encoders.Encoder().add_audio(sample_rate=8000, num_channels=1).add_samples(torch.zeros(1, 9))",
]


@pytest.mark.parametrize("code", MISTAKES)
def test_mistakes_raise_the_same_types(real, code):
    names = {"video": path_of("h264.mp4"), "sound": path_of("s16.wav"), "torch": torch, "io": io}
    names["frames"] = torch.zeros(2, 3, 16, 16, dtype=torch.uint8)
    with pytest.raises((ValueError, TypeError, RuntimeError)) as theirs:
        eval(code, vars(real) | names)
    with pytest.raises(theirs.type):
        eval(code, vars(ours) | names)


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("mp4", {}),
        ("mkv", {"crf": 10, "preset": "fast"}),
        ("mp4", {"crf": 0}),
        ("mkv", {"codec": "ffv1"}),
        ("mp4", {"pixel_format": "yuv444p", "extra_options": {"g": 2}}),
    ],
)
def test_encoded_video_is_alike(real, format, options):
    frames = decoder(real, "h264.mp4")[:6]
    files = (
        library.encoders.VideoEncoder(frames, frame_rate=12).to_tensor(format, **options) for library in (ours, real)
    )
    mine, theirs = map(real.decoders.VideoDecoder, files)
    for field in ("codec", "pixel_format", "width", "height", "num_frames", "average_fps_from_header"):
        assert getattr(mine.metadata, field) == getattr(theirs.metadata, field)
    assert (mine[:].float() - frames).abs().mean() < (theirs[:].float() - frames).abs().mean() + 0.5


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "ogg"])
@pytest.mark.parametrize("options", [{}, {"sample_rate": 8000, "num_channels": 1}, {"bit_rate": 64000}], ids=str)
def test_encoded_audio_is_alike(real, format, options):
    samples = real.decoders.AudioDecoder(path_of("s16.wav")).get_all_samples().data
    files = (
        library.encoders.AudioEncoder(samples, sample_rate=16000).to_tensor(format, **options)
        for library in (ours, real)
    )
    mine, theirs = map(real.decoders.AudioDecoder, files)
    assert mine.metadata.codec == theirs.metadata.codec
    assert_same_sound(mine.get_all_samples(), theirs.get_all_samples(), 1e-3 if format in ("wav", "flac") else 0.1)
