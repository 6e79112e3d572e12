"""Batches that share their open files."""

import gc
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import mediaio
from mediaio._loader.repeated_reads import RepeatedReads
from mediaio._loader.video_visit import VideoVisit
from mediaio.samplers import Indices
from tests import media
from tests.helpers import barcodes


@pytest.fixture
def paths(tmp_path):
    return [shutil.copy(media.get("h264_open_gop").path, tmp_path / f"{name}.mp4") for name in "abc"]


def read(reads, paths, numbers):
    segments = [mediaio.Segment(path, sampler=Indices([number])) for path in paths for number in numbers]
    assert [barcodes(frames) for frames in reads.read(segments)] == [[number] for _ in paths for number in numbers]


def open_files(folder):
    return sum(os.path.realpath(each).startswith(str(folder)) for each in os.scandir("/proc/self/fd"))


def test_a_file_is_opened_once_until_it_changes(paths, monkeypatch):
    reads, opened, open_video = RepeatedReads(), [], VideoVisit.open
    monkeypatch.setattr(VideoVisit, "open", lambda visit, source: opened.append(source) or open_video(visit, source))
    for numbers in ([3, 20], [4], [21, 0, 21]):
        read(reads, paths, numbers)
    assert len(opened) == 3
    mediaio.write_video(paths[0], [media.draw(77)] * 3, fps=10)
    assert barcodes(reads.read([mediaio.Segment(paths[0])])[0]) == [77] * 3
    os.remove(paths[1])
    with pytest.raises(FileNotFoundError):
        read(reads, paths[1:], [0])


def test_it_goes_on_after_errors_and_leaves_no_file_open(paths, tmp_path):
    reads = RepeatedReads()
    for _ in range(3):
        read(reads, paths, [5, 11])
        with pytest.raises(mediaio.OutOfRangeError, match=r"a\.mp4"):
            read(reads, paths, [1, 100_000])
    del reads
    gc.collect()
    assert open_files(tmp_path) == 0


def test_threads_may_share_it(paths):
    reads = RepeatedReads()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda number: read(reads, paths, [number]), range(9)))
