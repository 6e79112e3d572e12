"""What notebooks show. Pillow and the ffmpeg command decode it."""

import base64
import dataclasses
import io
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio._views.contact_sheet import label
from tests.helpers import Pipe
from tests.media import damage
from tests.media.makers import ffmpeg
from tests.write.test_browser import play

# Frame i of `colours.mkv` is all of this colour, at i / 10 seconds.
COLOURS = np.array([(230 - 8 * i, 40 + 6 * i, 90) for i in range(23)])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "colours.mkv"
    picture = "color=s=64x48:r=10:d=2.3,format=gbrp,geq=r=230-8*N:g=40+6*N:b=90"
    ffmpeg("-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", "sine=500:d=2.3", "-c:v", "ffv1", "-c:a", "flac", path)
    return path


def embedded(thing, tag):
    found = re.findall(rf'<{tag} [^>]*src="data:[\w/]+;base64,([^"]*)"', thing._repr_html_())
    return [base64.b64decode(each) for each in found]


def assert_sheet(thing, numbers, tolerance=4):
    """It has these frames, four in a row, each above its time."""
    (file,) = embedded(thing, "img")
    sheet = np.asarray(Image.open(io.BytesIO(file))).astype(int)
    assert sheet.shape == (-(-len(numbers) // 4) * 194 + 4, min(len(numbers), 4) * 228 + 4, 3)
    for place, number in enumerate(numbers):
        cell = sheet[4 + place // 4 * 194 :, 4 + place % 4 * 228 :]
        assert abs(cell[84, 112] - COLOURS[number]).max() <= tolerance
        np.testing.assert_array_equal(cell[172:186, 58:166, 1] > 128, label(f"00:0{number / 10:.3f}", 2))


def decoded(file, tmp_path, *arguments):
    (tmp_path / "played").write_bytes(file)
    command = ["ffmpeg", "-v", "error", "-i", tmp_path / "played", *arguments, "-"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def heard(file, tmp_path):
    """Its length in seconds, and its pitch."""
    sound = np.frombuffer(decoded(file, tmp_path, "-ac", "1", "-ar", "8000", "-f", "f32le"), np.float32)
    return len(sound) / 8000, abs(np.fft.rfft(sound)).argmax() * 8000 / len(sound)


@pytest.mark.parametrize(
    "options",
    [{}, {"layout": "CNHW", "format": "bgr"}, {"layout": "NCHW", "dtype": "float16"},
     {"format": "rgba", "dtype": "uint16"}],
)  # fmt: skip
def test_a_sheet_has_evenly_spaced_frames_with_their_times(path, options, device):
    options = options | {"device": device}
    assert_sheet(mediaio.read_video(path, **options), range(0, 23, 2))
    assert_sheet(mediaio.VideoReader(path, **options), range(0, 23, 2))


def test_sheets_of_clips_one_frame_and_yuv(path, tmp_path):
    numbers = np.arange(5)[:, None] + np.arange(7)
    clips = mediaio.read_video(path, samplers.Indices(numbers))
    assert_sheet(clips, numbers[:4, ::2].ravel())
    assert "first 4 of 5 clips" in clips._repr_html_()
    assert_sheet(clips[2, 3], [5])
    ffmpeg("-i", path, "-frames", "2", "-pix_fmt", "yuv444p", "-c:v", "ffv1", "-an", tmp_path / "a.mkv")
    assert_sheet(mediaio.VideoReader(tmp_path / "a.mkv", format="yuv"), [0, 1], 5)


def test_normalised_frames_are_stretched(path):
    frames = mediaio.read_video(path, samplers.Indices([0]), dtype="float32", transforms=[T.Normalize(0.5, 0.1)])
    pixel = Image.open(io.BytesIO(embedded(frames, "img")[0])).getpixel((100, 100))
    assert abs(pixel - (COLOURS[0] - 40) * 255 / 190).max() < 5
    assert "black to white" in frames._repr_html_()


def test_showing_a_reader_changes_nothing(path):
    one, other = (mediaio.VideoReader(path, transforms=[T.ColorJitter(0.9), T.RandomCrop(9)], seed=1) for _ in "ab")
    assert embedded(one, "img")
    np.testing.assert_array_equal(one[0], other[0])
    for kind in (mediaio.VideoReader, mediaio.AudioReader):
        reader = kind(Pipe(path.read_bytes()))
        assert "only once" in reader._repr_html_()
        assert next(reader.chunks(1)).pts == 0
        reader.close()
        assert "is closed" in reader._repr_html_()


def test_what_cannot_be_shown_is_text(path, tmp_path):
    frames = mediaio.read_video(path, stop=0.2)
    assert "<img" not in frames[:0]._repr_html_()
    assert "no picture" in dataclasses.replace(frames, data=np.zeros((2, 7)))._repr_html_()
    assert "damaged" in mediaio.VideoReader(damage.spoiled("plain", 74, 0))._repr_html_()
    page = mediaio.VideoReader(shutil.copy(path, tmp_path / "<b onclick=x>.mkv"))._repr_html_()
    assert "<b " not in page and "&lt;b onclick=x&gt;" in page


@pytest.mark.parametrize("given", [{}, {"dtype": "int16", "channels": 6, "sample_rate": 96000}, {"sample_rate": 4000}])
def test_samples_play(path, tmp_path, given):
    for thing in (mediaio.read_audio(path, **given), mediaio.AudioReader(path, **given)):
        (file,) = embedded(thing, "audio")
        assert heard(file, tmp_path) == pytest.approx((2.3, 500), rel=0.01)


def test_a_clip_plays_its_frames_in_order_with_their_sound(path, tmp_path, device):
    (file,) = embedded(mediaio.read_clip(path, samplers.Indices([9, 5, 5, 14]), device=device), "video")
    pixels = decoded(file, tmp_path, "-fps_mode", "passthrough", "-vf", "format=rgb24,crop=2:2", "-f", "rawvideo")
    colours = np.frombuffer(pixels, np.uint8).reshape(-1, 4, 3)[:, 0]
    assert abs(colours - COLOURS[[5, 9, 14]]).max() <= 5
    assert sorted(time for *_, time in damage.packets(tmp_path / "played")) == pytest.approx([0, 0.4, 0.9])
    assert heard(file, tmp_path) == pytest.approx((1, 500), rel=0.03)
    assert len(embedded(mediaio.read_clip(path, samplers.RegularClips(1, num_clips=5)), "video")) == 4


@pytest.mark.heavy
def test_views_of_an_hour_of_noise_are_small():
    rng, count = np.random.default_rng(0), 60 * 3600
    some = rng.integers(0, 256, count + 360 * 640 * 3, np.uint8)
    data = np.lib.stride_tricks.as_strided(some, (count, 360, 640, 3), (1, 640 * 3, 3, 1))
    numbers = np.arange(count)
    frames = mediaio.Frames(data, numbers / 60, np.full(count, 1 / 60), numbers, np.zeros(count, bool))
    samples = mediaio.Samples(rng.random((8000 * 3600, 1), np.float32), 8000, 0.0)
    sizes = [len(thing._repr_html_()) for thing in (frames, samples, mediaio.Clip(frames, samples))]
    assert (np.array(sizes) > 10_000).all() and (np.array(sizes) < [700_000, 400_000, 1_500_000]).all()


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_chromium_plays_a_clip(path, tmp_path):
    (tmp_path / "a.mp4").write_bytes(*embedded(mediaio.read_clip(path), "video"))
    seen = play(tmp_path, ["a.mp4"], [20, 3])["a.mp4"]
    assert seen["duration"] == pytest.approx(2.3, abs=0.03)
    assert abs(np.array(seen["colours"]) - COLOURS[[20, 3]]).max() <= 10
