"""Runs mediaio and FFmpeg's NVENC wrapper against nvenc.c, in a process that finds it in place of NVIDIA's library."""

import json
import os
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import mediaio
from mediaio._write import nvenc
from tests.write.support import on

_OTHER_HEADERS = 77


@dataclass
class Outcome:
    result: object
    """What write_video returned or raised."""
    path: Path
    pictures: bytes
    settings: dict


def _build(directory, library, source, flags):
    command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", *flags, "-o", directory / library, source, "-ldl"]
    subprocess.run(command, check=True)


def idle_driver(flags, others=()):
    """A libcuda in which every call succeeds and does nothing, which is enough for frames on the host.

    It leaves out `others`, for another file to define.
    """
    command = [os.environ.get("CC", "cc"), "-E", *flags, "-xc", "-"]
    loader = subprocess.check_output(command, input="#include <ffnvcodec/dynlink_loader.h>", text=True)
    named = set(re.findall(r'"(cu(?:vid)?[A-Z]\w+)"', loader))
    idle = sorted(named - {"cuDeviceGet", "cuDevicePrimaryCtxRetain", *others})
    only_gpu = "int cuDeviceGet(int *device, int number) { return *device = number; }"
    primary = "int cuDevicePrimaryCtxRetain(void **context) { *context = (void *)1; return 0; }"
    return "\n".join([only_gpu, primary, *(f"int {name}(void) {{ return 0; }}" for name in idle)])


def run(directory, device, cases):
    """The probe's answer, and an Outcome for each of {name: (frames, write_video's arguments)}."""
    found = subprocess.run(["pkg-config", "--cflags", "ffnvcodec"], capture_output=True, text=True)
    if found.returncode or "h264_nvenc" not in mediaio.ffmpeg_utils.get_video_encoders():
        pytest.skip("needs NVIDIA's codec headers, and an FFmpeg with NVENC")
    flags = found.stdout.split()
    _build(directory, "libnvidia-encode.so.1", Path(__file__).with_name("nvenc.c"), flags)
    if device == "cpu":
        (directory / "driver.c").write_text(idle_driver(flags))
        _build(directory, "libcuda.so.1", directory / "driver.c", flags)
    libraries = os.pathsep.join(filter(None, [str(directory), os.environ.get("LD_LIBRARY_PATH")]))
    done = subprocess.run(
        [sys.executable, "-c", f"import {__name__} as simulated; simulated._serve()"],
        input=pickle.dumps((directory, device, cases)),
        capture_output=True,
        cwd=Path(__file__).parents[3],
        env=os.environ | {"LD_LIBRARY_PATH": libraries},
    )
    if done.returncode == _OTHER_HEADERS:
        pytest.skip("FFmpeg was built with another version of NVIDIA's headers")
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def _write(path, frames, arguments):
    pictures, settings = path.with_suffix(".pictures"), path.with_suffix(".json")
    pictures.touch()
    settings.write_text("{}")
    os.environ.update(NVENC_PICTURES=str(pictures), NVENC_SETTINGS=str(settings))
    if arguments.pop("busy", False):
        os.environ["NVENC_BUSY"] = "1"
    try:
        result = mediaio.write_video(path, frames, **{"fps": 25, "container": "framecrc"} | arguments)
    except mediaio.MediaError as error:
        result = error
    os.environ.pop("NVENC_BUSY", None)
    return Outcome(result, path, pictures.read_bytes(), json.loads(settings.read_text()))


def _serve():
    directory, device, cases = pickle.load(sys.stdin.buffer)
    limits = nvenc.probe(0)
    outcomes = {
        name: _write(directory / f"{number}.out", on(device, frames), dict(arguments))
        for number, (name, (frames, arguments)) in enumerate(cases.items())
    }
    pickle.dump((limits, outcomes), sys.stdout.buffer)
