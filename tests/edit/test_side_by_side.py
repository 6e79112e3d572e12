"""Stretches that are encoded side by side make as good a file as one encoder does."""

import os
import threading

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from mediaio._decode.decode_job import DecodeJob
from mediaio._write.video_encoder import VideoEncoder
from tests.decode.support import Engines
from tests.edit.support import audio_hashes, ffmpeg, frame_times, heavy

SHRINK = {"transforms": [T.Resize(48)], "options": {"preset": "veryfast"}}


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    inputs = "-f lavfi -i testsrc2=s=128x96:r=30000/1001 -f lavfi -i sine=r=8000"
    ffmpeg(inputs, "-t 121 -preset ultrafast -bf 2 -g 60 -crf 18 -pix_fmt yuv420p", path)
    return path


@pytest.fixture
def encoders(monkeypatch):
    """Pretends that there are 16 cores, and notes the threads that encode."""
    threads, real = set(), VideoEncoder.write
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 16)
    monkeypatch.setattr(VideoEncoder, "write", lambda *given: (threads.add(threading.current_thread()), real(*given)))
    return threads


def psnr(path, reference):
    luma = np.frombuffer(ffmpeg("-i", path, "-fps_mode passthrough -pix_fmt gray -f rawvideo -"), np.uint8)
    return 10 * np.log10(255**2 / np.mean((luma.astype(np.float32) - reference) ** 2))


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("mp4", SHRINK),
        heavy("ts", {"filter": "scale=64:48", "keyframe_interval": 2, "options": {"preset": "veryfast"}}),
        heavy("mkv", {"codec": "hevc", **SHRINK}),
        heavy("mp4", {"codec": "vp9", "crf": 30, "transforms": [T.Resize(48)], "options": {"cpu-used": 8}}),
    ],
)
@pytest.mark.one_in(2)
def test_the_file_is_as_small_and_as_good_and_has_the_same_times(long, tmp_path, encoders, name, how, device):
    one, several = tmp_path / f"one.{name}", tmp_path / f"several.{name}"
    mediaio.transcode(long, one, threads=1, device=device, **how)
    assert len(encoders) == 1
    result = mediaio.transcode(long, several, device=device, **how)
    assert (len(encoders), result.streams[0], result.frames) >= (4, "encode", len(frame_times(long)))
    assert frame_times(several) == frame_times(one)
    assert audio_hashes(several) == audio_hashes(one)
    assert several.stat().st_size == pytest.approx(one.stat().st_size, rel=0.03)
    small = np.frombuffer(ffmpeg("-i", long, "-s 64x48 -fps_mode passthrough -pix_fmt gray -f rawvideo -"), np.uint8)
    assert psnr(several, small) == pytest.approx(psnr(one, small), abs=0.1)


@pytest.mark.heavy
def test_the_decoders_of_long_gops_all_find_slots(long, tmp_path, encoders, monkeypatch):
    slots, real = [], DecodeJob.admit

    def admit(job, hardware, width, threads):
        slots.append(width * ((threads + 1) // 2))
        real(job, hardware, width, threads)

    monkeypatch.setattr(DecodeJob, "admit", admit)
    monkeypatch.setattr("mediaio._decode.spreading._PIXELS_PER_DECODER", 1)
    mediaio.transcode(long, tmp_path / "out.mp4", transforms=[T.Resize(16)], options={"preset": "ultrafast"})
    assert slots == [5, 5, 5]


@pytest.mark.parametrize(("engines", "each"), [(7, 2), (1, 1)])
@pytest.mark.one_in(2)
def test_stretches_divide_the_engines(long, tmp_path, encoders, monkeypatch, engines, each):
    Engines(engines).install(monkeypatch)
    widths, real = [], DecodeJob.admit
    monkeypatch.setattr(DecodeJob, "admit", lambda job, *given: (widths.append(given[:2]), real(job, *given)))
    monkeypatch.setattr("mediaio._decode.spreading._PIXELS_PER_DECODER", 1)
    monkeypatch.setattr("mediaio._edit.side_by_side._LONG_GOP", 1000)
    mediaio.transcode(long, tmp_path / "out.mp4", transforms=[T.Resize(16)], options={"preset": "ultrafast"})
    assert widths == [(True, each)] * 3


def test_a_failure_ends_every_encoder(long, tmp_path, encoders, monkeypatch):
    def cancel(progress):
        if len(encoders) > 1:
            raise KeyboardInterrupt

    monkeypatch.setattr("mediaio._edit.progress._INTERVAL", 0)
    with pytest.raises(KeyboardInterrupt):
        mediaio.transcode(long, tmp_path / "out.mp4", progress=cancel, **SHRINK)
    assert not any(thread.is_alive() for thread in encoders)
    assert "out.mp4" not in os.listdir(tmp_path)
