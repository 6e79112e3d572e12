"""Which of a container's streams are encrypted. libavformat hands out their packets as if they were not."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mediaio._demux import mp4_boxes
from mediaio._demux.mp4_boxes import Read
from mediaio._errors import ArgumentError, FormatError
from mediaio_ext.demux.stream_header import StreamHeader

# MP4's protected sample entries, each with the length of the fields before its boxes: Common Encryption's, Audible's,
# and FairPlay's.
_PROTECTED = {b"encv": 78, b"enca": 28, b"aavd": 28, b"drmi": 78, b"drms": 28}
_FAIRPLAY = b"drmi", b"drms"
_LONGEST_SEARCH = 32 << 10
_KEY_OPTIONS = ("decryption_key", "decryption_keys", "activation_bytes", "audible_key")
# The Matroska demuxer gives an encrypted track this tag, and can't decrypt it.
_MATROSKA_KEY_TAG = "enc_key_id"


class Protection(enum.Enum):
    PARTIAL = enum.auto()  # there may be a clear lead, and each packet says whether it is encrypted
    WHOLE = enum.auto()
    UNSUPPORTED = enum.auto()  # no key helps


def protected_streams(read: Read, size: int, headers: Sequence[StreamHeader], kind: str) -> dict[int, Protection]:
    """Given `size` of a file's bytes and the headers that libavformat has just read from them."""
    if kind != "mov":
        return {each.index: Protection.UNSUPPORTED for each in headers if _MATROSKA_KEY_TAG in each.metadata}
    if _is_plainly_clear(read, size):
        return {}
    tracks = _protected_tracks(read, size)
    ids = {each.index: each.id % (1 << 32) for each in headers if not each.attached_picture}
    return {stream: tracks[track] for stream, track in ids.items() if track in tracks}


def _is_plainly_clear(read: Read, size: int) -> bool:
    """Walking the boxes would add 4% to reading a short M4A. Every protected entry but Audible's has a `sinf` box."""
    start, end = next(mp4_boxes.boxes_at(read, (0, size), b"moov"), (0, 0))
    return (
        end - start <= _LONGEST_SEARCH and b"sinf" not in (movie := read(start, end - start)) and b"aavd" not in movie
    )


def _protected_tracks(read: Read, size: int) -> dict[int, Protection]:
    """A track with a clear lead has an ordinary sample entry too, or one whose samples are clear by default."""
    seen: set[int] = set()
    found: dict[int, Protection] = {}
    for track, kind, (start, end) in mp4_boxes.sample_entries(read, size):
        if kind not in _PROTECTED:
            if found.get(track) is Protection.WHOLE:
                found[track] = Protection.PARTIAL
        elif kind in _FAIRPLAY or (track in seen and track not in found):
            # libavformat decrypts only what goes by a track's first sample entry.
            found[track] = Protection.UNSUPPORTED
        elif track not in found:
            defaults = mp4_boxes.boxes_at(read, (start + _PROTECTED[kind], end), b"sinf", b"schi", b"tenc")
            found[track] = (
                Protection.PARTIAL if any(read(at + 6, 1) == b"\0" for at, _ in defaults) else Protection.WHOLE
            )
        seen.add(track)
    return found


def check_key(settings: Mapping[str, str], name: str) -> None:
    """FFmpeg 9 would open the file, and then fail on each packet."""
    if (key := settings.get("decryption_key")) and not re.fullmatch("[0-9a-fA-F]{32}", key):
        raise ArgumentError(f"{name}: the option 'decryption_key' must be 32 hexadecimal digits.")


def is_locked(protection: Protection, options: Mapping[str, Any] | None) -> bool:
    """Whether nothing of a stream can be read with these options of the demuxer's."""
    has_key = any(option in (options or ()) for option in _KEY_OPTIONS)
    return protection is Protection.UNSUPPORTED or (protection is Protection.WHOLE and not has_key)


def refusal(name: str, header: StreamHeader, protection: Protection | None) -> FormatError:
    """The error for reading an encrypted stream without its key."""
    if protection is Protection.UNSUPPORTED:
        remedy = "FFmpeg can't decrypt this kind of file, so decrypt it first"
    else:
        remedy = (
            'If you have its key, pass options={"decryption_key": "<32 hexadecimal digits>"} (in transcode, '
            'source_options), or for an Audible book "activation_bytes"'
        )
    return FormatError(f"{name}: its {header.media_type} (stream {header.index}) is encrypted. {remedy}.")


def key_hint(header: StreamHeader) -> str:
    """What to add to the message that nothing of a stream can be decoded."""
    return ". It is encrypted; check the key" if header.encrypted else ""
