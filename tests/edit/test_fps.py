"""fps= shows, at each tick, the frame that is on screen then."""

import math
from fractions import Fraction

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from tests import media
from tests.edit.support import FAST, codes, frame_times, stream_of
from tests.helpers import Pipe


@pytest.mark.parametrize(
    ("fps", "piped", "more"),
    [(10, False, {}), (60, True, {}), (Fraction(24000, 1001), False, {"transforms": [T.Resize(80)]}), (7, True, {})],
)
@pytest.mark.one_in(2)
def test_frames_are_dropped_or_repeated(film, tmp_path, fps, piped, more, device):
    source, out = Pipe(film.read_bytes()) if piped else film, tmp_path / "out.mp4"
    result = mediaio.transcode(source, out, start=1, stop=2, fps=fps, audio=False, device=device, **more, **FAST)
    ticks = range(math.ceil(fps))
    assert codes(out) == [25 + 25 * tick // fps for tick in ticks]
    np.testing.assert_allclose(frame_times(out), [float(tick / fps) for tick in ticks], atol=1e-5)
    assert (Fraction(stream_of(out)["avg_frame_rate"]), result.frames) == (fps, len(ticks))


def test_a_rounded_clock_at_its_own_rate_keeps_every_frame(tmp_path):
    sample = media.get("ntsc_mkv")
    mediaio.transcode(sample.path, out := tmp_path / "out.mp4", fps=30000 / 1001, **FAST)
    assert codes(out)[: sample.frames] == sample.barcodes


def test_it_follows_a_filter(clip, tmp_path):
    mediaio.transcode(clip, out := tmp_path / "out.mp4", stop=0.2, filter="setpts=2*PTS", fps=25, audio=False, **FAST)
    assert codes(out)[:9] == [0, 0, 1, 1, 2, 2, 3, 3, 4]
