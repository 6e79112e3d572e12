"""One file being written: its streams, its muxer and its destination. Everything that writes is built on this."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from mediaio._errors import ArgumentError, ArgumentTypeError, DestinationError, EncodeError, MediaError
from mediaio._io.destination import failure
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._io.source_opening import checked_timeout
from mediaio._runtime.fork import PerProcess
from mediaio._types import Ints
from mediaio._write import containers, edit_lists
from mediaio._write.destination_opening import locate
from mediaio_ext.core.descriptions import Chapter
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.muxer import Muxer
from mediaio_ext.encode.outstream import OutStream
from mediaio_ext.encode.packet import Packet
from mediaio_ext.io.bytestream import ByteSource, CallbackGuard

# How many bytes of one stream may wait for a stream that lags, before they are written without it.
_MOST_WAITING = 256 << 20
_FFMPEG_WAIT = "10000000"  # microseconds
LEEWAY = 4.0
"""Seconds by which a stream may be written ahead of the others. Two such leads are within FFmpeg's wait."""
# FFmpeg also returns errnos, such as EINVAL, for what is wrong with the streams.
_SYSTEM_ERRORS = {
    errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOENT, errno.EACCES, errno.EROFS, errno.EPIPE, errno.EIO,
    errno.ECONNRESET, errno.ECONNREFUSED, errno.ETIMEDOUT, errno.EHOSTUNREACH, errno.ENETUNREACH,
}  # fmt: skip
_Batch: TypeAlias = tuple[Packets, Ints, Ints]


def checked_mapping(name: str, value: object) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ArgumentTypeError(f"{name} must be a dict, not {type(value).__name__}")
    return dict(value or {})


def checked_metadata(metadata: object) -> dict[str, str]:
    return ffmpeg_options(checked_mapping("metadata", metadata))


class OutputTrack:
    """A stream's place in the file. Fill in `stream`, with `set_codec` at least; call `ready`; then `write`."""

    def __init__(self, output: OutputFile, media_type: str) -> None:
        self.output = output
        self.media_type = media_type
        self.stream = OutStream()
        self.is_ready = False
        self.packets = self.last_duration = 0
        self.edit = edit_lists.Edit()

    def ready(self) -> None:
        """The header is written once every track is ready. Until then, packets wait in memory."""
        self.is_ready = True
        self.output.start_if_ready()

    def write(self, *packets: Packet) -> None:
        """Take packets whose times are in the time base that was given to `stream.set_codec`. Any thread may."""
        if packets:
            self.output.check_picture_count(count := self.packets + len(packets))
            self.packets, self.last_duration = count, packets[-1].duration
            self.output.write(self, [*packets])

    def write_later(self, packet: Packet) -> None:
        """The same, without waiting for the muxer: it goes in just before whatever is written next."""
        self.packets += 1
        self.output.backlog.append((self, [packet]))

    def write_many(self, batch: Packets, positions: Ints, times: Ints) -> None:
        """Some of a batch's packets, with rows of their pts, dts and durations. The file must have `started`."""
        self.packets += len(positions)
        self.output.check_picture_count(self.packets)
        self.output.backlog.append((self, (batch, positions, times)))
        self.output.work_off(batch)


class OutputFile:
    """A muxer and its destination.

    Add every track before any is ready. Once the encoders have finished, end with `finish` or `abandon`.

    `options` are the muxer's, the protocol's or the upload's.
    """

    def __init__(
        self,
        destination: object,
        *,
        container: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        overwrite: bool = True,
        options: Mapping[str, Any] | None = None,
        timeout: float | None = 30.0,
    ) -> None:
        self._timeout = checked_timeout(timeout)
        self.metadata = checked_metadata(metadata)
        self._destination, self.container = locate(destination, container, overwrite, self._timeout)
        self.name = self._destination.name
        self._one_picture = self.container.name == "image2pipe" and container != "image2pipe"
        self.tracks: list[OutputTrack] = []
        self.chapters: list[Chapter] = []
        self.partial: str | None = None
        """Where `abandon` has left what was written."""
        self.options = checked_mapping("container_options", options)
        self._muxer: Muxer | None = None
        self._lock = PerProcess(threading.RLock)
        self._early: list[tuple[OutputTrack, list[Packet]]] = []
        self.backlog: deque[tuple[OutputTrack, list[Packet] | _Batch]] = deque()
        self._lent: deque[Packets] = deque()
        self.in_background: Callable[[Callable[[], object]], None] | None = None
        """Has another thread make a call. With it, `write_many` returns before its packets have been muxed."""
        self.started = self._has_header = self._ended = False
        self._broken: BaseException | None = None
        self._taken = 0
        self._patient = False

    def open(self) -> None:
        """Create the temporary file, or connect."""
        name = self.name
        guard = CallbackGuard(
            ByteSource(lambda number: failure(name, number)), self._timeout if self._destination.url else None
        )
        try:
            outlet, options = self._destination.open(guard, self.options)
            self._outlet, self._chosen = outlet, ffmpeg_options(options)
            with self._calling():
                self._muxer = Muxer(guard, outlet, os.fsencode(self._destination.url), self.container.name)
                if self.container.opens_files and "ignore_io_errors" not in self._chosen:
                    self._muxer.watch_files()
                unknown = self._muxer.connect(self._muxer.configure(self._chosen))
            if unknown:
                raise ArgumentError(
                    f"{name}: the container {self.container.name!r} has no option {next(iter(unknown))!r}; "
                    f"`ffmpeg -h muxer={self.container.name}` lists those that it has"
                )
        except BaseException:
            self._release()
            raise

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        """Around the muxer's calls. After one has failed, the file can't be finished."""
        try:
            with translated(self.name, EncodeError):
                try:
                    yield
                except FFmpegError as error:
                    if -error.code in _SYSTEM_ERRORS:
                        raise failure(self.name, -error.code) from None
                    raise
        except BaseException as error:
            self._broken = self._broken or error
            raise

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child of the process that writes the file."""
        return self._lock.inherited

    def check_process(self) -> None:
        if self.inherited:
            raise EncodeError(f"{self.name} is being written by the process that this one was forked from")

    def check_picture_count(self, count: int) -> None:
        if count > 1 and self._one_picture:
            raise ArgumentError(
                f"{self.name} can hold one picture. For numbered pictures, write to a name such as "
                '"frame_%04d.png" with container="image2"; for an animation, to .gif, .apng or .mp4'
            )

    def _working_muxer(self) -> Muxer:
        if self._ended or self._muxer is None:
            raise failure(self.name, errno.EBADF)
        self.check_process()
        if self._broken is not None:
            kind = DestinationError if isinstance(self._broken, DestinationError) else EncodeError
            raise kind(f"{self.name} can't be completed after an earlier failure: {self._broken}") from self._broken
        return self._muxer

    def add_track(self, media_type: str) -> OutputTrack:
        if self._ended:
            raise failure(self.name, errno.EBADF)
        if any(track.is_ready for track in self.tracks):
            raise ArgumentError(f"{self.name}: add every stream before writing to any")
        self.tracks.append(OutputTrack(self, media_type))
        return self.tracks[-1]

    def start_if_ready(self) -> None:
        with self._lock.get():
            if self._has_header or not self.tracks or not all(track.is_ready for track in self.tracks):
                return
            muxer = self._working_muxer()
            kinds = {track.media_type for track in self.tracks}
            for track in (track for track in self.tracks if track.media_type in ("video", "audio")):
                containers.check_segments(self.container, self._chosen, track.stream.codec_name, self.name)
            defaults = containers.default_options(
                self.container,
                self._chosen,
                seekable=muxer.seekable,
                rereadable=self._destination.rereadable,
                video="video" in kinds,
                clocks=[track.stream.time_base for track in self.tracks if track.media_type in ("video", "audio")],
                tags=self.metadata,
            )
            # Subtitles have long gaps, and a live receiver can't wait.
            self._patient = (
                muxer.seekable and kinds <= {"video", "audio"} and "max_interleave_delta" not in self._chosen
            )
            if self._patient:
                defaults["max_interleave_delta"] = "0"
            with self._calling():
                muxer.configure({key: value for key, value in defaults.items() if key not in self._chosen})
                muxer.start([track.stream for track in self.tracks], self.metadata, self.chapters)
            self._has_header = True
            early, self._early = self._early, []
            for track, packets in early:
                self.write(track, packets)
            self.started = True  # Other threads may now add to the backlog, which goes before whatever is written.

    def write(self, track: OutputTrack, packets: list[Packet]) -> None:
        with self._lock.get():
            muxer = self._caught_up()
            if self._has_header:
                self._mux(muxer, track, packets)
            else:
                self._early.append((track, packets))

    def _mux(self, muxer: Muxer, track: OutputTrack, packets: list[Packet] | _Batch) -> None:
        try:
            self._limit_waiting(muxer)
            if isinstance(packets, list):
                self._taken += muxer.write(self.tracks.index(track), *packets)
            else:
                self._taken += muxer.write_many(self.tracks.index(track), *packets)
        except BaseException:
            with self._calling():  # Entering it for every packet would cost more than writing a small one.
                raise

    def work_off(self, batch: Packets) -> None:
        """Have the backlog muxed, which ends with this batch."""
        if self.in_background is None:
            self._catch_up()
            return
        self.in_background(self._catch_up)
        # Packets are freed by the thread that made them. Otherwise the two would spend their time on malloc's lock.
        self._lent.append(batch)
        while len(self._lent) > len(self.backlog) + 2:
            self._lent.popleft()

    def _catch_up(self) -> None:
        with self._lock.get():
            if self.backlog:
                self._caught_up()

    def _caught_up(self) -> Muxer:
        """The muxer, once it has had the backlog. Whichever thread comes first writes that, in order."""
        muxer = self._working_muxer()
        while self.backlog:
            self._mux(muxer, *self.backlog.popleft())
        return muxer

    @property
    def leeway(self) -> float:
        """Further ahead than this, a stream's packets would be muxed without those that go with them."""
        return math.inf if self._patient or len(self.tracks) < 2 else LEEWAY

    def _limit_waiting(self, muxer: Muxer) -> None:
        if self._patient and self._taken - muxer.position > _MOST_WAITING:
            self._patient = False
            muxer.configure({"max_interleave_delta": _FFMPEG_WAIT})

    def flush(self) -> None:
        """Pass on the packets that have been written, without waiting for those of other streams."""
        with self._lock.get():
            muxer = self._caught_up()
            with self._calling():
                muxer.flush()
                self._destination.flush()

    @property
    def seekable(self) -> bool:
        return self._working_muxer().seekable

    @property
    def takes_edits(self) -> bool:
        """Whether a video track's `edit` has any effect."""
        fragmented = any(word in str(self._chosen) for word in ("frag", "empty_moov", "editlist"))
        return self.container.name in containers.MP4_FAMILY and self._destination.rereadable and not fragmented

    def _end_file(self) -> None:
        muxer = self._caught_up()
        self.tracks = [track for track in self.tracks if track.is_ready]
        self.start_if_ready()
        with self._calling():
            for track in self.tracks[:1] if "final_delay" not in self._chosen else ():
                muxer.configure(containers.final_delay(self.container, track.last_duration * track.stream.time_base))
            muxer.end()
            edits = [track.edit for track in self.tracks if track.media_type == "video"]
            if any(edit != edit_lists.Edit() for edit in edits) and self.takes_edits and self._outlet is not None:
                edit_lists.apply(self._outlet, edits)
        muxer.close()

    def finish(self) -> None:
        """Complete the file and put it in its place. One track must be ready; any that is not is left out."""
        with self._lock.get():
            try:
                self._end_file()
                try:
                    self._destination.commit()
                except MediaError as error:
                    self._keep_partial(error)
                    raise
            finally:
                self._release()

    def abandon(self, error: BaseException | None = None) -> None:
        """Leave the destination as it was, and keep what was written as a playable file that `error` then names."""
        with self._lock.get():
            try:
                if not self._ended and any(track.packets for track in self.tracks):
                    with contextlib.suppress(MediaError):
                        self._end_file()
                        self._keep_partial(error)
            finally:
                self._release()

    def _keep_partial(self, error: BaseException | None) -> None:
        with contextlib.suppress(MediaError):
            self.partial = self._destination.keep_partial()
        if self.partial is not None and error is not None:
            note = f"What was written of {self.name} until then is in {self.partial}"
            if isinstance(error, MediaError) and len(error.args) == 1:
                error.args = (f"{str(error).rstrip('.')}. {note}",)
            else:
                error.add_note(note)

    def _release(self) -> None:
        ended, self._ended, self._early = self._ended, True, []
        self.tracks = []  # They refer to this object, and the cycle would keep a destination's memory.
        self.backlog.clear()
        self._lent.clear()
        self.in_background = None
        if not ended and not self.inherited:
            if self._muxer is not None:
                self._muxer.close()
            self._destination.discard()
