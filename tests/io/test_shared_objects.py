"""File objects that share a position, and the dicts of Hugging Face's datasets."""

import io
import os
import pickle
import tarfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mediaio
from mediaio._io.source import SourceOptions, read_pieces
from mediaio._io.source_opening import open_source
from tests.io.support import in_child, packets

PARTS = [np.random.default_rng(seed).bytes(300_000 + seed) for seed in range(4)]


class Dawdling(io.BytesIO):
    """Gives another thread the time to move its position."""

    def read(self, size=-1):
        time.sleep(0.002)
        return super().read(size)


class Window:
    def __init__(self, file, start, size):
        self.file, self.start, self.size = file, start, size

    def seek(self, offset, whence=0):
        return self.file.seek(self.start + offset + self.size * (whence == 2)) - self.start

    def read(self, size):
        return self.file.read(size)


def content(source):
    return b"".join(read_pieces(open_source(source, SourceOptions(timeout=10)), 50_000))


@pytest.fixture(params=["tar", "tar in an object", "tar.gz", "zip", "deflated zip", "windows"])
def members(request, tmp_path):
    kind, path = request.param, tmp_path / "archive"
    if kind == "windows":
        whole = Dawdling(b"".join(PARTS))
        yield [Window(whole, whole.getvalue().index(part), len(part)) for part in PARTS]
    elif "zip" in kind:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_STORED if kind == "zip" else zipfile.ZIP_DEFLATED) as archive:
            for number, part in enumerate(PARTS):
                archive.writestr(str(number), part)
        with zipfile.ZipFile(path) as archive:
            yield [archive.open(name) for name in archive.namelist()]
    else:
        with tarfile.open(path, "w:gz" if kind == "tar.gz" else "w") as archive:
            for number, part in enumerate(PARTS):
                (info := tarfile.TarInfo(str(number))).size = len(part)
                archive.addfile(info, io.BytesIO(part))
        with tarfile.open(path, fileobj=Dawdling(path.read_bytes()) if "object" in kind else None) as archive:
            yield [archive.extractfile(info) for info in archive]


def test_members_can_be_read_at_once(members):
    with ThreadPoolExecutor(4) as pool:
        assert [got == part for got, part in zip(pool.map(content, members), PARTS, strict=True)] == [True] * 4


@pytest.mark.parametrize("members", ["tar", "zip", "deflated zip"], indirect=True)
def test_members_of_a_file_leave_its_position_alone_in_every_process(members, tmp_path):
    links = {int(number): os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")}
    (descriptor,) = [number for number, path in links.items() if path == str(tmp_path / "archive")]
    position = os.lseek(descriptor, 7, os.SEEK_SET)
    assert in_child(lambda: [*map(content, members)] == PARTS) and [*map(content, members)] == PARTS
    assert os.lseek(descriptor, 0, os.SEEK_CUR) == position


def test_hugging_faces_dicts(clips, files, server):
    expected = packets(files["a.mp4"])
    for source in (
        {"bytes": files["a.mp4"], "path": "absent.mp4"},
        {"bytes": files["a.mp4"], "path": None},
        {"bytes": None, "path": str(clips / "a.mp4")},
        {"path": server.url("a.mp4")},
    ):
        assert packets(source) == expected
        with mediaio.VideoReader(source) as video, pickle.loads(pickle.dumps(video)) as copy:
            assert len(copy) == 200
    with pytest.raises(mediaio.FormatError, match=r"clip\.mp4 is empty"):
        mediaio.probe({"bytes": b"", "path": "clip.mp4"})


@pytest.mark.parametrize("source", [{}, {"bytes": None, "path": None}, {"path": "a.mp4", "start": 3}, {"path": 3}])
def test_other_dicts_are_no_sources(source):
    with pytest.raises(mediaio.ArgumentTypeError, match="A source is"):
        mediaio.probe(source)
