"""Decodes an audio track onward from an entry, at the stream's own rate and in its own format."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mediaio._audio.audio_track import AudioEntry, AudioTrack, format_of
from mediaio._audio.cached_packets import CachedPackets
from mediaio._audio.numbered_packets import ELEMENTARY, AudioPackets, NumberedPackets
from mediaio._demux import truncation
from mediaio._types import Ints
from mediaio_ext.decode.audio_block import AudioBlock, Decoded
from mediaio_ext.decode.audio_decoder import AudioDecoder
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.audio_frames import frame_spans
from mediaio_ext.demux.packets import Packets

TRUNCATED = "is truncated; what it holds before the cut can be read"
_JUNK = "has bytes among its audio that are not audio; they are left out"
# Joined files have their tags and headers in the middle. A decoder refuses those, but no sound is lost.
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS", b"Opus")
# Samples for each pull. Fewer cost more in Python; more fall out of the cache, and make malloc map fresh pages.
_LEAST_SAMPLES, _MOST_SAMPLES = 1 << 13, 1 << 17


class AudioRun:
    """An audio decoder that goes forward through a track.

    `sample` is the number of the first sample that it gives. `warn` is told of what is wrong with the file.
    """

    def __init__(self, track: AudioTrack, entry: AudioEntry, warn: Callable[[str], None]) -> None:
        self._track, self._warn = track, warn
        self._numbered = track.packets if isinstance(track.packets, NumberedPackets) else None
        self._opened: AudioDecoder | None = None
        self._successor: AudioDecoder | None = None
        self._next, self._format = entry.first, track.format
        self._begun = entry.sample > 0
        self._unconfirmed: AudioBlock | None = None
        self._doubted = 0  # samples of refused packets that are damage if any sound follows them, and otherwise junk
        self.ended = self._ends_in_frame = False
        self._on_trial: int | None = None  # the next sample, while they are compared with the cache's checksums
        self.sample = self._begin_trial(entry) if entry.on_trial else entry.sample - self._pre_roll(entry.packet)
        self._elapsed = self.sample / track.format.sample_rate

    @property
    def _decoder(self) -> AudioDecoder:
        """It is opened when it is needed, because a run from the start takes over the one that decoded the head."""
        self._opened = self._opened or self._track.new_decoder()
        return self._opened

    def _pre_roll(self, stop: int) -> int:
        """Returns how many samples of these packets the decoder still holds."""
        held = -self._decoder.delay if self._next < stop else 0
        while self._next < stop and (batch := self._track.packets.read(self._next, stop - self._next)).packets:
            held += _discard(self._decoder, batch)
            self._next = batch.following
        return max(held, 0) if self._track.codec == "opus" else 0

    def _begin_trial(self, entry: AudioEntry) -> int:
        """Returns the first sample's number, which the last packet of the pre-roll has to bear out."""
        held = self._pre_roll(entry.packet - 1)
        batch = self._track.packets.read(self._next, 1)
        self._on_trial = entry.sample - int(batch.samples.sum()) - held
        if self._passes_trial(batch, list(_decode(self._decoder, batch.packets))):
            self._next = batch.following
            return self._on_trial
        return self._end_trial(entry.packet)

    def _passes_trial(self, batch: AudioPackets, decoded: list[Decoded]) -> bool:
        assert self._on_trial is not None and isinstance(self._numbered, CachedPackets)
        checksums, self._on_trial = _checksums(decoded, self._on_trial)
        return all(checksums) and checksums == self._numbered.outputs(self._next, batch.following)

    def _end_trial(self, packet: int) -> int:
        """Come to a packet as a full decode does. Returns the number of the next sample."""
        assert self._numbered is not None
        entry = self._track.restart_before(min(packet, self._numbered.regular - 1))
        self._opened, self._on_trial, self._next = None, None, entry.first
        sample = entry.sample - self._pre_roll(entry.packet)
        return sample + sum(int(each.counts.sum()) for each in self._decode_until(packet))

    def _decode_until(self, stop: int) -> Iterator[Decoded]:
        """What the decoders give, unchecked."""
        while self._next < stop:
            count = self._prepare_restart(min(stop - self._next, _MOST_SAMPLES // self._track.frame + 1))
            if not (batch := self._track.packets.read(self._next, count)).packets:
                return
            if self._successor is not None:
                _discard(self._successor, batch)
            yield from _decode(self._decoder, batch.packets)
            self._next = batch.following

    def checksums(self, stop: int) -> Iterator[int]:
        """Those of the samples of each packet before `stop`, for a run from the start."""
        sample = 0
        for decoded in self._decode_until(stop):
            checksums, sample = _checksums([decoded], sample)
            yield from checksums

    def pull(self, seconds: float) -> list[AudioBlock]:
        """About so much more sound; perhaps none."""
        track = self._track
        least = _LEAST_SAMPLES if track.stream.seekable else 1
        count = math.ceil(min(max(seconds * self._format.sample_rate, least), _MOST_SAMPLES) / track.frame)
        batch = track.packets.read(self._next, self._prepare_restart(count) if self._on_trial is None else count)
        decoded: Iterable[Decoded] | None = None
        if self._on_trial is not None:
            decoded = list(_decode(self._decoder, batch.packets))
            # No checksum covers what the decoder still holds at the end.
            if not (batch.packets and self._passes_trial(batch, decoded)):
                self._end_trial(self._next)
                return self.pull(seconds)
        if not batch.packets:
            return self._finish()
        if self._successor is not None:
            _discard(self._successor, batch)
        blocks = [] if self._unconfirmed is None else [self._lose(self._unconfirmed)]
        self._unconfirmed, self._ends_in_frame = None, False
        if batch.packets is track.head.batch:
            self._opened, decoded = track.decoded_head()
        blocks += self._checked(batch, _decode(self._decoder, batch.packets) if decoded is None else decoded)
        self._next = batch.following
        return blocks

    def _prepare_restart(self, count: int) -> int:
        """Start or change to the next decoder if it is time. Returns how many packets may be read before the next."""
        if (restarts := self._track.restarts) is None or self._numbered is None:
            return count
        if self._successor is not None and restarts.up_to(self._next) == self._next:
            # After an irregular packet, the stream may not be the one that its header describes.
            if self._next <= self._numbered.regular:
                self._opened = self._successor
            self._successor = None
        restart = restarts.after(self._next)
        if self._next == restart - restarts.pre_roll:
            self._successor = self._track.new_decoder()
        return min(count, restart - self._next - (restarts.pre_roll if self._successor is None else 0))

    def _checked(self, batch: AudioPackets, decoded: Iterable[Decoded]) -> list[AudioBlock]:
        """What a batch gave, less any padding, and with silence in place of what is damaged."""
        # FLAC's parser may join whole frames to the damage, so the packet before may have given more than it stated.
        due = batch.following - int(batch.samples.sum()) if batch.missing else 0
        missing = min(batch.missing, due - round(self._elapsed * self._format.sample_rate))
        blocks = [self._lose(self._silence(missing))] if missing > 0 else []
        at = 0
        for new, counts, error, unclean in decoded:
            stop = at + len(counts)
            for position in unclean:
                self._report_leftovers(batch.packets, position)
            new = self._as_counted(self._next + at, new, counts, batch.samples[at : stop - (error is not None)])
            new = self._without_padding(new, counts, batch.ticks[at:stop])
            if new and self._doubted:
                blocks.append(self._lose(self._silence(self._doubted)))
                self._doubted = 0
            if new:
                self._format, self._begun = format_of(new[-1]), True
            self._time(self._next + at, batch.ticks[at:stop], counts, new)
            blocks += new
            if error is not None and self._begun and (silence := self._stand_in(batch, stop - 1)) is not None:
                if self._doubted or self._is_foreign(batch.packets, stop - 1):
                    self._doubted += len(silence.data)
                elif stop < len(batch.packets):
                    blocks.append(self._lose(silence))
                else:  # if no packet follows, the file is only cut short
                    self._unconfirmed = silence
            at = stop
        return blocks

    def _as_counted(self, first: int, blocks: list[AudioBlock], counts: Ints, stated: Ints) -> list[AudioBlock]:
        """Ranges are placed by the lengths that packets state, so damage must not change those.

        Some decoders give nothing for a damaged packet and report no error. A Vorbis packet that follows a lost one
        overlaps another than it says. Opus is left alone, because its decoder may lag.
        """
        track = self._track
        if self._numbered is None or track.codec == "opus" or first < track.head_packets or len(blocks) > 1:
            return blocks
        stated = stated[: max(self._numbered.regular - first, 0)]
        given = counts[: len(stated)]
        if not (differs := given != stated).any():
            return blocks
        wrong = np.flatnonzero(differs & (stated > 0) & ((given == 0) | (track.codec == "vorbis")))
        block = blocks[0] if blocks else self._silence(0)
        self._format = format_of(block)
        pieces = np.split(block.data, np.cumsum(counts)[:-1])
        for at in wrong:
            if not counts[at]:
                start = self._elapsed + int(counts[:at].sum()) / block.sample_rate
                track.lost[start] = start + int(stated[at]) / block.sample_rate
            counts[at] = stated[at]
            pieces[at] = np.concatenate([self._silence(stated[at]).data, pieces[at]])[-stated[at] :]
        return [block._replace(data=np.concatenate(pieces))]

    def _without_padding(self, blocks: list[AudioBlock], counts: Ints, ticks: Ints) -> list[AudioBlock]:
        end = self._track.declared_end
        if end is None or not blocks or ticks[-1] == bits.NO_TIME:
            return blocks
        header, last, rate = self._track.header, int(ticks[-1]), blocks[-1].sample_rate
        tick = float(header.time_base)
        room = round((end - last) * tick * rate)
        if 0 < room < counts[-1]:
            counted = self._elapsed * rate + int(counts[:-1].sum())
            if (last - (header.start_time or 0)) * tick * rate > counted + 0.5:
                room = round((self._track.end_after_gaps - last) * tick * rate)
        # A file that goes on well beyond its declared end has a wrong header, or more fragments.
        if room <= 0 or not 0 < (excess := int(counts[-1]) - room) <= len(blocks[-1].data):
            return blocks
        counts[-1] -= excess
        return [*blocks[:-1], blocks[-1]._replace(data=blocks[-1].data[:-excess])]

    def _time(self, first: int, ticks: Ints, counts: Ints, blocks: list[AudioBlock]) -> None:
        """Move on by these blocks, and tell the clock of the packets that only decoding could place."""
        clock, samples, edges = self._track.clock, [0], [self._elapsed]
        for block in blocks:
            samples.append(samples[-1] + len(block.data))
            edges.append(edges[-1] + len(block.data) / block.sample_rate)
        self._elapsed = edges[-1]
        if self._numbered is not None and 0 <= (seen := clock.packets - first) < len(counts):
            elapsed = np.interp(counts.cumsum() - counts, samples, edges)
            stamps = self._numbered.stamps(first, ticks, counts)
            if self._track.codec == "opus" and clock.packets == self._numbered.regular > 0:
                # Its decoder may lag by a few samples, which is no gap.
                self._track.lag = self._numbered.counted / self._format.sample_rate - elapsed[seen]
            clock.add(stamps[seen:], elapsed[seen:] + self._track.lag)

    def _stand_in(self, batch: AudioPackets, position: int) -> AudioBlock | None:
        samples = int(batch.samples[position])
        if samples and not self._is_false_frame(batch, position):
            return self._silence(samples if samples > 0 else self._track.frame)
        if problem := junk_problem(batch.packets.data(position)):
            self._warn(problem)
        return None

    def _is_false_frame(self, batch: AudioPackets, position: int) -> bool:
        """Whether a refused packet is junk in which ADTS's demuxer, which checks no more, found a sync word."""
        track, numbered = self._track, self._numbered
        if numbered is None or self._next + position < numbered.regular or track.stream.reader.kind != "aac":
            return False
        if (self._format.sample_rate, self._format.layout) != (track.format.sample_rate, track.format.layout):
            return False
        # These bytes hold the profile and the rate.
        return not track.head.batch.data(len(track.head.batch) - 1).startswith(batch.packets.data(position)[:3])

    def _is_foreign(self, packets: Packets, position: int) -> bool:
        """Whether a packet of a bare stream does not begin as the stream's first frames do."""
        stream, head = self._track.stream, self._track.head.batch
        if stream.reader.kind not in ELEMENTARY or not head:
            return False
        _, start, _, cut, signature = frame_spans(stream.codec, packets, np.array([position]))[:, 0].tolist()
        usual = int(frame_spans(stream.codec, head, np.array([len(head) - 1]))[4, 0])
        return not cut and (start > 0 or signature != usual)

    def _report_leftovers(self, packets: Packets, position: int) -> None:
        """Of a packet whose frames were decoded."""
        _, start, stop, cut, _ = frame_spans(self._track.stream.codec, packets, np.array([position]))[:, 0].tolist()
        data = packets.data(position)
        self._ends_in_frame = bool(cut)
        for problem in filter(None, map(junk_problem, (data[:start], b"" if cut else data[stop:]))):
            self._warn(problem)

    def _silence(self, samples: int) -> AudioBlock:
        data = self._format.data
        return self._format._replace(data=np.full((samples, data.shape[1]), 128 * (data.dtype == np.uint8), data.dtype))

    def _lose(self, silence: AudioBlock) -> AudioBlock:
        """Move on by silence that stands in for damaged sound."""
        start = self._elapsed
        self._elapsed = self._track.lost[start] = start + len(silence.data) / silence.sample_rate
        return silence

    def _finish(self) -> list[AudioBlock]:
        track, self.ended = self._track, True
        reader, header, rest = track.stream.reader, track.header, self._decoder.drain()
        seconds = self._elapsed + sum(len(block.data) / block.sample_rate for block in rest)
        in_frame = self._unconfirmed is not None or self._ends_in_frame
        if (
            (in_frame and not truncation.splits_frames(reader, header))
            or track.packets.truncated
            or (not track.stream.midway and truncation.falls_short(reader, header, seconds))
            or (not reader.source.seekable and truncation.ends_early(reader))  # any other was asked on opening
        ):
            self._warn(TRUNCATED)
        if self._doubted:
            self._warn(_JUNK)
        if truncation.goes_on_unread(reader):
            self._warn(truncation.UNREAD)
        track.clock.finish()
        return rest


def junk_problem(data: bytes) -> str | None:
    """What to warn of, given bytes that are no frame's. Tags and stuffing are in order."""
    data = data.lstrip(b"\0")
    # An APE tag need not have a header, but always has a footer.
    is_harmless = data.startswith(_TAGS) or b"APETAGEX" in data or not data.strip(b"\xff")
    return None if is_harmless else _JUNK


def _decode(decoder: AudioDecoder, packets: Packets) -> Iterator[Decoded]:
    at = 0
    while at < len(packets):
        yield (decoded := decoder.decode(packets, at))
        at += len(decoded.counts)


def _checksums(decoded: list[Decoded], sample: int) -> tuple[list[int], int]:
    """A CRC of each packet's samples and their place, or 0 near trouble; and the number of the sample after them."""
    checksums = []
    for blocks, counts, error, _ in decoded:
        whole = blocks[0].data.T if len(blocks) == 1 and error is None else ()
        at, planes = 0, [np.ascontiguousarray(plane).data for plane in whole]
        for count in counts.tolist():
            crc = (sample + at) & 0xFFFFFFFF
            for plane in planes:
                crc = zlib.crc32(plane[at : at + count], crc)
            checksums.append(crc if planes else 0)
            at += count
        sample += at
    return checksums, sample


def _discard(decoder: AudioDecoder, batch: AudioPackets) -> int:
    """Decode for the sake of the decoder's state. Returns how many samples fewer came out than went in."""
    at = held = 0
    for _, counts, error, _ in _decode(decoder, batch.packets):
        held += int((batch.samples[at : at + len(counts)] - counts)[: -1 if error else None].sum())
        at += len(counts)
    return held
