"""Packets that show no picture take no place among the frames, and sound frames are not taken for damaged ones."""

import re
import struct

import numpy as np
import pytest

import mediaio
from tests.demux.support import by_index_and_pipe, content, ffprobe, samples, streamed, with_content
from tests.helpers import barcodes
from tests.io.support import ffmpeg
from tests.media import makers, mp4
from tests.media.makers import FPS
from tests.write.support import need

COUNT = 40


def traced(path):
    """The trace_headers filter's log: of the configuration record, and then of each packet."""
    arguments = "-i", str(path), "-c", "copy", "-bsf:v", "trace_headers", "-f", "null", "-"
    return makers.ffmpeg(*arguments, log="info")[1].split("Packet:")


def field(log, name):
    """Its offset in bits, and its bits."""
    offset, bits = re.search(rf"(\d+) +{name} +([01]+) =", log).groups()
    return int(offset), bits


def units(sample):
    while sample:
        size = 4 + int.from_bytes(sample[:4])
        yield sample[4:size]
        sample = sample[size:]


def edited_unit(unit, edit):
    """`edit` takes and returns a string of bits, without emulation prevention."""
    bits = edit("".join(f"{byte:08b}" for byte in unit.replace(b"\0\0\3", b"\0\0")))
    return re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", int(bits, 2).to_bytes(len(bits) // 8))


def with_samples(path, edit):
    """An MP4 of one chunk whose samples are `edit(number, bytes)`, with its index first."""
    data, sizes = path.read_bytes(), "moov/trak/mdia/minf/stbl/stsz"
    new = [edit(number, data[at : at + size]) for number, (at, size) in enumerate(samples(path))]
    data = with_content(data, sizes, struct.pack(f">{len(new) + 3}I", 0, 0, len(new), *map(len, new)))
    return mp4.index_first(with_content(data, "mdat", b"".join(new)))


def framed(parts):
    return b"".join(len(unit).to_bytes(4) + unit for unit in parts)


def in_container(data, folder, extension):
    (path := folder / "edited.mp4").write_bytes(data)
    return path if extension == "mp4" else ffmpeg(f"-i {path} -c copy", folder / f"edited.{extension}")


def decoded(path):
    """The barcodes of what the ffmpeg command shows."""
    raw = makers.ffmpeg("-i", str(path), *["-fps_mode", "passthrough", "-pix_fmt", "rgb24", "-f", "rawvideo", "-"])[0]
    return barcodes(np.frombuffer(raw, np.uint8).reshape(-1, 160, 192, 3))


@pytest.fixture(scope="module")
def hevc(tmp_path_factory):
    makers.video(makers.x265(), count=COUNT)(path := tmp_path_factory.mktemp("hevc") / "a.mp4")
    return path, traced(path), [int(packet["pts"]) // 512 for packet in ffprobe(path, "-show_packets")["packets"]]


def with_hidden_pictures(hevc, hidden):
    """x265 never writes pic_output_flag, so it is put into each slice header."""
    path, (record, *logs), pictures = hevc
    flag = field(record, "output_flag_present_flag")[0]
    plain = next(unit for unit in units(content(path.read_bytes(), "mdat")) if unit[0] >> 1 == 34)
    flagged = edited_unit(plain, lambda bits: bits[:flag] + "1" + bits[flag + 1 :])

    def edit(number, sample):
        log = logs[number].partition("Slice Segment Header")[2]
        (at, kind), end = field(log, "slice_type"), field(log, "alignment_bit_equal_to_one")[0]

        def insert(bits):
            header = bits[: at + len(kind)] + "10"[pictures[number] in hidden] + bits[at + len(kind) : end + 1]
            return header + "0" * (-len(header) % 8) + bits[end // 8 * 8 + 8 :]

        return framed(edited_unit(unit, insert) if unit[0] >> 1 < 32 else unit for unit in units(sample))

    return with_samples(path, edit).replace(plain, flagged)


@pytest.mark.parametrize(
    ("extension", "hidden"),
    [
        ("mp4", {9, 12, 25}),
        ("mp4", {17, 18, 39}),
        ("mp4", {0, 1}),
        ("mkv", {4, 17, 18}),
        ("ts", {0, 21}),
        ("hevc", {5, 36}),
    ],
)
@pytest.mark.one_in(2)
def test_pictures_that_hevc_hides_are_not_frames(hevc, tmp_path, extension, hidden, device):
    path = in_container(with_hidden_pictures(hevc, hidden), tmp_path, extension)
    expected = [n for n in range(COUNT) if n not in hidden]
    assert decoded(path) == expected
    for frames in by_index_and_pipe(path, device=device):
        assert barcodes(frames) == expected
        assert not frames.damaged.any()
        if extension != "hevc":
            np.testing.assert_allclose(np.diff(frames.pts), np.diff(expected) / FPS, atol=1e-6)
    with mediaio.VideoReader(path, device=device) as video:
        assert len(video) == video.info.frame_count == len(expected)
        assert [barcodes(video[n][None])[0] for n in (30, 16, 0, 17, -1)] == [expected[n] for n in (30, 16, 0, 17, -1)]
    assert barcodes(streamed(path)) == expected
    mediaio.transcode(path, tmp_path / "copy.mp4", codec="copy")
    assert decoded(tmp_path / "copy.mp4") == expected


def renumbered(path, change):
    """`change(frame_num, is_reference)` gives each slice's new frame_num."""
    logs = traced(path)[1:]

    def edit(number, sample):
        at, old = field(logs[number], "frame_num")
        *others, last = units(sample)
        new = f"{change(int(old, 2), last[0] >> 5 != 0) % (1 << len(old)):0{len(old)}b}"
        return framed([*others, edited_unit(last, lambda bits: bits[:at] + new + bits[at + len(old) :])])

    return with_samples(path, edit)


@pytest.mark.parametrize("extension", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("params", ["bframes=2:b-pyramid=none", "bframes=1:keyint=40"])
@pytest.mark.one_in(2)
def test_a_b_frame_may_have_the_frame_num_of_the_reference_before_it(tmp_path, extension, params, device):
    makers.video(makers.x264(params), count=COUNT)(plain := tmp_path / "a.mp4")
    path = in_container(renumbered(plain, lambda number, reference: number - (not reference)), tmp_path, extension)
    for frames in by_index_and_pipe(path, device=device):
        assert barcodes(frames) == list(range(COUNT))
        assert not frames.damaged.any()


@pytest.mark.parametrize("lost", [4, 7, 10])
def test_a_lost_reference_is_still_noticed(tmp_path, lost):
    makers.video(makers.x264("bframes=2:b-pyramid=none"), count=COUNT)(plain := tmp_path / "a.mp4")
    path = ffmpeg(rf"-i {plain} -c copy -bsf:v 'noise=drop=eq(n\,{lost})'", tmp_path / "a.mkv")
    for frames in by_index_and_pipe(path, on_error="repeat"):
        # In decode order the pictures are 0 3 1 2 6 4 5..., and packet 4 holds picture 6.
        assert np.rint(frames.pts[frames.damaged] * FPS).tolist() == [n for n in range(lost, 18) if n != lost + 2]


def ivf_with_empty_packets(path, empty):
    data = path.read_bytes()
    parts = [
        bytes(4) + data[at + 4 : at + 12] if number in empty else data[at : at + 12 + size]
        for number, (at, size) in enumerate(samples(path))
    ]
    return data[:32] + b"".join(parts)


def avi_with_empty_packets(path, empty):
    """Each is followed by a JUNK chunk that takes up its room."""
    data = bytearray(path.read_bytes())
    index = data.rindex(b"idx1") + 8
    for number, (at, size) in enumerate(samples(path)):
        if number in empty:
            struct.pack_into("<I4sI", data, at - 4, 0, b"JUNK", size + size % 2 - 8)
            struct.pack_into("<I", data, index + 16 * number + 12, 0)
    return bytes(data)


@pytest.mark.parametrize("empty", [{3, 4, 5, 12}, {7, 17, 18, 19}, {0, 9}], ids=lambda empty: str(sorted(empty)))
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", makers.x264("keyint=1")),
        ("a.mov", "-c:v mjpeg"),
        ("a.avi", "-c:v mjpeg"),
        ("a.ivf", "-c:v libvpx -g 1 -deadline realtime"),
        ("a.mkv", "-c:v mjpeg"),
    ],
)
@pytest.mark.one_in(4)
def test_a_frame_lasts_through_empty_packets(tmp_path, name, codec, empty):
    makers.video(codec, count=20)(path := tmp_path / name)
    if name == "a.mkv":
        data = bytearray(path.read_bytes())
        for at, size in (span for number, span in enumerate(samples(path)) if number in empty):
            # A SimpleBlock's length takes two bytes, and its head four. A Void element takes up the room.
            data[at - 2 : at], data[at + 4 : at + 7] = b"\x40\x04", struct.pack(">BH", 0xEC, 0x4000 + size - 3)
        path.write_bytes(data)
    elif name in ("a.avi", "a.ivf"):
        path.write_bytes((avi_with_empty_packets if name == "a.avi" else ivf_with_empty_packets)(path, empty))
    else:
        path.write_bytes(with_samples(path, lambda number, sample: b"" if number in empty else sample))
    expected = [n for n in range(20) if n not in empty]
    # That demuxer drops empty packets, and writers disagree on what the header's length counts.
    end = expected[-1] + 1 if name == "a.ivf" else 20
    for frames in by_index_and_pipe(path):
        assert barcodes(frames) == expected
        assert not frames.damaged.any()
        np.testing.assert_allclose(np.diff(frames.pts), np.diff(expected) / FPS, atol=1e-6)
        np.testing.assert_allclose(frames.duration, np.diff([*expected, end]) / FPS, atol=1e-6)
    assert barcodes(streamed(path)) == expected


def with_empty_page(data, count):
    """Ogg Theora, with a further page of so many empty packets."""
    head = bytearray(data[data.rindex(b"OggS") :][:26])
    granule, serial, number = struct.unpack_from("<qII", head, 6)
    page = struct.pack("<4sBBqIIIB", b"OggS", 0, 4, granule + count, serial, number + 1, 0, count) + bytes(count)
    crc = 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    return data + page[:22] + struct.pack("<I", crc) + page[26:]


def test_theora_repeats_a_frame_with_an_empty_packet(tmp_path):
    need("libtheora")
    makers.video("-c:v libtheora -q:v 8 -g 64", count=5)(path := tmp_path / "a.ogv")
    path.write_bytes(with_empty_page(path.read_bytes(), 20))
    assert float(ffprobe(path)["format"]["duration"]) == 1
    frames = mediaio.read_video(path)
    assert barcodes(frames) == list(range(5))
    np.testing.assert_allclose(frames.duration * FPS, [1, 1, 1, 1, 21])
