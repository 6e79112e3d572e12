"""Packets of the formats whose times are sample numbers. A seek finds any sample, so nothing has to be scanned."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np

from mediaio._audio.numbered_packets import AudioPackets, Head
from mediaio._demux import truncation
from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import FormatError
from mediaio._runtime.fork import PerProcess
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.audio_headers import SampleCounter, unbroken
from mediaio_ext.demux.packets import Packets

_PCM_FORMATS = {"wav", "w64", "aiff", "au", "caf"}
# Beyond the end of any file. A seek to it in a FLAC of unknown length gives the last frame.
_FAR = 1 << 36
# A frame number that is further ahead than so many seconds is itself damaged.
_LONGEST_LOSS = 60
# More than the decodes that a reader keeps going.
_MOST_LEFT = 16


def timed_packets(stream: StreamPackets, head: Head) -> TimedPackets | None:
    """None unless the stream's times are sample numbers."""
    container, codec, tick = stream.reader.kind, stream.codec.name, stream.header.time_base
    is_pcm = codec.startswith("pcm_") and (container in _PCM_FORMATS or codec == f"pcm_{container}")
    if not (is_pcm or container == codec == "flac") or tick.as_integer_ratio() != (1, head.sample_rate):
        return None
    if not head.packets:
        return None
    first, counter = head.packets[0], SampleCounter(stream.codec)
    _, origin, samples, stop = unbroken(first, counter.count(first), bits.NO_TIME)
    sample_bytes, rest = divmod(first.size, max(samples, 1)) if is_pcm else (None, 0)
    # A wrong block size in the header makes packets end within a sample, and the decoder drops that part.
    if origin == bits.NO_TIME or rest:
        return None
    return TimedPackets(stream, head, counter, origin, stop - first.size, sample_bytes)


def _position(packets: Packets) -> int:
    return int(bits.describe(packets, "", 0)["position"][0])


class TimedPackets:
    """An audio stream's packets, which are asked for by the number of their first sample.

    `origin` and `first_byte` are the first packet's time and position. Only PCM has `sample_bytes`.
    """

    def __init__(
        self,
        stream: StreamPackets,
        head: Head,
        counter: SampleCounter,
        origin: int,
        first_byte: int,
        sample_bytes: int | None,
    ) -> None:
        self._stream, self._rate, self._counter = stream, head.sample_rate, counter
        self._origin, self._first_byte, self._sample_bytes = origin, first_byte, sample_bytes
        self._held = [head.batch, *head.packets[len(head.batch) :]]  # read from the demuxer, and not yet handed out
        self._at: int | None = 0
        self._byte: int | None = None  # where sample `_at` lies
        self._left: deque[tuple[int | None, int | None]] = deque(maxlen=_MOST_LEFT)  # those two, before each seek
        self.reached = 0
        """The stream has at least so many samples."""
        self._ends_short = False
        self._slip = 0  # by how much the file's numbers have jumped to values that were not believed
        self._placed = PerProcess(bool)  # a forked child has a demuxer of its own
        self._placed.set(True)

    @property
    def truncated(self) -> bool:
        return self._stream.reader.was_cut or self._ends_short

    def _start(self, packet: Packets) -> int:
        ticks = int(bits.describe(packet, "", 0)["pts"][0])
        return -1 if ticks == bits.NO_TIME else ticks - self._origin

    def _targets(self, sample: int) -> Iterator[int]:
        """Earlier and earlier, because a header may overstate the length."""
        target, step = min(sample, (self._stream.header.duration or _FAR) - 1), self._rate
        while target > 0:
            yield target
            target, step = max(target - step, target // 2), step * 16

    def seek(self, sample: int) -> int:
        """Go to a packet that starts at or before a sample, and say where."""
        self._left.append((self._at, self._byte))
        self._placed.set(True)
        stream, self._at, self._byte, self._slip = self._stream, None, None, 0
        for target in self._targets(sample):
            packet = Packets(1)
            if stream.seek(target + self._origin):
                stream.read_on(packet, 1)
            if packet and 0 <= (start := self._start(packet)) <= sample and self._lies_at(packet, start):
                self._held, self._at, self._byte = [packet], start, _position(packet)
                self.reached = max(self.reached, start + int(self._counter.count(packet)["samples"][0]))
                return start
        stream.reader.rewind()
        self._held, self._at = [], 0
        return 0

    def _lies_at(self, packet: Packets, start: int) -> bool:
        """A seek in PCM goes by the header's block size and byte rate, which a plain read does not depend on."""
        return self._sample_bytes is None or _position(packet) == self._first_byte + start * self._sample_bytes

    def read(self, first: int, count: int) -> AudioPackets:
        if self._stream.seekable and (self._at != first or not self._placed.get()):
            self._return_to(first)
        return self._next(first, count)

    def _return_to(self, first: int) -> None:
        byte = dict(self._left).get(first)
        if self._pass_to(first, self.seek(first)) and byte in (None, self._byte):
            return
        # Where frames have wrong numbers, only reading from the start finds the same place again.
        if not (self._pass_to(first, self.seek(0)) if byte is None else self._resume_at(byte, first)):
            raise FormatError(
                f"{self._stream.name} is damaged: its frames are wrongly numbered, so sample {first:,} can't "
                "be found again. Read it from the start, with `chunks` or `read_audio`."
            )

    def _pass_to(self, first: int, at: int) -> bool:
        """Read on from sample `at`. False if `first` lies within a packet."""
        while at < first and (passed := self._next(at, 1)).packets:
            at = passed.following
        return at <= first

    def _resume_at(self, byte: int, first: int) -> bool:
        """Go to a byte, and call it sample `first`. Where it began decides how the parser counts frames at a join."""
        at = self.seek(0)
        while (self._byte or 0) < byte and (passed := self._next(at, 1)).packets:
            at = passed.following
        if self._byte == byte:
            self._slip, self._at = self._slip + at - first, first
        return self._byte == byte

    def _frames(self, count: int) -> tuple[Packets, np.ndarray]:
        """The next packets and their rows, after any junk. The next frame's number tells what that has replaced."""
        while True:
            if self._held:
                packets = self._held.pop(0)
            else:
                self._stream.read_on(packets := Packets(min(count, BATCH_PACKETS)), BATCH_BYTES)
            counted = self._counter.count(packets)
            if self._sample_bytes and packets:
                self._ends_short = truncation.ends_within_block(packets.size, self._sample_bytes)
            if not packets or counted["samples"][0] > 0:
                return packets, counted
            if len(packets) > 1:
                self._held.insert(0, packets.slice(1, len(packets)))

    def _next(self, first: int, count: int) -> AudioPackets:
        self._at = None
        packets, counted = self._frames(count)
        missing = samples = 0
        if packets:
            zero = self._origin + self._slip
            length, start, samples, self._byte = unbroken(packets, counted, zero + first)
            if length < len(packets):
                self._held.insert(0, packets.slice(length, len(packets)))
                packets, counted = packets.slice(0, length), counted[:length]
            missing = start - zero - first
            if not 0 <= missing <= _LONGEST_LOSS * self._rate:
                self._slip, missing = self._slip + missing, 0
        self._at = first + missing + samples
        return AudioPackets(packets, np.full(len(packets), bits.NO_TIME), counted["samples"], self._at, missing)
