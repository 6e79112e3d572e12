"""Fill the index cache, so that later readers open these files at once."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from mediaio._audio.audio_track import AudioTrack
from mediaio._audio.cached_packets import CachedPackets
from mediaio._cli.messages import complain
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import ArgumentError, DestinationError, MediaError, NoSuchStreamError
from mediaio._index.index_cache import VARIABLE, CacheEntry
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio._runtime import machine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="FILE", help="paths or URLs")
    add("--index-cache", "--cache", metavar="FOLDER", help=f"by default, {VARIABLE}")
    add("--progress", action=argparse.BooleanOptionalAction, help="draw a bar; by default, on a terminal")


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    if not (folder := options.index_cache or os.environ.get(VARIABLE)):
        raise ArgumentError(f"there is no folder to keep indexes in; pass --index-cache or set {VARIABLE}")
    opening, failures = SourceOptions(index_cache=folder), 0
    shown = sys.stderr.isatty() if options.progress is None else options.progress
    pool = ThreadPoolExecutor(machine.cores())
    try:
        for done in tqdm(
            [pool.submit(_index, each, opening) for each in options.sources], unit="file", disable=not shown
        ):
            try:
                done.result()
            except MediaError as error:
                complain(error)
                failures += 1
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    print(f"Indexed {len(options.sources) - failures} of {len(options.sources)} files in {folder}")
    return int(failures > 0)


def _index(given: str, opening: SourceOptions) -> None:
    """Its main video and its main audio."""
    with contextlib.closing(open_source(given, opening)) as source, translated(source.name):
        if CacheEntry.of(source, None) is None:
            raise ArgumentError(f"{source.name} can't be cached, as nothing would tell that it has changed")
        entries = []
        with contextlib.suppress(NoSuchStreamError):
            entries.append(OpenVideo.open(source, DecodeOptions()).frames.track.cache_entry())
        try:
            packets = AudioTrack(StreamPackets.open(source, "audio", None), DecodeOptions()).packets
        except NoSuchStreamError:
            if not entries:
                raise
        else:
            if isinstance(packets, CachedPackets):  # PCM and FLAC need no index.
                packets.survey()
                entries.append(packets.entry)
        if any(entry is None or entry.load() is None for entry in entries):
            raise DestinationError(f"{source.name}: its index could not be stored")
