"""mediaio.integrations.torchvision_io beside torchvision 0.25's own module, which runs on PyAV."""

import importlib
import inspect
import sys
from fractions import Fraction
from pathlib import Path
from types import ModuleType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integrations.ordinary_files import assert_pixels_close, path_of

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:The pts_unit", "ignore:The video decoding")]
torch = pytest.importorskip("torch")
ours = importlib.import_module("mediaio.integrations.torchvision_io")
NAMES = ["h264.mp4", "ntsc.mp4", "late.mp4", "h264.mkv", "h264.ts", "vp9.webm", "mpeg4.avi", "two.mov"]


@pytest.fixture(scope="module")
def real():
    """Its package needs an older torch, so the module is given the little that it takes from that."""
    torchvision, _ = pytest.importorskip("torchvision"), pytest.importorskip("av")
    folder = Path(pytest.importorskip("torchvision_0_25").__path__[0], "torchvision", "io")
    io, native = ModuleType("torchvision.old_io"), ModuleType("torchvision.old_io._video_opt")
    io.__path__, native.default_timebase = [str(folder)], Fraction(0)
    with pytest.MonkeyPatch.context() as patch:
        for module in (io, native):
            patch.setitem(sys.modules, module.__name__, module)
        patch.setattr(torchvision, "get_video_backend", lambda: "pyav", raising=False)
        yield importlib.import_module("torchvision.old_io.video")


@pytest.mark.parametrize("name", ["read_video", "read_video_timestamps", "write_video"])
def test_signatures_are_equal(real, name):
    mine, theirs = (inspect.signature(getattr(library, name)).parameters.values() for library in (ours, real))
    assert [(each.name, each.default) for each in mine] == [(each.name, each.default) for each in theirs]


@pytest.mark.parametrize("name", [*NAMES, "s16.wav"])
@pytest.mark.parametrize("unit", ["pts", "sec"])
def test_timestamps_are_equal(real, name, unit):
    mine, theirs = (library.read_video_timestamps(path_of(name), unit) for library in (ours, real))
    assert mine == theirs and list(map(type, mine[0])) == list(map(type, theirs[0]))


@pytest.mark.parametrize("name", NAMES)
def test_whole_files_are_alike(real, name):
    (frames, audio, info), (their_frames, their_audio, their_info) = (
        library.read_video(path_of(name), output_format="TCHW") for library in (ours, real)
    )
    assert_pixels_close(frames, their_frames)
    assert info == their_info
    if their_audio.dtype != torch.float32:  # PyAV gives what the decoder does: integers, which may be interleaved.
        their_audio = their_audio.reshape(-1, 2).T if len(their_audio) == 1 else their_audio
        their_audio = their_audio / (torch.iinfo(their_audio.dtype).max + 1)
    assert their_audio.shape[1] - 1024 < audio.shape[1] <= their_audio.shape[1]  # AAC's padding is left out.
    # torchvision seeks past AAC's priming packet, which spoils its first frame and changes the decoder's noise.
    tolerance = 0.02 if name == "h264.mp4" else 1e-3
    torch.testing.assert_close(audio[:, 1024:], their_audio[:, 1024 : audio.shape[1]], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["h264.mp4", "ntsc.mp4", "late.mp4", "h264.mkv"])
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_span_has_the_same_frames(real, name, data):
    unit = data.draw(st.sampled_from(["pts", "sec"]))
    times = ours.read_video_timestamps(path_of(name), unit)[0]
    anywhere = st.integers(0, times[-1] + 99) if unit == "pts" else st.floats(0, float(times[-1]) + 0.2)
    span = sorted(data.draw(st.tuples(*[st.sampled_from(times) | anywhere] * 2)))
    assert_pixels_close(*(library.read_video(path_of(name), *span, unit)[0] for library in (ours, real)))


def test_a_spans_audio_is_that_slice_of_the_whole(real):
    whole = real.read_video(path_of("h264.mp4"))[1]
    for span in ((0.4, 1.0, "sec"), (5120, 12800, "pts")):
        torch.testing.assert_close(
            ours.read_video(path_of("h264.mp4"), *span)[1], whole[:, 17640:44100], rtol=0, atol=1e-3
        )


def test_an_unreadable_file_gives_the_same_empty_results(real):
    with pytest.warns(RuntimeWarning, match="missing"):
        mine, theirs = (library.read_video("missing.mp4") for library in (ours, real))
        assert ours.read_video_timestamps("missing.mp4") == real.read_video_timestamps("missing.mp4")
    torch.testing.assert_close(mine, theirs)


@pytest.mark.parametrize(
    ("codec", "options"), [("libx264", None), ("libx264", {"crf": "0"}), ("libx264rgb", {"crf": "0"})]
)
def test_written_files_are_alike(real, tmp_path, codec, options):
    frames, audio, _ = real.read_video(path_of("h264.mp4"), 0, 0.5, "sec")
    results = []
    for library in (ours, real):
        library.write_video(path := str(tmp_path / "out.mp4"), frames, 25, codec, options, audio, 44100, "aac")
        results.append(ours.read_video(path))
    (mine, my_audio, info), (theirs, _, their_info) = results
    assert info == their_info and mine.shape == theirs.shape
    assert (mine.float() - frames).abs().mean() <= (theirs.float() - frames).abs().mean() * 1.25
    assert (my_audio[:, :20000] - audio[:, :20000]).abs().mean() < 0.01
