"""Keeps all but whole frames out of a copied audio stream."""

from __future__ import annotations

import numpy as np

from mediaio._audio.audio_run import TRUNCATED, junk_problem
from mediaio._audio.numbered_packets import ELEMENTARY
from mediaio._demux import truncation
from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import DecodeError, Problems
from mediaio._types import Ints
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.decode.audio_decoder import AudioDecoder
from mediaio_ext.demux.audio_frames import block_size, flac_frame_ends, frame_spans, reframed
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet

# A packet of these that starts with no frame header is suspect. AAC has those only if it lacks a global header.
_FRAMED = ("mp1", "mp2", "mp3", "ac3", "eac3", "flac", "aac_latm")
# Their demuxers read a fixed number of bytes, and call a shorter last packet corrupt.
_IN_BLOCKS = ("wav", "w64", "aiff", "au", "caf")
_LONGEST_VORBIS_BLOCK = 8192
_MOST_TRIES = 16
_FIRST = np.zeros(1, np.int64)
_FRAME_LOST = "has a partial or damaged audio frame, which is left out"


class AudioSieve:
    """Takes a stream's packets in order, and leaves out empty ones, tags, junk and partial frames.

    Packets that are just a frame like the last pass on their headers' word. Any other is tried with a decoder.
    """

    def __init__(self, reader: PacketReader, header: StreamHeader, problems: Problems) -> None:
        self._reader, self._header, self._problems = reader, header, problems
        self._codec = codec = reader.codecs[header.index]
        self._framed = header.codec in _FRAMED or (header.codec == "aac" and not codec.extradata)
        self._block = block_size(codec) if reader.kind in _IN_BLOCKS or header.codec.startswith("pcm_") else 0
        # ASF's demuxer hands out what it has of a cut packet, and does not mark it.
        self._least = max(block_size(codec), 1) if header.codec.startswith("wma") else 1
        self._counts_time = (reader.kind, header.codec) == ("ogg", "vorbis")
        self._signature: int | None = None
        self._shift = 0
        self._end: int | None = None  # of the last packet that passed, in ticks
        self._met_empty = self._refused = self._passed = False
        self._last_problem: str | None = None  # what is wrong with the last packet, unless the file is cut there

    def passes_all(self, batch: Packets, positions: Ints, rows: Ints) -> bool:
        """Whether some packets, of which `times_of` gave these rows, may go on as they are. If not, `sift` each."""
        if self._signature is None or self._shift or self._last_problem or not rows[4].all():
            return False
        if truncation.is_unmarked_stump(self._reader, batch, int(positions[-1])):
            return False
        sizes, starts, stops, _, signatures = frame_spans(self._codec, batch, positions)
        if sizes.min() < self._least or (stops - starts != sizes).any() or (signatures != self._signature).any():
            return False
        if self._framed and self._signature < 0:
            return False
        if not self._counts_time:
            return True
        if self._end is None or self._met_empty:
            return False
        return bool((np.append(self._end, (rows[1] + rows[3])[:-1]) - rows[1]).max() <= _LONGEST_VORBIS_BLOCK)

    def passed(self, rows: Ints) -> None:
        """Those packets have gone on."""
        self._end = int(rows[1, -1] + rows[3, -1])

    def sift(self, batch: Packets) -> Packets | None:
        """What is left of a batch of one packet."""
        packet = Packet.of(batch, 0)
        size, start, stop, cut, signature = frame_spans(self._codec, batch, _FIRST)[:, 0].tolist()
        if not size:
            self._met_empty = True
            return None
        if self._last_problem:
            self._problems.add(self._last_problem)
        is_stump = signature < 0 and not self._block and truncation.is_unmarked_stump(self._reader, batch, 0)
        self._last_problem = _FRAME_LOST if cut or is_stump or size < self._least else None
        if is_stump or size < self._least:
            return None
        if packet.corrupt and signature < 0 and not self._framed and not cut:
            if not self._block:
                self._last_problem = "" if self._reader.kind in truncation.SIZED_PACKETS else None
                return batch  # The copy leaves it out if it is the last.
            stop -= size % self._block
            self._last_problem = "" if truncation.ends_within_block(size, self._block) else None
        elif stop > start and (stop - start < size or signature != self._signature or signature < 0):
            stop = self._end_of_sound(batch, start, stop, signature)
        if stop - start < size and not self._block and self._last_problem is None:
            data = batch.data(0)
            for problem in filter(None, map(junk_problem, (data[:start], data[stop:]))):
                self._problems.add(problem)
        if stop == start:
            self._refused = True
            if self._reader.kind in ELEMENTARY:  # libavformat gives junk the time of a frame
                self._shift -= packet.duration
            return None
        self._signature, self._passed = signature, True
        self._place(packet)
        return (
            reframed(batch, 0, start, stop, self._shift)
            if self._shift or stop - start < size or packet.corrupt
            else batch
        )

    def _end_of_sound(self, batch: Packets, start: int, stop: int, signature: int) -> int:
        """`start` if a decoder makes nothing of the frames."""
        is_first = self._signature is None and stop - start == batch.size
        if (signature < 0 and not self._framed) or (signature >= 0 and is_first) or not self._codec.decoders():
            return stop
        ends = flac_frame_ends(batch, 0) if self._header.codec == "flac" and signature < 0 else [stop]
        found = next((end for end in ends[:_MOST_TRIES] if self._decodes(reframed(batch, 0, start, end, 0))), start)
        is_usual = signature >= 0 and self._signature in (None, signature)  # or junk has happened to hold a sync word
        if found == start and (is_usual or batch.data(0)[:2] in (b"\xff\xf8", b"\xff\xf9")):
            self._last_problem = _FRAME_LOST
        return found

    def _decodes(self, batch: Packets) -> bool:
        checks = {"err_detect": "crccheck+explode"} if self._header.codec.endswith("ac3") else None
        try:
            decoder = AudioDecoder(self._codec, self._codec.decoders()[0], self._header.time_base, checks)
        except FFmpegError:
            return True  # There is no telling.
        return decoder.decode(batch).error is None

    def _place(self, packet: Packet) -> None:
        if packet.pts is None:
            return
        # The demuxer counts back from a page's end, and takes empty packets for whole ones, so times come too early.
        if self._counts_time and self._end is None:
            self._shift = -packet.duration - packet.pts if packet.pts < -_LONGEST_VORBIS_BLOCK else 0
        elif self._counts_time and self._end is not None:
            early = self._end - packet.pts
            self._shift = early if self._met_empty or early > _LONGEST_VORBIS_BLOCK else 0
        self._end = packet.pts + self._shift + packet.duration

    def finish(self) -> None:
        """The stream has been read to its end."""
        reader, header = self._reader, self._header
        if self._refused and not self._passed:
            raise DecodeError(
                f"{reader.name}: its audio has no whole {header.codec} frame. It is damaged, or cut short."
            )
        seconds = float(((self._end or 0) - (header.start_time or 0)) * header.time_base)
        is_cut = self._last_problem is not None and not truncation.splits_frames(reader, header)
        if is_cut or (self._end is not None and truncation.falls_short(reader, header, seconds)):
            self._problems.add(TRUNCATED)
        if truncation.goes_on_unread(reader):
            self._problems.add(truncation.UNREAD)
