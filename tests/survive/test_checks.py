"""A little of each long check, so that they keep working; and that they notice what they are there to notice."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.survive import corpus, corrupt, exits, fuzz_targets, soak, ways
from tests.survive.damage import damaged


def run(module, *arguments):
    command = [sys.executable, "-m", f"tests.survive.{module}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout + done.stderr


def problems(count, *arguments):
    cases = corrupt.Cases(corpus.videos(("plain", "ts_plain", "ivf")), corpus.sounds(("flac_piped", "mp3_low_rate")))
    return [problem for _, _, problem in corrupt.run(cases, range(count), corrupt.parse(arguments)) if problem]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_damaged_files():
    assert problems(40) == []


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:.*fork")
def test_damaged_pictures_shards_and_subtitles():
    cases = corrupt.Cases(corpus.videos(("plain",)), (), corpus.pictures(), corpus.shards(), corpus.subtitles())
    assert [problem for _, _, problem in corrupt.run(cases, range(200), corrupt.parse([])) if problem] == []


def _spin():
    while True:
        pass


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda: {}[0], "KeyError"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "ended with -9"),
        (_spin, "CPU time"),
        (lambda: b"x" * (150 << 20), "probe took"),
    ],
)
def test_a_fault_is_noticed(monkeypatch, fault, words):
    def probe(*_):
        fault()

    monkeypatch.setattr(ways, "probe", probe)
    (problem,) = problems(1, "--megabytes=100", f"--seconds={0.1 if fault is _spin else 20}")
    assert words in problem


@pytest.mark.heavy
def test_a_leak_is_noticed():
    leaked = []
    stages = list(soak.soak(lambda _: leaked.append((bytearray(1 << 20), os.dup(0))), 10, 2, "cpu"))
    for _, descriptor in leaked:
        os.close(descriptor)
    assert "descriptors" in soak.growth(stages, "cpu")
    assert "LD_PRELOAD" in os.environ or "heap KB" in soak.growth(stages, "cpu")  # a sanitizer has its own heap


@pytest.mark.heavy
def test_a_short_soak():
    run("soak", "--count=2000")


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.heavy), 3, 4])
def test_exiting_with_everything_open(seed, device):
    assert exits.problem(seed, device) is None


def test_changed_states_are_refused_or_right():
    target, rng = fuzz_targets.State(), random.Random(0)
    for _ in range(150):
        target(rng.randbytes(4))


@pytest.mark.heavy
def test_changed_cache_entries_are_never_believed():
    target, rng = fuzz_targets.Cache(), random.Random(0)
    for _ in range(300):
        target(rng.randbytes(9))


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["frames", "flac", "pictures", "tar", "slices"])
def test_a_parser_takes_its_damaged_seeds(name):
    target, rng = fuzz_targets.TARGETS[name](), random.Random(0)
    seeds = list(target.seeds())
    for data in (*seeds, *(damaged(rng.choice(seeds), rng) for _ in range(200))):
        target(data)
