"""The planner and the scheduler, judged by the packets that they feed and the memory and threads that they hold."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from mediaio._arrays.device import HOST
from mediaio._decode.backends.software_backend import software_cache
from mediaio._decode.decode_job import DecodeJob
from mediaio._decode.spreading import Allowance, spread
from mediaio._runtime import scheduler
from tests import media
from tests.decode.support import Engines, packets_fed, system_threads, use_own_pools
from tests.helpers import Pipe, barcodes, host
from tests.media import makers

PLAIN_B = "bframes=3:b-pyramid=none"


@pytest.fixture
def spreads(monkeypatch):
    """The width and the threads of each job."""
    seen, real = [], DecodeJob.admit
    monkeypatch.setattr(DecodeJob, "admit", lambda job, *how: seen.append(how[1:]) or real(job, *how))
    return seen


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
@pytest.mark.one_in(3)
def test_only_what_the_wanted_frames_depend_on_is_fed(codec, extension, tmp_path, device, many_cores):
    path = tmp_path / f"video.{extension}"
    makers.video(codec)(path)
    for wanted in ([0], [18], [13], [14, 15], [2, 40, 41, 67], list(range(75))):
        before = packets_fed(device)
        with mediaio.VideoReader(path, device=device) as video:
            assert barcodes(video[wanted]) == wanted
        # Where GOPs are open, a run that is shared out also decodes the next one's keyframe.
        surplus = packets_fed(device) - before - needed(path, wanted)
        assert 0 <= surplus <= (4 if len(wanted) == 75 and "mpeg2" in codec else 0)


@pytest.mark.parametrize("steps", [[1], [3], [1, 4, 2]])
def test_a_rising_loop_costs_about_what_iteration_does(steps, long_file, device):
    before = packets_fed(device)
    numbers = np.cumsum(steps * 1000)
    numbers = numbers[numbers < 1000].tolist()
    with mediaio.VideoReader(long_file, device=device) as video:
        assert barcodes([host(video[i]) for i in numbers]) == numbers
    assert packets_fed(device) - before <= 1100


def test_a_small_request_takes_one_decoder_and_no_thread(long_file, spreads, monkeypatch):
    monkeypatch.setattr("mediaio._runtime.machine.cores", lambda: 16)
    use_own_pools(monkeypatch)
    threads = system_threads()
    with mediaio.VideoReader(long_file) as video:
        video[[3, 60]]
        assert spreads == [(1, 1)] and system_threads() <= threads
        before = packets_fed()
        next(video.chunks(4))
    assert packets_fed() - before < 50


def test_a_long_read_is_shared_out(long_file, spreads, device, many_cores):
    before = packets_fed(device)
    with mediaio.VideoReader(long_file, device=device) as video:
        assert [code for chunk in video.chunks(32) for code in barcodes(chunk)] == list(range(1000))
    assert packets_fed(device) - before == 1000
    assert spreads[0][0] > 1 or (device == "cuda" and mediaio.cuda.capabilities().engines == 1)


def test_a_single_gop_gets_frame_threads(many_cores):
    for threads, expected in ((None, 4), (2, 2), (1, 0)):
        with mediaio.VideoReader(media.get("one_gop").path, threads=threads) as video:
            assert barcodes(video[:]) == list(range(75))
            during = system_threads()
        assert during - system_threads() in (expected, expected - 1)  # The system may list one that has just ended.


def test_idle_engines_share_a_gop(device, spreads, monkeypatch, many_cores):
    engines = Engines(3).install(monkeypatch) if device == "cpu" else None
    monkeypatch.setattr("mediaio._decode.indexed_frames._WORTH_DIVIDING", 1)
    before = 0 if engines else packets_fed(device)
    with mediaio.VideoReader(media.get("one_gop").path, device=device) as video:
        assert barcodes(video[:]) == list(range(75))
        fed = engines.cache().counts()["packets"] if engines else packets_fed(device) - before
        assert barcodes(video[[70, 3]]) == [70, 3]
    assert spreads[0][0] > 1 and spreads[1][0] == 1
    assert 75 < fed <= 0.8 * 75 * spreads[0][0]


def test_breaking_out_stops_the_work_and_frees_the_budget(long_file, many_cores):
    before, in_use = packets_fed(), software_cache(HOST).counts()["in_use"]
    with mediaio.VideoReader(long_file) as video:
        for i, _ in enumerate(video):
            if i == 10:
                assert HOST.budget.held > 0
                break
        assert HOST.budget.held == 0
        while not scheduler.cores().idle or software_cache(HOST).counts()["in_use"] > in_use:
            time.sleep(0.001)
        assert 10 < packets_fed() - before < 300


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
        runs = (track := video._access.track).table(track.index).plan(np.arange(1000), 7)
    small, large = (
        spread(runs, pixels, 7, True, Allowance(4 << 30, 3 * pixels, 25 * pixels, 32))
        for pixels in (960 * 540, 3840 * 2160)
    )
    assert (small.width, large.width) == (7, 2)


def test_sixteen_readers_share_the_cores(long_file, many_cores, monkeypatch):
    def read(_):
        with mediaio.VideoReader(long_file) as video:
            return barcodes(video[::37])

    use_own_pools(monkeypatch)
    threads = system_threads()
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(read, range(16))) == [list(range(0, 1000, 37))] * 16
    assert 1 < scheduler.cores().peak <= 4
    time.sleep(0.05)
    assert system_threads() <= threads + 4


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
