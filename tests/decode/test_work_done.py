"""The planner and the scheduler, judged by the packets that they feed and the memory and threads that they hold."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from mediaio._arrays.device import HOST
from mediaio._decode import decoder_factory
from mediaio._decode.plan import divide, plan
from mediaio._decode.spreading import Allowance, spread
from mediaio._runtime import scheduler
from mediaio._runtime.fork import PerProcess
from tests import media
from tests.helpers import Pipe, barcodes, host
from tests.media import makers

PLAIN_B = "bframes=3:b-pyramid=none"


@pytest.fixture
def decoders(monkeypatch):
    """Every native decoder that is opened. Each counts the packets that it was fed."""
    opened, real = [], decoder_factory.OpenDecoder.__init__

    def record(self, *arguments):
        real(self, *arguments)
        opened.append(self.native)

    monkeypatch.setattr(decoder_factory.OpenDecoder, "__init__", record)
    return opened


def fed(decoders):
    return sum(decoder.fed for decoder in decoders)


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    makers.video(makers.x264(PLAIN_B).replace("keyint=18", "keyint=50"), count=1000)(path)
    return path


def needed(path, wanted):
    """How many packets these frames need, by ffprobe's picture types. No B-frame of these files is a reference."""
    command = ["ffprobe", "-v", "quiet", "-show_entries", "frame=pict_type", "-of", "json", path]
    types = [f["pict_type"] for f in json.loads(subprocess.run(command, capture_output=True).stdout)["frames"]]
    packets = set(wanted)
    for frame in wanted:
        first = max(i for i in range(frame + 1) if types[i] == "I")
        last = next(i for i in range(frame, len(types)) if types[i] != "B")
        packets |= {i for i in range(first, last + 1) if types[i] != "B"}
    return len(packets)


@pytest.mark.parametrize(
    "codec", [makers.x264(PLAIN_B), makers.x265("open-gop=0:b-pyramid=0"), "-c:v mpeg2video -q:v 4 -g 18 -bf 2"]
)
@pytest.mark.parametrize("extension", ["mp4", "mkv"])
def test_only_what_the_wanted_frames_depend_on_is_fed(codec, extension, decoders, tmp_path, device, many_cores):
    path = tmp_path / f"video.{extension}"
    makers.video(codec)(path)
    for wanted in ([0], [18], [13], [14, 15], [2, 40, 41, 67], list(range(75))):
        decoders.clear()
        with mediaio.VideoReader(path, device=device) as video:
            assert barcodes(video[wanted]) == wanted
        # Where GOPs are open, a run that is shared out also decodes the next one's keyframe.
        assert 0 <= fed(decoders) - needed(path, wanted) <= (4 if len(wanted) == 75 and "mpeg2" in codec else 0)


@pytest.mark.parametrize("steps", [[1], [3], [1, 4, 2]])
def test_a_rising_loop_costs_about_what_iteration_does(steps, long_file, decoders, device):
    numbers = np.cumsum(steps * 1000)
    numbers = numbers[numbers < 1000].tolist()
    with mediaio.VideoReader(long_file, device=device) as video:
        assert barcodes([host(video[i]) for i in numbers]) == numbers
    assert fed(decoders) <= 1100


def test_a_small_request_opens_one_decoder_and_no_thread(long_file, decoders, monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 16)
    monkeypatch.setattr(scheduler, "_pools", PerProcess(dict))
    threads = threading.active_count()
    with mediaio.VideoReader(long_file) as video:
        video[[3, 60]]
        assert (len(decoders), threading.active_count()) == (1, threads)
        decoders.clear()
        next(video.chunks(4))
    assert fed(decoders) < 50


def test_a_long_read_is_shared_out(long_file, decoders, device, many_cores):
    with mediaio.VideoReader(long_file, device=device) as video:
        assert [code for chunk in video.chunks(32) for code in barcodes(chunk)] == list(range(1000))
    assert fed(decoders) == 1000
    assert len(decoders) > 1 or (device == "cuda" and mediaio.cuda.capabilities().engines == 1)


def test_a_single_gop_gets_frame_threads(decoders, many_cores):
    for threads, expected in ((None, 4), (2, 2), (1, 1)):
        assert barcodes(mediaio.read_video(media.get("one_gop").path, threads=threads)) == list(range(75))
        assert decoders.pop().threads == expected


def test_idle_engines_share_a_gop(device, decoders, monkeypatch, many_cores):
    path = media.get("one_gop").path
    with mediaio.VideoReader(path, device=device) as video:
        index = video._access.track.index
        (whole,) = plan(index, np.arange(75))
        parts = divide(index, whole, 3)
        assert len(parts) > 1
        assert np.concatenate([part.frames for part in parts]).tolist() == list(range(75))
        assert len(divide(index, plan(index, np.array([3, 70]))[0], 3)) == 1
        monkeypatch.setattr("mediaio._decode.indexed_frames.plan", lambda *_: parts)
        monkeypatch.setattr("mediaio._decode.decode_job.DecodeJob._can_start", one_decoder_each)
        assert barcodes(video[:]) == list(range(75))
    assert len(decoders) == len(parts)
    assert max(decoder.fed for decoder in decoders) <= 0.8 * 75


def one_decoder_each(job, until):
    job._spare.clear()
    return bool(job._runs)


def test_breaking_out_stops_the_work_and_frees_the_budget(long_file, decoders, many_cores):
    with mediaio.VideoReader(long_file) as video:
        for i, _ in enumerate(video):
            if i == 10:
                assert HOST.budget.held > 0
                break
        assert HOST.budget.held == 0
        count = fed(decoders)
        time.sleep(0.1)
        assert fed(decoders) <= count + 4 < 300


def test_read_ahead_stays_within_one_budget_for_all_readers(long_file, many_cores, monkeypatch):
    monkeypatch.setenv("MEDIAIO_READ_AHEAD_MB", "12")
    sizes, real = [], HOST.empty
    monkeypatch.setattr(HOST, "empty", lambda shape, *rest: sizes.append(np.prod(shape)) or real(shape, *rest))
    loops, delivered, most = [mediaio.VideoReader(long_file).chunks(5) for _ in range(3)], 0, 0
    for chunks in zip(*loops, strict=True):
        assert all(barcodes(chunk) == chunk.indices.tolist() for chunk in chunks)
        delivered += sum(chunk.data.nbytes for chunk in chunks)
        most = max(most, sum(sizes) - delivered)
    assert 2 << 20 < most <= 12 << 20


def test_fewer_decoders_are_used_where_their_frames_would_not_fit(long_file):
    with mediaio.VideoReader(long_file) as video:
        runs = plan(video._access.track.index, np.arange(1000), 7)
    small, large = (
        spread(runs, pixels, 7, True, Allowance(4 << 30, 3 * pixels, 25 * pixels, 32))
        for pixels in (960 * 540, 3840 * 2160)
    )
    assert (small.width, large.width) == (7, 2)


def test_sixteen_readers_share_the_cores(long_file, many_cores, monkeypatch):
    lock, counts, real = threading.Lock(), [0, 0], decoder_factory.OpenDecoder.fill

    def fill(self, *arguments):
        with lock:
            counts[0] += 1
            counts[1] = max(counts)
        try:
            return real(self, *arguments)
        finally:
            with lock:
                counts[0] -= 1

    def read(_):
        with mediaio.VideoReader(long_file) as video:
            return barcodes(video[::37])

    monkeypatch.setattr(decoder_factory.OpenDecoder, "fill", fill)
    monkeypatch.setattr(scheduler, "_pools", PerProcess(dict))
    threads = threading.active_count()
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(read, range(16))) == [list(range(0, 1000, 37))] * 16
    assert 1 < counts[1] <= 4
    assert threading.active_count() <= threads + 4


def test_other_threads_run_while_a_run_does(long_file, monkeypatch):
    """With the switch interval this long, another thread runs only if the GIL is given up."""
    ticks, during, real, stop = [0], [], decoder_factory.OpenDecoder.fill, threading.Event()

    def fill(self, *arguments):
        before = ticks[0]
        result = real(self, *arguments)
        during.append(ticks[0] - before)
        return result

    def tick():
        while not stop.wait(0.0005):
            ticks[0] += 1

    monkeypatch.setattr(decoder_factory.OpenDecoder, "fill", fill)
    interval, thread = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(30)
    thread.start()
    try:
        mediaio.read_video(long_file, threads=1)
    finally:
        stop.set()
        sys.setswitchinterval(interval)
        thread.join()
    assert sum(during) > 0


@pytest.mark.parametrize("source", ["path", "pipe"])
def test_a_loops_memory_does_not_grow_with_the_file(source, long_file, tmp_path, monkeypatch):
    import tracemalloc

    monkeypatch.setenv("MEDIAIO_READ_AHEAD_MB", "4")
    makers.ffmpeg("-i", str(long_file), "-c", "copy", str(tmp_path / "long.mkv"))
    video = mediaio.VideoReader(long_file if source == "path" else Pipe((tmp_path / "long.mkv").read_bytes()))
    tracemalloc.start()
    try:
        assert sum(len(chunk) for chunk in video.chunks(8)) == 1000
        assert tracemalloc.get_traced_memory()[1] < 8 << 20  # of 88 MiB
    finally:
        tracemalloc.stop()
