"""Sources that fail, loops that end early, and the limits on cores and memory."""

import gc
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest

import mediaio
from mediaio import ClipLoader, samplers
from mediaio import transforms as T
from mediaio._arrays import host_memory
from mediaio._arrays.device import HOST
from mediaio._runtime import scheduler
from tests import media
from tests.decode.support import use_own_pools
from tests.helpers import FREE_THREADED
from tests.loader.support import FILES, FRAMES, Counted, check_barcodes, fingerprint, real
from tests.read.test_damage import spoiled
from tests.runtime.test_processes import in_child
from tests.servers import WebServer

TWO = samplers.Uniform(2)


def test_failed_sources_are_recorded_and_replaced(clips, device, caplog):
    with WebServer({"a.mp4": clips[0].read_bytes()}) as server:
        server.stall_at = 100
        bad = {1: "absent.mp4", 2: b"not a video" * 9, 5: server.url("a.mp4", "me:secret"), 6: spoiled("plain", 74, 0)}
        sources = [bad.get(i, clip) for i, clip in enumerate(clips)]
        loader = ClipLoader(sources, TWO, batch_size=5, timeout=0.3, device=device)
        batches = list(loader)
        again = ClipLoader(sources, TWO, batch_size=5, timeout=0.3, device=device, workers=1, prefetch=1)
        assert fingerprint(batches) == fingerprint(again)
    assert [i for i in range(FILES) if batches[i // 5].padded[i % 5]] == list(bad)
    assert real(batches) == [0, 3, 4, 7, 8, 9]
    for batch in batches:
        check_barcodes(batch)
    assert {failure.index: type(failure.error) for failure in loader.failures} == {
        1: mediaio.SourceNotFoundError, 2: mediaio.FormatError, 5: mediaio.SourceTimeoutError, 6: mediaio.DecodeError,
    }  # fmt: skip
    assert "absent.mp4" in caplog.text
    assert "secret" not in caplog.text + repr(loader.failures)


def test_the_shape_of_a_source_that_fails_does_not_count(clips, device):
    (batch,) = ClipLoader([spoiled("plain", 70, 0), *clips[1:4]], samplers.All(), batch_size=4, device=device)
    assert batch.padded.tolist() == [True, False, False, False]
    check_barcodes(batch)


def test_raising_stops_at_the_first(clips, threads_end):
    seen = []
    with pytest.raises(FileNotFoundError, match="first"):
        for batch in ClipLoader([*clips[:5], "first.mp4", "second.mp4"], TWO, batch_size=2, on_failure="raise"):
            seen += real([batch])
    assert seen == [0, 1, 2, 3]
    threads_end()


@pytest.mark.parametrize(("good", "bad"), [(0, 1), (0, 5), (1, 30), (0, 100_000), (10, 1000)])
def test_it_gives_up_if_nearly_everything_fails(clips, good, bad):
    loader = ClipLoader(clips[:good] + ["absent.mp4"] * bad, samplers.Uniform(1), batch_size=4, shuffle=True)
    with pytest.raises(mediaio.SourceError, match=r"Nearly every source fails.*absent\.mp4"):
        list(loader)
    assert loader.failures


def test_a_bad_stretch_is_no_reason_to_give_up(clips):
    loader = ClipLoader(["absent.mp4"] * 80 + clips * 3, samplers.Uniform(1), batch_size=10)
    assert real(loader) == list(range(80, 110))
    assert len(loader.failures) == 80


def test_a_silent_server_is_not_tried_for_every_stand_in(clips):
    with WebServer({"a.mp4": clips[0].read_bytes()}) as server:
        server.stall_at = 0
        with pytest.raises(mediaio.SourceError, match="SourceTimeoutError"):
            list(ClipLoader([server.url("a.mp4")] * 1000, TWO, timeout=0.1, workers=1))
        assert len(server.requests) < 100


@pytest.mark.parametrize("how", ["break", "raise", "close"])
def test_leaving_stops_everything_even_a_stalled_source(clips, device, threads_end, tmp_path, how):
    os.mkfifo(silent := tmp_path / "fifo")
    writer = os.open(silent, os.O_RDWR)
    loader = ClipLoader([clips[0], silent, *clips * 9], TWO, timeout=None, device=device)
    closer = threading.Timer(0.05, loader.close)
    try:
        for _ in loader:
            if how == "break":
                break
            if how == "raise":
                raise KeyError
            closer.start()
    except (KeyError, mediaio.ClosedError):
        assert how != "break"
    if how == "close":
        closer.join()  # The loop ends as soon as closing starts.
    threads_end()
    os.close(writer)
    opened = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    assert not {*map(str, clips), str(silent)} & set(opened)
    assert not loader.failures and not HOST.budget.held


@pytest.mark.parametrize("how", ["exit", "interrupt"])
def test_the_process_can_end_in_mid_loop(clips, device, how):
    script = f"""
import mediaio
loop = iter(mediaio.ClipLoader([{str(clips[0])!r}] * 10**6, mediaio.samplers.All(), batch_size=4, device={device!r}))
next(loop)
print(flush=True)
if {how == "interrupt"}:
    for batch in loop:
        pass
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        if how == "interrupt":
            child.send_signal(signal.SIGINT)
        try:
            said = child.communicate(timeout=60)[1].decode()
        finally:
            child.kill()
    assert child.returncode == (0 if how == "exit" else -signal.SIGINT), said
    assert said.strip().endswith("KeyboardInterrupt") if how == "interrupt" else not said


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_with_the_loop(clips):
    loop = iter(ClipLoader(clips, TWO, batch_size=2))
    next(loop)
    assert in_child(lambda: fingerprint(loop)) == fingerprint(loop)


@pytest.mark.parametrize("workers", [1, 3])
def test_workers_caps_the_decoders_at_work(clips, many_cores, monkeypatch, workers):
    use_own_pools(monkeypatch)
    list(ClipLoader(clips * 4, TWO, transforms=T.Resize(900), batch_size=4, workers=workers))
    assert scheduler.cores().peak == workers


def test_large_batches_are_loaded_less_far_ahead_and_none_is_kept(clips, monkeypatch):
    monkeypatch.setenv("MEDIAIO_READ_AHEAD_MB", "3")  # two of these batches, beyond the two that are always loaded
    arrays, empty = [], HOST.empty
    monkeypatch.setattr(HOST, "empty", lambda *a: arrays.append(weakref.ref(array := empty(*a))) or array)
    gc.disable()
    try:
        for _ in ClipLoader(Counted(clips, 14), samplers.All()):
            time.sleep(0.02)
            # Without the GIL, an array that another thread drops is freed when the one that made it next runs.
            assert sum(array() is not None for array in arrays) <= 5 + FREE_THREADED
    finally:
        gc.enable()


def test_a_large_batchs_memory_serves_later_ones_until_the_loop_ends(clips, monkeypatch):
    monkeypatch.setattr(host_memory, "_SMALLEST", 1 << 20)
    monkeypatch.setattr(host_memory, "MOST_KEPT", 2 << 20)
    mapped, new = [], host_memory.mmap.mmap
    monkeypatch.setattr(host_memory.mmap, "mmap", lambda *how: mapped.append(how) or new(*how))
    for batch in ClipLoader(Counted(clips, 40), samplers.All(), batch_size=2, prefetch=2):
        check_barcodes(batch, lambda index: index % FILES)
    # Without the GIL, two may be freed at once, of which one is kept.
    assert 0 < len(mapped) < (20 if FREE_THREADED else 10) and not host_memory._kept


class Chosen(samplers.Sampler):
    def __init__(self, choose):
        self.choose = choose

    def indices(self, timeline, rng):
        return np.array(self.choose(timeline), np.int64)


def test_a_sampler_may_choose_nothing(clips):
    (batch,) = ClipLoader(clips[:2], Chosen(lambda _: []), batch_size=2)
    assert batch.video.data.shape == (2, 0, 160, 192, 3)


def test_a_sampler_that_is_stuck_holds_up_no_other_batch(clips, many_cores):
    released = threading.Event()
    sampler = Chosen(lambda timeline: [0] if len(timeline) == FRAMES or released.wait(60) else [])
    try:
        loop = iter(ClipLoader([*clips[:2], media.get("plain").path], sampler, batch_size=2, workers=2))
        assert real([next(loop)]) == [0, 1]
    finally:
        released.set()
    assert real(loop) == [2]


def test_a_path_that_fails_to_name_its_file_is_one_failure(clips):
    class Download:
        def __fspath__(self):
            raise RuntimeError("no connection")

    loader = ClipLoader([clips[0], Download(), "a\0b.mp4", "\ud800.mp4", clips[0].parent, clips[1]], TWO)
    assert real(loader) == [0, 5]
    assert sorted(failure.index for failure in loader.failures) == [1, 2, 3, 4]


def test_workers_caps_scans_and_decoders_together(many_cores, monkeypatch):
    use_own_pools(monkeypatch)
    list(ClipLoader([media.get("ts_plain").path] * 12, TWO, batch_size=4, workers=2))
    assert scheduler.cores().peak == 2


def test_workers_caps_the_decoders_of_remote_clips_too(clips, many_cores, monkeypatch, tmp_path):
    use_own_pools(monkeypatch)
    with WebServer({"a.mp4": clips[0].read_bytes()}) as server, mediaio.trace(tmp_path / "trace.json"):
        urls = [server.url(f"a.mp4?{k}") for k in range(24)]
        list(ClipLoader(urls, samplers.All(), transforms=T.Resize(500), batch_size=12, workers=1))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = sorted((event["ts"], event["ts"] + event["dur"]) for event in events if event["name"] == "decode")
    assert len(spans) >= 24 and all(earlier[1] <= later[0] + 1 for earlier, later in itertools.pairwise(spans))
