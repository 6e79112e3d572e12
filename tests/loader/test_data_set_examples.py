import re

from tests.test_examples import run  # noqa: F401


def test_kinetics_rows_are_told_apart(run, device):  # noqa: F811
    assert "12 of 12 rows right; failed rows: [12]" in run("kinetics_rows.py", "--device", device)


def test_every_camera_shows_its_robots_step(run, device):  # noqa: F811
    assert run("robot_episodes.py", "--device", device).count("in 70 of 70 samples") == 3


def test_speech_keeps_its_transcripts_and_buckets_save_padding(run):  # noqa: F811
    shuffled, buckets, _ = map(int, re.findall(r"24 of 24 right, (\d+)% padding", run("speech_batches.py")))
    assert buckets < shuffled / 2
