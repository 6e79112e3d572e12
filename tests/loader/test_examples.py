import json
import os
import re
import signal
import subprocess
import sys

import pytest

from tests.loader.support import FRAMES
from tests.test_examples import ROOT, run  # noqa: F401


@pytest.mark.parametrize("nvdec", [["--nvdec"], pytest.param([], marks=pytest.mark.cuda)])
def test_workers_share_a_list_and_report(run, clips, tmp_path, nvdec):  # noqa: F811
    (tmp_path / "list.txt").write_text("0.mp4\r\nabsent.mp4\r\n\r\n" + "".join(f"{i}.mp4\r\n" for i in range(1, 9)))
    options = "--input-flist list.txt --max-samples 7 --num-workers 2 --num-threads 1 --queue-size 2 --trace t.json"
    output = run("video_dataloading.py", *options.split(), "--prefix", clips[0].parent, "--debug", *nvdec)
    counts = re.findall(r"(worker \d|total): \d+ frames/s, [\d.]+ clips/s \((\d+) frames, (\d+) clips, (\d+) f", output)
    expected = [("worker 0", 4, 0), ("worker 1", 2, 1), ("total", 6, 1)]
    assert counts[-3:] == [(name, str(FRAMES * read), str(read), str(failed)) for name, read, failed in expected]
    for rank in range(2):
        events = json.loads((tmp_path / f"t.{rank}.json").read_text())["traceEvents"]
        assert {"demux", "decode", "convert"} <= {event["name"] for event in events}


def test_sigterm_ends_it_with_a_report_and_a_whole_trace(clips, tmp_path):
    (tmp_path / "list.txt").write_text(f"{clips[0]}\n" * 200_000)
    options = "--input-flist list.txt --report-every 0.2 --trace t.json"
    command = [sys.executable, ROOT / "examples" / "video_dataloading.py", *options.split()]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as child:
        next(line for line in child.stdout if re.search(r"total.*\([1-9]", line))
        child.send_signal(signal.SIGTERM)
        assert "Stopped" in child.communicate(timeout=60)[0]
    assert child.returncode == 0
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]


@pytest.mark.heavy
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_loss_falls(run, framework, device):  # noqa: F811
    pytest.importorskip(framework)
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", run(f"train_{framework}.py", "--device", device))]
    assert losses[-1] < losses[0] / 2


def test_tar_shards_give_every_sample_once_with_its_labels(run):  # noqa: F811
    before, after = run("tar_shards.py").split("resuming")
    rows = re.findall(r"(\d+): class (\d), a square moves (\w+)", before + after)
    names = ["right", "left", "down", "up"]
    assert rows != sorted(rows) == [(f"{key:06}", str(key % 4), names[key % 4]) for key in range(12)]
    assert (before.count("(4, 8, 48, 48, 3)"), after.count("(4, 8, 48, 48, 3)")) == (1, 2)
