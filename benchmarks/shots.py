"""Compare `find_shots` with PySceneDetect's adaptive detector, if that is installed: for accuracy, and for speed.

Accuracy is measured on generated edits. `find_shots` was tuned on the set "tuning", so report the other.
"""

import argparse
import hashlib
import importlib.util
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import mediaio
from benchmarks import edits, machine
from benchmarks.footage import Footage, FootageError

Detector = Callable[[str], list[float]]
"""Gives the times at which shots begin, but for the first."""

_SETS = {"tuning": 1, "report": 2}
_KINDS = ("cut", "fade", "dissolve")
_TOLERANCE = 2  # frames


def _ours(path: str, device: str) -> list[float]:
    return [shot.start or 0.0 for shot in mediaio.find_shots(path, device=device)[1:]]


def _adaptive(path: str) -> list[float]:
    import scenedetect

    return [start.seconds for start, _ in scenedetect.detect(path, scenedetect.AdaptiveDetector())[1:]]


def tally(times: Sequence[float], truth: Sequence[edits.Transition]) -> Counter[str]:
    """How many transitions of each kind were found. Any other boundary is "false", as is a second in one transition."""
    counts, unfound = Counter[str](), list(truth)
    for frame in (round(seconds * edits.RATE) for seconds in times):
        found = next((each for each in unfound if each.first - _TOLERANCE <= frame <= each.last + _TOLERANCE), None)
        counts["false" if found is None else found.kind] += 1
        unfound = [each for each in unfound if each is not found]
    return counts


def _f1(counts: Counter[str], totals: Counter[str], kinds: Sequence[str]) -> float:
    found = sum(counts[kind] for kind in kinds)
    return 2 * found / max(found + counts["false"] + sum(totals[kind] for kind in kinds), 1)


def _accuracy(detectors: dict[str, Detector], videos: Sequence[str], options: argparse.Namespace) -> None:
    folder = options.out / hashlib.sha256(repr(videos).encode()).hexdigest()[:8]
    paths = [folder / f"{options.set}-{number}.mp4" for number in range(options.edits)]
    truths = [edits.make(path, videos, (_SETS[options.set], number)) for number, path in enumerate(paths)]
    totals = Counter(each.kind for truth in truths for each in truth)
    print("| Detector | Cuts | Fades | Dissolves | False | F1 | F1 for cuts alone |\n|---|---|---|---|---|---|---|")
    for name, detect in detectors.items():
        counts = sum(map(tally, (detect(str(path)) for path in paths), truths), Counter[str]())
        found = " | ".join(f"{counts[kind]} of {totals[kind]}" for kind in _KINDS)
        scores = f"{_f1(counts, totals, _KINDS):.3f} | {_f1(counts, totals, ['cut']):.3f}"
        print(f"| {name} | {found} | {counts['false']} | {scores} |", flush=True)


def _speed(detectors: dict[str, Detector], footage: Footage, options: argparse.Namespace) -> None:
    print(f"| Frames/s | {' | '.join(detectors)} |\n|---|{'---|' * len(detectors)}")
    for name in options.clips:
        clip = footage.clip(name, options.frames)
        seconds: dict[str, list[float]] = {each: [] for each in detectors}
        for _ in range(1 + options.repeats):
            for each, detect in detectors.items():
                start = time.perf_counter()
                detect(clip.path)
                seconds[each].append(time.perf_counter() - start)
        rates = (f"{clip.frames / statistics.median(timings[1:]):.0f}" for timings in seconds.values())
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


def main() -> int | str:
    """Returns the exit status, or what went wrong."""
    parser = argparse.ArgumentParser("python -m benchmarks.shots", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--measure", nargs="+", choices=["accuracy", "speed"], default=["accuracy", "speed"])
    add("--footage", type=Path, metavar="DIR", help="a folder with the named clips; by default they are generated")
    add("--videos", nargs="+", metavar="FILE", help="to make the edits of, each one shot (default: h264_720p)")
    add("--set", choices=list(_SETS), default="report")
    add("--edits", type=int, default=8, metavar="N", help="how many, of 20 shots each (default: %(default)s)")
    add("--clips", nargs="+", default=["h264_720p", "h264_1080p"], metavar="NAME", help="for the speed")
    add("--frames", type=int, default=6000, metavar="N", help="they are looped to so many (default: %(default)s)")
    add("--repeats", type=int, default=3, help="timings after the warm-up, of which the median counts (default: 3)")
    add("--out", type=Path, default=Path("build/edits"), metavar="DIR", help="keeps the edits (default: %(default)s)")
    options = parser.parse_args()
    detectors: dict[str, Detector] = {"mediaio": partial(_ours, device=options.device)}
    if importlib.util.find_spec("scenedetect"):
        detectors["PySceneDetect"] = _adaptive
    print(machine.describe(options.device), end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        footage = Footage(Path(scratch), options.footage)
        try:
            if "accuracy" in options.measure:
                _accuracy(detectors, options.videos or [footage.clip("h264_720p", 300).path], options)
                print()
            if "speed" in options.measure:
                _speed(detectors, footage, options)
        except FootageError as error:
            return str(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
