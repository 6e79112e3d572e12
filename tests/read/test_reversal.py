"""`reversed(video)`: the right frames, for about two passes of decoding."""

import pytest

import mediaio
from tests.decode.support import packets_fed
from tests.helpers import Pipe, barcodes
from tests.media.makers import video, x264

COUNT, FRAME = 96, 192 * 160 * 3


@pytest.fixture(scope="module", params=[8, 40, COUNT], ids="gop-{}".format)
def path(request, tmp_path_factory):
    made = tmp_path_factory.mktemp("reversal") / "a.mkv"
    video(x264(f"bframes=3:keyint={request.param}:min-keyint={request.param}"), count=COUNT)(made)
    return made


def backwards(path, device="cpu"):
    """The barcodes, and how many passes they took."""
    with mediaio.VideoReader(path, device=device) as reader:
        before = packets_fed(device)
        found = barcodes([frame.copy() for frame in reversed(reader)])
        return found, (packets_fed(device) - before) / COUNT


def test_every_frame_comes_once_from_the_last(path, device):
    found, passes = backwards(path, device)
    assert found == list(range(COUNT))[::-1]
    assert passes <= 1.1


@pytest.mark.parametrize("spill", [None, "0"], ids=["with-disk", "without-disk"])
def test_a_gop_that_has_no_room_in_memory(path, monkeypatch, spill):
    monkeypatch.setenv("MEDIAIO_READ_AHEAD_MB", "3")
    if spill:
        monkeypatch.setenv("MEDIAIO_SPILL_MB", spill)
    found, passes = backwards(path)
    assert found == list(range(COUNT))[::-1]
    assert passes <= (3 if spill else 2)


def test_leaving_early_decodes_only_the_last_gop(path):
    with mediaio.VideoReader(path) as reader:
        before = packets_fed()
        assert barcodes([next(reversed(reader))]) == [COUNT - 1]
        assert packets_fed() - before <= COUNT - reader.keyframes[-1]


def test_a_pipe_is_refused(path):
    with mediaio.VideoReader(Pipe(path.read_bytes())) as reader, pytest.raises(mediaio.NotSeekableError):
        reversed(reader)
