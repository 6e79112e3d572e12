"""Where an audio stream's sound begins and ends, and what lies between joined files. Every reader must agree."""

from __future__ import annotations

from collections.abc import Sequence

from mediaio._index.frame_clock import file_start
from mediaio_ext.demux.container import NO_TIMESTAMPS, Container
from mediaio_ext.demux.stream_header import StreamHeader

TRUNCATED = "is truncated; the audio before the cut can be read"
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS", b"Opus")


def starts_the_file(container: Container, headers: Sequence[StreamHeader], header: StreamHeader) -> bool:
    """Whether time 0 is the stream's first sample, whatever the container says.

    Some demuxers count the priming into a stream's start. Without video, no other clock has to agree.
    """
    start = file_start(headers)
    if start is None or container.format_flags & NO_TIMESTAMPS:
        return True
    has_video = any(other.media_type == "video" and not other.attached_picture for other in headers)
    return not has_video and (header.start_time is None or start == header.start_time * header.time_base)


def declared_end(container: Container, header: StreamHeader) -> int | None:
    """In ticks. An MP4 declares padding by ending within its last packet, which FFmpeg before 9 overlooks."""
    if container.format_name.startswith("mov,") and header.frame_count and header.duration and header.codec != "alac":
        return (header.start_time or 0) + header.duration
    return None


def is_tags(packet: bytes) -> bool:
    """Joined files have their tags and headers in the middle. A decoder refuses those, but no sound is lost."""
    return packet.lstrip(b"\0").startswith(_TAGS)
