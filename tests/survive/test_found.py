"""Faults that the long checks found, each with the damage spelt out."""

import struct

import pytest

import mediaio
from tests import media
from tests.helpers import barcodes, open_case


def with_number(name, box, offset, value):
    """A case's bytes, with a 32-bit number written so far after the name of an MP4 box."""
    data = bytearray(media.get(name).path.read_bytes())
    struct.pack_into(">I", data, data.rindex(box) + 4 + offset, value)
    return bytes(data)


def restored(state):
    video = mediaio.VideoReader.__new__(mediaio.VideoReader)
    video.__setstate__(state)
    return video


def test_an_absurd_table_is_damage_and_no_lack_of_memory():
    with pytest.raises(mediaio.FormatError, match="damaged"):
        mediaio.probe(with_number("plain", b"stco", 4, 0x1FFFFFF0))


def test_the_frames_before_a_packet_of_absurd_size_can_be_read():
    with pytest.warns(mediaio.MediaWarning, match="truncated"):
        video = mediaio.VideoReader(with_number("fragmented", b"trun", 16 + 8 * 2, 0x7FFFFFF0))
    assert barcodes(video[:72]) == list(range(72))


def test_a_pickle_with_a_changed_index_gives_the_right_frames():
    with open_case("plain") as video:
        state = video.__getstate__()
    state["index"]["layout"]["packet_of"][[5, 6]] = state["index"]["layout"]["packet_of"][[6, 5]]
    assert barcodes(restored(state)[[5, 6]]) == [5, 6]


@pytest.mark.parametrize("change", [{"settings": {}}, {"settings": None}, {"rng": {"state": 1}}])
def test_a_damaged_pickle_is_refused(change):
    with open_case("plain") as video, pytest.raises(mediaio.FormatError, match="pickle is damaged"):
        restored(video.__getstate__() | change)
