"""Readers in threads, forked children and pickles."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from mediaio import transforms as T
from tests import media
from tests.decode.support import packets_fed
from tests.helpers import barcodes, host, in_child, open_case

# The point of these tests is to fork while threads run.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.mark.parametrize("name", ["plain", "ts_plain"])
def test_threads_share_a_reader(name, device, many_cores):
    def work(seed):
        numbers = np.random.default_rng(seed).integers(0, 75, 12).tolist()
        assert barcodes([host(video[i]) for i in numbers]) == barcodes(video[numbers]) == numbers
        assert barcodes([host(frame) for frame in video]) == list(range(75))

    with open_case(name, device=device) as video, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))


def test_closing_while_other_threads_read(many_cores):
    def work():
        with pytest.raises(mediaio.ClosedError):
            while True:
                assert barcodes(video[::9]) == list(range(0, 75, 9))
                assert len(list(video.chunks(4))) == 19

    for delay in (0.001, 0.01, 0.03):
        video = open_case("vfr_mkv")
        with ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(work) for _ in range(3)]
            time.sleep(delay)
            video.close()
            for future in futures:
                future.result()


@pytest.mark.parametrize("name", ["one_gop", "ts_plain"])
def test_a_reader_and_its_loop_go_on_in_a_forked_child(name, many_cores):
    with open_case(name) as video:
        chunks = video.chunks(5)
        next(chunks), next(chunks), video[3], video[6]

        def read():
            codes = barcodes(video[[9, 70, 2]]), [code for chunk in chunks for code in barcodes(chunk)]
            video.close()
            return codes

        assert in_child(read) == read() == ([9, 70, 2], list(range(10, 75)))


def test_a_child_that_is_forked_at_any_point_of_another_threads_read_can_read(many_cores):
    for attempt in range(20):
        with open_case("plain", transforms=[T.Resize((171, 233))]) as video:
            (thread := threading.Thread(target=lambda video=video: video[[0, 20, 40]])).start()
            time.sleep(attempt * 1e-4)
            assert in_child(lambda video=video: barcodes(video[[3]])) == [3]
            thread.join()


def test_a_child_takes_no_decoder_from_its_parents_cache():
    """A thread of the parent's may have held its lock, and what the child gives back to it is never used again."""
    with open_case("plain") as video:
        video[3]
        assert in_child(lambda: (barcodes(video[[0]]), packets_fed() > 0)) == ([0], True)


def test_forked_children_without_a_seed_draw_their_own_crops():
    with open_case("plain", transforms=[T.RandomResizedCrop(32)]) as video:
        video[0]
        crops = [in_child(lambda: video[[0]].tobytes() + video[[0]].tobytes()) for _ in range(2)]
    assert crops[0] != crops[1]


def test_a_pickle_holds_the_index_the_settings_and_the_random_state(monkeypatch):
    with open_case("ts_plain", transforms=[T.RandomCrop(50)], seed=3, dtype="float32") as video:
        video[0]
        stored = pickle.dumps(video)
        monkeypatch.setattr("mediaio._index.video_track.index_from_scan", None)
        np.testing.assert_array_equal(pickle.loads(stored)[[40, 3]], video[[40, 3]])


def test_a_pickle_of_a_file_that_has_changed_is_indexed_again(tmp_path):
    path = shutil.copy(media.get("plain").path, tmp_path / "video.mp4")
    with mediaio.VideoReader(path) as video:
        stored = pickle.dumps(video)
    shutil.copy(media.get("edit_trim").path, path)
    assert barcodes(pickle.loads(stored)[:]) == media.get("edit_trim").barcodes


def test_a_pickle_of_format_1_opens():
    """This is the stored form, spelt out. A later release must still open it."""
    settings = {
        "stream": None, "device": "cpu", "decoder": "auto", "transforms": (T.Resize(80),), "format": "rgb",
        "dtype": "uint8", "layout": "NHWC", "threads": None, "on_error": "raise", "color_matrix": None,
        "container": None, "options": None, "timeout": 30.0, "seed": None,
    }  # fmt: skip
    state = {"version": 1, "source": str(media.get("plain").path), "settings": settings, "rng": None}
    state |= {"stamp": None, "index_version": 0, "index": {}}
    video = mediaio.VideoReader.__new__(mediaio.VideoReader)
    video.__setstate__(state)
    assert video[[8]].shape == (1, 80, 96, 3)
    assert video.__getstate__().keys() == state.keys()
    assert b"mediaio._" not in pickle.dumps(video)
    with pytest.raises(mediaio.FormatError, match="upgrade"):
        video.__setstate__(state | {"version": 2})


class Barcodes:
    def __init__(self, video):
        self.video = video

    def __len__(self):
        return len(self.video)

    def __getitem__(self, i):
        return i, media.read_barcode(self.video[i])


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.one_in(2)
def test_torchs_data_loader(method):
    data = pytest.importorskip("torch.utils.data")
    with open_case("h264_open_gop_ts") as video:
        video[10]
        loader = data.DataLoader(Barcodes(video), 8, shuffle=True, num_workers=2, multiprocessing_context=method)
        pairs = [pair for numbers, codes in loader for pair in zip(numbers.tolist(), codes.tolist(), strict=True)]
    assert sorted(pairs) == [(i, i) for i in range(75)]


@pytest.mark.cuda
def test_cuda_after_a_fork_names_the_remedy():
    def messages():
        found = []
        for use in (lambda: video[0], lambda: open_case("plain", device="cuda")):
            with pytest.raises(mediaio.HardwareError) as caught:
                use()
            found.append(str(caught.value))
        video.close()
        return found, barcodes(open_case("plain")[[4]])

    with open_case("plain", device="cuda") as video:
        video[3], video[5]
        found, codes = in_child(messages)
        assert all("spawn" in message for message in found)
        assert codes == barcodes(video[[4]]) == [4]


def test_ctrl_c_stops_a_long_read_and_the_reader_goes_on(many_cores):
    heavy = [T.Resize((3000, 3000), "bicubic")]
    with open_case("plain", transforms=heavy) as video:
        timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            for _ in range(1000):
                video[::4]
        timer.join()
        assert barcodes(video[[33]]) == [33]


def test_the_interpreter_exits_with_loops_still_running(device):
    program = (
        "import sys, mediaio; from mediaio import transforms as T\n"
        "readers = [mediaio.VideoReader(sys.argv[1], device=sys.argv[2], transforms=T.Resize(900)) for _ in range(3)]\n"
        "loops = [iter(video) for video in readers]; [next(loop) for loop in loops * 4]"
    )
    done = subprocess.run([sys.executable, "-c", program, media.get("plain").path, device], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
