"""A video stream whose packets go into the destination as they are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._demux import truncation
from mediaio._demux.container_opening import open_container
from mediaio._demux.last_frame import tagged_end
from mediaio._demux.mp4_end import last_frame_length
from mediaio._demux.packet_reader import BATCH_PACKETS, PacketReader
from mediaio._edit.copy_routes import TimedCopy
from mediaio._edit.frame_writer import subdivided
from mediaio._edit.in_band_headers import InBandHeaders, needs_headers
from mediaio._edit.packet_times import indexed_times
from mediaio._edit.route import Cut
from mediaio._edit.splicer import describe_copy
from mediaio._edit.timed_seek import TIMED_CONTAINERS
from mediaio._errors import ArgumentError, warn
from mediaio._index.frame_clock import MOST_UNSETTLED, USUAL_RATE, Rounding, Timing
from mediaio._index.timeline import float32_error, part_within
from mediaio._index.video_track import VideoTrack
from mediaio._types import Ints
from mediaio._write.containers import has_even_rate
from mediaio._write.decode_times import reach_the_end
from mediaio._write.output_file import OutputTrack
from mediaio._write.signalling import lost_in_copy
from mediaio._write.video_plan import fine_time_base
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packet_table import RunPackets
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet

_ANY_DELAY = 0.01
# Their times are no good for seeking, but each packet has one.
_TIMED_STREAMS = ("mpegts", "hls", "ivf", "ogg")


def has_display_times(reader: PacketReader, stream: int) -> bool:
    """Whether every packet of a video stream says when it is shown. The source must be able to seek."""
    if reader.kind != "matroska":
        return reader.kind in _TIMED_STREAMS + TIMED_CONTAINERS
    # Matroska gives frames before 0 no time, and all the others come that much later than it says.
    (first := Packets(1)).demux(open_container(reader.source), stream, 1)
    return not first or Packet.of(first, 0).pts is not None


def count_within(times: Ints, ticks: float) -> int:
    """How many packets come before any that is so much later than the first. Only a batch's are looked at."""
    late = times[:BATCH_PACKETS] - times[0] > ticks
    return int(late.argmax()) or len(late)


class VideoCopy(TimedCopy):
    """Copies a video stream.

    With an `indexed` track, it reads its own packets from the entry point `first` on. Otherwise any `first` but 0 says
    that the shared pass begins at a later entry point.
    """

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut, indexed: VideoTrack | None, first: int):
        super().__init__(header, track, cut)
        fps, codec, container = header.frame_rate or USUAL_RATE, cut.reader.codecs[header.index], track.output.container
        retimed = indexed is not None and not has_display_times(cut.reader, header.index)
        time_base = fine_time_base(fps) if retimed else subdivided(header.time_base)
        if has_even_rate(container):
            time_base = 1 / (2 * fps)  # AVI has a slot for each tick, and a field may have a packet of its own.
        self._begin(time_base, 1 / fps)
        self._step = round(1 / (fps * time_base))
        # The packets' times count from the tick that is nearest to the cut's start. This is the source's time there.
        self._origin = cut.start - math.remainder(cut.start if retimed else cut.zero, self._tick)
        self._rounding, self._last_dts = Rounding(Timing.of(cut.reader, header.index)), math.nan
        if indexed is not None:
            self._rounding.slack = indexed.timeline.slack()
            index, tick = indexed.index, float(header.time_base) if cut.reader.is_mp4 else None
            codec, self.independent = codec.with_extradata(index.sections[index.section_of(first)].extradata), True
            self._batches: Iterator[None] = self._read(
                indexed, first, indexed_times(index, first, time_base, self._origin, tick)
            )
        self._headers = InBandHeaders(codec, track.output) if needs_headers(codec, track.output) else None
        track.stream.set_codec(self._headers.codec if self._headers else codec, time_base, fps)
        # An MP4's own tag says whether they may change, and a transport stream's always may.
        steady = cut.reader.kind in ("matroska", "flv") if indexed is None else indexed.index.has_one_format
        describe_copy(track, header, codec, steady=steady and not cut.reader.is_mp4)
        track.ready()
        self._unchecked: Codec | None = codec
        self._midway = first > 0
        self._entry: int | None = None
        self._last_wanted = (cut.stop - float(float32_error(cut.stop)) - self._origin) / self._tick - 1e-4
        self._needed = -math.inf
        self._unwanted = math.inf  # when the first frame past the stop appears
        self._beyond: list[Packet] = []
        self._hidden = math.inf
        self._shown = False
        self._lifts = track.output.takes_edits and not cut.alone
        self._opening: list[Packet] | None = [] if self._lifts or (self._edit_lists and cut.start) else None
        self._first = math.inf
        self._lift = 0
        self._tail: list[Packet] = []  # the frame that is shown last so far, and those decoded after it
        self._latest = self._end = -math.inf  # when that frame appears, and when it says that it ends
        self._lead: int | None = None
        self._source_lead = 0

    def _read(self, indexed: VideoTrack, first: int, times: Ints) -> Iterator[None]:
        index, layout, at = indexed.index, indexed.index.layout, first
        keys, hidden = np.zeros((2, len(layout.leading)), np.uint8)
        keys[layout.entry_packets[not layout.clean_start :]] = True
        if self.cut.reader.is_mp4:
            hidden[:], hidden[layout.second_fields] = layout.frame_of < 0, False
        while at < len(keys):
            if at == first > 0:  # It is to bring along what a decoder would have learnt from those before it.
                batch = RunPackets(indexed.table(index), at).read(at + 1)
            else:
                stop = at + count_within(times[1, at - first :], self.track.output.leeway / self._tick)
                batch = indexed.stream.fetch(index.packets, layout.entry_packets, at, stop)
            part, at = slice(at, at + len(batch)), at + len(batch)
            batch.flag(keys[part], hidden[part])
            self._warn_of_losses(batch)
            own = times[:, part.start - first : part.stop - first]
            self._take_many(batch, np.arange(len(batch)), own, plain=not hidden[part].any())
            yield
        if index.truncated and not self.done:
            self.cut.problems.add(TRUNCATED)

    def step(self) -> None:
        if next(self._batches, True) is not None:
            self.done = True

    def close(self) -> None:
        self._batches = iter(())  # It refers to this object.
        self._release_tail()

    def feed(self, batch: Packets) -> None:
        self._warn_of_losses(batch)
        if self._headers is not None:
            self._headers.to_rewrite(batch, np.arange(len(batch)))
        super().feed(batch)

    def _warn_of_losses(self, batch: Packets) -> None:
        if (codec := self._unchecked) is not None:
            self._unchecked, output = None, self.track.output
            for loss in lost_in_copy(self.header, codec, batch.slice(0, 1), output.container):
                warn(f"{output.name}, as a copy of {self.cut.reader.name}, loses {loss}")

    def _take_many(self, batch: Packets, positions: Ints, times: Ints, *, plain: bool = True) -> None:
        """The frame that is shown last may be the stream's last, so it goes the way that holds it back."""
        latest, done = int(times[0].argmax()), 0
        singles = [] if self._headers is None else self._headers.to_rewrite(batch, positions)
        for first, stop in (*((one, one + 1) for one in singles if one < latest), (latest, len(positions))):
            if done < first:
                super()._take_many(batch, positions[done:first], times[:, done:first], plain=plain)
            super()._take_many(batch, positions[first:stop], times[:, first:stop], plain=False)
            done = stop

    def _learn_rounding(self, decode_times: Iterable[int]) -> None:
        """Without an index, the steps so far show how the container has rounded its times."""
        if not self.independent and (self.cut.start or self._stop < math.inf):
            for dts in decode_times:
                self._rounding.add(0.0 if math.isnan(self._last_dts) else (dts - self._last_dts) * self._tick)
                self._last_dts = dts

    @property
    def _wanted(self) -> float:
        """Frames before this time are before the stop, as in `Timeline.between`."""
        return self._last_wanted - self._rounding.slack / self._tick

    def _take(self, packet: Packet, pts: int) -> None:
        """A frame before the stop may be predicted from later ones. Those are kept, with all that lie between."""
        if self._entry is None:
            self._entry, self._source_lead = pts, pts - (packet.dts or 0)
        self._learn_rounding([packet.dts or 0])
        limit = max(self._wanted, self._needed)
        self._unwanted = min(self._unwanted, pts) if pts >= self._wanted else self._unwanted
        if pts < self._entry and (self._midway or packet.discard):
            return  # It refers to what came before the keyframe.
        if self._midway and pts <= 0:  # Players enter an edit at the last keyframe, and some files flag every frame.
            packet.key = pts == self._entry
        if self._hidden < self._stop and pts >= self._hidden and not packet.discard:
            raise ArgumentError(
                f"{self.cut.reader.name}: its edit list leaves out frames at {self.position:.3f} s, which a copy "
                "would show; leave out codec='copy'"
            )
        if (packet.dts or 0) >= max(limit, self._following()) and not packet.discard:
            self.done = True
        elif packet.discard and pts >= 0:
            self._hidden = min(self._hidden, pts)
            self._beyond.append(packet)
        elif pts >= limit:
            self._beyond.append(packet)
        else:
            self._shown |= pts >= 0
            for needed in self._beyond:
                self._needed = max(self._needed, (needed.pts or 0) + 1)
                self._write(needed, needed.pts or 0)
            self._beyond.clear()
            self._write(packet, pts)

    def _write(self, packet: Packet, pts: int) -> None:
        """Packets are held until it is known when the first frame after the cut appears."""
        if pts > self._latest:
            self._latest, self._end = pts, max(self._end, pts + packet.duration)
        if self._opening is None:
            packet.pts, packet.dts = pts + self._lift, (packet.dts or 0) + self._lift
            super()._write(packet, pts)
            return
        self._opening.append(packet)
        self._first = min(self._first, pts) if pts >= 0 else self._first
        if (packet.dts or 0) >= self._first:
            self._release_opening(self._first)

    def _put(self, packet: Packet) -> None:
        """Only what follows a frame says how long it lasts, so the last one to be shown is held."""
        if self._headers is not None:
            self._headers.rewrite(packet)
        tail = self._tail
        if tail and ((packet.pts or 0) > (tail[0].pts or 0) or len(tail) >= MOST_UNSETTLED):
            self._release_tail()
        if self._lead is None:
            self._lead = (packet.pts or 0) - (packet.dts or 0)
        self._tail.append(packet)

    def _release_tail(self) -> None:
        tail, self._tail = self._tail, []
        for packet in tail:
            self.track.write(packet)

    def _placed(self, times: Ints) -> Ints | None:
        if self._opening is not None or self._beyond or self._hidden < math.inf or times[0].min() < (self._entry or 0):
            return None
        self._shown = True
        self._learn_rounding(times[1].tolist())
        while self._tail:
            self.track.write_later(self._tail.pop(0))
        return np.stack([times[0] + self._lift, times[1] + self._lift, times[2]])

    def _release_opening(self, change: float, *, last: bool = False) -> None:
        """FFmpeg plays an edit that starts between two frames from the second, and so ahead of the sound.

        `change` is when the picture that is on screen at the start leaves it, and `last` says that none follows.
        """
        opening, self._opening = self._opening or [], None
        self._show_at_start(opening, change, last=last)
        if self._lifts and opening and (entry := opening[0].pts or 0) < 0 < self._first < math.inf:
            self._lift = math.ceil(_ANY_DELAY / self._tick) - entry
            self.track.edit.skip, self.track.edit.delay = (self._first - entry) * self._tick, self._first * self._tick
        for packet in opening:
            self._write(packet, packet.pts or 0)

    def _show_at_start(self, opening: list[Packet], change: float, *, last: bool) -> None:
        """Moves the frame from before the start up to it, if `Timeline.trim` takes that frame."""
        earlier = [(packet.pts or 0, at) for at, packet in enumerate(opening) if (packet.pts or 0) < 0]
        if not (earlier and self.cut.start and change > 0) or opening[max(earlier)[1]].discard:
            return
        (pts, at), cut, slack = max(earlier), self.cut, self._rounding.slack
        times = [self._seconds(pts)], self._seconds(change)
        if part_within(*times, slack, cut.start, cut.stop, trim=True, last=last)[:2] == (0, 1):
            packet, room = opening[at], [(later.dts or 0) - 1 for later in opening[at + 1 : at + 2]]
            packet.pts, packet.dts, packet.duration = 0, min([(packet.dts or 0) - pts, *room]), round(change)
            self._first, self._shown = 0, True

    def _seconds(self, ticks: float) -> float:
        return self._origin + ticks * self._tick

    def _following(self) -> float:
        """When the first frame that is left out appears. No later packet's does so before its own decode time."""
        return min((packet.pts or 0 for packet in self._beyond), default=math.inf)

    def _stream_end(self) -> float:
        """When the last frame ends. An index has told its packet, but MP4's and Matroska's own don't say."""
        reader, header = self.cut.reader, self.header
        tagged = tagged_end(reader, header.index)
        known = self.independent or not (reader.is_mp4 or tagged > 0) or has_even_rate(self.track.output.container)
        last = (self._opening or self._tail)[-1:]
        if known or not last or header.start_time is None or truncation.ends_early(reader):
            return self._end
        scale = self._tick / float(header.time_base)
        zero = (self.cut.zero - self.cut.start + self._origin) / float(header.time_base)
        if not reader.is_mp4:
            return self._end if self.done else max(self._end, round((tagged - zero) / scale))
        span = round(zero + self._latest * scale) - header.start_time
        first_dts = header.start_time - round(self._source_lead * scale)
        last_dts = round(zero + ((last[0].dts or 0) - self._lift) * scale)
        length = last_frame_length(reader, header.index, max(header.frame_count, 1), span, (first_dts, last_dts))
        return self._latest + round(length / scale) if length else self._end

    def _end_last_frame(self, end: float) -> float:
        """Gives the last frame its duration, and returns when it ends in the destination."""
        shown = (self._tail[0].pts or 0) - self._lift
        if shown < self._wanted:
            seconds = self.cut.frame_end(self._seconds(end), self._seconds(shown + self._step + 1))
            end = max(round((seconds - self._origin) / self._tick), shown + 1)
        if end > shown >= self._latest:
            self._tail[0].duration = round(end) - shown
            if self._edit_lists:
                reach_the_end(self._tail[-1], self._lead or 0, round(end) + self._lift)
        return end

    def finish(self) -> None:
        super().finish()
        end = self._following() if self._beyond else self._stream_end()
        self._release_opening(min(self._first, end), last=self._first == math.inf and not self._beyond)
        if self._tail:
            end = self._end_last_frame(end)
            self._release_tail()
        self.position = self._seconds(end) if self._shown else -math.inf
        # A frame past the stop that others are predicted from is hidden, even if rounding has brought it before that.
        last = min(self._stop, self._hidden, self._unwanted) * self._tick
        if self.position > self.cut.start + last and self.track.output.takes_edits:
            self.track.edit.end, self.position = last, self.cut.start + last
