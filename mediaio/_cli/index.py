"""Fill the index cache, so that later readers open these files at once."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mediaio._audio.audio_run import AudioRun
from mediaio._audio.audio_track import START, AudioTrack
from mediaio._audio.cached_packets import CachedPackets
from mediaio._cli.arguments import add_opening, opening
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
    add_opening(parser)
    add("--quick", action="store_true", help="don't decode Opus, whose ranges are then slower to read")
    add("--progress", action=argparse.BooleanOptionalAction, help="draw a bar; by default, on a terminal")


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    if not (folder := options.index_cache or os.environ.get(VARIABLE)):
        raise ArgumentError(f"there is no folder to keep indexes in; pass --index-cache or set {VARIABLE}")
    how, failures = SourceOptions(**opening(options), index_cache=folder), 0
    shown = sys.stderr.isatty() if options.progress is None else options.progress
    pool = ThreadPoolExecutor(machine.cores())
    try:
        jobs = [pool.submit(_index, each, how, not options.quick) for each in options.sources]
        for done in tqdm(jobs, unit="file", disable=not shown):
            try:
                done.result()
            except MediaError as error:
                complain(error)
                failures += 1
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    print(f"Indexed {len(options.sources) - failures} of {len(options.sources)} files in {folder}")
    return int(failures > 0)


def _index(given: str, how: SourceOptions, decodes: bool) -> None:
    """Its main video and its main audio."""
    with contextlib.closing(open_source(given, how)) as source, translated(source.name):
        if CacheEntry.of(source, None) is None:
            raise ArgumentError(f"{source.name} can't be cached, as nothing would tell that it has changed")
        entries = []
        with contextlib.suppress(NoSuchStreamError):
            entries.append(OpenVideo.open(source, DecodeOptions()).frames.track.cache_entry())
        try:
            track = AudioTrack(StreamPackets.open(source, "audio", None), DecodeOptions())
        except NoSuchStreamError:
            if not entries:
                raise
        else:
            if isinstance(packets := track.packets, CachedPackets):  # PCM and FLAC need no index.
                packets.survey()
                lacks_outputs = track.may_converge and packets.regular and not packets.has_outputs
                if decodes and lacks_outputs and packets.entry.load() is not None:
                    checksums = AudioRun(track, START, lambda _: None).checksums(packets.regular)
                    packets.store_outputs(np.fromiter(checksums, np.uint32))
                entries.append(packets.entry)
        if any(entry is None or entry.load() is None for entry in entries):
            raise DestinationError(f"{source.name}: its index could not be stored")
