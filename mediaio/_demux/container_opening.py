"""From a source to an opened demuxer: which one, what it may open in turn, and clear errors for bad input."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping

from mediaio._demux import mp4_boxes
from mediaio._demux.container_crop import aperture_boxes, without_apertures
from mediaio._demux.encryption import check_key
from mediaio._demux.long_wav import as_rf64
from mediaio._demux.picture_format import check_refusal
from mediaio._errors import (
    ArgumentError,
    FormatError,
    MediaError,
    NotSeekableError,
    SourceError,
    SourceNotFoundError,
)
from mediaio._io import playlists
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._io.forward_only import HEAD_SIZE, in_memory
from mediaio._io.named_sources import find_demuxer
from mediaio._io.redaction import redact
from mediaio._io.source import SEEK_REMEDY, SOURCE_OPTIONS, Source
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux.audio_headers import holds_sync
from mediaio_ext.demux.container import Container, demuxer_named
from mediaio_ext.demux.picture_header import PictureHeader
from mediaio_ext.io.bytestream import ByteStream, CallbackGuard

_MP4 = "mov,mp4,m4a,3gp,3g2,mj2"
# These draw text or arbitrary bytes as pictures, and are chosen on little more than a file's extension.
_TEXT_ART = {"tty", "bin", "adf", "idf", "xbin"}
# These fetch further files in ways that mediaio can't supervise.
_UNSUPERVISED = {"dash", "imf"}
# FFmpeg 5.1 reads a GIF to the end and goes back. The others have no parser, so a picture is as long as its file.
_NEED_THE_WHOLE = {"gif", *(f"{kind}_pipe" for kind in ("tiff", "exr", "psd", "dds", "sgi", "sunrast", "pcx"))}
_LARGEST_WHOLE = 2 << 30
# An unfinished download lists samples that it lacks, and so many cost little.
_MOST_PHANTOMS = 1 << 20
_EXTENSION_SCORE = 50  # AVPROBE_SCORE_EXTENSION
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,8}$")
# Headers of which FFmpeg is sure. Asking it means trying every format, which takes as long as decoding a short file.
_SURE_HEADERS = {
    "wav": re.compile(rb"RIFF.{4}WAVE.{244}[^\x84]", re.DOTALL),  # that byte marks an ACT recording
    "flac": re.compile(rb"fLaC[\0\x80]\0\0\x22([^\0].)\1.{6}[\x01-\x9e]", re.DOTALL),  # one block size, a sane rate
    "ogg": re.compile(rb"OggS\0[\0-\x07]"),
}
_TAR_MARKS = b"ustar\x0000", b"ustar  \0"
_LONGEST_SURE_HEADER = 257
_WAV_PROBE_SIZE = 1 << 17
_DTS_SYNCS = (b"\xff\x1f\x00\xe8", b"\xfe\x7f\x01\x80", b"\x7f\xfe\x80\x01")
# TrueHD, and the two kinds of DTS that CDs don't have. libavformat looks for these anywhere in what it probes.
_OTHER_SYNCS = (b"\xf8\x72\x6f\xba", b"\x64\x58\x20\x25", b"\x1f\xff\xe8\x00")
# These it accepts only at the very start: MPEG audio, which may follow zeros; ADTS; LOAS; AC-3; or a tag before one.
_STREAM_START = re.compile(
    rb"\0*+(\xff[\xe0-\xff][\x10-\xef]|\Z)|\xff[\xf0\xf1\xf8\xf9]|\x56[\xe0-\xff]|\x0b\x77|\x77\x0b|\x01\x10|ID3"
)
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f\xf8-\xff]")
_NOT_ALLOWED = re.compile(r"Protocol '(\w+)' not on whitelist")
_NOT_OPENED = re.compile(r"Impossible to open '(.*)'")
_BAD_OPTION = re.compile(r"Error setting option|Unable to parse|out of range")


def open_container(source: Source, flags: str = "") -> Container:
    """Read the header and nothing more. The source stays the caller's to close, after the container.

    `flags` are added to the caller's `fflags` option.
    """
    options = source.opening.options or {}
    settings = ffmpeg_options(options, SOURCE_OPTIONS | (source.used_options - {"protocol_whitelist"}))
    check_key(settings, source.name)
    if flags:
        settings["fflags"] = settings.get("fflags", "") + flags
    with translated(source.name):
        if source.demuxer is not None:
            opened = _open_by_name(source, source.demuxer, settings)
        else:
            opened = _open_bytes(source, settings)
    if unknown := [key for key in opened.unused_options if key in options and key not in SOURCE_OPTIONS]:
        demuxer = opened.format_name.partition(",")[0]
        opened.close()
        raise ArgumentError(
            f"{source.name}: unknown options: {', '.join(map(repr, unknown))}. "
            f"`ffmpeg -h demuxer={demuxer}` lists this format's; those for fsspec go in options['storage_options']."
        )
    return opened


def header_bytes(source: Source, container: Container) -> tuple[mp4_boxes.Read, int]:
    """How to read again what a container that has just been opened has read, and how many bytes are within reach."""
    # A pipe keeps its start, but to read further than the demuxer has might mean to wait.
    size = (source.size or 1 << 62) if source.seekable else min(container.position or 0, HEAD_SIZE)
    size = size if source.demuxer is None else 0

    def read(at: int, count: int) -> bytes:
        return source.content.read(at, min(count, size - at)) if at < size else b""

    return mp4_boxes.windowed(read), size


def _open_by_name(source: Source, demuxer: str, settings: dict[str, str]) -> Container:
    options, timeout = source.opening.options or {}, source.opening.timeout
    url = source.url or ""
    if demuxer == "rtsp":
        settings = {"tls_verify": "1", **ffmpeg_options({"ca_file": options.get("ca_file")}), **settings}
    # Pictures and generated sources are not waited for, however long they take.
    guard = CallbackGuard(source.content, None if demuxer in ("image2", "lavfi") else timeout)
    try:
        return Container(guard, None, os.fsencode(url), demuxer, settings)
    except FFmpegError as error:
        code, detail = error.code, redact(error.message)
    if _BAD_OPTION.search(detail) or demuxer == "lavfi":
        raise ArgumentError(f"{source.name} can't be opened with container={demuxer!r} and these options: {detail}.")
    if code == -errno.ENOENT:
        hint = "Check the pattern, and the start_number option." if demuxer == "image2" else "Check the name."
        raise SourceNotFoundError(f"{source.name} was not found: {detail}. {hint}")
    raise SourceError(f"{source.name} could not be opened: {detail}.")


def _open_bytes(source: Source, settings: dict[str, str]) -> Container:
    container, options, timeout = source.opening.container, source.opening.options, source.opening.timeout
    head = source.content.read(0, 8)
    if not head:
        raise FormatError(f"{source.name} is empty. Check that it has been written, or downloaded, in full.")
    # Sources keep their own time. FFmpeg's waits need a limit only if the caller lets it open connections.
    guard = CallbackGuard(source.content, timeout if "protocol_whitelist" in settings else None)
    stream = ByteStream(source.content, guard)
    # Only the extension is shown to FFmpeg, which would find protocols, patterns and globs in the rest of a name.
    extension = _EXTENSION.search(source.name)
    url = f"media{extension[0] if extension else ''}"
    if container is not None:
        demuxer = find_demuxer(container)[0]
    elif head.startswith(playlists.SIGNATURE):
        demuxer = "hls"
    else:
        demuxer = _detect(source, stream, url, settings)
    if demuxer == _MP4 and not source.seekable:
        _require_index_first(source)
    elif demuxer == _MP4:
        _require_likely_counts(source)

    if demuxer in _NEED_THE_WHOLE and not source.seekable:
        stream = ByteStream(in_memory(source, _LARGEST_WHOLE).content, guard)

    allowed = playlists.allowed_schemes(source, settings)
    hls = None
    if demuxer == "hls":
        hls = playlists.Hls(source, allowed)
        stream, url = ByteStream(hls.playlist(), guard), hls.url
        # Reusing and overlapping connections reaches into FFmpeg's own HTTP client, which is not the one in use.
        settings = {**settings, "http_persistent": "0", "http_multiple": "0", "protocol_whitelist": "data"}
    elif "protocol_whitelist" in settings:
        url = (source.url or url) if source.path is None else f"file:{source.path}"
    elif demuxer in _UNSUPERVISED:
        raise playlists.refusal(source.name, "other files", "file" if source.path else "http,https,tcp,tls")
    else:
        settings = {**settings, "protocol_whitelist": "data" if source.path is None else "file,data"}
        url = url if source.path is None else f"file:{source.path}"
    if demuxer == "image2":
        settings = {"pattern_type": "none", **settings}

    try:
        if demuxer == "wav" and source.seekable:
            return _open_wav(source, guard, stream, os.fsencode(url), settings)
        if demuxer == _MP4:
            return _open_mp4(source, guard, stream, os.fsencode(url), settings)
        return Container(guard, stream, os.fsencode(url), demuxer, settings, None if hls is None else hls.open)
    except FFmpegError as error:
        if error.code == -errno.ENOMEM:
            raise
        detail = redact(error.message if hls is None else hls.without_aliases(error.message))
        problem = _explain(source, demuxer, error.code, detail, has_options=bool(options))
    raise problem


def _open_mp4(
    source: Source, guard: CallbackGuard, stream: ByteStream, url: bytes, settings: Mapping[str, str]
) -> Container:
    try:
        return Container(guard, stream, url, _MP4, settings)
    except FFmpegError:
        size = (source.size or 0) if source.seekable else HEAD_SIZE // 2
        if not (places := aperture_boxes(source.content.read, size)):
            raise
    return Container(guard, ByteStream(without_apertures(source, places), guard), url, _MP4, settings)


def _open_wav(
    source: Source, guard: CallbackGuard, stream: ByteStream, url: bytes, settings: Mapping[str, str]
) -> Container:
    """libavformat tries every format on the start of a WAV's samples, which takes longer than reading a short file.

    It can't be kept from trying one packet. A mislabelled stream shows within four, and they are worth trying only if
    they have its sync word. Only the DTS of an audio CD may begin with more silence than that.
    """
    if (whole := as_rf64(source)) is not None:
        return Container(guard, ByteStream(whole, guard), url, "wav", settings)
    start = source.content.read(0, _WAV_PROBE_SIZE)
    if holds_sync(start, _DTS_SYNCS):
        return Container(guard, stream, url, "wav", settings)
    # The limit has to be set before the header is read, which tells where the samples begin.
    opened = Container(guard, stream, url, "wav", {"max_probe_packets": "1", **settings})
    first = opened.position or 0
    if first < _WAV_PROBE_SIZE // 2 and not (_STREAM_START.match(start, first) or holds_sync(start, _OTHER_SYNCS)):
        return opened
    opened.close()
    return Container(guard, ByteStream(source.content, guard), url, "wav", {"max_probe_packets": "4", **settings})


def _detect(source: Source, stream: ByteStream, url: str, settings: Mapping[str, str]) -> str:
    # In a pipe, demuxers may go back only within what FFmpeg's own detection has kept.
    head = source.content.read(0, _LONGEST_SURE_HEADER) if source.seekable else b""
    for demuxer, header in _SURE_HEADERS.items():
        if header.match(head) and demuxer_named(demuxer):
            return demuxer
    # FFmpeg would play the MP3 or MPEG files in one as a single stream.
    if source.seekable and source.content.read(0, 265)[257:] in _TAR_MARKS:
        raise FormatError(f"{source.name} is a tar file, not media. mediaio.TarShards gives the samples in it.")
    limit = settings.get("formatprobesize", "")
    found = stream.detect(url.encode(), min(max(int(limit), 2048), 1 << 30) if limit.isdecimal() else 0)
    demuxer, score = found or ("", 0)
    if demuxer not in _TEXT_ART and (score > _EXTENSION_SCORE or demuxer == "sdp"):
        return demuxer
    is_text = not _NOT_TEXT.search(source.content.read(0, 2048))
    if demuxer and demuxer not in _TEXT_ART and not is_text:
        return demuxer
    what = "is text, not media" if is_text else "is not media that FFmpeg recognises"
    raise FormatError(f"{source.name} {what}. If it is a raw stream, name its format with container=.")


def _require_index_first(source: Source) -> None:
    """Walk the boxes at the start of an MP4. The demuxer would read to the end before it failed."""
    offset = 0
    while offset < HEAD_SIZE // 2 and len(box := source.content.read(offset, 8)) == 8:
        if box[4:] == b"mdat":
            raise NotSeekableError(
                f"{source.name} can't seek, and is an MP4 with its index at the end. {SEEK_REMEDY} "
                "Or move the index to the front: ffmpeg -i in.mp4 -c copy -movflags +faststart out.mp4"
            )
        size = int.from_bytes(box[:4])
        if box[4:] == b"moov" or size < 8:
            return
        offset += size


def _require_likely_counts(source: Source) -> None:
    # Each fragment of a remote file would cost a request.
    phantoms = mp4_boxes.phantom_samples(source.content.read, source.size or 0, fragments=not source.remote)
    if phantoms > _MOST_PHANTOMS:
        raise FormatError(
            f"{source.name} is damaged: its tables list {phantoms:,} more samples than it can hold. Get another copy."
        )


def _explain(source: Source, demuxer: str, code: int, detail: str, *, has_options: bool) -> MediaError:
    if blocked := _NOT_ALLOWED.search(detail):
        return playlists.refusal(source.name, f"an address for {blocked[1]}", f"file,{blocked[1]},...")
    # The concat demuxer's own message replaces the one about the whitelist, and leaves only the code to go by.
    if code == -errno.EINVAL and (blocked := _NOT_OPENED.search(detail)):
        return playlists.refusal(source.name, blocked[1], "file,http,https,tcp,tls" if "://" in blocked[1] else "file")
    if code == -errno.ENOENT:
        return SourceNotFoundError(f"{source.name} refers to a file that is missing: {detail}.")
    # Demuxers say "out of range" of damaged fields too.
    if has_options and _BAD_OPTION.search(detail):
        return ArgumentError(f"{source.name}: an option has a value that FFmpeg refuses: {detail}.")
    check_refusal(detail, source.name)
    if "moov atom not found" in detail:
        if source.seekable and PictureHeader(source.content).examine().kind == "heif":
            return FormatError(f"{source.name} is a HEIF picture, which this FFmpeg can't open. Use read_image.")
        return FormatError(
            f"{source.name} has no MP4 index (moov atom not found). It is an unfinished recording or download, "
            "or not an MP4. Get the whole file."
        )
    return FormatError(f"{source.name} can't be read as {demuxer}: {detail}. It is damaged, or of another format.")
