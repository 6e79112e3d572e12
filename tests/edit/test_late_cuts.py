"""A cut far into a file indexes only its own span, and is the same as one from a whole index."""

import io

import numpy as np
import pytest

import mediaio
from mediaio._edit import open_gops, pieces
from tests import media
from tests.edit.support import ffmpeg, heavy

pytestmark = pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
USUAL = {"hevc_open_gop_mkv"}
LISTED = [name for name, case in media.CASES.items() if case.file.endswith((".mkv", ".webm", ".avi", ".flv", ".nut"))]


def written(source, **how):
    try:
        result = mediaio.transcode(source, out := io.BytesIO(), container="matroska", audio=False, **how)
    except mediaio.MediaError as error:
        return str(error)
    frames = mediaio.read_video(out.getvalue())
    return result.frames, result.streams, result.start, result.stop, frames.pts.tolist(), frames.data.tobytes()


@pytest.mark.parametrize("name", [name if name in USUAL else heavy(name) for name in LISTED])
def test_an_excerpt_gives_what_a_whole_index_gives(name, monkeypatch):
    with mediaio.VideoReader(path := media.get(name).path) as video:
        times = video.timestamps
    for module, margin, value in ((pieces, "_MARGIN", 0.0), (pieces, "_BEFORE", 1), (open_gops, "LOOK_BACK", 0)):
        monkeypatch.setattr(module, margin, value)  # These files are short.
    span = {"start": times[len(times) * 6 // 7] - 0.004, "stop": times[-len(times) // 25]}
    for codec in ("ffv1", "copy", "smart"):
        results = []
        for late in (np.inf, 1e-9):
            monkeypatch.setattr(pieces, "_LATE", late)
            results.append(written(path, codec=codec, **span))
        assert results[0] == results[1], codec


class Counted(io.FileIO):
    taken = 0

    def readinto(self, buffer):
        self.taken += (count := super().readinto(buffer))
        return count

    def read(self, size=-1):
        self.taken += len(data := super().read(size))
        return data


@pytest.fixture(scope="module")
def long_film(tmp_path_factory):
    """Ten minutes with open GOPs, in which every two seconds are the same."""
    folder = tmp_path_factory.mktemp("late")
    coded = "-c:v libx264 -preset ultrafast -crf 5 -x264-params keyint=20:bframes=3:open-gop=1:scenecut=0"
    ffmpeg("-f lavfi -i testsrc2=s=64x48:r=25:d=2,noise=alls=30:allf=t", coded, folder / "part.mp4")
    ffmpeg("-stream_loop 299 -i", folder / "part.mp4", "-c copy", path := folder / "long.mkv")
    return path


def decoded(path, *before):
    return np.frombuffer(ffmpeg(*before, "-i", path, "-fps_mode passthrough -f rawvideo -"), np.uint8).reshape(-1, 4608)


@pytest.mark.parametrize("codec", ["smart", "ffv1", "copy"])
@pytest.mark.one_in(2)
def test_a_late_cut_reads_little_of_the_file(long_film, tmp_path, codec):
    out = tmp_path / ("out.mkv" if codec == "ffv1" else "out.mp4")
    with Counted(long_film) as source:
        mediaio.transcode(source, out, codec=codec, start=580.88, stop=583.4)
    assert 0 < source.taken < long_film.stat().st_size / 5
    found, expected = decoded(out), np.tile(decoded(long_film.with_name("part.mp4")), (2, 1))[22:85]
    assert np.abs(found.astype(int) - expected).mean(1).max() <= (8 if codec == "smart" else 0)


@pytest.mark.heavy
def test_fn_and_spans_far_apart_still_go_by_the_sources_numbers(long_film, tmp_path):
    numbers = []
    how = {"codec": "ffv1", "fn": lambda frames: numbers.extend(frames.indices) or frames.data}
    mediaio.transcode(long_film, tmp_path / "fn.mkv", start=580, stop=580.2, **how)
    assert numbers == list(range(14500, 14505))
    mediaio.split(long_film, [(580, 581.6), (540, 541.6)], str(tmp_path / "%d.mkv"), codec="smart")
    for number in range(2):
        found = decoded(tmp_path / f"{number}.mkv")
        np.testing.assert_array_equal(found[:20], decoded(long_film.with_name("part.mp4"))[:20])
