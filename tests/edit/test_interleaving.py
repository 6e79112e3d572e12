"""Where a muxer waits only ten seconds for a stream, no other gets so far ahead that the two are stored apart."""

import time

import numpy as np
import pytest

import mediaio
from mediaio._audio.audio_flow import AudioFlow
from mediaio._write.output_file import OutputFile
from tests.edit.support import FAST, ffmpeg, heavy, sound
from tests.write.support import ffprobe

pytestmark = pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """So few packets a second that a whole batch of them would last far longer than that."""
    inputs = "-f lavfi -i testsrc2=s=32x32:r=8:d=70 -f lavfi -i sine=r=16000:d=70"
    coded = "-c:v libx264 -preset ultrafast -g 16 -c:a aac -aac_coder fast"
    ffmpeg(inputs, coded, path := tmp_path_factory.mktemp("interleaving") / "film.mkv")
    return path


def assert_interleaved(path, seconds):
    packets = [packet for packet in ffprobe(path, "-show_packets")["packets"] if "pos" in packet]
    times = np.array([float(packet["dts_time"]) for packet in sorted(packets, key=lambda one: int(one["pos"]))])
    assert {packet["codec_type"] for packet in packets} == {"video", "audio"}
    assert np.ptp(times) > seconds
    assert (np.maximum.accumulate(times) - times).max() < 1


@pytest.mark.parametrize(
    ("codec", "audio_codec", "start"),
    [("copy", "copy", 0), ("copy", "aac", 50), ("smart", "copy", 10.5), heavy("copy", "copy", 10)],
)
def test_a_playlists_segments_have_their_own_sound(film, tmp_path, monkeypatch, codec, audio_codec, start):
    def slowly(flow, locate=AudioFlow.locate):
        time.sleep(0.1 * (flow.ranges is None))
        locate(flow)

    monkeypatch.setattr(AudioFlow, "locate", slowly)
    mediaio.transcode(film, tmp_path / "a.m3u8", codec=codec, audio_codec=audio_codec, start=start)
    names = [line for line in (tmp_path / "a.m3u8").read_text().splitlines() if not line.startswith("#")]
    (whole := tmp_path / "whole.ts").write_bytes(b"".join((tmp_path / name).read_bytes() for name in names))
    assert_interleaved(whole, 69 - start)


def test_the_silence_after_a_short_sound_track_goes_with_its_pictures(film, tmp_path):
    ffmpeg("-f lavfi -i sine=r=16000:d=3", short := tmp_path / "short.wav")
    options = {"audio_codec": "mp2", "container_options": {"max_interleave_delta": 10_000_000}}
    mediaio.transcode(film, out := tmp_path / "out.mkv", codec="copy", audio=short, **options)
    assert_interleaved(out, 69)
    samples = sound(out)
    assert len(samples) == pytest.approx(70 * 16000, abs=0.3 * 16000)
    assert samples[: 3 * 16000].std() > 0.05 > 100 * samples[4 * 16000 :].std()


def test_no_batch_may_overtake_the_packets_that_waited_for_the_header(clip, tmp_path, monkeypatch):
    """The reader passes the lock by, and goes straight to the backlog, as soon as the file has `started`."""
    real, started = OutputFile._mux, []
    monkeypatch.setattr(OutputFile, "_mux", lambda file, *more: (started.append(file.started), real(file, *more)))
    mediaio.transcode(clip, out := tmp_path / "out.mp4", fn=lambda frames: time.sleep(0.05) or frames, **FAST)
    assert not started[0] and started[-1]
    np.testing.assert_array_equal(sound(out), sound(clip))
