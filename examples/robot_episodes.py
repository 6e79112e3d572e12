"""A robot data set in which each camera's file holds many episodes, one after another.

A sample is a step: the last two frames of every camera, with the arm's position. In the generated videos the arm is a
bright column, so the position can be read back from the frames.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import mediaio
from mediaio import Group, Segment, samplers

FPS, WIDTH = 10, 64
HEIGHTS = {"top": 48, "side": 48, "wrist": 32}
LENGTHS = [17, 30, 23]  # the steps of each episode


class Steps:
    """Makes each sample's Group when the loader asks for it."""

    def __init__(self, folder: Path, positions: np.ndarray) -> None:
        self._files = {camera: str(folder / f"{camera}.mp4") for camera in HEIGHTS}
        self._positions = positions
        self._episode_starts = np.repeat(np.cumsum([0, *LENGTHS[:-1]]), LENGTHS)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, step: int) -> Group:
        steps = [max(step - 1, self._episode_starts[step]), step]  # never from the episode before
        frames = samplers.At([each / FPS for each in steps], nearest=True, tolerance=1e-4)
        cameras = {camera: Segment(path, sampler=frames) for camera, path in self._files.items()}
        return Group(cameras, extra=self._positions[steps])


def generate(folder: Path) -> np.ndarray:
    """Write each camera's file, with the short GOPs that make random frames cheap. Returns the arm's positions."""
    positions = np.random.default_rng(0).integers(WIDTH, size=sum(LENGTHS))
    for camera, height in HEIGHTS.items():
        frames = np.zeros((len(positions), height, WIDTH, 3), np.uint8)
        frames[np.arange(len(positions)), :, positions] = 255
        mediaio.write_video(folder / f"{camera}.mp4", frames, FPS, options={"g": "2"})
    return positions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if mediaio.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        steps = Steps(Path(folder), generate(Path(folder)))
        loader = mediaio.ClipLoader(steps, batch_size=16, shuffle=True, device=device)
        matching = dict.fromkeys(HEIGHTS, 0)
        for batch in loader:
            for camera, frames in batch.parts.items():  # (places, 2, height, width, 3)
                seen = frames.data.mean((2, 4)).argmax(-1).tolist()
                matching[camera] += int((np.array(batch.extras) == seen).all(1).sum())
    for camera, count in matching.items():
        print(f"{camera}: the arm is where it was recorded in {count} of {len(steps)} samples")
    print(loader.stats)


if __name__ == "__main__":
    main()
