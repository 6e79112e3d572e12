"""Filters see a track's gaps, and empty packets make none."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mediaio
from mediaio import AudioReader, read_audio
from mediaio._audio.audio_run import AudioRun
from tests.audio.cases import decode, ffmpeg, mostly_heavy
from tests.helpers import Pipe

FILL = "aresample=async=1"
CODECS = {"ts": "aac", "mka": "pcm_s16le", "webm": "libopus", "flv": "aac"}


def onset(samples):
    return np.argmax(np.abs(samples[:, 0]) > 0.3 * np.abs(samples).max()) / 48000


@pytest.mark.parametrize("extension", mostly_heavy(CODECS, ["ts", "mka"]))
def test_aresample_fills_a_gap(extension, tmp_path):
    sound = "aevalsrc='if(between(t,2,2.1),sin(2*PI*1000*t),0)':d=2.5:s=48000,aselect='not(between(t,0.5,1.5))'"
    ffmpeg("-f lavfi -i", sound, "-c:a", CODECS[extension], path := tmp_path / f"gap.{extension}")
    expected = onset(decode(path, f"-af {FILL}"))
    assert expected == pytest.approx(2, abs=0.05)
    filled = read_audio(path, filter=FILL).data
    assert onset(filled) == pytest.approx(expected, abs=0.025)  # the command starts from the priming
    assert_array_equal(read_audio(Pipe(path.read_bytes()), filter=FILL).data, filled)
    reader = mediaio.StreamReader(path)
    reader.add_audio_stream(4096, filter_desc=f"{FILL},aformat=flt")
    assert onset(np.concatenate([chunk for (chunk,) in reader.stream()])) == pytest.approx(expected, abs=0.025)
    # The gap is counted once, whether a filter fills it or not.
    for graph in (None, "volume=1", "loudnorm", "atrim=end=2.4", FILL):
        part = read_audio(path, start=1.8, filter=graph, sample_rate=48000)
        assert part.pts + onset(part.data) == pytest.approx(expected, abs=0.025), graph


def ogg_checksum(page):
    value = 0
    for byte in page:
        value ^= byte << 24
        for _ in range(8):
            value = value << 1 ^ (0x104C11DB7 if value >> 31 else 0)
    return value


def with_empty_packets(data):
    """Five follow each real one, but the last of a page. The granule positions stay right."""
    pages = []
    while data:
        lacing = data[27 : 27 + data[26]]
        head, body = data[:22], data[27 + len(lacing) :][: sum(lacing)]
        data = data[27 + len(lacing) + len(body) :]
        if any(head[6:14]):
            lacing = b"".join(bytes([size]) + bytes(5 * (size < 255)) for size in lacing[:-1]) + lacing[-1:]
        rest = bytes([len(lacing)]) + lacing + body
        pages.append(head + struct.pack("<I", ogg_checksum(head + bytes(4) + rest)) + rest)
    return b"".join(pages)


def test_empty_vorbis_packets_take_no_time(tmp_path):
    ffmpeg("-f lavfi -i sine=d=3:r=48000 -c:a libvorbis -page_duration 200000", plain := tmp_path / "a.ogg")
    data, expected = with_empty_packets(plain.read_bytes()), decode(plain)
    for source in (data, Pipe(data)):
        chunks = list(AudioReader(source).chunks(48000))
        assert_allclose([chunk.pts for chunk in chunks[:3]], [0, 1, 2], atol=1e-6)
        assert_allclose(np.concatenate([chunk.data for chunk in chunks])[:140000], expected[:140000], atol=1e-6)
    assert_allclose(read_audio(data, start=2, stop=2.5).data, expected[96000:120000], atol=1e-6)
    for name in ("encoded.wav", "copied.mka"):
        mediaio.transcode(data, tmp_path / name)
        assert len(decode(tmp_path / name, f"-af {FILL}")) / 48000 == pytest.approx(3, abs=0.05)


def test_a_range_after_a_join_in_opus_is_not_decoded_from_the_join(tmp_path, monkeypatch):
    ffmpeg("-f lavfi -i sine=d=5.005:r=48000 -c:a libopus -compression_level 0", tmp_path / "a.webm")
    (tmp_path / "list.txt").write_text("file a.webm\n" * 17)
    ffmpeg("-f concat -i", tmp_path / "list.txt", "-c copy", path := tmp_path / "joined.webm")
    whole, entries, real = read_audio(path).data, [], AudioRun.__init__
    assert len(whole) == len(decode(path))
    monkeypatch.setattr(AudioRun, "__init__", lambda *given: (entries.append(given[2].sample), real(*given))[1])
    assert_array_equal(AudioReader(path)[79 * 48000 : 82 * 48000].data, whole[79 * 48000 : 82 * 48000])
    assert max(entries) > 70 * 48000
