import os
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import chart, report
from benchmarks.footage import Clip, Footage, FootageError
from benchmarks.job import Job, WrongResultError
from benchmarks.libraries import Adapter, Library, UnsupportedError
from benchmarks.measure import Race
from benchmarks.results import Cell, Cost, Results, Row, Section
from benchmarks.workloads import Table, Workload
from tests import media

WORKLOAD = Workload("tiny", "four frames", "frames/s", ("tiny",), 4, "all")
TABLE = Table("Tiny", "cpu", False, "nothing", (WORKLOAD,), ())
CLIP = Clip("tiny.mp4", 4, (2, 2), "yuv420p")
JOB = Job(WORKLOAD, "cpu", (CLIP,), threads=1)


class Scripted(Adapter):
    """Misbehaves in the way that the workload is named after, if it is the unreliable library."""

    version = "1"

    def read(self, job, clip):
        fault = job.workload.name if self.unreliable else None
        if fault == "crash":
            os._exit(3)
        if fault == "hang":
            threading.Event().wait()
        if fault == "refuse":
            raise UnsupportedError("no can do")
        yield np.zeros((3 if fault == "cheat" else 4, 2, 2, 3), np.uint8)


class ScriptedLibrary(Library):
    def load(self, device):
        if self.name == "broken":
            raise ImportError("no such library")
        adapter = Scripted(device)
        adapter.unreliable = self.name == "unreliable"
        return adapter


def test_one_librarys_trouble_loses_no_other_result():
    libraries = [ScriptedLibrary(name, name, ("cpu",)) for name in ("broken", "unreliable", "sound")]
    faults = {"crash": "failed", "hang": "timed out", "refuse": "no can do", "cheat": "failed", "none": ""}
    with Race(TABLE, libraries, repeats=2, timeout=3) as race:
        for fault, shown in faults.items():
            cells = race.row(replace(JOB, workload=replace(WORKLOAD, name=fault))).cells
            assert "no such library" in cells["broken"].note
            assert cells["unreliable"].missing == shown
            assert len(cells["sound"].rates) == 2


@pytest.mark.parametrize(("shape", "dtype"), [((5, 2, 2, 3), "uint8"), ((4, 3, 2, 2), "uint8"), ((4, 2, 2, 3), "f4")])
def test_wrong_results_are_refused(shape, dtype):
    with pytest.raises(WrongResultError):
        JOB.consume(CLIP, [np.zeros(shape, dtype)])


def test_frames_on_the_wrong_device_are_refused():
    with pytest.raises(WrongResultError, match="cuda"):
        replace(JOB, device="cuda").consume(CLIP, [np.zeros((4, 2, 2, 3), np.uint8)])


def test_footage_is_looped_and_cut_to_length(tmp_path):
    footage = Footage(tmp_path, video=media.get("rotate_90").path)
    assert [footage.clip("any", length).frames for length in (37, 75, 300)] == [37, 75, 300]
    assert footage.clip("any", 75).size == (192, 160)
    with pytest.raises(FootageError, match="h264_540p"):
        Footage(tmp_path, folder=tmp_path).clip("h264_540p", 300)


def test_saved_results_give_tables_and_a_chart(tmp_path):
    cells = {"mediaio": Cell([9000, 3000, 1]), "A": Cell([1000]), "B": Cell([2000]), "C": Cell(missing="<none>")}
    rows = [Row("long", "this & that", "frames/s", 2, 14_900, cells)]
    results = Results("a machine", "clips", 3, [Section("GPU", "cuda", "an H200", {}, rows, [Cost("long", "", "")])])
    results.save(tmp_path / "saved.json")
    assert Results.load(tmp_path / "saved.json") == results
    assert "| 3,000 | 1,000 | 2,000 | <none> | **1.50x** | 2x **missed** | 14,900 |" in report.markdown(results)
    assert "3,000 frames/s (1.50x)" in ElementTree.fromstring(chart.svg(results)).itertext()


@pytest.mark.parametrize(
    "options",
    [
        "--libraries mediaio --workloads long-resize sparse stream index-loop write-fast --measure speed costs",
        pytest.param(
            "--libraries mediaio --workloads sparse --measure speed costs --device cuda", marks=pytest.mark.cuda
        ),
        pytest.param("", marks=pytest.mark.heavy, id="everything, with the installed peers"),
    ],
)
def test_the_command_runs_on_a_users_video(tmp_path, options):
    command = [sys.executable, "-m", "benchmarks", "--video", media.get("plain").path, "--repeats=1", "--out", tmp_path]
    done = subprocess.run([*command, *options.split()], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "| sparse, clips/s |" in done.stdout
    assert "failed" not in done.stdout
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".md", ".svg"}
