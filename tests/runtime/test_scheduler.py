"""Who gets a core, and that nothing which happens to a job takes a worker with it."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import mediaio
from mediaio import transforms as T
from mediaio._decode.decode_job import DecodeJob
from mediaio._runtime import scheduler
from tests import media
from tests.audio.test_clips import flash_and_beep
from tests.decode.support import use_own_pools
from tests.helpers import Pipe, barcodes, open_case


@pytest.fixture(autouse=True)
def own_pools(monkeypatch):
    use_own_pools(monkeypatch)


def test_turns_to_open_do_not_overlap(monkeypatch):
    monkeypatch.setattr(sys, "getswitchinterval", lambda: 60)
    steps = []

    def work(number):
        with scheduler.turn_to_open():
            steps.append(number)
            time.sleep(0.002)
            steps.append(number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(24)))
    assert scheduler.openings().idle
    assert steps[::2] == steps[1::2]
    assert sorted(steps[::2]) == list(range(24))


def test_a_stalled_turn_holds_up_nobody():
    all_inside = threading.Barrier(4)

    def work(_):
        with scheduler.turn_to_open():
            assert not scheduler.openings().idle
            return all_inside.wait(60)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(work, range(4))) == [0, 1, 2, 3]


def stream(source):
    reader = mediaio.StreamReader(source)
    reader.add_basic_video_stream(75)
    return barcodes(next(reader.stream())[0].transpose(0, 2, 3, 1))


def transcode(source):
    found = []
    mediaio.transcode(source, Discard(), container="nut", codec="rawvideo", fn=lambda f: found.extend(barcodes(f)) or f)
    return found


class Discard:
    def write(self, data):
        return len(data)


def read(source):
    return barcodes(mediaio.read_video(source))


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("way", [read, stream, transcode])
def test_no_way_decodes_while_every_core_is_taken(way, piped):
    data, cores = media.get("vfr_mkv").path.read_bytes(), scheduler.cores()
    with ThreadPoolExecutor(1) as pool:
        with scheduler.Occupancy(cores, cores.capacity):
            result = pool.submit(way, Pipe(data) if piped else data)
            with pytest.raises(TimeoutError):
                result.result(0.3)
        assert result.result(60) == list(range(75))
    assert cores.idle


def test_pipes_and_plans_share_the_cores(monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 2)
    data = media.get("vfr_mkv").path.read_bytes()
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(transcode, [data, Pipe(data), Pipe(data), data] + [Pipe(data) for _ in range(4)]))
            == [list(range(75))] * 8
        )
    assert scheduler.cores().peak == 2


def test_a_collection_on_a_worker_may_end_the_job_that_it_is_working_on(many_cores, monkeypatch):
    held, collected = [], threading.Event()

    def collecting(job, *arguments):
        if held and threading.get_ident() != threading.main_thread().ident:
            held.clear()
            gc.collect()
            collected.set()

    monkeypatch.setattr(DecodeJob, "trace", collecting)
    monkeypatch.setattr("mediaio._runtime.tracing.is_on", lambda: True)
    with open_case("plain") as video:
        for _ in range(200):
            cycle = [video.chunks(2)]
            cycle.append(cycle)
            next(cycle[0]), next(cycle[0]), next(cycle[0])
            held.append(cycle)
            del cycle
            if collected.wait(0.05):
                break
        assert collected.is_set()
        held.clear()
        gc.collect()
        assert barcodes(video[:]) == list(range(75))
    cores, deadline = scheduler.cores(), time.monotonic() + 60
    while not cores.idle:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_pipe_takes_a_turn_as_long_as_the_run_that_it_waited_for(monkeypatch):
    """Otherwise it would get one frame for each of another reader's runs."""
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 1)
    data, done, reads = media.get("ts_plain").path.read_bytes(), threading.Event(), []

    def hog(video):
        while not done.is_set():
            reads.append(len(video[:]))

    with open_case("one_gop", transforms=T.Resize(600)) as video, ThreadPoolExecutor(1) as pool:
        pool.submit(hog, video)
        while not reads:
            time.sleep(0.01)
        try:
            assert barcodes(mediaio.read_video(Pipe(data))) == list(range(75))
        finally:
            done.set()
    assert len(reads) < 20


@pytest.mark.parametrize("caller", ["fn", "sampler", "audio fn"])
def test_a_loaders_callers_code_may_read_while_it_has_every_core(caller, monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 1)
    path, inside, seen = media.get("plain").path, [], []

    def other():
        inside.append(None)
        (frames,) = mediaio.read_many([path], mediaio.samplers.Indices(3))
        seen.append((len(inside), *barcodes(frames), *barcodes(mediaio.VideoReader(path)[5:6])))
        inside.pop()

    class Reading(mediaio.samplers.Sampler):
        def indices(self, timeline, rng):
            return other() or [0]

    def fn(clip, rng):
        return other() or clip

    def load():
        options = {"batch_size": 3, "on_failure": "raise", "fn": None if caller == "sampler" else fn}
        if caller == "audio fn":
            return list(mediaio.AudioLoader([flash_and_beep("flac.mkv")] * 3, sample_rate=8000, **options))
        sampler = Reading() if caller == "sampler" else mediaio.samplers.Indices(0)
        return list(mediaio.ClipLoader([path] * 3, sampler, **options))

    (thread := threading.Thread(target=load, daemon=True)).start()
    thread.join(60)
    assert seen == [(1, 3, 5)] * 3
