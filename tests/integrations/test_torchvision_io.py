"""mediaio.integrations.torchvision_io against barcodes. It needs no old torchvision."""

import importlib
import sys
from fractions import Fraction

import pytest

import mediaio
from tests import media
from tests.helpers import barcodes

torch = pytest.importorskip("torch")
io = importlib.import_module("mediaio.integrations.torchvision_io")


@pytest.mark.parametrize("name", ["plain", "late_start", "vfr_mkv"])
@pytest.mark.parametrize("unit", ["pts", "sec"])
def test_a_span_includes_both_its_ends(name, unit):
    truth = media.get(name)
    times, _ = io.read_video_timestamps(truth.path, unit)
    assert unit == "pts" or list(map(float, times)) == pytest.approx(truth.times, abs=1e-6)
    assert type(times[0]) is (int if unit == "pts" else Fraction)
    assert barcodes(io.read_video(truth.path, times[10], times[13], unit)[0].numpy()) == truth.barcodes[10:14]


def test_what_is_written_is_read(tmp_path):
    frames, silence, info = io.read_video(media.get("plain").path, 0.05, 0.4, "sec")
    assert (silence.shape, info) == ((1, 0), {"video_fps": 25})
    audio = torch.rand(2, 8000) - 0.5
    io.write_video(
        path := tmp_path / "out.mkv", frames.float(), 10, audio_array=audio, audio_fps=8000.0, audio_codec="flac"
    )
    frames, heard, info = io.read_video(path, 0.2, pts_unit="sec", output_format="TCHW")
    assert barcodes(frames.permute(0, 2, 3, 1).numpy()) == list(range(3, 11))
    assert info == {"video_fps": 10, "audio_fps": 8000}
    torch.testing.assert_close(heard, audio[:, 1600:], rtol=0, atol=1e-4)


def test_an_option_that_no_encoder_has_is_passed_over(tmp_path):
    with pytest.warns(mediaio.MediaWarning, match="pix_fmt"):
        io.write_video(tmp_path / "a.mp4", torch.zeros(4, 16, 16, 3), 4, options={"pix_fmt": "yuv420p", "g": "2"})
    assert mediaio.VideoReader(tmp_path / "a.mp4").keyframes.tolist() == [0, 2]


def test_an_unreadable_file_warns_and_is_empty():
    with pytest.warns(RuntimeWarning, match="no such file") as caught:
        frames, audio, info = io.read_video("missing.mp4")
        assert io.read_video_timestamps("missing.mp4") == ([], None)
    assert (frames.shape, audio.shape, info) == ((0, 1, 1, 3), (1, 0), {})
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.raises(ValueError, match="end_pts"):
        io.read_video("missing.mp4", 2, 1)


def test_install(monkeypatch):
    torchvision = pytest.importorskip("torchvision")
    for name in ("read_video", "read_video_timestamps", "write_video", "video"):
        monkeypatch.setattr(torchvision.io, name, None, raising=False)
    monkeypatch.setitem(sys.modules, "torchvision.io.video", None)
    del sys.modules["torchvision.io.video"]
    io.install()
    assert importlib.import_module("torchvision.io.video").read_video is io.read_video
    assert (torchvision.io.read_video, torchvision.io.write_video) == (io.read_video, io.write_video)
