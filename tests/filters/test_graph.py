"""FilterGraph and Filter, against NumPy and the ffmpeg command."""

import gc
import itertools
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mediaio
from mediaio import Filter, FilterGraph
from tests.helpers import host


def noise(*shape, dtype="uint8", seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values if np.dtype(dtype).kind == "f" else values * np.iinfo(dtype).max).astype(dtype)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_video_keeps_its_values(dtype, channels):
    video = noise(3, 9, 15, channels, dtype=dtype)
    flipped = FilterGraph("hflip")(video)
    assert flipped.dtype == dtype and flipped.ctypes.data % 64 == 0
    np.testing.assert_array_equal(flipped, video[:, :, ::-1])
    np.testing.assert_array_equal(FilterGraph("vflip")(video[0, :, ::2]), video[0, ::-1, ::2])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("format", "red"), [("rgb", 0), ("bgr", 2)])
def test_channels_are_what_the_format_says(dtype, format, red):
    drawn = FilterGraph("lutrgb=r=maxval:g=0:b=0", format=format)(np.zeros((16, 16, 3), dtype))
    assert drawn[0, 0].argmax() == red


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float32", "float64"])
@pytest.mark.parametrize("shape", [(9000,), (9000, 2), (100, 11)])
def test_audio_keeps_its_values(dtype, shape):
    audio = noise(*shape, dtype=dtype)
    np.testing.assert_array_equal(FilterGraph("areverse", sample_rate=8000)(audio), audio[::-1])


def test_the_result_is_on_the_device_of_the_input(device):
    video = noise(2, 8, 8, 3)
    given = video if device == "cpu" else pytest.importorskip("cupy").asarray(video)
    flipped = FilterGraph("hflip")(given)
    assert type(flipped) is type(given)
    np.testing.assert_array_equal(host(flipped), video[:, :, ::-1])


def test_several_inputs():
    a, b = noise(4, 8, 6, 3), noise(4, 8, 10, 3, seed=1)
    both = np.concatenate([a, b], axis=2)
    np.testing.assert_array_equal(FilterGraph("hstack")(a, b), both)
    np.testing.assert_array_equal(FilterGraph("[l][r]hstack")(r=b, l=a), both)
    np.testing.assert_array_equal(FilterGraph("[1:v][0:v]hstack")(b, a), both)
    np.testing.assert_array_equal(FilterGraph("[x][x]vstack")({"x": a}), np.concatenate([a, a], axis=1))


def test_a_still_logo_is_laid_over_every_frame():
    video, logo = noise(4, 16, 16, 3), noise(4, 4, 4, seed=1)
    logo[:2, :, 3], logo[2:, :, 3] = 255, 0
    expected = video.copy()
    expected[:, 3:5, 5:9] = logo[:2, :, :3]
    np.testing.assert_array_equal(FilterGraph(Filter("overlay", x=5, y=3, format="rgb"))(video, logo), expected)


def test_mixing():
    a, b = noise(10_000, 2, dtype="float32"), noise(10_000, 2, dtype="float32", seed=1)
    np.testing.assert_allclose(FilterGraph("amix=normalize=0")(a, b, sample_rate=8000), a + b, atol=1e-6)


def test_several_outputs_of_both_types():
    video, audio = noise(10, 8, 8, 3), noise(8000, 1, dtype="float32")
    graph = FilterGraph(
        [
            [Filter("split").outputs("same", "b")],
            [Filter("framestep", 2).inputs("b").outputs("half")],
            [Filter("aresample", 4000).outputs("sound")],
        ],
        fps=10,
        sample_rate=8000,
    )
    same, half, sound = graph(video, audio)
    np.testing.assert_array_equal(same, video)
    np.testing.assert_array_equal(half, video[::2])
    assert sound.shape == (4000, 1) and graph.output_labels == ("same", "half", "sound")
    assert [(output.fps, output.sample_rate) for output in graph.outputs] == [(10, None), (5, None), (None, 4000)]
    np.testing.assert_allclose(graph.outputs[1].pts, np.arange(5) / 5)


def test_it_gives_what_the_ffmpeg_command_gives():
    video, text = noise(12, 16, 16, 3), "format=gbrp,tmix=3,boxblur=1,fps=10"
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24"]
    command = ["ffmpeg", "-v", "error", *raw, "-s", "16x16", "-r", "25", "-i", "-", "-vf", text, *raw, "-"]
    expected = subprocess.run(command, input=video.tobytes(), capture_output=True, check=True).stdout
    assert FilterGraph(text)(video).tobytes() == expected


def test_frames_bring_their_times():
    video, pts = noise(4, 8, 8, 3), np.array([1.0, 1.1, 2.0, 2.5])
    frames = mediaio.Frames(video, pts, np.full(4, 0.1), np.arange(4), np.zeros(4, bool))
    np.testing.assert_array_equal(FilterGraph("trim=1.05:2.2")(frames), video[1:3])


def test_pieces_give_what_one_call_gives():
    a, b = noise(20, 8, 8, 3), noise(20, 8, 8, 3, seed=1)
    graph = FilterGraph("hstack,format=gbrp,tmix=3,fps=40")
    whole = graph(a, b)
    assert len(whole) >= 30
    streamed = graph.stream(np.array_split(a, 7), iter(b))
    np.testing.assert_array_equal(np.concatenate(list(streamed)), whole)
    for _ in range(2):
        assert graph.push(a[:5], None) is None
        pushed = [graph.push(a[5:], b[:3]), graph.push(None, b[3:]), graph.flush()]
        np.testing.assert_array_equal(np.concatenate(pushed), whole)


def test_streams_may_be_endless_or_empty():
    assert list(FilterGraph("hflip").stream([])) == []
    endless = itertools.repeat(noise(2, 8, 8, 3))
    assert sum(map(len, FilterGraph("trim=end_frame=5").stream(endless))) == 5
    pieces = list(itertools.islice(FilterGraph("color=white:s=512x512").stream(), 2))
    assert all(len(piece) and piece.min() >= 254 for piece in pieces)


def test_a_none_does_not_end_a_stream():
    video = noise(5, 8, 8, 3)
    pieces = FilterGraph("hflip").stream([None, video[:2], None, video[2:]])
    np.testing.assert_array_equal(np.concatenate(list(pieces)), video[:, :, ::-1])


def test_a_graph_is_freed_without_the_collector():
    graph = FilterGraph("reverse")
    graph.push(noise(2, 8, 8, 3))
    gc.disable()
    try:
        reference = weakref.ref(graph)
        del graph
        assert reference() is None
    finally:
        gc.enable()


def test_an_endless_graph_is_stopped(monkeypatch):
    assert FilterGraph("sine=d=0.5:r=8000")().shape == (4000, 1)
    monkeypatch.setattr("mediaio._runtime.machine.available_memory", lambda: 1 << 20)
    with pytest.raises(mediaio.LimitError, match="never ends"):
        FilterGraph("color=s=512x512")()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Filter("scael"), r"No such filter.*nearest are 'scale'"),
        (lambda: FilterGraph("hflip,scael=2:2"), r"(No such filter|No option name).*nearest are 'scale'"),
        (lambda: Filter("scale", widht=3), r"not found.*nearest are 'width'"),
        (lambda: FilterGraph("[a]crop=2:2:keep_aspetc=1"), r"nearest are 'keep_aspect'"),
        (lambda: Filter("scale=2:2"), "not a filter's name"),
        (lambda: FilterGraph(Filter("metadata", value="a\0b")), "NUL"),
        (lambda: FilterGraph(" "), "empty"),
        (lambda: FilterGraph("nullsink"), "no output"),
        (lambda: FilterGraph(3), "a string"),
        (lambda: FilterGraph("hflip", fps=0), "fps"),
        (lambda: FilterGraph("crop=99:99")(noise(8, 8, 3)), "too big"),
        (lambda: FilterGraph("hstack")(noise(8, 8, 3)), "are: video, video"),
        (lambda: FilterGraph("hflip")(noise(2, 3, 8, 8)), "1, 3 or 4 channels"),
        (lambda: FilterGraph("hflip")(noise(8, 8, 3, dtype="int32")), "uint8"),
        (lambda: FilterGraph("hflip")("video.mp4"), "must be an array"),
        (lambda: FilterGraph("anull")(noise(8, 1)), "sample_rate="),
        (lambda: FilterGraph("hflip").flush(), "given nothing"),
        (lambda: list(FilterGraph("hflip").stream([noise(8, 8, 3), noise(9, 8, 3)])), "is now"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(mediaio.ArgumentError, match=message):
        attempt()


AWKWARD = st.text(st.sampled_from(":,;'\"[]\\=%{} \t\n|aé"), min_size=1, max_size=12)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(AWKWARD)
def test_values_reach_ffmpeg_as_they_are(tmp_path_factory, text):
    log = tmp_path_factory.getbasetemp() / "metadata"
    chain = Filter("metadata", "add", "key", text) | Filter("metadata", "add", key="other", value=text)
    FilterGraph(chain | Filter("metadata", mode="print", file=log))(noise(2, 2, 3))
    assert log.read_bytes().decode().partition("\n")[2] == f"key={text}\nother={text}\n"


def test_a_file_name_stays_a_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture, name = noise(4, 6, 3), "it's:a,[b]\\;c .ppm"
    (tmp_path / name).write_bytes(b"P6 6 4 255\n" + picture.tobytes())
    np.testing.assert_array_equal(FilterGraph(Filter("movie", name))()[0], picture)


def test_a_caption_is_drawn_as_it_is(tmp_path):
    caption, black = r"100%: it's [a], \b %{n}", np.zeros((32, 256, 3), np.uint8)
    (tmp_path / "caption").write_text(caption)
    try:
        expected = FilterGraph(f"drawtext=textfile={tmp_path}/caption:expansion=none:fontcolor=white")(black)
    except mediaio.FilterError as error:
        pytest.skip(str(error))
    assert expected.any()
    np.testing.assert_array_equal(FilterGraph(Filter("drawtext", text=caption, fontcolor="white"))(black), expected)


def test_filters_compose_and_pickle():
    chain = "hflip" | Filter("scale", 4, -2, flags=None) | Filter("format", ["gray", "rgb24"]).outputs("a")
    assert str(chain | Filter("null").inputs("a")) == "hflip,scale=4:-2,format=gray|rgb24[a];[a]null"
    assert pickle.loads(pickle.dumps(chain)) == chain
    assert str(Filter("scale", np.int64(4), interl=np.True_)) == "scale=4:interl=1"
    graph = pickle.loads(pickle.dumps(FilterGraph(chain, output_format="gray")))
    assert graph(noise(8, 8, 3)).shape == (4, 4, 1)


def test_importing_mediaio_does_not_load_the_slow_libraries():
    slow = {"mediaio_ext.filter.graph", "mediaio_ext.core.libraries", "torch"}
    code = f"import mediaio, sys; assert not {slow} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_input_that_has_nothing_holds_up_no_other():
    pictures = np.zeros((1, 2, 2, 3), np.uint8)
    second = itertools.chain([pictures], itertools.repeat(None, 1000))
    results = FilterGraph("[a]hflip[x];[b]vflip[y]").stream([pictures] * 5, second)
    assert sum(len(result[0]) for result in itertools.islice(results, 3)) >= 3
    assert len(list(second)) > 990
