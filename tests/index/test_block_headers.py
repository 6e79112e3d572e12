"""Indexes from Matroska's blocks and MP4's fragments, against a scan of libavformat's packets."""

import contextlib
import random
import re

import numpy as np
import pytest

import mediaio
from mediaio._demux.stream_packets import StreamPackets
from mediaio._index import matroska_blocks
from mediaio._index.mp4_tables import index_from_tables
from mediaio._index.packet_scan import index_from_scan
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from tests import media
from tests.helpers import barcodes
from tests.media.makers import ffmpeg

MATROSKA = [name for name, case in media.CASES.items() if case.file in (".mkv", ".webm")]
CLUSTER = b"\x1f\x43\xb6\x75"
SOURCES = "-f lavfi -i testsrc2=s=64x48:r=30:d=2 -f lavfi -i sine=d=2.1:r=16000"


def opened(source):
    return StreamPackets.open(open_source(source, SourceOptions()), "video", None)


def is_indexed(source):
    """Whether its headers were enough. If so, the index must be the scan's."""
    stream = opened(source)
    if (found := index_from_tables(stream) or matroska_blocks.index_from_blocks(stream)) is None:
        return False
    scanned = index_from_scan(other := opened(source))
    np.testing.assert_allclose([*found.timestamps, found.end], [*scanned.timestamps, scanned.end], rtol=0, atol=1e-9)
    for field in ("packet_of", "entry_packets", "entry_frames"):
        assert getattr(found.layout, field).tolist() == getattr(scanned.layout, field).tolist()
    assert (found.truncated, found.reorder, found.corrupt.size) == (scanned.truncated, scanned.reorder, 0)
    at, count = 0, len(found.layout.leading)
    while at < count:
        theirs = other.fetch(scanned.packets, scanned.layout.entry_packets, at, count)
        ours = stream.fetch(found.packets, found.layout.entry_packets, at, at + len(theirs))
        assert [ours.data(i) for i in range(len(ours))] == [theirs.data(i) for i in range(len(theirs))]
        at += len(theirs)
    return True


def made(folder, name, options):
    ffmpeg(*f"{SOURCES} {options} {name}".split(), cwd=folder)
    return folder / name


def test_every_matroska_case():
    declined = {name for name in MATROSKA if not is_indexed(media.get(name).path)}
    assert declined == {
        "negative_start_mkv", "swapped_times", "remuxed_raw_mkv", "h264_leading_mkv", "hevc_leading_mkv", "mkv_mid_gop",
        "ffv1", "gray_16bit", "size_change_webm", "size_change_vp8", "depth_change_webm", "alpha", "alpha_vp8",
    }  # fmt: skip


@pytest.mark.parametrize(
    "options",
    [
        "-c:v libx264 -x264-params slices=3:keyint=12:aud=1:repeat-headers=1 -c:a flac",
        "-c:v libx264 -flags +ildct -x264-params keyint=20 -map 1 -map 0 -map 0 -c:a mp2",
        "-c:v libx264 -profile:v baseline -c:a pcm_s16le -output_ts_offset 70 -cluster_size_limit 900",
        "-c:v mjpeg -an -reserve_index_space 4000",
    ],
)
def test_matroska_with_other_tracks_and_units(tmp_path, options):
    assert is_indexed(made(tmp_path, "a.mkv", options))


@pytest.mark.parametrize(
    "options",
    [
        "-movflags frag_keyframe",
        "-movflags frag_every_frame+empty_moov -an",  # With sound, FFmpeg 7.1 repeats decode times.
        "-movflags frag_keyframe+empty_moov+delay_moov",
        "-movflags frag_keyframe+empty_moov+separate_moof+omit_tfhd_offset",
        "-movflags cmaf+frag_keyframe -map 1 -map 0",
        "-movflags dash+frag_keyframe -output_ts_offset 5",
        "-f ismv -r 25",  # A 30th is no whole number of its ticks, and FFmpeg 9 rounds the last frame's otherwise.
    ],
)
@pytest.mark.one_in(2)
def test_fragments(tmp_path, options):
    assert is_indexed(made(tmp_path, "a.mp4", f"-c:v libx264 -g 12 -c:a aac {options}"))


def test_fragments_that_repeat_a_decode_time_are_declined(tmp_path):
    path = made(tmp_path, "a.mp4", "-c:v libx264 -an -movflags frag_every_frame+empty_moov")
    data = bytearray(path.read_bytes())
    *_, before, last = (box.end() + 4 for box in re.finditer(b"tfdt", data))
    data[last : last + 8] = data[before : before + 8]
    assert not is_indexed(data)


def unsized(data):
    """As browsers write it: no cluster states its size."""
    first, *clusters = data.split(CLUSTER)
    widths = [9 - cluster[0].bit_length() for cluster in clusters]
    return CLUSTER.join([first, *(b"\x01" + b"\xff" * 7 + each[n:] for each, n in zip(clusters, widths, strict=True))])


@pytest.mark.parametrize("name", ["vfr_mkv", "browser_webm", "unsized", "fragmented"])
def test_cut_anywhere(name):
    data = media.get("browser_webm" if name == "unsized" else name).path.read_bytes()
    data = unsized(data) if name == "unsized" else data
    edge = data.rindex(b"moof" if name == "fragmented" else CLUSTER)
    assert is_indexed(data)
    assert all(is_indexed(data[:size]) for size in (*range(edge - 5, edge + 26, 2), len(data) // 2, len(data) - 3))


@pytest.mark.parametrize("name", ["vfr_mkv", "vp9_altref", "av1_webm", "hevc_open_gop_mkv"])
def test_damage_is_declined_or_does_not_matter(name):
    original, rng, indexed = media.get(name).path.read_bytes(), random.Random(1), 0
    positions = matroska_blocks.index_from_blocks(opened(original)).packets.positions.tolist()
    for _ in range(25):
        data = bytearray(original)
        data[rng.choice(positions[5:]) + rng.randrange(-12, 12)] ^= 1 << rng.randrange(8)
        with contextlib.suppress(mediaio.FormatError):
            indexed += is_indexed(data)
    assert 0 < indexed < 25


def test_laced_blocks_and_stripped_headers_are_declined():
    data = media.get("browser_webm").path.read_bytes()
    laced = bytearray(data)
    laced[matroska_blocks.index_from_blocks(opened(data)).packets.positions[50] - 1] |= 4
    assert not is_indexed(laced)
    # The track's UID makes room for an encoding that strips a header of no bytes.
    at = data.index(b"\x73\xc5\x88")
    stripped = data[:at] + b"\x6d\x80\x88\x62\x40\x85\x50\x34\x82\xec\x80" + data[at + 11 :]
    assert not is_indexed(stripped)


@pytest.mark.parametrize("name", ["vfr_mkv", "h264_open_gop_mkv", "hevc_open_gop_mkv", "vp8_altref", "truncated_mkv"])
@pytest.mark.parametrize("parts", [2, 3, 16])
@pytest.mark.one_in(2)
def test_a_walk_in_parts(name, parts, tmp_path, monkeypatch):
    path = tmp_path / "a.mkv"
    ffmpeg("-i", str(media.get(name).path), "-c", "copy", "-cluster_size_limit", "600", str(path))
    joined, walk = [], matroska_blocks._walk_in_parts
    monkeypatch.setattr(matroska_blocks, "_SMALLEST_PART", 100)
    monkeypatch.setattr(matroska_blocks.machine, "cores", lambda: parts)
    monkeypatch.setattr(matroska_blocks, "_walk_in_parts", lambda *given: joined.append(walk(*given)) or joined[-1])
    assert is_indexed(path) and is_indexed(media.get(name).path)
    assert joined[0] or parts > 2


def test_payloads_are_not_read(tmp_path):
    noise = "testsrc2=s=320x240:d=12,noise=alls=40:allf=t"
    ffmpeg("-f", "lavfi", "-i", noise, "-preset", "ultrafast", "a.mkv", cwd=tmp_path)

    def bytes_read():
        with open("/proc/self/io") as file:
            return int(file.readline().split()[1])

    stream, before = opened(tmp_path / "a.mkv"), bytes_read()
    assert len(matroska_blocks.index_from_blocks(stream)) == 300
    assert bytes_read() - before < (tmp_path / "a.mkv").stat().st_size / 10


def test_a_packet_that_contradicts_the_blocks_leads_to_a_scan():
    data = bytearray(media.get("vfr_webm").path.read_bytes())
    with mediaio.VideoReader(data) as video:
        index = video._access.track.index
        data[index.packets.positions[25]] |= 4  # The second keyframe is one no more.
        assert barcodes(video[[3, 60]]) == [3, 60] and video._access.track.index.method == "blocks"
        with pytest.raises(mediaio.DecodeError):
            video[25]
        assert video._access.track.index.method == "headers"


def test_a_source_that_is_closed_during_the_walk():
    stream = opened(media.get("vfr_mkv").path)
    track = matroska_blocks._find_track(stream)[0]()
    stream.source.close()
    with pytest.raises(mediaio.ClosedError):
        track.read(1)
