"""Time transformers, qwen-vl-utils and LeRobot with their stock reader, TorchCodec, and after mediaio's `install()`.

`scripts/real-libraries` installs them. Nothing is downloaded.
"""

import argparse
import importlib
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks import machine, memory
from benchmarks.footage import Clip, Footage, FootageError

_FRAMES, _BATCH, _CAMERAS, _EPISODE = 64, 32, 3, 3000
_PROCESSORS: dict[str, dict[str, Any]] = {
    "VideoMAE": {},
    "Qwen2VL": {"cap_pixels_per_frame": True},
    # The class's own budget is a single picture's. This is that of the published checkpoints.
    "Qwen3VL": {"cap_pixels_per_frame": True, "size": {"shortest_edge": 4096, "longest_edge": 25_165_824}, "fps": None},
}
_SMALL = {"size": {"shortest_edge": 3136, "longest_edge": 252 * 448}, "cap_pixels_per_frame": False}
_VIDEO_JOBS = [*_PROCESSORS, "Qwen2VL-small", "qwen-vl-utils"]
_ROBOT_JOBS = {
    f"lerobot-{codec}{suffix}": (clip, workers)
    for codec, clip in (("av1", "camera_av1"), ("h264", "camera_480p"))
    for suffix, workers in (("", 0), ("-workers", machine.cores()))
}

_job: Callable[[], int]
"""In a child process. It returns the bytes of its result, or its number of samples."""


def _prepare(name: str, path: str, device: str | None) -> None:
    """`device` is None for the stock reader."""
    global _job
    os.dup2(2, 1)  # standard output is for the tables
    library = "lerobot" if name in _ROBOT_JOBS else "qwen_vl_utils" if name == "qwen-vl-utils" else "transformers"
    if device is None:
        importlib.import_module("torchcodec")
    else:
        importlib.import_module(f"mediaio.integrations.{library}").install(device)
    if library == "lerobot":
        _job = _robot_job(path, _ROBOT_JOBS[name][1])
    elif library == "qwen_vl_utils":
        fetch_video = importlib.import_module(library).fetch_video
        _job = lambda: _bytes_when_ready(fetch_video({"video": path, "nframes": _FRAMES}))  # noqa: E731
    else:
        kind = getattr(importlib.import_module(library), f"{name.partition('-')[0]}VideoProcessor")
        processor = kind(**_PROCESSORS.get(name, _SMALL), do_sample_frames=True, num_frames=_FRAMES)
        key = processor.model_input_names[0]
        _job = lambda: _bytes_when_ready(processor(path, return_tensors="pt")[key])  # noqa: E731


def _bytes_when_ready(tensor: Any) -> int:
    tensor.flatten()[-1].item()  # waits for a GPU
    return int(tensor.nbytes)


def _robot_job(root: str, workers: int) -> Callable[[], int]:
    import torch
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/robot", root=root)
    # An epoch is one timing. Workers and their open files outlive it, and have nothing decoded ahead at its start.
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=_BATCH * machine.cores())
    forked = {"multiprocessing_context": "fork", "persistent_workers": True} if workers else {}
    loader = torch.utils.data.DataLoader(dataset, _BATCH, sampler=sampler, num_workers=workers, **forked)
    return lambda: sum(len(batch["index"]) for batch in loader)


def _record_episode(root: Path, clip: Clip) -> None:
    """One episode. LeRobot writes its tables, and each camera gets a copy of the clip, to spare encoding."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    os.dup2(2, 1)
    action = {"action": {"dtype": "float32", "shape": (6,), "names": None}}
    dataset = LeRobotDataset.create("local/robot", 30, action, root=root)
    for _ in range(clip.frames):
        dataset.add_frame({"action": np.zeros(6, np.float32), "task": "look"})
    cameras = [f"observation.images.{number}" for number in range(_CAMERAS)]
    places = {"chunk_index": 0, "file_index": 0, "from_timestamp": 0.0, "to_timestamp": clip.frames / 30}
    save = dataset.meta.save_episode

    def save_with_videos(*arguments: Any) -> None:
        arguments[-1].update({f"videos/{camera}/{key}": value for camera in cameras for key, value in places.items()})
        feature = {"dtype": "video", "shape": (*clip.size, 3), "names": ["height", "width", "channels"]}
        dataset.meta.info["features"].update(dict.fromkeys(cameras, feature))
        save(*arguments)

    dataset.meta.save_episode = save_with_videos
    dataset.save_episode()
    dataset.finalize()
    for camera in cameras:
        (path := root / dataset.meta.get_video_file_path(0, camera)).parent.mkdir(parents=True)
        shutil.copyfile(clip.path, path)


class _Run(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all the process's threads, and of its workers
    figure: int  # the job's own
    peak: int  # holds only for a process's first job


def _cpu_seconds() -> float:
    times = [each.cpu_times() for each in (psutil.Process(), *psutil.Process().children())]
    return float(sum(each.user + each.system for each in times))


def _measure() -> _Run:
    with memory.watch("cpu") as peak:
        used, start = _cpu_seconds(), time.perf_counter()
        figure = _job()
        seconds = time.perf_counter() - start
    return _Run(seconds, _cpu_seconds() - used, figure, peak.host)


def _in_child() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _compare(name: str, path: str, device: str, repeats: int) -> str:
    """A table's row. The two processes take turns."""
    with _in_child() as ours, _in_child() as stock:
        for ready in ours.submit(_prepare, name, path, device), stock.submit(_prepare, name, path, None):
            ready.result()
        first, *rest = ([each.submit(_measure).result() for each in (ours, stock)] for _ in range(1 + repeats))
    (mine, my_cpu), (theirs, their_cpu) = np.median([[run[:2] for run in runs] for runs in rest], axis=0)
    (_, _, figure, peak), (_, _, stock_figure, stock_peak) = first
    if figure != stock_figure:
        raise RuntimeError(f"{name}: mediaio's result has the size {figure}, and the stock reader's {stock_figure}")
    if name in _ROBOT_JOBS:
        cpu = f"{1000 * my_cpu / figure:.1f} | {1000 * their_cpu / figure:.1f} | {their_cpu / my_cpu:.2f}x"
        return f"| {name} | {figure / mine:.1f} | {figure / theirs:.1f} | {theirs / mine:.2f}x | {cpu} |"
    cpu = f"{my_cpu:.2f} | {their_cpu:.2f} | {their_cpu / my_cpu:.2f}x"
    megabytes = f"{peak / 1e6:,.0f} | {stock_peak / 1e6:,.0f} | {peak / stock_peak:.2f} | {figure / 1e6:.0f}"
    return f"| {name} | {mine:.2f} | {theirs:.2f} | {theirs / mine:.2f}x | {cpu} | {megabytes} |"


def _print_header(*measures: str, last: Sequence[str] = ()) -> None:
    cells = ["Job", *(cell for measure in measures for cell in (f"{measure}: mediaio", "stock", "ratio")), *last]
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def main() -> int | str:
    """Returns the exit status, or what went wrong."""
    jobs = [*_VIDEO_JOBS, *_ROBOT_JOBS]
    parser = argparse.ArgumentParser("python -m benchmarks.integrations", description=__doc__)
    add = parser.add_argument
    add("--jobs", nargs="+", choices=jobs, default=jobs)
    add("--device", choices=["cpu", "cuda"], default="cpu", help="mediaio's; the jobs with workers need the CPU")
    add("--footage", type=Path, metavar="DIR", help="a folder with the named clips; by default they are generated")
    add("--frames", type=int, default=300, metavar="N", help="the length of the 1080p clip (default: %(default)s)")
    add("--repeats", type=int, default=3, help="timings after the warm-up, of which the median counts (default: 3)")
    options = parser.parse_args()
    compare = partial(_compare, device=options.device, repeats=options.repeats)
    print(machine.describe(options.device))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=scratch)
        footage = Footage(Path(scratch), options.footage)
        try:
            if names := [name for name in options.jobs if name in _VIDEO_JOBS]:
                _print_header("Seconds", "CPU seconds", "Peak, MB", last=["Result, MB"])
            for name in names:
                print(compare(name, footage.clip("h264_1080p", options.frames).path), flush=True)
            possible = [name for name, job in _ROBOT_JOBS.items() if options.device == "cpu" or not job[1]]
            if names := [name for name in options.jobs if name in possible]:
                _print_header("Samples/s", "CPU ms a sample")
            for name in names:
                if not (root := Path(scratch, clip := _ROBOT_JOBS[name][0])).exists():
                    with _in_child() as child:
                        child.submit(_record_episode, root, footage.clip(clip, _EPISODE)).result()
                print(compare(name, str(root)), flush=True)
        except FootageError as error:
            return str(error)
    return 0


if __name__ == "__main__":
    sys.exit(main())
