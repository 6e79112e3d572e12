"""Convert, resize, filter, trim or remux a file, many files or a folder."""

from __future__ import annotations

import argparse
import contextlib
import functools
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mediaio._cli import arguments, edit_options, messages
from mediaio._cli.folders import media_in
from mediaio._edit.progress import Bar, Progress
from mediaio._edit.transcode import transcode
from mediaio._edit.transcode_request import identity
from mediaio._errors import ArgumentError, DestinationExistsError, MediaError
from mediaio._io.source_opening import scheme_of
from mediaio._runtime import machine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] source destination\n       %(prog)s [options] source... directory/"
    arguments.add_many_sources(
        parser, "files, folders or URLs, and last the destination; - is standard input or output"
    )
    add = parser.add_argument
    add("--ext", help="the extension of the files written to a directory; by default each source's own")
    add("-j", "--jobs", type=arguments.count, default=1, metavar="N", help="so many files at once, sharing the cores")
    add("--skip-existing", action="store_true", help="leave a destination that exists, and go on")
    edit_options.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if options.skip_existing and options.overwrite:
        raise ArgumentError("--skip-existing keeps the files that --overwrite would replace; drop one of the two")
    settings = edit_options.settings(options)
    sources, target = arguments.sources_and_output(options, "transcode in.mov out.mp4")
    if not _is_directory(target, sources, options):
        destination, settings["container"] = edit_options.one_file(target, options.container)
        return not _convert(sources[0], destination, settings, options)
    jobs = _into_directory(sources, target, options)
    messages.wording.keep(name for job in jobs for name in job)
    for directory in {os.path.dirname(destination) for _, destination in jobs}:
        arguments.make_directory(directory)
    if min(options.jobs, len(jobs)) > 1:
        failures = _side_by_side(jobs, settings, options)
    else:
        failures = sum(not _convert(*job, settings, options) for job in jobs)
    if failures and len(jobs) > 1:
        messages.say(f"{failures} of {len(jobs)} files failed")
    return failures > 0


def _convert(source: str, destination: Any, settings: dict[str, Any], options: argparse.Namespace) -> bool:
    """Whether it is done. A failure is reported."""
    try:
        transcode(arguments.source_of(source), destination, **settings)
    except MediaError as error:
        if options.skip_existing and isinstance(error, DestinationExistsError):
            return True
        messages.complain(error, "pass --overwrite or --skip-existing")
        return False
    return True


def _side_by_side(jobs: list[tuple[str, str]], settings: dict[str, Any], options: argparse.Namespace) -> int:
    """Returns how many failed. Their decoders share the scheduler's cores, and each encoder gets its part of them."""
    count, cancelled = min(options.jobs, len(jobs)), threading.Event()
    settings = settings | {"threads": options.threads or math.ceil(machine.cores() / count)}

    def convert(source: str, destination: str) -> bool:
        with contextlib.ExitStack() as stack:
            bar = functools.cache(lambda: stack.enter_context(contextlib.closing(Bar(destination))))

            def report(now: Progress) -> None:
                if cancelled.is_set():  # Only the main thread gets Ctrl-C.
                    raise KeyboardInterrupt
                if settings["progress"]:
                    bar()(now)

            try:
                return _convert(source, destination, settings | {"progress": report}, options)
            except KeyboardInterrupt as error:
                for note in getattr(error, "__notes__", ()):
                    messages.say(note)
                return False

    pool = ThreadPoolExecutor(count, "mediaio-job")
    try:
        return sum(not done for done in pool.map(convert, *zip(*jobs, strict=True)))
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def _is_directory(target: str, sources: list[str], options: argparse.Namespace) -> bool:
    many = len(sources) > 1 or os.path.isdir(sources[0])
    unnamed = not os.path.splitext(target)[1] and target != "-" and scheme_of(target) is None
    if os.path.isdir(target) or target.endswith(os.sep) or (unnamed and (options.ext or many)):
        return True
    if many or options.ext:
        what = "several sources need" if len(sources) > 1 else "a folder needs" if many else "--ext needs"
        raise ArgumentError(
            f"{what} a directory, and {target} is none; end it with /" + ", or join them with `mediaio concat`" * many
        )
    return False


def _into_directory(sources: list[str], target: str, options: argparse.Namespace) -> list[tuple[str, str]]:
    """Each source with its destination. A folder keeps its tree. Clashes are found before anything is written."""
    extension, jobs = options.ext or ("mp4" if options.web else None), []
    for source in sources:
        if not os.path.isdir(source):
            jobs.append((source, os.path.join(target, arguments.file_name(source, extension))))
            continue
        for path in media_in(source, target, audio=not edit_options.asks_for_video(options)):
            within = os.path.dirname(os.path.relpath(path, source))
            jobs.append((path, os.path.join(target, within, arguments.file_name(path, extension))))
    jobs = [job for job in jobs if not (options.skip_existing and os.path.isfile(job[1]))]
    taken = {identity(source): f"would replace the source {source}" for source, _ in jobs}
    writers: dict[object, str] = {}
    for source, destination in jobs:
        if (clash := taken.get(key := identity(destination))) is not None:
            raise ArgumentError(f"{destination} {clash}; nothing was written")
        if key in writers:
            raise ArgumentError(
                f"{destination} would be written from two sources of the same name, {writers[key]} and {source}; "
                "nothing was written"
            )
        writers[key] = source
    return jobs
