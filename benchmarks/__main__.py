"""Time mediaio beside whichever of TorchCodec, SPDL, PyNvVideoCodec, decord, PyAV, soundfile and ffmpeg are installed.

Every job but robot opens its files, and all end with RGB uint8 on the device or with float32 samples. The tables go
to standard output, and into the output folder with their JSON and a chart. The exit status is 1 if mediaio itself
failed a job.
"""

import argparse
import importlib.util
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import chart, imports, machine, measure, report
from benchmarks.footage import Footage, FootageError
from benchmarks.job import Job
from benchmarks.libraries import LIBRARIES, MEDIAIO
from benchmarks.limit import LimitError, LimitProgram
from benchmarks.results import Results, Section
from benchmarks.workloads import TABLES, Table, Workload


def _parse() -> argparse.Namespace:
    workloads = list(dict.fromkeys(each.name for table in TABLES for each in table.workloads + table.costs))
    libraries = [library.name.lower() for library in LIBRARIES]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--workloads", nargs="+", choices=[*workloads, "audio", "opening", "remote", "training", "transcoding"],
        metavar="NAME",
        help=f"any of: {', '.join(workloads)}; or a table: audio, opening, remote, training, transcoding")  # fmt: skip
    add("--measure", nargs="+", choices=["speed", "costs", "import"], default=["speed"],
        help="speed beside the peers (the default); costs: mediaio's start-up, memory and growth; import: "
        "the time that importing takes")  # fmt: skip
    add("--libraries", nargs="+", choices=libraries, type=str.lower, help="by default, all that are installed")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--footage", type=Path, metavar="DIR", help="a folder with the named clips; by default they are generated")
    source("--video", type=Path, metavar="FILE", help="one video, looped or cut, in place of every clip")
    source("--load", type=Path, metavar="JSON", help="measure nothing: draw the tables and the chart of an earlier run")
    add("--repeats", type=int, default=3, help="timings after the warm-up, of which the median counts (default: 3)")
    add("--files", type=int, metavar="N",
        help="how many files or samples the workloads with batches read, in place of their own number")  # fmt: skip
    add("--peer-files", type=int, metavar="N", help="fewer of those for the peers, to save time")
    add("--peer-workers", type=int, nargs="+", metavar="N",
        help="the worker counts to try for the peers' loaders; 0 is plain threads")  # fmt: skip
    add("--no-limit", action="store_true", help="leave out the C program that measures the training jobs' limits")
    add("--timeout", type=float, metavar="SECONDS", help="for one timing (default: 300 on the CPU, 30 on CUDA)")
    add("--out", type=Path, default=Path("build/benchmarks"), metavar="DIR", help="default: %(default)s")
    options = parser.parse_args()
    for name in ("repeats", "files", "peer_files"):
        if (value := getattr(options, name)) is not None and value < 1:
            parser.error(f"--{name.replace('_', '-')} must be at least 1")
    options.timeout = options.timeout or (30 if options.device == "cuda" else 300)
    return options


def _with_files(workload: Workload, count: int) -> Workload:
    workload = replace(workload, description=f"{workload.description}, with --files {count}")
    return replace(workload, samples=count) if workload.samples else replace(workload, files=count)


def _jobs(table: Table, workloads: Sequence[Workload], footage: Footage, options: argparse.Namespace) -> list[Job]:
    if names := options.workloads:
        chosen = [each for each in workloads if each.name in names or each.group in names]
    else:
        chosen = [each for each in workloads if not each.optional]
        if options.video:  # audio would say nothing about it, and the training jobs' copies of it could fill the disk
            chosen = [each for each in chosen if each.group not in ("audio", "remote", "training")]
            chosen = [each for each in chosen if not each.cut]  # Those go by the reference footage's rate.
    if any(each.kernels for each in chosen) and not importlib.util.find_spec("torch"):
        print("The training loop is left out, because it needs torch.", file=sys.stderr)
        chosen = [each for each in chosen if not each.kernels]
    if options.files:
        chosen = [_with_files(each, options.files) if each.batch else each for each in chosen]
    if options.video:  # the goals are set for the reference footage
        chosen = [replace(each, target=None, limit=None) for each in chosen]
    return [Job.prepare(table, each, footage) for each in chosen]


def _measure(
    table: Table, footage: Footage, limit: LimitProgram, results: Results, options: argparse.Namespace
) -> Iterator[str]:
    """Adds a table's results, yielding a line of progress after each."""
    libraries = [
        library
        for library in LIBRARIES
        if table.device in library.devices
        and any(map(library.does, table.workloads))
        and (library.name.lower() in options.libraries if options.libraries else library.is_installed())
    ]
    speed = _jobs(table, table.workloads, footage, options) if "speed" in options.measure and libraries else []
    costs = _jobs(table, table.workloads + table.costs, footage, options) if "costs" in options.measure else []
    section = Section(table.title, table.device, table.reference)
    if speed or costs:
        results.sections.append(section)
    if speed:
        loaders = measure.PeerLoaders(options.peer_workers, options.peer_files)
        chosen = replace(table, workloads=tuple(job.workload for job in speed))
        libraries = [library for library in libraries if any(map(library.does, chosen.workloads))]
        with measure.Race(chosen, libraries, options.repeats, options.timeout, loaders) as race:
            section.versions = race.versions
            for job in speed:
                section.rows.append(row := race.row(job))
                cells = (f"{name} {c.missing or report.number(c.rate or 0)}" for name, c in row.cells.items())
                yield f"{row.workload}, {row.unit}: {', '.join(cells)}"
                if job.workload.measures_limit and not options.no_limit:
                    try:
                        row.limit = limit.measure(job)
                    except LimitError as error:
                        row.limit_note = str(error)
                    yield f"{row.workload}, limit: {row.limit or row.limit_note}"
    for cost in measure.costs(table, costs, options.timeout):
        section.costs.append(cost)
        yield f"{cost.workload}: {cost.error or f'{cost.warm_seconds:.3f} s, {cost.host_bytes / 1e6:.0f} MB'}"


def _write(results: Results, stem: Path) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    results.save(stem.with_name(f"{stem.name}.json"))
    stem.with_name(f"{stem.name}.md").write_text(report.markdown(results))
    stem.with_name(f"{stem.name}.svg").write_text(chart.svg(results))


def _run(options: argparse.Namespace, stem: Path) -> Results:
    label = options.video.name if options.video else "the named clips" if options.footage else "generated clips"
    results = Results(machine.describe(options.device), label, options.repeats)
    if "import" in options.measure:
        results.imports = imports.measure(options.repeats)
    with tempfile.TemporaryDirectory() as scratch:
        footage = Footage(Path(scratch), options.footage, options.video)
        limit = LimitProgram(Path(scratch))
        for table in (table for table in TABLES if table.device == options.device):
            for progress in _measure(table, footage, limit, results, options):
                print(progress, file=sys.stderr, flush=True)
                _write(results, stem)
    return results


def main() -> int | str:
    """Returns the exit status, or what went wrong."""
    options = _parse()
    stem = options.out / (options.load.stem if options.load else options.device)
    try:
        results = Results.load(options.load) if options.load else _run(options, stem)
    except (FootageError, OSError) as error:
        return str(error)
    if not results.sections and not results.imports:
        return "Nothing matches. Some workloads belong to one device, and some need --measure costs."
    _write(results, stem)
    print(report.markdown(results))
    print(f"Saved as {stem}.json, .md and .svg", file=sys.stderr)
    ours = [row.cells.get(MEDIAIO.name) for section in results.sections for row in section.rows]
    errors = [cost.error for section in results.sections for cost in section.costs]
    return int(any(cell and cell.missing for cell in ours) or any(errors))


if __name__ == "__main__":
    sys.exit(main())
