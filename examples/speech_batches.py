"""Batches of speech: whole utterances with their transcripts, in buckets by length; and a random second of each.

The generated utterances are tones, whose transcript is their pitch.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import mediaio

RATE = 16_000


def generate(folder: Path) -> list[tuple[Path, float, str]]:
    """Write FLAC files at several rates. Returns a manifest: each one's path, seconds and transcript."""
    rng, manifest = np.random.default_rng(0), []
    for number in range(24):
        seconds, pitch, rate = rng.uniform(0.5, 4), 100 * int(rng.integers(2, 9)), (16_000, 22_050)[number % 2]
        tone = 0.5 * np.sin(2 * np.pi * pitch * np.arange(seconds * rate) / rate)
        mediaio.write_audio(path := folder / f"{number}.flac", tone.astype(np.float32), rate)
        manifest.append((path, seconds, f"{pitch} Hz"))
    return manifest


def report(title: str, loader: mediaio.AudioLoader) -> None:
    """Transcribe every clip, and say how much of the batches is padding."""
    right = filled = total = 0
    for batch in loader:  # (places, samples, 1)
        for samples, length, transcript in zip(batch.audio.data, batch.audio_lengths, batch.extras, strict=True):
            pitch = np.abs(np.fft.rfft(samples[:length, 0])).argmax() * RATE / length
            right += transcript == f"{round(pitch / 100) * 100} Hz"
        filled, total = filled + batch.audio_lengths.sum(), total + batch.audio.data.size
    print(f"{title}: {right} of {loader.stats.clips} right, {1 - filled / total:.0%} padding")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        manifest = generate(Path(folder))
        items = [mediaio.Segment(path, extra=transcript) for path, _, transcript in manifest]
        report("shuffled", mediaio.AudioLoader(items, sample_rate=RATE, batch_size=4, shuffle=True))
        by_length = np.argsort([seconds for _, seconds, _ in manifest]).reshape(-1, 4)
        buckets = np.random.default_rng(0).permutation(by_length).tolist()
        report("in buckets", mediaio.AudioLoader(items, sample_rate=RATE, batch_sampler=buckets))
        report("one second", mediaio.AudioLoader(items, sample_rate=RATE, seconds=1, batch_size=4, shuffle=True))


if __name__ == "__main__":
    main()
