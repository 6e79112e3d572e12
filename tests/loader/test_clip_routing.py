"""Which clips go to cores and which to engines. libavcodec stands in for NVDEC."""

import numpy as np
import pytest

import mediaio
from mediaio import ClipLoader, samplers
from mediaio import transforms as T
from mediaio._decode.decode_job import DecodeJob
from mediaio._loader import clip_routing
from mediaio._loader.clip_routing import Pace, Work
from mediaio._runtime import scheduler
from tests import media
from tests.decode.support import Engines, use_own_pools
from tests.loader.support import fingerprint

RANDOM = {"sampler": samplers.RandomClips(3, 2), "transforms": [T.RandomResizedCrop(24)], "batch_size": 4}


@pytest.fixture
def engine(monkeypatch, many_cores):
    monkeypatch.setattr(Pace, "record", lambda *_: None)
    return lambda: use_own_pools(monkeypatch) or Engines(1).install(monkeypatch)


def share_of_engines(sources, **options):
    loader = ClipLoader(sources, **RANDOM | options, on_failure="raise")
    return fingerprint(loader), loader.stats.decoders["nvdec"]


def test_batches_are_the_same_whoever_decodes(clips, engine, monkeypatch):
    expected, _ = share_of_engines(clips * 12)
    engine()
    monkeypatch.setattr(clip_routing, "_ENGINE_PACKET", 1.0)
    found, share = share_of_engines(clips * 12)
    assert found == expected and 0 < share < 1
    assert scheduler.cores().peak <= 3  # one is left to feed the engine


def test_cores_take_no_clip_that_they_would_hold_up(clips, engine, monkeypatch):
    engine()
    monkeypatch.setattr(clip_routing, "_CORE_PACKET", 10.0)
    assert share_of_engines(clips * 12)[1] == 1


def test_the_only_core_is_left_to_feed_the_engines(clips, engine, monkeypatch):
    engine()
    monkeypatch.setattr(clip_routing, "_ENGINE_PACKET", 1.0)
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 1)
    assert share_of_engines(clips * 6)[1] == 1


def test_what_only_one_kind_can_take_goes_to_it(clips, engine, monkeypatch):
    monkeypatch.setattr(engine(), "obstacle", lambda codec, _: "no" if codec == "h264" else None)
    monkeypatch.setattr(clip_routing, "_ENGINE_PACKET", 1.0)
    assert share_of_engines([media.get("dvd_ps").path] * 12)[1] == 1
    assert share_of_engines(clips)[1] == 0
    assert share_of_engines([media.get("dvd_ps").path] * 4, decoder="software")[1] == 0


def test_a_few_large_clips_share_all_the_cores(many_cores, monkeypatch):
    allowed, admit = [], DecodeJob.admit
    monkeypatch.setattr(DecodeJob, "admit", lambda job, *a, **k: allowed.append(a[1] * a[2]) or admit(job, *a, **k))
    path = media.get("plain").path
    (batch,) = ClipLoader([path] * 2, samplers.All(), batch_size=2)
    assert allowed == [2, 2]
    np.testing.assert_array_equal(batch.video.data[1], mediaio.read_video(path).data)


def test_a_pace_follows_what_is_usual_and_not_an_outlier():
    pace, work, other = Pace(hardware=False), Work("small", (0.01, 1)), Work("large", (0.1, 1))
    for _ in range(40):
        pace.record(work, 0.03)
    assert pace.seconds(work) == pytest.approx(0.03, rel=0.01)
    assert pace.seconds(other) == pytest.approx(0.3, rel=0.1)
    pace.record(work, 50)
    assert pace.seconds(work) < 0.035
