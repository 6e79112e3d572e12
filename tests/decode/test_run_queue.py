"""Planned runs are read, checked, decoded and converted without Python."""

import ctypes
import sys
import threading

import numpy as np
import pytest

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio._arrays.device import HOST
from mediaio._decode.backends.software_backend import software_cache
from tests import media
from tests.decode.support import Engines
from tests.helpers import barcodes, host, open_case
from tests.media import damage, makers


@pytest.fixture(scope="module")
def short_gops(tmp_path_factory):
    path = tmp_path_factory.mktemp("robot") / "short.mp4"
    makers.video(makers.x264("keyint=2:bframes=0"), count=1000)(path)
    return path


def python_calls(work):
    """On all threads, as `sys.setprofile` sees them."""
    counts = [0]

    def count(frame, event, argument):
        counts[0] += event in ("call", "c_call")

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return counts[0]


def test_a_random_request_takes_few_python_calls(short_gops, device, many_cores):
    numbers, found = np.random.default_rng(0).permutation(1000)[:256], []
    with mediaio.VideoReader(short_gops, device=device) as video:
        video[numbers]
        assert python_calls(lambda: found.append(video.frames(numbers))) <= 5 * 256
    assert barcodes(found[0]) == numbers.tolist()


@pytest.mark.parametrize(
    ("device", "batch_size"), [("cpu", 1), ("cpu", 32), pytest.param("cuda", 32, marks=pytest.mark.cuda)]
)
def test_a_loaders_clip_takes_few_python_calls(batch_size, device, many_cores):
    how = {"transforms": [T.RandomResizedCrop(224)], "batch_size": batch_size, "shuffle": True, "device": device}
    loader = mediaio.ClipLoader([media.get("plain").path] * 128, samplers.RandomClips(16, 2), **how)
    list(loader)
    assert python_calls(lambda: sum(len(batch) for batch in loader)) <= 300 * 128


def test_workers_finish_a_request_while_another_thread_keeps_the_gil(short_gops, device, many_cores):
    numbers, sleep = np.arange(1, 1000, 7), ctypes.PyDLL(None).usleep
    with mediaio.VideoReader(short_gops, device=device, transforms=[T.Resize(100)]) as video:
        access = video._access
        conversion, interval = access.conversions.draw(None), sys.getswitchinterval()
        data, addresses = conversion.allocate(access.video.device, len(numbers), "test")
        for _ in range(5):  # New workers and decoders need it once.
            video[numbers]
        sys.setswitchinterval(1000)
        try:
            job = access.video.frames._job(access.track.index, numbers, conversion)[0]
            job.supply([(data, addresses)], None)
            job.queue.add([])
            for _ in range(3000):
                if job.is_finished:
                    break
                sleep(10_000)
            assert job.is_finished
        finally:
            sys.setswitchinterval(interval)
            job.cancel(wait=True)
    assert barcodes(data) == numbers.tolist()


@pytest.mark.filterwarnings("ignore::mediaio.MediaWarning")
@pytest.mark.parametrize("name", [*media.CASES, *damage.DAMAGED])
@pytest.mark.one_in(6)
def test_a_decoder_that_flows_from_run_to_run_gives_the_same_frames(name, monkeypatch):
    data = damage.spoiled(*damage.DAMAGED[name]) if name in damage.DAMAGED else media.get(name).path.read_bytes()
    with mediaio.VideoReader(data, on_error="repeat") as video:
        numbers = np.arange(len(video))[np.arange(len(video)) % 18 < 5][::2]
        expected = video.frames(numbers)
    Engines(1).install(monkeypatch)
    with mediaio.VideoReader(data, on_error="repeat") as video:
        found = video.frames(numbers)
    assert found.damaged.tolist() == expected.damaged.tolist()
    np.testing.assert_array_equal(found.data[~found.damaged], expected.data[~found.damaged])


def test_flowing_spares_a_start_for_each_run(short_gops, monkeypatch):
    cache, numbers = Engines(1).install(monkeypatch).cache(), np.arange(0, 1000, 10)
    assert barcodes(mediaio.VideoReader(short_gops)[numbers]) == numbers.tolist()
    assert cache.counts()["packets"] == 100 and cache.counts()["reused"] <= 2


def test_a_decoder_forgets_one_files_encoder_before_the_next(tmp_path):
    """Both files have the same parameter sets, and only one names the x264 whose bug must be copied."""
    old = media.get("old_x264").path.read_bytes()
    files = [old, old.replace(b"x264 - core", b"y264 - core")]
    expected = [mediaio.read_video(data).data[20] for data in files]
    assert not np.array_equal(*expected)
    readers = [mediaio.VideoReader(data) for data in files]
    for which in (0, 1, 0, 1):
        np.testing.assert_array_equal(readers[which][20], expected[which])


def test_software_decoders_stay_warm_only_for_open_readers_and_within_bounds():
    cache = software_cache(HOST)
    cache.clear()
    readers = [open_case("av1_webm" if n % 2 else "vp9_altref", threads=1) for n in range(100)]
    assert all(barcodes([host(video[30])]) == [30] for video in readers)
    assert 0 < cache.counts()["decoders"] <= 64
    readers.pop().close()
    readers.clear()
    assert (cache.counts()["decoders"], cache.counts()["bytes"]) == (0, 0)
