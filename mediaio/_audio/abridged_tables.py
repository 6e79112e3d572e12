"""Opens a long MP4 whose sound is in the index cache with only the start of its sample tables.

libavformat would spend most of a short read on listing the samples of every track, which the cache's table replaces.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from mediaio._demux.mp4_boxes import Read, boxes, boxes_at, windowed
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.patched_bytes import patched
from mediaio._demux.stream_choice import choose_stream
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import MediaError
from mediaio._index.index_cache import CacheEntry
from mediaio._io.source import Source
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.audio_headers import SampleCounter
from mediaio_ext.demux.packets import Packets

_KEY = "abridged tables"
# More samples than a track's head can take; and so many in a track that listing them costs more than a second entry.
_KEPT, _WORTHWHILE = 512, 20_000
_MOST_RUNS = 1024


class AbridgedPackets(StreamPackets):
    """Until it is rewound, its reader has only the first packets."""


def open_audio(source: Source, stream: int | None) -> StreamPackets:
    """As `StreamPackets.open`, but abridged if the cache says how."""
    is_mp4 = source.seekable and source.demuxer is None and source.content.read(4, 4) == b"ftyp"
    if is_mp4 and (entry := CacheEntry.of(source, _KEY)) is not None and (state := entry.load()) is not None:
        reader = _abridged_reader(source, state)
        if choose_stream(reader.headers, "audio", stream, source.name).index == state["stream"]:
            reader.select([state["stream"]])
            return AbridgedPackets(reader, state["stream"])
    return StreamPackets.open(source, "audio", stream)


def store_abridgement(stream: StreamPackets, head_packets: int) -> None:
    """For a stream whose cached table lists all its packets. Nothing is stored unless it then opens just the same."""
    source, count = stream.source, min(head_packets + 1, _KEPT)
    if stream.header.frame_count < _WORTHWHILE or (entry := CacheEntry.of(source, _KEY)) is None:
        return
    with suppress(MediaError, FFmpegError):
        whole = PacketReader(source, probe=False)
        state = {
            "stream": stream.stream,
            "counts": list(_shortened_counts(windowed(source.content.read), source.size or 0)),
            "bit_rates": [header.bit_rate for header in whole.headers],
        }
        if _start(_abridged_reader(source, state), stream.stream, count) == _start(whole, stream.stream, count):
            entry.store(state)


def _abridged_reader(source: Source, state: dict[str, Any]) -> PacketReader:
    view = copy.copy(source)
    view.content = patched(source, [(place, count.to_bytes(4)) for place, count in state["counts"]])
    reader = PacketReader(view, probe=False)
    reader.source = source
    # These alone come from the sizes of all samples.
    rates = zip(reader.headers, state["bit_rates"], strict=False)
    reader.headers = [dataclasses.replace(header, bit_rate=rate) for header, rate in rates]
    return reader


def _start(reader: PacketReader, stream: int, count: int) -> object:
    """All that opening a track learns from the demuxer."""
    reader.select([stream])
    reader.read_on(packets := Packets(count), stream, 1 << 62)
    rows = bits.describe(packets, "", 0).tolist(), SampleCounter(reader.codecs[stream]).count(packets).tolist()
    return reader.headers, reader.duration, reader.start, reader.complaint, reader.was_cut, rows


def _shortened_counts(read: Read, size: int) -> Iterator[tuple[int, int]]:
    """Where the counts of each long track's runs of chunks, chunks and samples lie, and what to put there."""
    for table in boxes_at(read, (0, size), b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        starts = {kind: start for kind, (start, _) in boxes(read, table)}
        places = starts.get(b"stsc"), starts.get(b"stco", starts.get(b"co64")), starts.get(b"stsz")
        if places[0] is None or places[1] is None or places[2] is None:
            continue
        fields = places[0] + 4, places[1] + 4, places[2] + 8
        runs, chunks, samples = (int.from_bytes(read(at, 4)) for at in fields)
        data = read(fields[0] + 4, 12 * min(runs, _MOST_RUNS))
        firsts, lengths, _ = np.frombuffer(data, ">u4", len(data) // 12 * 3).reshape(-1, 3).astype(np.int64).T
        if samples > _WORTHWHILE and chunks and len(firsts):
            run_of = firsts.searchsorted(np.arange(1, min(chunks, _KEPT) + 1), "right")
            totals = lengths[run_of - 1].cumsum()
            last = min(int(totals.searchsorted(_KEPT)), len(totals) - 1)
            if totals[last] < samples:
                yield from zip(fields, (int(run_of[last]), last + 1, int(totals[last])), strict=True)
