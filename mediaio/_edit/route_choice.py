"""Which of a source's streams go into the destination, and how."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.probing import codec_name
from mediaio._demux.stream_choice import choose_stream, default_stream
from mediaio._edit.transcode_request import COPY, SMART, TranscodeRequest
from mediaio._errors import ArgumentError, FormatError, MediaError, NoSuchStreamError, warn
from mediaio._write.containers import MP4_FAMILY, can_copy_raw, can_hold
from mediaio._write.encoders import software_encoders
from mediaio._write.output_file import OutputFile
from mediaio._write.signalling import copy_loses_orientation
from mediaio._write.video_plan import check_video
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode import muxer

_MANY_TRACKS = MP4_FAMILY | {
    "matroska", "webm", "mpegts", "rtp_mpegts", "hls", "dash", "mpeg", "vob", "dvd", "ogg", "nut", "avi", "asf", "mxf",
}  # fmt: skip
# Their muxers say that they take video, by which they mean cover art.
_ONLY_COVERS = {"mp3", "flac", "aiff"}
_AUDIO_EXTENSIONS = (".m4a", ".m4b")
_COVER_CODECS = {"mjpeg", "png", "bmp"}
# These can be made to hold more, which players then refuse. Each word is the start of a codec's name.
_PLAYED_AUDIO = {
    **dict.fromkeys(("wav", "w64", "aiff", "au"), ("pcm_",)),
    **dict.fromkeys(MP4_FAMILY - {"mov"}, ("aac", "mp3", "ac3", "eac3", "alac", "opus", "flac", "amr_")),
    "mov": ("aac", "mp3", "ac3", "eac3", "alac", "pcm_"),
    "avi": ("mp2", "mp3", "ac3", "pcm_"),
    "hls": ("aac", "mp3", "ac3", "eac3"),
}
_WEB_VIDEO = ("h264", "vp9", "av1")
LOSSLESS_AUDIO = ("pcm_", "flac", "alac", "wavpack")
_TEXT_ENCODERS = {"matroska": "subrip", **dict.fromkeys(MP4_FAMILY, "mov_text")}
TEXT_SUBTITLES = {"subrip", "srt", "ass", "ssa", "webvtt", "mov_text", "text", "microdvd", "subviewer", "sami"}


@dataclass(frozen=True)
class RouteChoice:
    """Whether a stream is copied, converted, encoded, or spliced from copied and encoded stretches.

    `codec` is what a stream is converted to, or encoded as unless the caller names another.
    """

    header: StreamHeader
    how: Literal["copy", "encode", "splice", "convert"]
    codec: str | None = None

    @property
    def plays(self) -> bool:
        """Whether it is video or audio, as opposed to what goes with them."""
        return self.header.media_type in ("video", "audio") and not self.header.attached_picture


class Chooser:
    """`cuts_audio` says that the sound will be ended at a time that is not known yet."""

    def __init__(
        self, reader: PacketReader, output: OutputFile, request: TranscodeRequest, *, cuts_audio: bool = False
    ) -> None:
        self._reader, self._output, self._request, self._cuts_audio = reader, output, request, cuts_audio
        self._container = output.container

    def routes(self) -> list[RouteChoice]:
        """In the source's order. A track that the container can't hold is warned of."""
        routes = [*self._video(), *self._audio(), *self._subtitles()]
        if not routes:
            raise NoSuchStreamError(
                f"{self._reader.name} has no stream that was asked for and that {self._output.name} can hold; it has "
                + (", ".join(f"{one.media_type} ({codec_name(one)})" for one in self._reader.headers) or "none")
            )
        self._warn_of_idle_audio_arguments(routes)
        routes.sort(key=lambda route: route.header.index)
        return [*routes, *self._extras()]

    def _warn_of_idle_audio_arguments(self, routes: list[RouteChoice]) -> None:
        request = self._request
        idle = request.audio_changes + ["audio_stream"] * bool(request.audio_streams)
        if idle and not any(route.header.media_type == "audio" for route in routes):
            why = f"{self._output.name} gets" if self._of_type("audio") else f"{self._reader.name} has"
            warn(f"{why} no audio, so {' and '.join(idle)} can have no effect")

    def _of_type(self, media_type: str) -> list[StreamHeader]:
        return [one for one in self._reader.headers if one.media_type == media_type and not one.attached_picture]

    def _leave_out(self, header: StreamHeader, why: str) -> None:
        kind = "cover art" if header.attached_picture else header.media_type
        facts = ", ".join(filter(None, (kind, codec_name(header), header.metadata.get("language"))))
        warn(f"{self._output.name} lacks stream {header.index} ({facts}) of {self._reader.name}: {why}")

    def _no_room(self, header: StreamHeader, what: str = "it") -> None:
        self._leave_out(header, f"the container {self._container.name!r} can't hold {what}; a .mkv file can")

    def holds(self, header: StreamHeader) -> bool:
        container = self._container
        if not can_hold(container, header.codec) or header.codec in {"gif", "apng"} - {container.name}:
            return False
        demuxer = self._reader.kind
        if header.codec == "rawvideo" and not can_copy_raw(container, demuxer, header.pixel_format or ""):
            return False
        usual = (container.video_codec, container.audio_codec, container.subtitle_codec)
        unsaid = muxer.can_hold(container.name, header.codec) is None and header.codec not in usual
        if unsaid and container.name != "mpegts" and (not container.timestamps or header.media_type == "subtitle"):
            return False
        if container.opens_files:
            return True
        # Muxers list codecs that they then refuse, as experimental or for their sample rate.
        trial = OutputFile(io.BytesIO(), container=container.name)
        try:
            trial.open()
            track = trial.add_track(header.media_type)
            track.stream.set_codec(self._reader.codecs[header.index], header.time_base, header.frame_rate)
            track.ready()
        except MediaError:
            return False
        finally:
            trial.abandon()
        return True

    def _copy(self, header: StreamHeader, argument: str) -> RouteChoice:
        if self.holds(header):
            return RouteChoice(header, "copy")
        if not (header.width and header.height if header.media_type == "video" else header.sample_rate):
            raise FormatError(
                f"{self._reader.name}: the headers of its {header.codec} stream are missing or damaged, "
                "so it can't be copied"
            )
        other = "another kind of file" if self._container.name == "matroska" else "a .mkv file"
        raise ArgumentError(
            f"{self._output.name}: the container {self._container.name!r} can't hold the {header.codec} of "
            f"{self._reader.name}. Write {other}, or leave out {argument}='copy' to encode it"
        )

    def _video(self) -> Iterator[RouteChoice]:
        request, headers, container = self._request, self._reader.headers, self._container
        changes = request.video_changes
        for_sound = container.name in _ONLY_COVERS or self._output.name.lower().endswith(_AUDIO_EXTENSIONS)
        if not request.video or for_sound or container.video_codec is None:
            if changes:
                raise ArgumentError(
                    f"{self._output.name} holds no video, and {changes[0]} is for video; audio's arguments start with "
                    "audio_"
                )
            return
        if not (self._of_type("video") or changes or request.decoding.stream is not None):
            return
        main = choose_stream(headers, "video", request.decoding.stream, self._reader.name)
        copied = request.encoding.codec == COPY
        route = self._copy(main, "codec") if copied else RouteChoice(main, "encode")
        named = request.encoding.codec != SMART
        if request.web and named and (codec := check_video(request.encoding, self._output)[0].codec) not in _WEB_VIDEO:
            cure = f"leave out codec={request.encoding.codec!r}" if request.encoding.codec else "write .mp4 or .webm"
            raise ArgumentError(f"{self._output.name} would be {codec}, which not all browsers play; {cure}")
        if copied and copy_loses_orientation(main, container):
            warn(
                f"{self._output.name} will be shown turned or mirrored: this FFmpeg can't note an orientation in "
                f"{container.name!r}. Write .mp4 or .mov, or leave out codec='copy'"
            )
        yield route
        for other in self._of_type("video") if request.decoding.stream is None else ():
            if other is main:
                continue
            if copied and not request.is_trimmed and container.name in _MANY_TRACKS and self.holds(other):
                yield RouteChoice(other, "copy")
            else:
                self._leave_out(other, "one video stream is taken; stream= chooses it")

    def _audio(self) -> Iterator[RouteChoice]:
        request, reader = self._request, self._reader
        if not request.audio:
            return
        headers = self._of_type("audio")
        if request.audio_streams is not None:
            headers = [choose_stream(reader.headers, "audio", index, reader.name) for index in request.audio_streams]
        main = default_stream(headers, "audio")
        for header in headers:
            if self._container.audio_codec is None:
                self._no_room(header, "audio")
            elif header is not main and self._container.name not in _MANY_TRACKS:
                self._no_room(header, "a second audio track")
            elif not (header.sample_rate and header.channels):
                self._leave_out(header, "FFmpeg can't make out its format")
            elif (route := self.audio_route(header)).how == "encode" and not reader.codecs[header.index].decoders():
                self._leave_out(header, "it can't be copied, and this FFmpeg has no decoder for it")
            else:
                yield route

    def audio_route(self, header: StreamHeader) -> RouteChoice:
        request, container = self._request, self._container
        if request.audio_encoding.codec == COPY:
            # Without a decoder there is no other way to keep it, so it is left out as it would be by default.
            hopeless = not (self._reader.codecs[header.index].decoders() or self.holds(header))
            return RouteChoice(header, "encode") if hopeless else self._copy(header, "audio_codec")
        for_web = "aac" if request.web and container.name != "webm" else None
        if not (header.codec.startswith(for_web or _PLAYED_AUDIO.get(container.name, "")) and self.holds(header)):
            return RouteChoice(header, "encode", for_web)
        # An edit list cuts within a packet, if the packets' times count samples.
        cuts_exactly = (
            container.name in MP4_FAMILY
            and header.codec == "aac"
            and header.time_base <= Fraction(1, header.sample_rate)
        )
        whole_packets_do = not request.is_trimmed or cuts_exactly or request.encoding.codec == COPY
        if whole_packets_do and not (request.audio_changes or self._cuts_audio):
            return RouteChoice(header, "copy")
        stays_lossless = header.codec.startswith(LOSSLESS_AUDIO) and request.audio_encoding.bit_rate is None
        return RouteChoice(
            header, "encode", header.codec if stays_lossless and software_encoders(header.codec) else for_web
        )

    def _subtitles(self) -> Iterator[RouteChoice]:
        container = self._container
        text = _TEXT_ENCODERS.get(container.name, container.subtitle_codec)
        for count, header in enumerate(self._of_type("subtitle") if self._request.subtitles else ()):
            if count and container.name not in _MANY_TRACKS and text in TEXT_SUBTITLES:
                self._no_room(header, "a second subtitle track")
            elif self.holds(header):
                yield RouteChoice(header, "copy")
            elif header.codec in TEXT_SUBTITLES and text in TEXT_SUBTITLES and (encoders := software_encoders(text)):
                yield RouteChoice(header, "convert", encoders[0].name)
            else:
                self._no_room(header)

    def _extras(self) -> Iterator[RouteChoice]:
        """Cover art, and the fonts that subtitles use."""
        name = self._container.name
        for header in self._reader.headers:
            if header.media_type == "attachment" and name == "matroska" and self._request.subtitles:
                yield RouteChoice(header, "copy")
            elif header.attached_picture and self._request.video and self._request.decoding.stream is None:
                if name in (MP4_FAMILY - {"mov"}) | _ONLY_COVERS and header.codec in _COVER_CODECS and header.width:
                    yield RouteChoice(header, "copy")
                else:
                    self._leave_out(header, f"it is not written to {name!r}")
