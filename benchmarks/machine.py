"""What the figures were measured on."""

import os
import platform
import re
import subprocess
from pathlib import Path


def _first_line(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.partition("\n")[0] if done.returncode == 0 else ""


def cores() -> int:
    """How many CPU cores this process may use."""
    return len(os.sched_getaffinity(0))


def describe(device: str) -> str:
    """The GPU if it is used, the CPU and FFmpeg, in one line."""
    gpu = _first_line("nvidia-smi", "--query-gpu=name", "--format=csv,noheader") if device == "cuda" else ""
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cpu = f"{cores()} cores of {model[1] if model else platform.machine()}"
    ffmpeg = re.search(r"version n?([\d.]*\d)", _first_line("ffmpeg", "-version"))
    return ", ".join(filter(None, [gpu, cpu, ffmpeg and f"FFmpeg {ffmpeg[1]}"]))
