"""Many threads doing the same thing at the same moment. The races are real in free-threaded Python."""

import json
import os
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mediaio
import mediaio_ext
from mediaio import samplers
from mediaio import transforms as T
from mediaio._arrays import host_memory
from mediaio._runtime.memory_budget import Budget
from mediaio_ext.decode.decoder_cache import DecoderCache, Owner
from mediaio_ext.io.bytestream import FileBytes
from tests import media
from tests.helpers import FREE_THREADED, Pipe, barcodes, open_case
from tests.servers import WebServer

THREADS = 4
# With the GIL, more rounds would find little more.
ROUNDS = int(os.getenv("MEDIAIO_STRESS_ROUNDS", 20 if FREE_THREADED else 1))


@pytest.fixture(autouse=True)
def frequent_switches(many_cores):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(*calls):
    """Their results. One call is made on each of the threads."""
    calls = calls * THREADS if len(calls) == 1 else calls
    start = threading.Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(lambda call=call: (start.wait(), call())[1]) for call in calls]
    return [future.result() for future in futures]


def run(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.skipif(not FREE_THREADED, reason="needs free-threaded Python")
def test_no_module_turns_the_gil_on():
    paths = Path(mediaio_ext.__file__).parent.glob(f"*/*{sysconfig.get_config_var('EXT_SUFFIX')}")
    names = [f"mediaio_ext.{path.parent.name}.{path.name.partition('.')[0]}" for path in paths]
    assert "mediaio_ext.core.scheduler" in names
    assert run(f"import sys, {', '.join(names)}; from mediaio import *; print(sys._is_gil_enabled())") == "False\n"


def test_the_first_uses_in_a_process():
    program = """
import io, json, sys, threading, numpy, mediaio
path, start, found = sys.argv[1], threading.Barrier(4), {}
def copy():
    mediaio.transcode(path, out := io.BytesIO(), container="nut", codec="copy")
    return len(mediaio.VideoReader(out.getvalue()))
uses = {
    "reader": lambda: len(mediaio.VideoReader(path)[::25]),
    "loader": lambda: len(list(mediaio.ClipLoader([path] * 3, mediaio.samplers.Uniform(2)))),
    "filter": lambda: len(mediaio.FilterGraph("hflip")(numpy.zeros((3, 8, 8, 3), "u1"))),
    "copy": copy,
}
threads = [threading.Thread(target=lambda n=n: (start.wait(), found.update({n: uses[n]()}))) for n in uses]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(json.dumps(found))
"""
    for _ in range(-(-ROUNDS // 8)):
        found = json.loads(run(program, media.get("plain").path))
        assert found == {"reader": 3, "loader": 3, "filter": 3, "copy": 75}


def test_a_source_that_all_close_is_closed_and_gives_up_its_descriptor():
    for _ in range(ROUNDS):
        before = len(os.listdir("/proc/self/fd"))
        sources = [FileBytes(OSError, os.open(os.devnull, os.O_RDONLY), 0, 0) for _ in range(100)]
        arrived = [[] for _ in sources]

        def close(sources=sources, arrived=arrived):
            for source, present in zip(sources, arrived, strict=True):
                present.append(None)
                # A barrier wakes its threads too far apart.
                next((None for _ in range(2000 * FREE_THREADED) if len(present) == 2), None)
                source.close()

        together(close, close)
        assert all(source.closed for source in sources)
        assert len(os.listdir("/proc/self/fd")) <= before


def test_serial_numbers_are_never_shared():
    """A decoder or a sink that saw a number twice would go on with another stream's state."""
    count = 5000 * ROUNDS
    assert len(np.unique(together(lambda: [Owner().number for _ in range(count)]))) == THREADS * count


def test_an_owner_takes_caches_from_all():
    caches = [DecoderCache(None, 1, 1) for _ in range(50)]
    for _ in range(5 * ROUNDS):
        owner = Owner()
        assert together(lambda owner=owner: [(owner.use(cache), owner.close())[0] for cache in caches])[0] == caches


def test_no_two_arrays_get_the_same_memory():
    def allocate():
        mark = threading.get_native_id()
        for _ in range(50 * ROUNDS):
            arrays = [host_memory.empty((2 << 20,), np.dtype(np.int32)) for _ in range(2)]
            arrays[0][0], arrays[1][0] = mark, -mark
            host_memory.keep_more(mark, 1)
            host_memory.keep_more(mark, 0)
            assert (arrays[0][0], arrays[1][0]) == (mark, -mark)

    together(allocate)


def test_a_budget_adds_up():
    def spend():
        for _ in range(200 * ROUNDS):
            if budget.draw(account := object(), 10):
                assert 10 <= budget.held <= 25
                budget.repay(account, 10)

    budget = Budget(lambda: 25)
    together(spend)
    assert budget.held == 0


def test_readers_that_are_opened_together_each_get_their_own_frames():
    """They share decoders, sinks and tables through the caches."""

    def read(name, flip):
        for _ in range(2 * ROUNDS):
            with open_case(name, transforms=[T.RandomHorizontalFlip(flip)]) as video:
                frames = video[[40, 3]]
            assert barcodes(frames[:, :, ::-1] if flip else frames) == [40, 3]

    cases = [("plain", 0), ("plain", 1), ("ts_plain", 0), ("vfr_mkv", 1)]
    assert all(media.get(name).barcodes[40] == 40 for name, _ in cases)
    together(*(lambda case=case: read(*case) for case in cases))


@pytest.mark.parametrize("name", ["plain", "ts_plain"])
def test_what_a_reader_works_out_on_first_use(name):
    def ask(video):
        return video.info, video.keyframes.tolist(), video.packets.tobytes(), barcodes(video.frames_at([0.5, 2]))

    with open_case(name) as video:
        alone = ask(video)
    for _ in range(ROUNDS):
        with open_case(name) as video:
            assert together(lambda video=video: ask(video)) == [alone] * THREADS


@pytest.mark.parametrize("kind", ["file", "bytes", "pipe", "http"])
def test_closing_from_two_threads_while_others_read(kind):
    def read(video, reached, at):
        try:
            for number, frame in enumerate(video):
                assert media.read_barcode(frame) == number
                if number == at:
                    reached.set()
        except mediaio.ClosedError:
            pass
        finally:
            reached.set()

    data = (path := media.get("ts_plain").path).read_bytes()
    with WebServer({"a.ts": data}) as server:
        for at in range(3 * ROUNDS):
            source = {"file": path, "bytes": data, "pipe": Pipe(data), "http": server.url("a.ts")}[kind]
            video, reached = mediaio.VideoReader(source), threading.Event()
            readers = [lambda state=(video, reached, at % 20): read(*state)] * (1 if kind == "pipe" else 2)
            together(*readers, *[lambda video=video, reached=reached: (reached.wait(), video.close())] * 2)
            with pytest.raises(mediaio.ClosedError):
                video.info  # noqa: B018


def test_loops_over_one_loader_are_all_counted():
    def loop():
        for batch in loader:
            assert [barcodes(clip) for clip in batch.video.data] == batch.video.indices.tolist()
            assert (stats := loader.stats).frames == 2 * stats.clips

    sources = [media.get("plain").path, media.get("ts_plain").path] * 2 * ROUNDS
    loader = mediaio.ClipLoader(sources, samplers.Indices([0, 1]), batch_size=2, fn=lambda clip, _: clip.data)
    together(loop)
    assert (loader.stats.clips, loader.stats.frames) == (THREADS * len(sources), 2 * THREADS * len(sources))


def test_closing_a_loader_while_others_loop():
    def loop(begun):
        with pytest.raises(mediaio.ClosedError):
            for batch in loader:
                assert barcodes(batch.video.data[0]) == [0, 1]
                if begun is not None:
                    begun, _ = None, begun.wait()

    loader = mediaio.ClipLoader([media.get("plain").path] * 10**5, samplers.Indices([0, 1]))
    for _ in range(ROUNDS):
        begun = threading.Barrier(4, timeout=60)
        together(*[lambda begun=begun: loop(begun)] * 2, *[lambda begun=begun: (begun.wait(), loader.close())] * 2)


def test_a_writer_that_all_write_to_and_close_keeps_what_it_took(tmp_path):
    def write(out, stream):
        taken = 0
        try:
            for _ in range(3):
                stream.write(np.zeros((1, 16, 16, 3), np.uint8))
                taken += 1
        except mediaio.ClosedError:
            pass
        out.close()
        assert path.exists()
        return taken

    path = tmp_path / "a.mkv"
    for _ in range(3 * ROUNDS):
        stream = (out := mediaio.Writer(path)).add_video(10, codec="ffv1")
        taken = together(lambda state=(out, stream): write(*state))
        assert len(mediaio.read_video(path).data) == sum(taken)
        path.unlink()


def test_pushes_into_one_filter_graph_take_turns():
    frame, graph, count = np.arange(192, dtype=np.uint8).reshape(1, 8, 8, 3), mediaio.FilterGraph("hflip"), 10 * ROUNDS
    pieces = together(lambda: np.concatenate([graph.push(frame) for _ in range(count)]))
    flipped = np.concatenate([*pieces, graph.flush()])
    np.testing.assert_array_equal(flipped, frame[:, :, ::-1].repeat(THREADS * count, 0))
