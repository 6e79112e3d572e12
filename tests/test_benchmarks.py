import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import chart, measure, report
from benchmarks.footage import Clip, Footage, FootageError
from benchmarks.job import Job, WrongResultError
from benchmarks.libraries import Adapter, Library, UnsupportedError
from benchmarks.limit import LimitError, LimitProgram
from benchmarks.measure import Race
from benchmarks.results import Cell, Cost, Results, Row, Section
from benchmarks.training_loop import time_training_loop
from benchmarks.workloads import TABLES, Table, Workload
from tests import media
from tests.write.support import stream_of

WORKLOAD = Workload("tiny", "four frames", "frames/s", ("tiny",), 4, "all")
TABLE = Table("Tiny", "cpu", False, "nothing", (WORKLOAD,), ())
CLIP = Clip("tiny.mp4", 4, (2, 2), "yuv420p")
JOB = Job(WORKLOAD, "cpu", (CLIP,), threads=1)
NAMED = {workload.name: workload for table in TABLES for workload in table.workloads}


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


@pytest.mark.heavy
def test_one_librarys_trouble_loses_no_other_result():
    libraries = [ScriptedLibrary(name, name, ("cpu",)) for name in ("broken", "unreliable", "sound")]
    faults = {"crash": "failed", "hang": "timed out", "refuse": "no can do", "cheat": "failed", "none": ""}
    with Race(TABLE, libraries, repeats=2, timeout=3) as race:
        for fault, shown in faults.items():
            cells = race.row(replace(JOB, workload=replace(WORKLOAD, name=fault))).cells
            assert "no such library" in cells["broken"].note
            assert cells["unreliable"].missing == shown
            assert len(cells["sound"].rates) == 2


def run_command(out, options):
    command = [sys.executable, "-m", "benchmarks", "--video", media.get("plain").path, "--repeats=1", "--out", out]
    done = subprocess.run([*command, *options.split()], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "failed" not in done.stdout
    assert {path.suffix for path in out.iterdir()} == {".json", ".md", ".svg"}
    return done.stdout


def scripted_race(*peers):
    return Race(TABLE, [ScriptedLibrary(name, name, ("cpu",)) for name in peers], repeats=2, timeout=10)


def test_rows_with_the_same_job_share_a_named_peers_timings():
    first = replace(WORKLOAD, peers=("named",), target=2)
    with scripted_race("named", "other") as race:
        rows = [
            race.row(replace(JOB, workload=workload))
            for workload in (first, replace(first, name="twin", hybrid=True, target=1), replace(first, callers=2))
        ]
    assert [len(row.cells["named"].rates) for row in rows] == [2, 2, 2]
    assert rows[0].cells["named"] is rows[1].cells["named"] is not rows[2].cells["named"]
    assert {row.cells["other"].missing for row in rows} == {"not timed"}


def test_a_slow_named_peer_is_timed_once(monkeypatch):
    monkeypatch.setattr(measure, "_SLOW_SECONDS", 0)
    with scripted_race("slow") as race:
        cell = race.row(replace(JOB, workload=replace(WORKLOAD, peers=("slow",)))).cells["slow"]
        assert (len(cell.rates), cell.note) == (1, "timed once")
        assert len(race.row(JOB).cells["slow"].rates) == 2


def test_peers_draw_clips_and_crops_that_fit():
    job = replace(JOB, workload=NAMED["small-clips"])
    assert {tuple(job.workload.indices(32)) for _ in range(100)} == {tuple(range(0, 32, 2)), tuple(range(1, 32, 2))}
    frames = np.zeros((1, 256, 340, 3), np.uint8)
    sizes = {job.random_crop(frames).shape[1:3] for _ in range(100)} - {(256, 340)}
    assert len(sizes) > 50
    assert all(height * width > 0.07 * 256 * 340 and 0.73 < width / height < 1.36 for height, width in sizes)
    assert JOB.random_crop(frames) is frames


def test_distinct_files_are_real_copies(tmp_path):
    workload = replace(NAMED["small-clips-cores"], files=3)
    job = Job.prepare(replace(TABLE, device="cuda"), workload, Footage(tmp_path, video=media.get("plain").path))
    assert len({os.stat(clip.path).st_ino for clip in job.clips}) == 3
    assert job.device == "cpu"


def test_the_training_loop_steps_once_for_each_batch_and_not_while_it_waits_for_the_first(monkeypatch):
    pytest.importorskip("torch")
    clock = [0]

    def tick():
        clock[0] += 1
        return clock[0]

    class Loader(Scripted):
        def load(self, job):
            for wait in (1000, 10, 10):
                clock[0] += wait
                yield np.zeros((1, 4, 2, 2, 3), np.uint8)

    monkeypatch.setattr("benchmarks.training_loop.time", SimpleNamespace(perf_counter=tick))
    job = replace(JOB, workload=replace(WORKLOAD, batch=1, kernels=2), clips=(CLIP,) * 3)
    # Each step takes one tick, and another passes between two steps.
    assert time_training_loop(Loader("cpu"), job) == (3 + 2 + 20, 3)
    with pytest.raises(WrongResultError, match="3 clips"):
        time_training_loop(Loader("cpu"), replace(job, clips=(CLIP,) * 4))


@pytest.mark.skipif(not shutil.which("cc") or not shutil.which("pkg-config"), reason="needs cc and pkg-config")
def test_the_limit_program_says_why_it_has_no_figure(tmp_path, monkeypatch):
    job = replace(JOB, workload=NAMED["small-clips-cores"], clips=(replace(CLIP, path=str(tmp_path / "missing.mp4")),))
    with pytest.raises(LimitError, match=r"avformat_open_input|pkg-config failed"):
        LimitProgram(tmp_path).measure(job)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LimitError, match="pkg-config could not be run"):
        LimitProgram(tmp_path).measure(job)


@pytest.mark.skipif(not shutil.which("cc") or not shutil.which("pkg-config"), reason="needs cc and pkg-config")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_limit_program_decodes(tmp_path, device):
    program, clip = LimitProgram(tmp_path, seconds=0.5), replace(CLIP, path=str(media.get("plain").path))
    assert program.measure(Job(NAMED["small-clips"], device, (clip,), 1)) > 0


@pytest.mark.parametrize(
    ("kind", "target", "ours", "shown"),
    [
        ("absolute", 90, 91, "| 90% met |"),
        ("absolute", 90, 89, "| 90% **missed** |"),
        ("extra ms", 1, 400, "| A + 1 ms met (+0.50) |"),
        ("extra ms", 1, 250, "| A + 1 ms **missed** (+2.00) |"),
    ],
)
def test_targets_that_are_not_ratios(kind, target, ours, shown):
    cells = {"mediaio": Cell([ours]), "A": Cell([500]), "B": Cell([5000])}
    row = Row("job", "", "files/s", target, None, cells, kind, baseline="A", limit_note="no compiler")
    text = report.markdown(Results("", "", 1, [Section("", "cpu", "", {}, [row])]))
    assert shown in text
    assert "- No limit for job: no compiler" in text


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
@pytest.mark.heavy
def test_the_command_runs_on_a_users_video(tmp_path, options):
    assert "| sparse, clips/s |" in run_command(tmp_path, options)


@pytest.mark.heavy
def test_the_command_runs_the_small_requests(tmp_path):
    names = ["small-clips-cores", "robot-cores", "small-mp3"]
    tables = run_command(tmp_path, f"--libraries mediaio --files 3 --no-limit --workloads {' '.join(names)}")
    assert all(f"| {name}, " in tables for name in names)


def test_the_clip_to_tone_map_is_hlg(tmp_path):
    clip = Footage(tmp_path, video=media.get("plain").path).clip("hlg_2160p", 25)
    assert stream_of(clip.path)["color_transfer"] == "arib-std-b67"
