"""Rows of a file, a span and a label, as Kinetics has them: random clips to train on, and several views to evaluate.

The generated videos show one colour after another. The model is the mean colour of each label.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np

import mediaio
from mediaio import Segment, samplers
from mediaio import transforms as T

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
FPS, SECONDS = 10, 2


def generate(folder: Path) -> Path:
    """Write four videos of three spans each, and their table. Its last row names a span that does not exist."""
    rng, rows = np.random.default_rng(0), []
    for number in range(4):
        labels = rng.permutation(list(COLOURS)).tolist()
        colours = np.repeat([COLOURS[label] for label in labels], FPS * SECONDS, axis=0)
        frames = colours[:, None, None] + rng.integers(-30, 30, (len(colours), 48, 64, 3))
        mediaio.write_video(folder / f"{number}.mp4", frames.astype(np.uint8), FPS)
        rows += [(f"{number}.mp4", SECONDS * k, SECONDS * (k + 1), label) for k, label in enumerate(labels)]
    with (table := folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("video", "start", "stop", "label"), *rows, ("0.mp4", 60, 70, "red")])
    return table


def read_rows(table: Path) -> list[Segment]:
    """A Segment for each row."""
    with table.open(newline="") as file:
        return [
            Segment(table.parent / row["video"], float(row["start"]), float(row["stop"]), extra=row["label"])
            for row in csv.DictReader(file)
        ]


def train(items: list[Segment], device: str) -> dict[str, np.ndarray]:
    """The mean colour of each label."""
    steps = [T.RandomResizedCrop(32), T.RandomHorizontalFlip()]
    clips = samplers.RandomClips(4, stride=2)
    loader = mediaio.ClipLoader(items, clips, batch_size=4, shuffle=True, transforms=steps, device=device)
    seen: dict[str, list[list[float]]] = {}
    for epoch in range(2):
        loader.set_epoch(epoch)
        for batch in loader:
            for label, colour in zip(batch.extras, batch.video.data.mean((1, 2, 3)).tolist(), strict=True):
                seen.setdefault(label, []).append(colour)
    return {label: np.mean(colours, axis=0) for label, colours in seen.items()}


def evaluate(items: list[Segment], model: dict[str, np.ndarray], device: str) -> None:
    """Average three evenly spaced views of each row. Stand-ins for failed rows do not count."""
    views, steps = samplers.RegularClips(4, stride=2, num_clips=3), [T.Resize(36), T.CenterCrop(32)]
    loader = mediaio.ClipLoader(items, views, batch_size=4, transforms=steps, device=device)
    right = []
    for batch in loader:  # (places, views, frames, height, width, 3)
        colours = np.array(batch.video.data.mean((2, 3, 4)).tolist())
        distances = [np.linalg.norm(colours - mean, axis=-1).mean(1) for mean in model.values()]
        guesses = np.array(list(model))[np.argmin(distances, axis=0)]
        right += (guesses == batch.extras)[~batch.padded].tolist()
    print(f"{sum(right)} of {len(right)} rows right; failed rows: {[failure.index for failure in loader.failures]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if mediaio.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        items = read_rows(generate(Path(folder)))
        evaluate(items, train(items, device), device)


if __name__ == "__main__":
    main()
