"""An MP4's own tables and parameter sets, against libavformat's packets and a decoder's pictures."""

import dataclasses
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mediaio
from mediaio._demux.mp4_packets import Mp4Packets
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_packets import StreamPackets
from mediaio._index.mp4_tables import index_from_tables
from mediaio._index.packet_scan import index_from_scan
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio_ext.decode.software import SoftwareDecoder
from tests import media
from tests.helpers import barcodes
from tests.media import makers, mp4

MOVIES = [name for name, case in media.CASES.items() if case.file in (".mp4", ".mov")]
X265 = "libx265 -preset ultrafast -x265-params log-level=none"
FORMATS = [
    "libx264 -profile:v baseline",
    "libx264 -vf setsar=16/11",
    "libx264 -vf setsar=59/54 -color_range tv",
    "libx264 -pix_fmt yuvj422p",
    "libx264 -pix_fmt yuv444p10le -color_range pc -colorspace bt2020nc -color_trc smpte2084",
    "libx264 -x264-params cqm=jvt:nal-hrd=vbr:vbv-maxrate=900:vbv-bufsize=900:overscan=show:chromaloc=2:bframes=1",
    "libx264 -colorspace bt709 -color_range pc -movflags +write_colr",
    "libx264 -tag:v avc3 -x264-params repeat-headers=1",
    X265,
    f"{X265} -tag:v hvc1 -pix_fmt yuvj420p",
    f"{X265} -pix_fmt yuv422p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084",
    f"{X265}:temporal-layers=1:scaling-list=default:repeat-headers=1 -pix_fmt yuv444p -color_range pc -vf setsar=4/3",
]
# Only a decoder can tell what these pictures are.
UNUSUAL = [
    "libx264rgb -pix_fmt rgb24",
    "libx264 -pix_fmt gray",
    "libx264 -x264-params crop-rect=2,4,6,8",
    f"{X265}:atc-sei=18",
    f"{X265} -pix_fmt yuv420p12le",
]


def own_index(source):
    opened = open_source(source, SourceOptions())
    return index_from_tables(Mp4Packets.find(opened, None) or StreamPackets.open(opened, "video", None))


def check_against_scan(source):
    """Returns whether the tables were trusted."""
    if (found := own_index(source)) is None:
        return False
    scanned = index_from_scan(StreamPackets.open(open_source(source, SourceOptions()), "video", None))
    np.testing.assert_allclose(found.timestamps, scanned.timestamps, atol=1e-9)
    for table in ("positions", "sizes", "times"):
        ours, theirs = (getattr(index.packets, table)[index.layout.packet_of] for index in (found, scanned))
        assert ours.tolist() == theirs.tolist()
    # Probing gives the scan's decoder a head start on how far pictures are reordered.
    first, other = found.sections[0], scanned.sections[0]
    assert dataclasses.replace(first.format, reorder=0) == dataclasses.replace(other.format, reorder=0)
    assert first.format.reorder <= other.format.reorder
    assert (first.extradata, first.signature, first.top_layer) == (other.extradata, other.signature, other.top_layer)
    return True


def test_the_tables_list_the_frames_that_a_scan_finds():
    trusted = {name for name in MOVIES if check_against_scan(media.get(name).path)}
    assert trusted >= {"plain", "h264_open_gop", "hevc_open_gop", "rotate_90", "old_x264"}


def encoded(folder, encoder):
    source = "-f lavfi -i testsrc2=s=178x98 -frames:v 9 -pix_fmt yuv420p"
    makers.ffmpeg(*f"{source} -c:v {encoder} a.mp4".split(), cwd=folder)
    return folder / "a.mp4"


@pytest.mark.parametrize("encoder", FORMATS + UNUSUAL)
@pytest.mark.one_in(2)
def test_the_parameter_sets_give_the_decoders_format(tmp_path, encoder, monkeypatch):
    path, decoded = encoded(tmp_path, encoder), []
    assert check_against_scan(path)
    found = own_index(path).sections[0].format
    monkeypatch.setattr("mediaio._demux.picture_format.SoftwareDecoder", lambda: decoded.append(1) or SoftwareDecoder())
    assert own_index(path).sections[0].format == found and bool(decoded) == (encoder in UNUSUAL)
    monkeypatch.setattr(Mp4Packets, "find", lambda *_: None)
    assert own_index(path).sections[0].format == found


def test_an_ordinary_file_is_read_without_libavformat_until_its_header_is_needed(monkeypatch):
    opened, start = [], PacketReader._open
    monkeypatch.setattr(PacketReader, "_open", lambda reader: opened.append(1) or start(reader))
    with mediaio.VideoReader(media.get("rotate_90").path) as video:
        assert barcodes(video[[3, 70]]) == [3, 70] and not opened
        assert video.info.rotation == 270 and len(opened) == 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(["plain", "h264_open_gop", "hevc_open_gop"]),
    delay=st.sampled_from([0, 0, 33, 1500]),
    start=st.integers(0, 36_000),
    length=st.integers(50, 4000),
)
def test_an_edit_shows_what_libavformat_shows(name, delay, start, length):
    edits = [(delay, -1)] * bool(delay) + [(length, start)]
    entries = b"".join(struct.pack(">IiI", *edit, 1 << 16) for edit in edits)
    assert check_against_scan(mp4.with_edits(media.get(name).path.read_bytes(), entries)) or start < 1024


@pytest.mark.parametrize("late", ["audio", "video"])
def test_time_starts_with_the_earlier_track(tmp_path, late):
    inputs = {"video": "-f lavfi -i testsrc2=s=64x48:d=0.4", "audio": "-f lavfi -i sine=d=0.4"}
    given_ = " ".join(f"-itsoffset {0.7 if kind == late else 0.2} {each}" for kind, each in inputs.items())
    makers.ffmpeg(*f"{given_} -fps_mode passthrough -c:v libx264 -c:a alac a.mov".split(), cwd=tmp_path)
    assert check_against_scan(tmp_path / "a.mov")
    assert mediaio.VideoReader(tmp_path / "a.mov").timestamps[0] == pytest.approx(0.5 * (late == "video"), abs=0.021)


def test_the_last_frame_of_an_edit_lasts_until_the_next_would_appear(tmp_path):
    uneven = "-f lavfi -i testsrc2=s=64x48:r=30:d=2 -vf select='lt(mod(n,7),4)' -fps_mode vfr -c:v libx264"
    makers.ffmpeg(*f"{uneven} -x264-params bframes=3:b-adapt=0 a.mp4".split(), cwd=tmp_path)
    data, shown = (tmp_path / "a.mp4").read_bytes(), [n for n in range(60) if n % 7 < 4]
    (start,) = struct.unpack_from(">i", data, data.index(b"elst") + 16)
    for count in range(9, 20):
        edit = struct.pack(">IiI", shown[count - 1] * 1000 // 30 + 10, start, 1 << 16)
        frames = mediaio.read_video(mp4.with_edits(data, edit))
        np.testing.assert_allclose(frames.duration, np.diff(shown[: count + 1]) / 30)
