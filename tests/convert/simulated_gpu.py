"""Reads videos through the real CudaSink and convert.cu, in a process whose libcuda is simulated_gpu.cpp."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mediaio
from mediaio._arrays.device import HOST
from mediaio._convert import conversion
from mediaio._convert.cuda_kernels import kernel_source
from mediaio._decode.backends import software_backend
from mediaio._read import planes
from mediaio_ext.convert.picture import RawPicture
from tests.write.simulated import idle_driver


def read(directory, cases):
    """The frames for each of a list of (path, read_video's arguments); or with None for those, `_planes`.

    A list of paths is for `read_images`.
    """
    found = subprocess.run(["pkg-config", "--cflags", "ffnvcodec"], capture_output=True, text=True)
    if found.returncode:
        pytest.skip("needs NVIDIA's codec headers")
    (directory / "kernel.cu").write_text(kernel_source() + kernel_source("mio_copy_plane"))
    (directory / "idle.c").write_text(idle_driver(found.stdout.split(), {"cuMemcpyHtoDAsync_v2", "cuLaunchKernel"}))
    sources = ["-xc", "idle.c", "-xc++", Path(__file__).with_suffix(".cpp")]
    command = [os.environ.get("CXX", "c++"), "-O1", "-shared", "-fPIC", "-I.", "-o", "libcuda.so.1", *sources]
    subprocess.run(command, check=True, cwd=directory)
    libraries = os.pathsep.join(filter(None, [str(directory), os.environ.get("LD_LIBRARY_PATH")]))
    done = subprocess.run(
        [sys.executable, "-m", __name__],
        input=pickle.dumps(cases),
        capture_output=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LD_LIBRARY_PATH": libraries},
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def _allocate(size):
    """Filled, so that what a kernel reads and nobody has sent shows."""
    memory = np.full(size, 0x5A, np.uint8)
    return SimpleNamespace(ptr=memory.ctypes.data, memory=memory)


def _planes(path):
    """The bytes of a video's planes, from libavcodec's pictures and from pictures that are laid out as NVDEC's are."""
    from mediaio_ext.cuda.cuda_planes import CudaPlaneSink
    from mediaio_ext.cuda.driver import Context

    def sink(layout):
        made = CudaPlaneSink(Context(0), 3, 3, _allocate, _allocate)
        made.layout = layout
        return made

    planes.PlaneSink = sink
    with mediaio.VideoReader(path) as video:
        uploaded, info = video.planes(slice(None)), video.info
    y, u, v = (plane[0] << (6 if plane.itemsize == 2 else 0) for plane in uploaded)
    surface = np.concatenate([y.ravel(), np.stack([u, v], 2).ravel()])
    kind, copied = "p010le" if y.itemsize == 2 else "nv12", np.zeros_like(surface)
    picture = RawPicture(kind, *y.shape, surface.ctypes.data, surface.nbytes, on_device=True)
    sink(planes.PlaneLayout(info.pixel_format, *y.shape)).convert(picture, copied.ctypes.data)
    return b"".join(plane[i].tobytes() for i in range(len(uploaded[0])) for plane in uploaded), copied.tobytes()


def _serve():
    from mediaio_ext.cuda.cuda_sink import CudaSink
    from mediaio_ext.cuda.driver import Context

    sinks, results = [], []
    conversion.Conversion.whole_plan = lambda *_: None
    conversion.new_sink = lambda _: sinks.append(CudaSink(Context(0), 1, 2, _allocate, _allocate)) or sinks[-1]
    for path, arguments in pickle.load(sys.stdin.buffer):
        if arguments is None:
            results.append(_planes(path))
            continue
        sinks.clear()
        if isinstance(path, list):
            software_backend.new_sink = conversion.new_sink
            software_backend.software_cache(HOST).clear()
            results.append(mediaio.read_images(path, **arguments))
        else:
            results.append(mediaio.read_video(path, **arguments).data)
        assert sinks, "the frames did not go through a CudaSink"
    pickle.dump(results, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
