"""Seeded edits of footage, whose transitions are known: the ground truth for shot detection."""

import functools
import json
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pictures = NDArray[np.floating[Any]]

RATE = 25
_SIZE, _TAKE_SIZE, _TAKE_FRAMES = (320, 180), (800, 450), 100
_SHOTS = 20
_SYNTHETIC = ("testsrc2", "smptehdbars")
_TRANSITIONS = {"cut": 0.6, "fade": 0.2, "dissolve": 0.2}
_ACTIONS = {"calm": 0.35, "flash": 0.2, "pan": 0.15, "whip": 0.1, "shake": 0.1, "fast": 0.1}


@dataclass(frozen=True)
class Transition:
    """The new shot may be said to begin at any frame from `first` to `last`."""

    kind: str
    first: int
    last: int


@functools.cache
def _take(source: str) -> NDArray[np.uint8]:
    """The first frames of a video, or of one of FFmpeg's test patterns."""
    width, height = _TAKE_SIZE
    given = ["-f", "lavfi", "-i", f"{source}=s={width}x{height}"] if source in _SYNTHETIC else ["-i", f"file:{source}"]
    output = f"-map 0:V:0 -frames:v {_TAKE_FRAMES} -s {width}x{height} -pix_fmt rgb24 -f rawvideo -"
    data = subprocess.check_output(["ffmpeg", "-v", "error", "-nostdin", *given, *output.split()])
    return np.frombuffer(data, np.uint8).reshape(-1, height, width, 3)


def _choose(odds: dict[str, float], rng: np.random.Generator) -> str:
    return str(rng.choice(list(odds), p=list(odds.values())))


def _bounce(positions: NDArray[np.float64], room: NDArray[np.float64] | float) -> NDArray[np.float64]:
    """Between 0 and `room`, turning round at either end."""
    return room - np.abs(positions % (2 * room) - room)


def _camera(action: str, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """For each frame, the box of the take that it shows."""
    times, whole = np.arange(count)[:, None], np.array(_TAKE_SIZE)
    share = rng.uniform(0.25, 0.5 if action in ("pan", "whip") else 0.9)
    size = whole * np.minimum(share * np.exp(rng.normal(0, 0.003) * times), 0.95)
    # In widths of the picture for each frame.
    speed = np.full((count, 1), rng.uniform(0.03, 0.1) if action == "pan" else rng.uniform(0, 0.006))
    if action == "whip":
        speed += rng.uniform(0.1, 0.25) * np.exp(-(((times - count / 2) / rng.uniform(1.5, 4)) ** 2))
    angle = rng.normal(0, 0.5) + np.pi * rng.integers(2)
    path = speed.cumsum(0) * share * whole[0] * [np.cos(angle), np.sin(angle)]
    if action == "shake":
        path += rng.normal(0, 0.025 * share * whole[0], (count, 2))
    corner = _bounce(rng.uniform(0, 1, 2) * (whole - size[0]) + path, whole - size)
    return np.hstack([corner, np.minimum(corner + size, whole)])


def _shot(take: NDArray[np.uint8], count: int, rng: np.random.Generator) -> Pictures:
    action = _choose(_ACTIONS, rng)
    steps = rng.integers(len(take)) + np.arange(count) * (rng.uniform(3, 6) if action == "fast" else 1.0)
    frames = zip(_bounce(steps, len(take) - 1).astype(int), _camera(action, count, rng).tolist(), strict=True)
    views = [Image.fromarray(take[at]).resize(_SIZE, Image.Resampling.BILINEAR, tuple(box)) for at, box in frames]
    pictures = np.array(views, np.float32)[:, :, :: rng.choice([1, -1])]
    pictures *= rng.uniform(0.5, 1.1) * rng.uniform(0.9, 1.1, 3)
    if action == "flash":
        at, length, strength = count // 2 - 2, rng.integers(1, 5), rng.uniform(0.3, 1)
        for step in range(length):
            pictures[at + step] += (255 - pictures[at + step]) * strength * rng.choice([1, 0.6]) ** step
    return pictures


def _edit(videos: Sequence[str], rng: np.random.Generator, transitions: list[Transition]) -> Iterator[Pictures]:
    """Yields the frames, and adds to `transitions`."""
    done, tail, kind = 0, np.empty((0, *_SIZE[::-1], 3), np.float32), None
    for number in range(_SHOTS):
        following = _choose(_TRANSITIONS, rng) if number + 1 < _SHOTS else "cut"
        overlap = 0 if following == "cut" else int(rng.integers(4, 13) if following == "fade" else rng.integers(6, 25))
        take = _take(str(rng.choice(_SYNTHETIC if rng.random() < 0.1 else videos)))
        pictures, count = _shot(take, len(tail) + int(rng.integers(20, 45)) + overlap, rng), len(tail)
        ramp = np.linspace(0, 1, count + 2, dtype=np.float32)[1:-1, None, None, None]
        before = 0
        if kind == "fade":
            colour, held = float(rng.choice([0, 255], p=[0.8, 0.2])), int(rng.integers(0, 6))
            yield (tail - colour) * (1 - ramp) + colour
            yield np.full((held, *tail.shape[1:]), colour, np.float32)
            before = count + held
            pictures[:count] = (pictures[:count] - colour) * ramp + colour
        elif kind == "dissolve":
            pictures[:count] = pictures[:count] * ramp + tail * (1 - ramp)
        if kind is not None:
            transitions.append(Transition(kind, done, done + before + count))
        yield pictures[: len(pictures) - overlap]
        done, tail, kind = done + before + len(pictures) - overlap, pictures[len(pictures) - overlap :], following


def make(path: Path, videos: Sequence[str], seed: Sequence[int]) -> list[Transition]:
    """An edit of videos that are each one shot. It is made only if it is not there."""
    record = path.with_suffix(".json")
    if not record.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        raw = f"-f rawvideo -pix_fmt rgb24 -s {_SIZE[0]}x{_SIZE[1]} -r {RATE} -i -"
        # Keyframes must not give the cuts away.
        coded = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -x264-params scenecut=0"
        command = ["ffmpeg", "-v", "error", "-y", *raw.split(), *coded.split(), f"file:{path}"]
        transitions: list[Transition] = []
        with subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
            assert encoder.stdin is not None
            for pictures in _edit(videos, np.random.default_rng(seed), transitions):
                encoder.stdin.write(pictures.clip(0, 255).astype(np.uint8).tobytes())
        if encoder.returncode:
            raise subprocess.CalledProcessError(encoder.returncode, command)
        record.write_text(json.dumps([asdict(each) for each in transitions]))
    return [Transition(**each) for each in json.loads(record.read_text())]
