"""Reads a container's packets in order, of any number of its streams."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
from collections.abc import Iterable
from fractions import Fraction

from mediaio._demux import encryption, first_packets
from mediaio._demux.container_crop import StatedCrop, fitted, stated_crops
from mediaio._demux.container_opening import header_bytes, open_container
from mediaio._demux.matroska_elements import unknown_codecs
from mediaio._demux.mp4_boxes import is_fragmented
from mediaio._demux.picture_orientation import stated_matrix
from mediaio._errors import ClosedError, FormatError
from mediaio._io.source import Source
from mediaio._runtime.fork import PerProcess
from mediaio_ext.core import log
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.container import Container
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

BATCH_PACKETS = 256
BATCH_BYTES = 8 << 20
# Demuxers usually find their way past damage if asked again.
_MOST_ERRORS_IN_A_ROW = 32
# A live Matroska recording states no length, and its demuxer ends as usual, so only the log tells of a cut.
_CUT = "File ended prematurely"
_UNREADABLE_LINK = (
    "it is a chain of Ogg files, and FFmpeg can't go on to the next if they have several streams or differ in codec. "
    "Read them one by one"
)


def _started(header: StreamHeader) -> StreamHeader:
    """An MP4's audio without an edit list starts at 0, which libavformat says only after probing."""
    unsaid = header.media_type == "audio" and header.start_time is None and header.frame_count > 0
    return dataclasses.replace(header, start_time=0) if unsaid else header


class PacketReader:
    """Owns one of FFmpeg's demuxers, and opens it again in a forked child. Not thread-safe.

    An MP4's header says all that decoding needs, and probing would decode frames, so without `probe` one that can seek
    is not probed. Everything else always is. With `probe`, every video stream is examined too; see `examine`.
    """

    def __init__(self, source: Source, *, probe: bool = True) -> None:
        self.source, self.name = source, source.name
        self.gave_up = self.was_cut = False
        """Whether the demuxer could not get past some damage; and whether it said that the file ends too early."""
        self._probe = probe or not source.seekable
        self._selected: set[int] | None = None
        self._closed = False
        self._container: Container | None = None
        self._opened_here = PerProcess(bool)
        self._examined: list[int] = []
        self._open()
        if probe:
            self.examine(header.index for header in self.headers)

    def _open(self) -> Container:
        container = open_container(self.source)
        self.kind = container.format_name.partition(",")[0]
        """The first of the demuxer's names, such as "mov" or "matroska"."""
        self.is_mp4 = self.kind == "mov"
        crops: dict[int, StatedCrop] = {}
        self._protected: dict[int, encryption.Protection] = {}
        unknown: dict[int, str] = {}
        self._in_order, self.is_fragmented, stated = False, False, []
        if self.kind in ("mov", "matroska", "hls"):
            (read, size), stated = header_bytes(self.source, container), container.streams()
            crops = stated_crops(read, size, stated, self.kind)
            self._protected = encryption.protected_streams(read, size, stated, self.kind)
            unknown = dict(unknown_codecs(read, size, stated)) if self.kind == "matroska" else {}
            matters = bool(self._protected) or any(header.media_type == "video" for header in stated)
            self.is_fragmented = self.is_mp4 and self.source.seekable and matters and is_fragmented(read, size)
            # libavformat decrypts a sample by the fragment that it has read last, so it must not read them in advance.
            if self._protected and self.is_fragmented:
                self._in_order, container = True, open_container(self.source, flags="+ignidx")
        # A crop is checked against the size of a decoded picture. Only fragments say when their streams start.
        self._probe |= not self.is_mp4 or bool(crops) or self.is_fragmented
        if self._probe:
            container.find_stream_info()
        self.complaint = log.last_error()
        """The last error that FFmpeg logged on opening."""
        self.was_cut |= self.complaint.startswith(_CUT)
        self.headers = [_started(header) if self.is_mp4 else header for header in container.streams()]
        for stream, crop in crops.items():
            self.headers[stream] = fitted(self.headers[stream], crop)
        for stream, tag in unknown.items():
            self.headers[stream] = dataclasses.replace(self.headers[stream], codec_tag=tag)
        if (matrix := stated_matrix(self.source, self.kind)) is not None:
            self.headers = [dataclasses.replace(header, display_matrix=matrix) for header in self.headers]
        self.duration = None if container.duration is None or container.duration < 0 else container.duration / 1e6
        """The file's, in seconds, as far as the header tells."""
        for header in stated if self._in_order else ():
            self.headers[header.index] = dataclasses.replace(self.headers[header.index], duration=header.duration)
            self.duration = max(self.duration or 0, float((header.duration or 0) * header.time_base))
        self.locked: set[int] = set()
        """The streams of which nothing can be read, because they are encrypted and there is no key."""
        for stream, protection in self._protected.items():
            self.headers[stream] = dataclasses.replace(self.headers[stream], encrypted=True)
            if encryption.is_locked(protection, self.source.opening.options):
                self.locked.add(stream)
        self.codecs = [Codec.of(container, header.index) for header in self.headers]
        starts = [
            header.start_time * header.time_base
            for header in self.headers
            if header.media_type in ("video", "audio") and not header.attached_picture and header.start_time is not None
        ]
        self.start: Fraction | None = min(starts, default=None)
        """The container's time, in seconds, at which its first audio or video starts."""
        if self._selected is not None:
            container.select(self._selected)
        self._container, self.fresh = container, True
        self._opened_here.set(True)
        if self._examined:
            self.examine(self._examined)
        return container

    def examine(self, streams: Iterable[int]) -> None:
        """Complete the headers of those that are video from their first packets, which will be read again.

        It is for a fresh reader, and holds when that is opened again.
        """
        self._examined = [
            stream
            for stream in streams
            if self.headers[stream].media_type == "video" and not self.headers[stream].attached_picture
        ]
        watched = {
            stream: first_packets.FirstPackets(self.headers[stream], self.codecs[stream], self.is_mp4, self._probe)
            for stream in self._examined
        }
        taken, size, more = Packets(first_packets.MOST_PACKETS), 0, True
        with contextlib.suppress(FFmpegError):  # Whoever reads that far will meet it again.
            while more and size < first_packets.MOST_BYTES and any(each.wants_more for each in watched.values()):
                self._demux(batch := Packets(1), -1, 1)
                taken.extend(batch)
                size, more = size + batch.size, bool(batch) and len(taken) < first_packets.MOST_PACKETS
                if batch and (each := watched.get(batch.stream(0))):
                    each.add(batch)
        taken.unread(self.container)
        self.fresh, self.container.undecrypted = True, -1
        for stream, each in watched.items():
            stated, self.headers[stream] = self.headers[stream].frame_rate, (header := each.header())
            if header.frame_rate not in (None, stated):
                self.container.set_frame_length(stream, round(1 / (header.frame_rate * header.time_base)))

    @property
    def container(self) -> Container:
        if self._closed:
            raise ClosedError(f"{self.name}: the reader is closed")
        if (container := self._container) is None or (self.source.seekable and not self._opened_here.get()):
            return self._open()
        return container

    @property
    def can_index(self) -> bool:
        """Whether it can be read through and then sought in. A live playlist and a looped picture have no end."""
        options = self.source.opening.options or {}
        loop, ignore_loop = (str(options.get(key)).lower() for key in ("loop", "ignore_loop"))
        loops = loop in ("1", "true") or ignore_loop in ("0", "false")
        return self.source.seekable and not loops and not (self.kind == "hls" and not self.container.duration)

    def close(self) -> None:
        """The container goes with its last reference, so a read that is stuck in the source delays nobody."""
        self._closed, self._container = True, None
        self.source.close()

    def select(self, streams: Iterable[int]) -> None:
        """Have the demuxer skip all other streams."""
        if (wanted := set(streams)) != self._selected:
            if wanted & self.locked:
                raise self._refusal(min(wanted & self.locked))
            self._selected = wanted
            self.container.select(wanted)

    def _refusal(self, stream: int) -> FormatError:
        return encryption.refusal(self.name, self.container.streams()[stream], self._protected.get(stream))

    def rewind(self) -> None:
        """Go to the first packet, with the streams probed. Only opening again is sure to get there."""
        if not (self.fresh and self._probe):
            self._probe, self._container = True, None
        _ = self.container

    def seek(self, stream: int, ticks: int, *, checked: bool = False) -> bool:
        """Go to a packet at or before a time. False if the demuxer can't.

        After a seek, encrypted fragments may be decrypted wrongly. So that is only for a caller that has `checked`
        packets: one that compares them with what a plain read gave.
        """
        if self._in_order and not checked:
            return False
        container, self.fresh = self.container, False
        return container.seek_time(stream, ticks)

    def seek_byte(self, position: int) -> bool:
        container, self.fresh = self.container, False
        return container.seek_byte(position)

    def read_on(self, batch: Packets, stream: int, most_bytes: int) -> bool:
        """Add a stream's next packets to a batch, or with -1 any stream's, going past damage. False at the end."""
        more = self._demux(batch, stream, most_bytes)
        # After a clear lead, only the packets themselves say that they are encrypted.
        if (container := self._container) is not None and container.undecrypted >= 0:
            raise self._refusal(container.undecrypted)
        return more

    def _demux(self, batch: Packets, stream: int, most_bytes: int) -> bool:
        container, self.fresh = self.container, False
        log.last_error()
        errors = 0
        while errors < _MOST_ERRORS_IN_A_ROW:
            count = len(batch)
            try:
                more = batch.demux(container, stream, most_bytes)
            except FFmpegError as error:
                if error.code == -errno.ENOMEM:
                    raise
                # The Ogg demuxer says this of every page of such a link, so going on would pass over all of it.
                if "failed to create or replace stream" in error.message:
                    raise FFmpegError(error.code, _UNREADABLE_LINK) from None
                errors = 1 if len(batch) > count else errors + 1
            else:
                self.was_cut |= log.last_error().startswith(_CUT)
                return more
        self.gave_up = self.was_cut = True
        return False

    def read(self) -> Packets | None:
        """A batch of the next packet of any selected stream, or None at the end."""
        self.read_on(batch := Packets(1), -1, 1)
        # For a decoder that starts later. A stream may also appear that was not there at the start.
        if batch and (extradata := batch.new_extradata(0)) and (stream := batch.stream(0)) < len(self.codecs):
            self.codecs[stream] = self.codecs[stream].with_extradata(extradata)
        return batch or None
